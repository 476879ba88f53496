"""Data sets as a model reads them: cut into batches to train on and to predict from."""

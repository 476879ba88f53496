"""Following a model's inputs through its operations, to put gates where they become floats."""

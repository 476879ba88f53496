"""Reading the columns of a table. Nothing here imports TensorFlow."""

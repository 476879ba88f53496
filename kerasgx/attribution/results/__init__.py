"""What explaining returns. Nothing here imports TensorFlow."""

"""`kerasgx serve`: raw instances over HTTP. Only a model in this process imports TensorFlow."""

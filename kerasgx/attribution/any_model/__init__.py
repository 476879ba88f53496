"""A Keras model that is not from the zoo, as a function of gates at its own inputs."""

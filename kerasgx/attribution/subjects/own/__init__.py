"""Users' own Keras models, behind the same interface as the zoo's."""

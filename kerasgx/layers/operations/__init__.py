"""The tensor operations and forms of a graph that the layers are made of."""

"""What the weights of a dense network say by themselves."""

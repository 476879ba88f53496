"""Each kind of model behind the one interface that the methods of explaining use."""

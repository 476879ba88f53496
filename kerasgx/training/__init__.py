"""How a model is trained: splits, steps, the loop, calibration, checkpoints and replicas."""

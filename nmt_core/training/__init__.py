"""The training step, the training loop, and the creation and resumption of runs."""

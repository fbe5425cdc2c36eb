"""The training loop and the runner, with their optimizers, parallelism and checkpoints."""

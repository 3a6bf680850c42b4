"""The runner, its loops, hooks and optimizers, and checkpoints."""

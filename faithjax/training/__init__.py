"""The training step and loop, checkpoints, and checkpoint selection."""

"""Benchmarks of checkpoints, updates and gradients. docs/results/training.md has the commands."""

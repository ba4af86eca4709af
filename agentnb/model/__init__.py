"""The endpoint, and nothing else."""

"""Batch jobs on Slurm and on Ray clusters."""

"""All that knows Ray or Slurm: the pool of workers, its nodes, and batch jobs."""

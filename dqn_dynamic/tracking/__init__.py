"""MLflow as a mirror of the result files, which it can be rebuilt from at any time."""

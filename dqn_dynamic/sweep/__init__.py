"""Many trials: stored on disk, run by Ray, mirrored to MLflow."""

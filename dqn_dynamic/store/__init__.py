"""A sweep's folder, whose files are the truth that every view shows."""

"""One launch: a strategy asks for trials, and the scheduler runs them on a pool."""

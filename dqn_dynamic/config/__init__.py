"""Settings: their schema, and how files and overrides become a plan of trials."""

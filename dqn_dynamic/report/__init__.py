"""A sweep's answer in words, its figures, its tables and its page."""

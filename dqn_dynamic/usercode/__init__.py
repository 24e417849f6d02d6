"""The user's own code: the decorators that mark it, its frozen files, and running those."""

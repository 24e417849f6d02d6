"""Code of the user's own: how it is marked, frozen, named by its hash, and loaded."""

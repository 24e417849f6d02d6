"""The games. Each has its rules and its config in a file of its own."""

"""The games. Each folder declares its settings, and holds its compiled rules."""

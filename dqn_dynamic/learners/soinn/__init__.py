"""What the learners with SOINNs share: settings, data structures, and the view for users' rules."""

"""The learners. Each folder declares its settings, and holds what only that learner needs."""

"""The learners. `method` is the paper's algorithm, and `base` what the game loop needs of any."""

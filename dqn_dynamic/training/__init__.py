"""One trial: the game loop, evaluation, and the state that a checkpoint holds."""

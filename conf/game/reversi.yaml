# The paper's game, which the defaults in config.yaml are written for.

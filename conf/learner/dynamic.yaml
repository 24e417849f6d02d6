# The paper's Dynamic Q-Network, compiled. The defaults in config.yaml are its own.

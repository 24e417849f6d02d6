# The paper's Dynamic Q-Network, compiled. The settings' defaults are its own.

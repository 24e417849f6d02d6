# The paper's game, which the settings' defaults are written for.

# Noise removal. At the default period, nodes die only in about the first 600 episodes.

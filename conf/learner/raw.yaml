# The control: the planes straight into the compiled Q-network.

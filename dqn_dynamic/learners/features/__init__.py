"""What a Q-network is fed."""

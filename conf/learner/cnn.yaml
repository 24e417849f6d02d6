# The paper's Deep Q-Network (its section 2.1), with replay and a target network.
q:
  learning_rate: 0.0003
torch:
  optimizer: Adam

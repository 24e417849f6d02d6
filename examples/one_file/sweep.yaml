question: Does the method in one NumPy file learn as the compiled learner does?
code: [dynamic_q_network.py]
compare:
  reference: compiled p1
  margin: 0.03
axes:
  variant: [compiled p1, one file p1]
  seed: range(3)
settings:
  episodes: 1000  # The NumPy file takes one or two minutes for these.
variants:
  compiled p1: {p1: true}
  one file p1: {learner: DynamicQNetwork, DynamicQNetwork.p1: true}

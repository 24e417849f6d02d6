question: How much of its hidden layer does the network use, before and after the squares are shuffled?
code: [plasticity.py]
axes:
  variant: [baseline, p1]
  seed: range(5)
settings:
  measure_every: 250
phases:
  2500: {task.permutation: 1}

question: How much of p1's gain under heavy turnover is only the dying node's mean contribution?
code: [bias_heir.py]
axes:
  variant: [baseline, p1, bias]
  seed: range(5)
settings:
  soinn.max_age: 12
variants:
  bias: {p1: true, deletion.heir: bias}
compare:
  reference: p1

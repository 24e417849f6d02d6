question: Can a least-squares heir beat p1 under heavy turnover, or match it with half the nodes?
code: [least_squares.py]
axes:
  variant: [p1, heir, pair, "pair, half the nodes"]
  seed: range(5)
settings:
  soinn.max_age: 12
variants:
  heir: &heir {p1: true, deletion.heir: least_squares}
  pair: &pair {<<: *heir, p2: true, deletion.nominee: least_missed}
  pair, half the nodes: {<<: *pair, soinn.max_nodes: 128}
compare:
  reference: p1

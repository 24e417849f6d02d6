question: Which parts of the strong learner earn their place? Each variant takes one away.
compare:
  measure: heuristic_score
  margin: 0.02
  reference: everything
axes:
  seed: range(10, 15)
settings:
  learner: patches
  episodes: 40000
  p1: true
  deletion.heir: nearest
  q.final_rate_share: 0.02
  q.learning_rate: 0.02
  q.gamma: 0.97
  q.epsilon: 0.15
  q.contrary_opening: 30
  q.margin_share: 1
  network.leak: 0.1
variants:
  everything: {}
  no λ-returns: {q.trace: 0}
  no discount: {q.gamma: 1}
  no margin: {q.margin_share: 0}
  no contrary openings: {q.contrary_opening: 0}
  no falling rate: {q.final_rate_share: 1}
  no p1: {p1: false}
  no legal patches:
    patches.shapes: [discs:a1b1c1d1e1f1g1h1, discs:a1b1c1d1e1f1, discs:a1b1c1a2b2a3,
      discs:b1c1d1b2c2d2, discs:a2b2c2d2e2, discs:a3b3c3d3e3, discs:a1b2c3d4e5, discs:b1c2d3e4f5,
      discs:b2c2d2b3c3d3, discs:c3d3e3c4d4e4]

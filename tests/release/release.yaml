question: What did version 0.1.0 store?
axes:
  seed: [0, 1]
settings:
  episodes: 40
  network.hidden: 4
  soinn.max_nodes: 8
  soinn.max_age: 3
  soinn.cleanup_period: 50
  evaluation.final_games: 10
variants:
  baseline: {}
  both: {p1: true, p2: true}
  raw: {learner: raw, raw.planes: 1}
  patches: {learner: patches, patches.shapes: [discs:a1b1c1, legal:c3d3]}
  torch: {learner: dynamic_torch, episodes: 4}
  cnn: {learner: cnn, episodes: 4, cnn.channels: 2, cnn.replay: 64}
  diverging: {learner: raw, raw.planes: 1, q.learning_rate: 1000, q.td_clip: 1e30}

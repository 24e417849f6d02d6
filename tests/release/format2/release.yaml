question: What did version 0.2.0 store?
code: [rules.py]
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
  both: {p1: true, p2: true}
  rule: {p1: true, deletion.heir: lottery, deletion.record: true}
  raw: {learner: raw, raw.planes: 1}
  patches:
    learner: patches
    p1: true
    p2: true
    patches.shapes: [discs:a1b1c1, legal:c3d3]
    patches.batch: 70
    patches.rare_gain: 2
  torch: {learner: dynamic_torch, episodes: 8, p1: true, torch.optimizer: Adam}
  cnn: {learner: cnn, episodes: 8, cnn.channels: 2, cnn.replay: 64, cnn.target_period: 70}

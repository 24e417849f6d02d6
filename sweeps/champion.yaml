question: How well can SOINN features play after under ten CPU minutes of self-play?
code: [champion.py]
compare:
  measure: search_score
  margin: 0.02
  reference: patches
axes:
  seed: range(22, 27)  # 20, 21 and those from 1000 have been used to choose settings
settings:
  evaluate_every: 20
  evaluation.window: 10000
  q.afterstates: true
  q.trace: 0.56
  q.cut_traces: true
  q.final_rate_share: 0.02
  q.gamma: 0.991
  q.epsilon: 0.036
  q.random_opening: 15
  q.margin_share: 1
  network.leak: 0.1
variants:
  patches:
    learner: patches
    episodes: 1600000
    q.learning_rate: 0.015
    soinn.max_nodes: 16384
    soinn.cleanup_period: 1000000  # never due: a clean-up would delete the rare patterns
    patches.growth_episodes: 10000
    patches.batch: 20000
    patches.rare_gain: 20
    patches.shapes:
      - discs:a1b1c1d1e1f1g1h1b2g2
      - discs:a1b1c1a2b2c2a3b3c3
      - discs:a1b1c1d1a2b2c2d2
      - discs:b1c1d1e1b2c2d2e2
      - discs:b2c2d2e2b3c3d3e3
      - discs:a2b2c2d2e2f2g2h2
      - discs:a3b3c3d3e3f3g3h3
      - discs:a4b4c4d4e4f4g4h4
      - discs:a1b2c3d4e5f6g7h8
      - discs:b1c2d3e4f5g6h7
      - discs:c1d2e3f4g5h6
      - discs:d1e2f3g4h5
      - legal:a1b1c1d1a2b2c2d2
      - legal:b2c2d2b3c3d3c4d4
  # The control gets about as many seconds, and the best of eight settings.
  raw:
    {learner: raw, episodes: 1180000, q.learning_rate: 0.06, network.hidden: 256, network.initial_bias: 0.1}

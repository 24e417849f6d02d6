# Default values. `dqn-dynamic settings` prints what each one means and the range it may take.
defaults:
  - _self_
  - game: reversi
  - learner: dynamic
  - variant: baseline

seed: 0
episodes: 5000
p1: false
p2: false
device: cpu
gpu_share: 0.25

q:
  learning_rate: 0.01
  final_rate_share: 1.0
  alpha: 1.0
  gamma: 0.99
  epsilon: 0.1
  contrary_opening: 0
  margin_share: 0.0
  td_clip: 1.0
  trace: 0.0
  afterstates: false

network:
  hidden: 64
  leak: 0.01
  initial_bias: 0.5

update:
  rule: centred
  mean_rate: 0.002
  gain: 5.0
  common_share: 0.9

soinn:
  inputs: [discs+legal, stable_gain+stable]
  max_nodes: 256
  max_age: 50
  cleanup_period: 1000

deletion:
  heir: cosine
  p2_min_age: 3
  p2_max_neighbours: 2
  p2_zero_weights: ordinary

sparsity:
  l1: 0.0
  group_lasso: 0.0

patches:
  shapes:
    - discs:a1b1c1d1e1f1g1h1
    - discs:a1b1c1d1e1f1
    - discs:a1b1c1a2b2a3
    - discs:b1c1d1b2c2d2
    - discs:a2b2c2d2e2
    - discs:a3b3c3d3e3
    - discs:a1b2c3d4e5
    - discs:b1c2d3e4f5
    - discs:b2c2d2b3c3d3
    - discs:c3d3e3c4d4e4
    - legal:a1b1c1d1b2
    - legal:c2d2c3d3d4
  growth_episodes: 2000

raw:
  planes: 4

torch:
  layers: 1
  optimizer: SGD

cnn:
  channels: 16
  convolutions: 2
  replay: 20000
  batch: 32
  train_period: 16
  target_period: 1000

evaluation:
  window: 100
  final_games: 1000
  noise: 0.1

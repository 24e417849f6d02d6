question: Can SOINN features play well, and beat the raw planes in the same CPU time?
compare:
  measure: heuristic_score
  margin: 0.02
  reference: patches
axes:
  seed: range(10, 15)  # lower seeds, and those from 1000, have been used for tuning
settings:
  q.afterstates: true
  q.trace: 0.8
  q.final_rate_share: 0.02
  q.gamma: 0.97
  q.epsilon: 0.15
  q.contrary_opening: 30
  q.margin_share: 1
  network.leak: 0.1
variants:
  patches:
    {learner: patches, episodes: 100000, q.learning_rate: 0.02, p1: true, deletion.heir: nearest}
  # The controls get about as many seconds, and the rate and bias that suit them best.
  raw, 2 planes:
    {learner: raw, episodes: 350000, raw.planes: 2, q.learning_rate: 0.1, network.initial_bias: 0.1}
  raw, 4 planes:
    {learner: raw, episodes: 100000, q.learning_rate: 0.1, network.initial_bias: 0.1}

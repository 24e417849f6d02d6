question: Does a residual network without a fully connected layer learn faster than the CNN?
code: [own_network.py]
axes:
  seed: range(5)
settings:
  learner: cnn
  episodes: 500
  evaluation.final_games: 200
variants:
  cnn: {}
  residual: {torch.network: residual}
compare:
  measure: [mean_win_rate, asymmetry]
  reference: cnn

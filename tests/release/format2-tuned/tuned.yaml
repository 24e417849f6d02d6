question: Do p1 and p2 improve the Dynamic Q-Network at Reversi? Each arm is tuned.
axes:
  seed: [0]
variants:
  baseline: {q.learning_rate: 0.00495}
compare:
  measure: [mean_win_rate]
  margin: {mean_win_rate: 0.01}

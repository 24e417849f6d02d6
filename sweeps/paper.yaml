question: Do p1 and p2 improve the Dynamic Q-Network at Reversi?
compare:
  measure: mean_win_rate
  reference: baseline
  margin: 0.01
axes:
  variant: [baseline, p1, p2, p1+p2]
  seed: range(10)

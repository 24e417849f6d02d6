question: Do p1 and p2 improve the Dynamic Q-Network at Reversi?
axes:
  variant: [baseline, p1, p2, p1+p2]
  seed: range(10)

question: Does everything run? Too short to learn anything from.
axes:
  variant: [baseline, p1, p2, p1+p2]
  seed: range(2)
settings:
  episodes: 200
  evaluation.final_games: 100

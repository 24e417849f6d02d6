question: Does p1 help at 6×6 Othello, under steady turnover?
code: [othello6.py]
axes:
  variant: [baseline, p1]
  seed: range(5)
settings:
  game: Othello6
  turnover: steady
  episodes: 2000

question: Do the SOINN features and the two proposals carry over to another game?
axes:
  learner: [dynamic, raw]
  variant: [baseline, p1, p2, p1+p2]
  seed: range(10)
settings:
  game: connect_four
  episodes: 20000

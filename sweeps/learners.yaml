question: Do SOINN features learn better or faster than a CNN, or than the planes themselves?
compare:
  reference: cnn
axes:
  seed: range(10)
settings:
  episodes: 2500
variants:
  # Each has the best of six settings, tried on other seeds.
  cnn: {learner: cnn}
  soinn: {learner: dynamic, q.learning_rate: 0.03}
  raw: {learner: raw}

question: Does the network learn under plain SGD, or does it need the centred step?
compare:
  reference: centred
axes:
  update.rule: [centred, plain]
  q.learning_rate: [0.001, 0.003, 0.01]
  seed: range(10)

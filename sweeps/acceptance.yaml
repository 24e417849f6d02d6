question: Is p2 useful if the SOINN accepts every nominee? Does p2 reduce overfitting?
code: [acceptance.py]
compare:
  measure: [mean_win_rate, overfitting]
  margin.mean_win_rate: 0.02
  margin.overfitting: 0.01
  reference: {p2: baseline, loose p2: baseline, loose p1+p2: p1}
axes:
  variant: [baseline, p2, loose p2, p1, loose p1+p2]
  seed: range(2000, 2010)
variants:
  loose p2: {p2: true, deletion.p2_max_neighbours: 256}
  loose p1+p2: {p1: true, p2: true, deletion.p2_max_neighbours: 256}

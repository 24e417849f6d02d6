question: Does turnover pay when the squares are shuffled half-way through training?
code: [change.py]
compare:
  measure: later_win_rate
  reference: no deletion
  margin: 0.02
axes:
  variant: [no deletion, frozen, steady, steady p1]
  seed: range(2000, 2010)
settings:
  episodes: 10000
  soinn.max_age: 1000
phases:
  5000: {task.permutation: 1}
variants:
  no deletion: {soinn.cleanup: none}
  frozen: {soinn.cleanup: none, soinn.freeze_after: 50}
  steady: {turnover: steady}
  steady p1: {turnover: steady, p1: true}

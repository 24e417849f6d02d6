question: Under steady turnover, how do continual backprop's two parts compare with p1 and p2?
code: [continual_backprop.py]
compare:
  reference: p1
  margin: 0.02
axes:
  variant: [p1, p1+p2, transfer, utility, utility+p1, utility+transfer]
  seed: range(2000, 2010)
settings:
  turnover: steady
variants:
  transfer: {p1: true, deletion.heir: into_bias}
  utility: {soinn.cleanup: least_useful}
  utility+p1: {soinn.cleanup: least_useful, p1: true}
  utility+transfer: {soinn.cleanup: least_useful, p1: true, deletion.heir: into_bias}

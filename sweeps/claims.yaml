question: Do p1 and p2 learn faster at first and end higher, as the paper finds?
code: [claims.py]
axes:
  variant: [baseline, p1, p2, p1+p2, random heir, random nominee, no deletion, frozen]
  turnover: [default, steady]
  seed: range(2000, 2010)
variants:
  random heir: {p1: true, deletion.heir: random}
  random nominee: {p2: true, deletion.nominee: random}
  # These two set all that `turnover` does, so each is one arm.
  no deletion: &none {soinn.cleanup: none, soinn.cleanup_period: 1000, soinn.max_age: 1000}
  frozen: {<<: *none, soinn.freeze_after: 50}
compare:
  # The paper's last win rate has only 100 games, so the final win rate's 1,000 stand beside it.
  measure: [early_win_rate, last_win_rate, final_win_rate]
  margin: 0.02
  margin.last_win_rate: 0.03
  reference:
    p1, turnover=default: baseline, turnover=default
    p2, turnover=default: baseline, turnover=default
    p1+p2, turnover=default: p1, turnover=default
    random heir, turnover=default: p1, turnover=default
    random nominee, turnover=default: p2, turnover=default
    no deletion, turnover=default: p1, turnover=default
    frozen, turnover=default: p1, turnover=default
    p1, turnover=steady: baseline, turnover=steady
    p2, turnover=steady: baseline, turnover=steady
    p1+p2, turnover=steady: p1, turnover=steady
    random heir, turnover=steady: p1, turnover=steady
    random nominee, turnover=steady: p2, turnover=steady

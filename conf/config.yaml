# `dqn-dynamic settings` lists every setting with its default. Any of them can be set below.
defaults:
  - _self_
  - game: reversi
  - learner: dynamic
  - variant: baseline

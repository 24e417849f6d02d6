# Many small SOINNs over patches of the board, shared across its symmetries.
q:
  afterstates: true

# Many small SOINNs over patches of the board, shared across its symmetries.
# sweeps/strong.yaml has the settings under which it plays best.
q:
  afterstates: true
  trace: 0.8
soinn:
  max_nodes: 512
  cleanup_period: 20000

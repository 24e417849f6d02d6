question: Can sparse weights let p2 keep the SOINNs small, at the same win rate and in less time?
compare:
  measure: [mean_win_rate, final_win_rate]
  reference: dense
axes:
  seed: range(10)
settings:
  p1: true
  p2: true
variants:
  dense: {}
  lasso, regrowing: {sparsity.group_lasso: 3e-4, deletion.p2_zero_weights: delete}
  lasso, retiring: {sparsity.group_lasso: 3e-4, deletion.p2_zero_weights: retire}
  weak lasso, retiring: {sparsity.group_lasso: 1e-4, deletion.p2_zero_weights: retire}
  L1, retiring: {sparsity.l1: 1e-4, deletion.p2_zero_weights: retire}
  # The controls are small from the start.
  256 nodes: {soinn.max_nodes: 128}
  128 nodes: {soinn.max_nodes: 64}

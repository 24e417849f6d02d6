question: How much turnover can each variant bear? A shorter clean-up period deletes more nodes.
axes:
  variant: [baseline, p1, p2, p1+p2, bounded p1+p2]
  soinn.cleanup_period: [10, 50, 300, 1000]
  turnover: [default, steady]
  seed: range(2000, 2004)
variants:
  bounded p1+p2: {p1: true, p2: true, deletion.heir: bounded}

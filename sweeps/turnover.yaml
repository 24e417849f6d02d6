question: Does p1 matter more where more nodes die? A lower max_age deletes more of them.
axes:
  variant: [baseline, p1, p2, p1+p2]
  deletion.heir: [cosine, nearest]
  soinn.max_age: [12, 25, 50]
  seed: range(10)

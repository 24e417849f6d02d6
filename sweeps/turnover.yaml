question: Does p1 matter more where more nodes die? A lower max_age deletes more of them.
axes:
  variant: [baseline, p1, p2, p1+p2]
  soinn.max_age: [12, 25, 50]
  deletion.heir: [cosine, nearest]
  seed: range(10)

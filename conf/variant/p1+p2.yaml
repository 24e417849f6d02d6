p1: true
p2: true

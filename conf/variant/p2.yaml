p1: false
p2: true

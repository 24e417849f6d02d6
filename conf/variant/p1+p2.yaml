defaults: [p1, p2]

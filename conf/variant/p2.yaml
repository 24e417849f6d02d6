p2: true

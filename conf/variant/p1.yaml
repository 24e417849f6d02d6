p1: true

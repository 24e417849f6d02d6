# @package _global_
# A full SOINN replaces its least used node after every 200 inputs, all through training.
soinn:
  cleanup: least_used
  cleanup_period: 200
  max_age: 1000  # Hardly any node then dies by losing its edges.

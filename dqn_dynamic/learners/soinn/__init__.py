"""The Adjusted SOINN.

Each class holds all of a learner's SOINNs, stacked along a first axis that the shapes in the
comments leave out. `at(k)` gives the k-th of them as views, and the other methods act on that.
"""

"""Two measures of how much of its hidden layer a network still uses."""

import numpy as np

import dqn_dynamic as dqn


@dqn.measure(is_rate=True, more_is_better=False)
def dormant_share(model, threshold: float = 0.025):
    """The share of units whose mean activation is tiny beside the layer's (Sokar et al., 2023)."""
    sizes = np.abs(model.activations(model.sample_positions())).mean(0)
    return np.mean(sizes <= threshold * sizes.mean())


@dqn.measure
def effective_rank(model):
    """exp of the entropy of the normalised singular values (Roy and Vetterli, 2007)."""
    values = np.linalg.svd(model.activations(model.sample_positions()), compute_uv=False)
    shares = values[values > 0] / values.sum()
    return np.exp(-(shares * np.log(shares)).sum())

"""The learners, by their names in `conf/learner/`."""

import numpy as np

from dqn_dynamic.config.schema import Config
from dqn_dynamic.learners.base import Learner
from dqn_dynamic.learners.features.patches import patches
from dqn_dynamic.learners.features.raw import raw_features
from dqn_dynamic.learners.features.similarity import similarities
from dqn_dynamic.learners.qnetwork import q_network


def new_learner(config: Config, symmetries: np.ndarray) -> Learner:
    match config.learner:
        case "dynamic":
            return q_network(config, similarities(config))
        case "raw":
            return q_network(config, raw_features(config.raw.planes))
        case "patches":
            return q_network(config, patches(config, symmetries))
        case "dynamic_torch":
            from dqn_dynamic.learners.pytorch.dynamic import DynamicTorch

            return DynamicTorch(config)
        case "cnn":
            from dqn_dynamic.learners.pytorch.cnn import DeepQNetwork

            return DeepQNetwork(config)
    raise NotImplementedError(config.learner)

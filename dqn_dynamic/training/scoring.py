"""A user's measures and opponents, applied to a trained model."""

import math

import numpy as np

from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.players import FunctionPlayer
from dqn_dynamic.usercode.marks import mark_of


def own_measures(model: Model) -> dict[str, float | None]:
    config, found = model.config, dict[str, float | None]()
    for name in config.own.scoring:
        function = config.bound_function(name)
        if (mark := mark_of(function.func)) and mark.kind == "opponent":
            rng, evaluation = stream(config.seed, Purpose.LATER_GAMES), config.evaluation
            player = FunctionPlayer(function)
            results = model.series(player, evaluation.final_games, evaluation.noise, rng)
            found[f"{name}_score"] = float(np.mean((results + 1) / 2))
        else:
            # Each gets a model of its own, in case it changes that.
            value = function(Model(config, {k: v.copy() for k, v in model.arrays.items()}))
            found[name] = None if value is None or not math.isfinite(value) else float(value)
    return found

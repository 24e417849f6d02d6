"""A rehearsal: a clean process trains a few episodes, and calls each of the user's components.

It shows their mistakes before any trial starts, and finds the files that they use.
"""

import os
import pickle
import random
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from dqn_dynamic.component import Config
from dqn_dynamic.errors import BadInput, Diverged
from dqn_dynamic.registry import parse_config
from dqn_dynamic.system.processes import call_in_child
from dqn_dynamic.training.model import Model, call_measure
from dqn_dynamic.training.players import FunctionPlayer
from dqn_dynamic.training.trainer import Trainer
from dqn_dynamic.training.worker import load_kernels
from dqn_dynamic.usercode.loading import FrozenCode, load, located
from dqn_dynamic.usercode.marks import Function, declaring_function, mark_of
from dqn_dynamic.usercode.sources import MAX_COPIED_BYTES, Source
from dqn_dynamic.version import fingerprint


def rehearse(
    sources: Sequence[Source], configs: Sequence[Config], mentioned: Sequence[Source]
) -> list[Source]:
    """Runs the code on the user's files, and then on the frozen ones alone.

    Args:
        sources: What is frozen already.
        configs: A config for each way in which the code is used.
        mentioned: Files that the code names. They are frozen too, unless it writes them.

    Returns:
        `sources`, and all else that the code used.
    """
    settings = [config.model_dump() for config in configs]
    import_path = [str(Path(folder).absolute()) for folder in sys.path]
    try:
        environment = os.environ | {"PYTHONBREAKPOINT": "0"}
        given = sources, settings, mentioned, import_path
        used = call_in_child(_rehearse_here, *given, environment=environment)
    except ChildProcessError as error:
        raise BadInput(
            f"Your code ended its process in the rehearsal before training. {error}"
        ) from None
    return [Source(*fields) for fields in used]


def _call_components(code: FrozenCode, configs: list[Config]) -> None:
    """A measure or an opponent may be slow, so each of its uses is tried only once."""
    functions = load(code.sources)
    tried: set[str] = set()
    generators = _random_states(functions)
    for config in configs:
        config = config.at(0).rehearsal().with_functions(functions)
        uses = {
            repr([config.game_name(), config.learner, name, config.own.settings[name]]): name
            for name in config.own.scoring
        }
        if not config.own.training and uses.keys() <= tried:
            continue
        load_kernels(config, fingerprint(), sources=code.sources)
        trainer = Trainer(config, sources=code.sources)
        with suppress(Diverged):
            trainer.train()
            if config.own.training:
                _check_repeats(trainer, code)
            for name in (name for use, name in uses.items() if use not in tried):
                _score(trainer, name)
            tried |= uses.keys()
    for name, _ in _random_states(functions) - generators:
        raise BadInput(
            f"Your code draws from the global generator {name}, so one trial changes the next. "
            "Use soinn.rng or board.random(), or make the generator inside your function."
        )


def _random_states(functions: dict[str, Function]) -> set[tuple[str, bytes]]:
    """The name and the state of each random generator among the functions' globals."""
    kinds = np.random.Generator | np.random.RandomState | random.Random
    return {
        (name, pickle.dumps(value))
        for function in functions.values()
        for name, value in getattr(declaring_function(function), "__globals__", {}).items()
        if isinstance(value, kinds)
    }


def _check_repeats(trained: Trainer, code: FrozenCode) -> None:
    """Trains again, with a pause and with fewer evaluation games, neither of which may matter."""
    config = trained.config.changed(evaluate_every=2)
    paused = Trainer(config, sources=code.sources)
    paused.train(lambda: True)
    again = Trainer(config, paused.snapshot(), sources=code.sources)
    again.train()
    model = trained.learner.model()
    if any(
        model[name].tobytes() != array.tobytes() for name, array in again.learner.model().items()
    ):
        raise BadInput(
            "Your code gave two different models for one seed. Take random numbers from the rng "
            "that you are given. Keep what changes in soinn.state or in your learner's state_dict, "
            "and not in global variables."
        )


def _score(trainer: Trainer, name: str) -> None:
    """Calls a measure or an opponent. NaN is no mistake here, since the model knows so little."""
    config = trainer.config
    arrays = trainer.learner.model()
    function = config.bound_function(name)
    if getattr(mark_of(function.func), "kind", "") == "opponent":
        Model(config, arrays).series(FunctionPlayer(function), 2, 0.0, np.zeros(1, np.uint64))
        return
    value = call_measure(config, name, arrays, trainer.curves())
    try:
        float(value)
    except (TypeError, ValueError):
        raise BadInput(
            f"The measure {name} returned {value!r:.80}, which is not a number."
        ) from None


def _rehearse_here(given: list, settings: list, mentioned: list, import_path: list) -> list[Source]:
    configs = list(map(parse_config, settings))
    sys.path += [folder for folder in import_path if folder not in sys.path]
    code = FrozenCode([Source(*fields) for fields in given], explores=True)
    advice = ""
    try:
        with code.running():
            _call_components(code, configs)
        known = {source.path for source in code.sources} | set(map(str, code.written))
        code.sources += [Source(*fields) for fields in mentioned if fields[0] not in known]
        advice = (
            f" It ran with your own files, but not with the frozen ones. Hidden files, and those "
            f"past {MAX_COPIED_BYTES >> 20} MiB, are not copied: open them by their absolute paths."
        )
        code = FrozenCode(code.sources)
        with code.running():
            _call_components(code, configs)
    except (Exception, SystemExit) as error:
        raise BadInput(located(error, code.sources) + advice) from None
    return code.sources

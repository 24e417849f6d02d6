"""The Python side of a deletion: the user's rules, and the record of what each deletion did."""

import ctypes
import math
import operator
from numbers import Integral
from typing import Any

import numpy as np

from dqn_dynamic.compiled.callback import Callback
from dqn_dynamic.compiled.random import Purpose
from dqn_dynamic.errors import Error
from dqn_dynamic.learners.base import Arrays
from dqn_dynamic.learners.deletion import ADDRESS, DIED, DYING, EPISODE, INHERIT, MARKED
from dqn_dynamic.learners.soinn.graph import NONE
from dqn_dynamic.learners.soinn.recent import Recent
from dqn_dynamic.learners.soinn.settings import RECORD_COLUMNS, GrowingConfig
from dqn_dynamic.learners.soinn.view import SoinnView
from dqn_dynamic.usercode.marks import mark_of


class Hooks:
    def __init__(self, config: GrowingConfig, learner: Any) -> None:
        self.learner, self._deletion = learner, learner.features.deletion
        self.recent = Recent(learner, learner.features.placements(config))
        self.rng = np.random.default_rng([config.seed, Purpose.RULES])
        self.state: dict[str, Any] = {}
        self._heir, self._nominee = map(config.own_function, ("deletion.heir", "deletion.nominee"))
        marks = [mark_of(rule.func) for rule in (self._heir, self._nominee) if rule]
        self.counters = {name: 0.0 for mark in marks if mark for name in mark.counters}
        self._declared = set(self.counters)
        self._views = [SoinnView(self, k) for k in range(len(learner.features.soinns.alive))]
        self._causes: dict[int, int] = {}
        self._rows: list[tuple[float, ...]] = []
        self._error: BaseException | None = None
        self._callback = Callback(self._answer)
        self._deletion.link[ADDRESS] = ctypes.cast(self._callback, ctypes.c_void_p).value

    @property
    def episode(self) -> int:
        return int(self._deletion.link[EPISODE]) + 1

    def collect(self, start: int, stop: int, earlier_shock: float) -> Arrays:
        """What those episodes add to the curves. Raises what a rule raised in them."""
        if self._error:
            raise self._error
        self.saved()  # A state that no snapshot can hold fails the training, and not the snapshot.
        for name, value in self.counted().items():
            if name not in self._declared:
                raise Error(f"No rule declares the counter {name}. List it in `counters=`.")
            if not math.isfinite(value):
                raise Error(f"The counter {name} is {value}, which is not a finite number.")
        if not self._deletion.is_recorded:
            return {}
        rows, self._rows = np.reshape(self._rows, (-1, len(RECORD_COLUMNS))), []
        shocks = np.bincount(rows[:, 0].astype(int) - start - 1, rows[:, -1], stop - start)
        return {"deletion_record": rows, "shock": np.cumsum([earlier_shock, *shocks])[1:]}

    def saved(self) -> tuple[dict[str, Any], Arrays]:
        arrays = {
            k: np.asarray(v)
            for k, v in self.state.items()
            if isinstance(v, np.ndarray | np.generic)
        }
        plain = {key: value for key, value in self.state.items() if key not in arrays}
        for key, value in self.state.items():
            is_plain = isinstance(value, bool | int | float | str | None)
            if not isinstance(key, str) or (
                arrays[key].dtype == object if key in arrays else not is_plain
            ):
                raise Error(
                    f"A rule's state holds numbers and arrays by name, not {key!r}: {value!r}"
                )
        scalars = [key for key, value in self.state.items() if isinstance(value, np.generic)]
        rest = {"order": list(self.state), "plain": plain, "scalars": scalars}
        return rest | {"rng": self.rng.bit_generator.state, "counters": self.counted()}, arrays

    def restore(self, saved: dict[str, Any], arrays: Arrays) -> None:
        self.rng.bit_generator.state, self.counters = saved["rng"], saved["counters"]
        values = saved["plain"] | arrays | {key: arrays[key][()] for key in saved["scalars"]}
        self.state = {key: values[key] for key in saved["order"]}

    def counted(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.counters.items()}

    def _answer(self, event: int, k: int, slot: int, detail: int) -> int:
        if self._error:
            return NONE
        try:
            if event == INHERIT:
                return self._inherit(self._views[k], slot)
            if event in (MARKED, DYING, DIED):
                self._record(event, self._views[k], slot, detail)
                return NONE
            return self._nominate(self._views[k])
        except BaseException as error:
            self._error = error
            return NONE

    def _inherit(self, view: SoinnView, dying: int) -> int:
        assert self._heir
        name = self._heir.func.__name__
        arrays: tuple[Any, Any] = view.weights, view.bias
        before = [array.tobytes() for array in arrays]
        for array in arrays:
            array.was_assigned = False
        heir = self._heir(view, dying)
        if heir is None:
            return NONE
        alive = self.learner.features.soinns.alive[view.index]
        if not isinstance(heir, Integral) or heir == dying or heir not in np.flatnonzero(alive):
            raise Error(f"The heir rule {name} returned {heir!r}, which is no other node's slot.")
        was_assigned = any(array.was_assigned for array in arrays)
        if not was_assigned and before == [array.tobytes() for array in arrays]:
            raise Error(
                f"The heir rule {name} returned a slot but passed nothing on. Before it returns, "
                "add `soinn.weights[heir] += soinn.weights[dying]`."
            )
        return int(heir)

    def _nominate(self, view: SoinnView) -> int:
        assert self._nominee
        survivors = view.survivors
        candidates = survivors[view.ages[survivors] >= self._deletion.p2_min_age]
        if not len(candidates) or (nominee := self._nominee(view, candidates.copy())) is None:
            return NONE
        if operator.index(nominee) not in candidates:
            raise ValueError(
                f"{self._nominee.func.__name__} named {nominee}, which is no candidate"
            )
        return int(nominee)

    def _record(self, event: int, view: SoinnView, slot: int, detail: int) -> None:
        if event == MARKED:
            doomed = np.flatnonzero(self.learner.features.soinns.doomed[view.index]).tolist()
            self._causes = {each: self._causes.get(each, detail) for each in doomed}
        elif event == DYING:
            self._before = view.outputs()
        else:
            shock = self.recent.shift(self._before, view.outputs())
            node = slot, self._causes.pop(slot), view.ages[slot], view.wins[slot]
            self._rows.append((self.episode, view.index, *node, detail, shock))

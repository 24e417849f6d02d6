"""The Python side of a deletion: what a user's rule sees, how it is called, and the record.

`learner` is a `QNetwork` or a `DynamicTorch`.
"""

import ctypes
import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled.bits import unpack
from dqn_dynamic.compiled.jit import Callback
from dqn_dynamic.compiled.random import Purpose
from dqn_dynamic.errors import Error
from dqn_dynamic.learners.base import check_names, square_places
from dqn_dynamic.learners.soinn.deletion import RECENT_STRIDE, Event
from dqn_dynamic.learners.soinn.graph import END, NO_INPUT, NONE, Cause
from dqn_dynamic.learners.soinn.settings import CAUSES, OWN_RULES, RECORD_COLUMNS, GrowingConfig
from dqn_dynamic.usercode.marks import mark_of


class _RecentPositions:
    """The network on some recent positions, in NumPy, touching nothing that training reads.

    The positions are fixed at the first call in an episode, and so are the features of the other
    SOINNs. Those of the SOINN in question follow its nodes.
    """

    def __init__(self, learner: Any, config: GrowingConfig) -> None:
        self._learner = learner
        self._placements = learner.features.placements(config)  # [SOINNs, placements, dimensions]
        planes = config.game_facts().planes
        self._legal_plane = planes.index("legal") if "legal" in planes else None
        self._actions = config.game_facts().actions
        self._places = square_places(config)
        self._episode = -1
        # By SOINN: the moment for which an array was computed, and that array.
        self._distances: dict[int, tuple[int, np.ndarray]] = {}
        self._features: dict[int, tuple[tuple[int, bytes], np.ndarray]] = {}

    def features(self, k: int) -> np.ndarray:
        """[positions, slots]"""
        self._refresh()
        soinns = self._learner.features.soinns
        inputs_seen = int(soinns.counts[k].inputs_seen)
        if k not in self._distances or self._distances[k][0] != inputs_seen:
            x = self._inputs[:, k]
            vectors = soinns.prototypes.vectors[k, :, : x.shape[-1]]
            products = (x.reshape(-1, x.shape[-1]) @ vectors.T).reshape(*x.shape[:2], -1)
            lengths = (x * x).sum(-1, keepdims=True) + (vectors * vectors).sum(-1)
            self._distances[k] = inputs_seen, np.maximum(lengths - 2 * products, 0)
        moment = inputs_seen, soinns.alive[k].tobytes()
        if k not in self._features or self._features[k][0] != moment:
            distances = np.where(soinns.alive[k], self._distances[k][1], np.inf)
            self._features[k] = moment, self._learner.features.read_out(distances)
        return self._features[k][1]

    def outputs(self, k: int, change: np.ndarray | float) -> np.ndarray:
        """[..., positions, outputs], with `change` added to the hidden units' sums."""
        self.features(k)
        features = [
            self._features[other][1] if other in self._features else self.features(other)
            for other in range(len(self._placements))
        ]
        weights, bias = self._learner.first_layer()
        return self._learner.head(np.hstack(features) @ weights + bias + change)

    def shock(self, before: np.ndarray, after: np.ndarray) -> float:
        """The mean size of a change in the outputs, over the legal moves where those are known."""
        change = np.abs(after - before)
        if self._legal_plane is not None and self._planes.shape[1] > 64 * self._legal_plane:
            legal = self._planes[:, 64 * self._legal_plane + self._places] != 0
            if legal.shape == change.shape and legal.any():
                return float(change[legal].mean())
        return float(change[:, : self._actions].mean())

    def _refresh(self) -> None:
        features = self._learner.features
        if self._episode != features.deletion.link[0].episode:
            self._episode = features.deletion.link[0].episode
            filled = math.ceil(features.soinns.counts[0].inputs_seen / RECENT_STRIDE)
            positions = features.deletion.recent[:filled]
            self._planes = unpack(positions).reshape(len(positions), -1)
            self._inputs = self._planes[:, self._placements] * (self._placements != NO_INPUT)
            self._distances = {}
            self._features = {}


@dataclass
class _RuleMemory:
    """What a user's rules keep from call to call, for all SOINNs together."""

    rng: np.random.Generator
    counters: dict[str, float]
    state: dict[str, Any] = field(default_factory=dict)


class _WatchedArray(np.ndarray):
    """An array that notes assignments to it, since adding a share of zero leaves no other trace."""

    was_assigned = False

    def __setitem__(self, key: Any, value: Any) -> None:
        self.was_assigned = True
        super().__setitem__(key, value)

    # Parts of it and results of arithmetic are plain arrays.
    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array


class SoinnView:
    """One SOINN and the network behind it, as a user's rule sees them.

    Arrays have a row for each slot, whether or not a node is in it. Only `weights` and `bias`
    can be written to.
    """

    __slots__ = ("_bias", "_features", "_index", "_memory", "_recent", "_soinn", "_weights")

    def __init__(
        self, learner: Any, index: int, recent: _RecentPositions, memory: _RuleMemory
    ) -> None:
        self._index = index
        self._recent = recent
        self._memory = memory
        self._features = learner.features
        self._soinn = learner.features.soinns.at(index)
        slots = len(self._soinn.alive)
        weights, bias = learner.first_layer()
        self._weights = weights[index * slots : (index + 1) * slots].view(_WatchedArray)
        self._bias = bias.view(_WatchedArray)

    @property
    def weights(self) -> np.ndarray:
        """[slots, hidden]: each node's outgoing weights. Yours to change."""
        return self._weights

    @weights.setter
    def weights(self, values: np.ndarray) -> None:
        self._weights[...] = values

    @property
    def bias(self) -> np.ndarray:
        """[hidden]: the first layer's bias. Yours to change."""
        return self._bias

    @bias.setter
    def bias(self, values: np.ndarray) -> None:
        self._bias[...] = values

    @property
    def means(self) -> np.ndarray:
        """[slots]: each node's mean feature."""
        means = self._features.running_means()
        return _read_only(self.features.mean(0) if means is None else means[self._index])

    @property
    def survivors(self) -> np.ndarray:
        """The slots of the nodes that are not about to die."""
        return _read_only(np.flatnonzero(self._soinn.alive & (self._soinn.marked == 0)))

    @property
    def prototypes(self) -> np.ndarray:
        """[slots, dimensions]: each node's vector."""
        prototypes = self._soinn.prototypes
        return _read_only(prototypes.vectors[:, : len(prototypes.transposed)])

    @property
    def wins(self) -> np.ndarray:
        """[slots]: how often each node has been the winner."""
        return _read_only(self._soinn.wins)

    @property
    def ages(self) -> np.ndarray:
        """[slots]: how many positions each node has seen."""
        return _read_only(self._soinn.counts.inputs_seen - self._soinn.born)

    @property
    def is_full(self) -> bool:
        """Whether the survivors leave no room for a new node."""
        return len(self.survivors) + int(self._soinn.counts.retired) == self._soinn.max_nodes

    def cause(self, node: int) -> str | None:
        """Why a node is about to die, as in the record of deletions, or None if it is not."""
        code = self._soinn.marked[node]
        return CAUSES[code - 1] if code else None

    def neighbours(self, node: int) -> list[int]:
        """The slots at the other ends of a node's edges."""
        edges = self._soinn.edges
        slots = []
        link = edges.head[node]
        while link != END:
            slots.append(int(edges.target[link]))
            link = edges.following[link]
        return slots

    @property
    def features(self) -> np.ndarray:
        """[positions, slots]: this SOINN's features of up to 128 recent positions."""
        return _read_only(self._recent.features(self._index))

    def outputs(self, change: np.ndarray | float = 0.0) -> np.ndarray:
        """[..., positions, outputs]: the Q-values of the positions behind `features`.

        `change`, of shape [..., positions, hidden] or one that broadcasts to it, is first added to
        the hidden units' sums.
        """
        return self._recent.outputs(self._index, change)

    @property
    def index(self) -> int:
        """Which of the learner's SOINNs this is."""
        return self._index

    @property
    def episode(self) -> int:
        """The episode under way, counted from 1."""
        return int(self._features.deletion.link[0].episode) + 1

    @property
    def rng(self) -> np.random.Generator:
        """A generator that the trial's seed fixes."""
        return self._memory.rng

    @property
    def state(self) -> dict[str, Any]:
        """Numbers and arrays of your own, which checkpoints keep. All SOINNs share it."""
        return self._memory.state

    @property
    def counters(self) -> dict[str, float]:
        """The counters that the rules declare. They end as measures."""
        return self._memory.counters


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


class DeletionHooks:
    """The `Hooks` of a learner with SOINNs. They call the user's rules, and keep the record."""

    def __init__(self, config: GrowingConfig, learner: Any) -> None:
        self._soinns = learner.features.soinns
        self._deletion = learner.features.deletion
        rules = list(map(config.own_function, OWN_RULES))
        self._cleanup, self._heir, self._nominee = rules
        marks = [mark_of(rule.func) for rule in rules if rule]
        self._declared = [name for mark in marks if mark for name in mark.counters]
        rng = np.random.default_rng([config.seed, Purpose.RULES])
        self._memory = _RuleMemory(rng, dict.fromkeys(self._declared, 0.0))
        self._recent = _RecentPositions(learner, config)
        self.views = [
            SoinnView(learner, k, self._recent, self._memory)
            for k in range(len(self._soinns.alive))
        ]
        self._rows: list[tuple[float, ...]] = []
        self._error: BaseException | None = None
        self._checked_episode = 0
        self._callback = Callback(self._answer)
        self._deletion.link[0].address = ctypes.cast(self._callback, ctypes.c_void_p).value

    def collect(self, start: int, stop: int, totals: Mapping[str, Any]) -> tuple[Arrays, Arrays]:
        if self._error:
            raise self._error
        self._check_memory()
        if not self._deletion.is_recorded:
            return {}, {}
        rows = np.reshape(self._rows, (-1, len(RECORD_COLUMNS)))
        self._rows = []
        shocks = np.bincount(rows[:, 0].astype(int) - start - 1, rows[:, -1], stop - start)
        running_shock = np.cumsum([totals.get("shock", 0.0), *shocks])[1:]
        return {"shock": running_shock}, {"deletion_record": rows}

    def saved(self) -> tuple[dict[str, Any], Arrays]:
        state = self._memory.state
        arrays = {key: np.asarray(value) for key, value in state.items() if _is_numpy(value)}
        return {
            "order": list(state),
            "plain": {key: value for key, value in state.items() if key not in arrays},
            "scalars": [key for key, value in state.items() if isinstance(value, np.generic)],
            "rng": self._memory.rng.bit_generator.state,
            "counters": self.counted(),
        }, arrays

    def restore(self, saved: dict[str, Any], arrays: Arrays) -> None:
        check_names(set(saved["order"]) - set(saved["plain"]), arrays)
        values = saved["plain"] | arrays | {key: arrays[key][()] for key in saved["scalars"]}
        self._memory.state = {key: values[key] for key in saved["order"]}
        self._memory.counters = saved["counters"]
        self._memory.rng.bit_generator.state = saved["rng"]

    def counted(self) -> dict[str, float]:
        return {name: float(value) for name, value in self._memory.counters.items()}

    def _check_memory(self) -> None:
        """What no snapshot or result could hold fails the training, as early as possible."""
        for key, value in self._memory.state.items():
            is_plain = isinstance(value, bool | int | float | str | None)
            if not isinstance(key, str) or not (is_plain or _is_numpy(value)):
                raise Error(
                    f"A rule's state holds numbers and arrays by name, not {key!r}: {value!r}"
                )
        for name, value in self.counted().items():
            if name not in self._declared:
                raise Error(f"No rule declares the counter {name}. List it in `counters=`.")
            if not math.isfinite(value):
                raise Error(f"The counter {name} is {value}, which is not a finite number.")

    def _answer(self, event: int, k: int, slot: int, heir: int) -> int:
        """No exception can pass through compiled code, so the first one waits for `collect`."""
        if self._error:
            return NONE
        try:
            if event == Event.CLEAN_UP and self._cleanup:
                return self._clean_up(self._cleanup, self.views[k])
            if event == Event.INHERIT and self._heir:
                return self._inherit(self._heir, self.views[k], slot)
            if event == Event.NOMINATE and self._nominee:
                return self._nominate(self._nominee, self.views[k])
            self._record(event, self.views[k], slot, heir)
        except BaseException as error:
            self._error = error
        return NONE

    def _clean_up(self, rule: "partial[Any]", view: SoinnView) -> int:
        answer = rule(view)
        alive = np.flatnonzero(self._soinns.alive[view.index])
        slots = [] if answer is None else list(answer) if np.iterable(answer) else [answer]
        if not all(_is_among(slot, alive) for slot in slots):
            name = rule.func.__name__
            raise Error(f"The clean-up {name} returned {answer!r:.80}, not the slots of nodes.")
        dying = np.intersect1d(np.array(slots, int), view.survivors)
        self._soinns.marked[view.index, dying] = Cause.OWN_CLEANUP
        self._soinns.counts[view.index].marked += len(dying)
        return NONE

    def _inherit(self, rule: "partial[Any]", view: SoinnView, dying: int) -> int:
        weights: Any = view.weights
        bias: Any = view.bias
        # Copying the weights takes longer than most rules do, so it is done once in an episode.
        is_checked = view.episode != self._checked_episode
        self._checked_episode = view.episode
        before = (weights.tobytes(), bias.tobytes()) if is_checked else None
        weights.was_assigned = bias.was_assigned = False
        heir = rule(view, dying)
        if heir is None:
            return NONE
        name = rule.func.__name__
        if not _is_among(heir, np.flatnonzero(self._soinns.alive[view.index])) or heir == dying:
            raise Error(f"The heir rule {name} returned {heir!r}, not the slot of another node.")
        was_assigned = weights.was_assigned or bias.was_assigned
        if is_checked and not was_assigned and before == (weights.tobytes(), bias.tobytes()):
            raise Error(
                f"The heir rule {name} returned a slot but passed nothing on. Before it returns, "
                "add `soinn.weights[heir] += soinn.weights[dying]`."
            )
        return int(heir)

    def _nominate(self, rule: "partial[Any]", view: SoinnView) -> int:
        survivors = view.survivors
        candidates = survivors[view.ages[survivors] >= self._deletion.p2_min_age]
        if not len(candidates) or (nominee := rule(view, candidates.copy())) is None:
            return NONE
        if not _is_among(nominee, candidates):
            name = rule.func.__name__
            raise Error(f"The nominee rule {name} returned {nominee!r}, not one of the candidates.")
        return int(nominee)

    def _record(self, event: int, view: SoinnView, slot: int, heir: int) -> None:
        if event == Event.DYING:
            self._outputs_before = view.outputs()
            self._cause = self._soinns.marked[view.index, slot] - 1  # Its removal clears the mark.
        else:
            shock = self._recent.shock(self._outputs_before, view.outputs())
            node = slot, self._cause, view.ages[slot], view.wins[slot]
            self._rows.append((view.episode, view.index, *node, heir, shock))


def _is_numpy(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype != object


def _is_among(answer: Any, slots: np.ndarray) -> bool:
    """Any kind of integer counts, such as one that torch returns, but not True or False."""
    try:
        return not isinstance(answer, bool | np.bool_) and operator.index(answer) in slots
    except TypeError:
        return False

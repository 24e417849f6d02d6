"""What a user's rule sees of one SOINN and the network behind it. docs/extending.md has a table."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dqn_dynamic.learners.soinn.edges import END
from dqn_dynamic.learners.soinn.graph import INPUTS_SEEN

if TYPE_CHECKING:
    from dqn_dynamic.learners.soinn.hooks import Hooks


class _Weights(np.ndarray):
    """An array that notes assignments to it, since adding zero leaves no other trace."""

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
    """Arrays have a row for each slot, whether or not a node is in it."""

    __slots__ = ("_bias", "_hooks", "_index", "_means", "_soinn", "_weights")

    def __init__(self, hooks: "Hooks", index: int) -> None:
        self._hooks, self._index, features = hooks, index, hooks.learner.features
        self._soinn, (weights, self._bias) = features.soinns.at(index), hooks.learner.first_layer()
        slots = len(self._soinn.alive)
        self._weights = weights[index * slots : (index + 1) * slots].view(_Weights)
        self._bias = self._bias.view(_Weights)
        means = features.running_means()
        self._means = None if means is None else _read_only(means[index])

    @property
    def weights(self) -> np.ndarray:
        """[slots, hidden]: each node's outgoing weights. Yours to change."""
        return self._weights

    @weights.setter
    def weights(self, values: np.ndarray) -> None:
        self._weights[...] = values

    @property
    def bias(self) -> np.ndarray:
        """[hidden]: of the first layer. Yours to change."""
        return self._bias

    @bias.setter
    def bias(self, values: np.ndarray) -> None:
        self._bias[...] = values

    @property
    def means(self) -> np.ndarray:
        """[slots]: each node's mean feature."""
        return _read_only(self.features.mean(0)) if self._means is None else self._means

    @property
    def survivors(self) -> np.ndarray:
        """The slots of the nodes that are not about to die."""
        return _read_only(np.flatnonzero(self._soinn.alive & ~self._soinn.doomed))

    @property
    def prototypes(self) -> np.ndarray:
        prototypes = self._soinn.prototypes
        return _read_only(prototypes.vectors[:, : len(prototypes.transposed)])

    @property
    def wins(self) -> np.ndarray:
        return _read_only(self._soinn.wins)

    @property
    def ages(self) -> np.ndarray:
        """[slots]: in positions seen."""
        return _read_only(self._soinn.counts[INPUTS_SEEN] - self._soinn.born)

    def neighbours(self, node: int) -> list[int]:
        """The other ends of its edges."""
        edges, found = self._soinn.edges, []
        link = edges.head[node]
        while link != END:
            found.append(int(edges.target[link]))
            link = edges.following[link]
        return found

    @property
    def features(self) -> np.ndarray:
        """[positions, slots]: what this SOINN now makes of some recent positions."""
        return _read_only(self._hooks.recent.features(self.index))

    def outputs(self, change: np.ndarray | float = 0.0) -> np.ndarray:
        """[..., positions, outputs]: their Q-values, if the hidden sums had `change` added."""
        return self._hooks.recent.outputs(self.index, change)

    @property
    def index(self) -> int:
        return self._index

    @property
    def episode(self) -> int:
        return self._hooks.episode

    @property
    def rng(self) -> np.random.Generator:
        return self._hooks.rng

    @property
    def state(self) -> dict[str, Any]:
        """Numbers and arrays of your own, which checkpoints keep. All SOINNs share it."""
        return self._hooks.state

    @property
    def counters(self) -> dict[str, float]:
        """Those that the rule declares. They end as measures."""
        return self._hooks.counters


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view

"""Which arms are compared and drawn together, and in which colours. The plan alone decides that."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

from dqn_dynamic.component import BASELINE
from dqn_dynamic.config.plan import Arm, Plan
from dqn_dynamic.errors import BadInput, suggest
from dqn_dynamic.settings import show

_Place = frozenset[tuple[str, str]]
# Okabe and Ito's palette, then darker ones from Paul Tol's.
_FIXED = {"baseline": "#555555", "p1": "#0072B2", "p2": "#E69F00", "p1+p2": "#009E73"}
_SPARE = ("#D55E00", "#CC79A7", "#56B4E9", "#332288", "#999933", "#882255", "#44AA99", "#000000")


@dataclass(frozen=True)
class Panel:
    """Arms that differ only in their series: the variant, the learner, or else the first axis."""

    place: dict[str, str]  # the values of the other axes
    arms: list[Arm]


class Panels:
    """A plan's arms, grouped so that each is drawn and compared beside those like it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        named: list[str] = [key for key in ("learner", "variant") if key in plan.varying]
        self.series_keys = named or plan.varying[:1] or ["variant"]
        self.keys = [key for key in plan.varying if key not in self.series_keys]

    def series(self, arm: Arm) -> str:
        """The name of the arm's line within a panel."""
        return self.plan.label(arm, self.series_keys) or f"no {self.series_keys[0]}"

    @cached_property
    def colours(self) -> dict[str, str]:
        """The colour of each series, in the order of the arms."""
        return colours(self.series(arm) for arm in self.plan.arms)

    @cached_property
    def all(self) -> list[Panel]:
        """Every panel. An arm that ignores an axis appears in the panel of each of its values."""
        members: dict[_Place, list[Arm]] = {}
        for arm in self.plan.arms:
            place = frozenset((k, show(arm.settings[k])) for k in self.keys if k in arm.settings)
            members.setdefault(place, []).append(arm)
        partial = [place for place in members if len(place) < len(self.keys)]
        order = {arm: index for index, arm in enumerate(self.plan.arms)}
        panels = []
        for place, arms in members.items():
            if place not in partial or not any(place < other for other in members):
                shared = [arm for other in partial if other < place for arm in members[other]]
                values = {key: dict(place)[key] for key in self.keys if key in dict(place)}
                panels.append(Panel(values, sorted([*arms, *shared], key=order.__getitem__)))
        return panels

    def pairs(self, reference: str | dict[str, str] | None) -> list[tuple[Arm, Arm]]:
        """Each arm with its panel's reference, or with the arm that has the label given."""
        if isinstance(reference, dict):
            return [pair for names in reference.items() for pair in self._named_pairs(*names)]
        if reference and not any(reference in self._names(arm) for arm in self.plan.arms):
            base = self._labelled(reference)
            return [(arm, base) for arm in self.plan.arms if arm != base]
        pairs = []
        for arms in (panel.arms for panel in self.all):
            base = next((a for a in arms if (reference or BASELINE) in self._names(a)), arms[0])
            pairs += [(arm, base) for arm in arms if arm != base]
        return list(dict.fromkeys(pairs))

    @cached_property
    def _by_label(self) -> dict[str, Arm]:
        return {self.plan.label(arm): arm for arm in self.plan.arms}

    def _named_pairs(self, name: str, reference: str) -> list[tuple[Arm, Arm]]:
        """Two series meet in each panel that has both. Any other names are the arms' labels."""
        panels = ({self.series(arm): arm for arm in panel.arms} for panel in self.all)
        pairs = [
            (arms[name], arms[reference]) for arms in panels if {name, reference} <= arms.keys()
        ]
        return list(dict.fromkeys(pairs)) or [(self._labelled(name), self._labelled(reference))]

    def _labelled(self, label: str) -> Arm:
        if label not in self._by_label:
            hint = suggest(label, {*self._by_label, *map(self.series, self.plan.arms)})
            raise BadInput(f"There is no arm {label} to compare. {hint}")
        return self._by_label[label]

    def _names(self, arm: Arm) -> set[str]:
        values = {show(arm.settings.get(key)) for key in self.series_keys}
        return {self.series(arm), *values}


def colours(labels: Iterable[str]) -> dict[str, str]:
    """A colour for each label. The paper's four variants always have the same ones."""
    distinct = dict.fromkeys(labels)
    spare = cycle([*_SPARE, *(colour for name, colour in _FIXED.items() if name not in distinct)])
    return {label: _FIXED.get(label) or next(spare) for label in distinct}

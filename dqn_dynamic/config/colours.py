"""One colour-blind-safe colour for each variant, the same in the report and in MLflow."""

from collections.abc import Iterable
from itertools import cycle

# Okabe and Ito's palette, then darker ones from Paul Tol's.
_FIXED = {"baseline": "#555555", "p1": "#0072B2", "p2": "#E69F00", "p1+p2": "#009E73"}
_SPARE = ("#D55E00", "#CC79A7", "#56B4E9", "#332288", "#999933", "#882255", "#44AA99", "#000000")


def colours(labels: Iterable[str]) -> dict[str, str]:
    """A colour for each label. The paper's four variants always have the same ones."""
    distinct = dict.fromkeys(labels)
    spare = cycle([*_SPARE, *(colour for name, colour in _FIXED.items() if name not in distinct)])
    return {label: _FIXED.get(label) or next(spare) for label in distinct}

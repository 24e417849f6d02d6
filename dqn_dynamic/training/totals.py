"""A trial's running totals. Its measures come from these, so a worker needs no earlier curves."""

from typing import Any

from dqn_dynamic.archive import Arrays

# Rewards lie within ±1. The median trial's worst episode has a mean TD error of 0.4.
BLOWN_UP = 100.0

Totals = dict[str, Any]


def no_totals() -> Totals:
    """The totals before the first episode."""
    return {"episodes": 0, "won": 0, "seconds": 0}


def with_episodes(totals: Totals, curves: Arrays) -> Totals:
    """The totals after more episodes, from curves that have a row for each of them.

    `Config.counters` says how a learner's own curves are totalled.
    """
    later = {
        "episodes": totals["episodes"] + len(curves["won"]),
        "last_won": int(curves["won"][-1]),
    }
    for name, curve in curves.items():
        if name == "won" or curve.ndim > 1:
            later[name] = totals.get(name, 0) + int(curve.sum())
        elif name != "td_error":
            later[name] = curve[-1].item()
    return later


def divergence(curves: Arrays, earlier_episodes: int = 0) -> str | None:
    """A sentence that says where training blew up in these episodes, or None if it did not."""
    errors = curves["td_error"]
    if (is_sound := errors <= BLOWN_UP).all():
        return None
    row = int(is_sound.argmin())
    size = f"a mean TD error of {errors[row]:.3g}" if errors[row] > BLOWN_UP else "NaN"
    episode = earlier_episodes + row + 1
    return f"diverged ({size}) by episode {episode}; try a smaller q.learning_rate"

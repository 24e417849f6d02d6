"""A trial's running totals. Its measures come from these, so a worker needs no earlier curves."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dqn_dynamic.learners.base import Arrays

# Rewards lie within ±1. The median trial's worst episode has a mean TD error of 0.4.
BLOWN_UP = 100.0
_RUNNING = ("seconds", "deletions", "p2_nominated", "p2_accepted")

Totals = dict[str, Any]


def no_totals() -> Totals:
    return dict.fromkeys(("episodes", "won", "nodes", *_RUNNING), 0)


def with_episodes(totals: Totals, curves: "Arrays") -> Totals:
    return {
        "episodes": totals["episodes"] + len(curves["won"]),
        "won": totals["won"] + int(curves["won"].sum()),
        "last_won": int(curves["won"][-1]),
        "nodes": totals["nodes"] + int(curves["nodes"].sum()),
        **{name: curves[name][-1].item() for name in (*_RUNNING, "shock") if name in curves},
    }


def divergence(curves: "Arrays", earlier_episodes: int = 0) -> str | None:
    """Why these episodes are no result, if they are not."""
    errors = curves["td_error"]
    if (is_sound := errors <= BLOWN_UP).all():
        return None
    row = int(is_sound.argmin())
    size = f"a mean TD error of {errors[row]:.3g}" if errors[row] > BLOWN_UP else "NaN"
    episode = earlier_episodes + row + 1
    return f"diverged ({size}) by episode {episode}; try a smaller q.learning_rate"

"""What each arm's search did, as a table and two figures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dqn_dynamic.component import Measure
from dqn_dynamic.config.colours import colours
from dqn_dynamic.settings import show
from dqn_dynamic.store.ledger import ArmLedger, Ledger

if TYPE_CHECKING:
    from dqn_dynamic.report.canvas import Figure

MOST_ARMS, _MOST_COLUMNS = 12, 4


def winners(ledger: Ledger) -> list[list[str]]:
    """Their scores are left out: being the winners', they are too high."""
    rows = [["arm", "tried", "diverged", *ledger.tuning.space]]
    for arm in ledger.arms:
        failed = sum(each.has_failed for each in arm.candidates)
        cells = [show(arm.winning_values.get(key, "-")) for key in ledger.tuning.space]
        rows.append([arm.label, str(len(arm.candidates)), str(failed), *cells])
    return rows


def importance(ledger: Ledger) -> list[list[str]]:
    rows = [["arm", *ledger.tuning.space]]
    for arm in (arm for arm in ledger.arms if arm.importance):
        shares = (arm.importance.get(key) for key in ledger.tuning.space)
        rows.append([arm.label, *("-" if share is None else f"{share:.0%}" for share in shares)])
    return rows


def figures(ledger: Ledger, measure: Measure) -> Iterator[tuple[str, "Figure"]]:
    if arms := [arm for arm in ledger.arms if arm.candidates][:MOST_ARMS]:
        palette = colours(arm.label for arm in ledger.arms)
        yield "tuning_progress", _progress(arms, measure, palette)
        yield "tuning_settings", _against_settings(ledger, arms, measure, palette)


def _progress(arms: list[ArmLedger], measure: Measure, palette: dict[str, str]) -> "Figure":
    import numpy as np

    from dqn_dynamic.report.canvas import DASHES, WIDTH, Figure, Legend

    legend, handles = Legend([arm.label for arm in arms]), {}
    axes = (figure := Figure((WIDTH, 2.8 + legend.height))).subplots()
    for index, arm in enumerate(arms):
        full = [(each.spent, each.scores[0]) for each in arm.candidates if each.scores]
        spent, scores = np.array(full, float).reshape(-1, 2).T
        best = (np.fmax if measure.more_is_better else np.fmin).accumulate(scores)
        style: Any = {"color": palette[arm.label], "linestyle": DASHES[index % len(DASHES)]}
        (handles[arm.label],) = axes.step(spent, best, where="post", **style)
        axes.plot(spent, scores, "o", color=palette[arm.label], ms=3, alpha=0.5, mew=0)
    axes.set(xlabel="Budget spent, in full-length trials", ylabel=measure.title.capitalize())
    legend.draw(figure, handles)
    return figure


def _against_settings(
    ledger: Ledger, arms: list[ArmLedger], measure: Measure, palette: dict[str, str]
) -> "Figure":
    from dqn_dynamic.report.canvas import WIDTH, Figure, wrapped

    space = ledger.tuning.space
    columns = min(len(space), _MOST_COLUMNS)
    rows = -(-len(space) // columns)
    figure = Figure((WIDTH, 0.2 + 1.9 * rows * len(arms)))
    grid: Any = figure.subplots(rows * len(arms), columns, squeeze=False, sharey=True)
    for arm, cells in zip(arms, grid.reshape(len(arms), -1), strict=True):
        cells[0].set_ylabel(f"{wrapped(arm.label, 26)}\nearly {measure.title}")
        for axes, key in zip(cells, [*space, *[None] * len(cells)], strict=False):
            if key not in arm.candidates[0].values:
                axes.set_axis_off()
                continue
            _scatter(axes, arm, key, space[key].choices, palette[arm.label])
            axes.set_xlabel(key)
            if choices := space[key].choices:
                axes.set_xticks(range(len(choices)), [wrapped(show(each), 10) for each in choices])
            elif space[key].is_log:
                axes.set_xscale("log")
                axes.minorticks_off()
                axes.set_xticks(
                    [space[key].low, (space[key].low * space[key].high) ** 0.5, space[key].high]
                )
                axes.xaxis.set_major_formatter("{x:.3g}")
    return figure


def _scatter(axes: Any, arm: ArmLedger, key: str, choices: list[Any] | None, colour: str) -> None:
    def places(candidates: list[Any]) -> list[Any]:
        return [choices.index(c.values[key]) if choices else c.values[key] for c in candidates]

    scored = [each for each in arm.candidates if each.early_score is not None]
    fills = [colour if each.scores else "white" for each in scored]
    axes.scatter(places(scored), [c.early_score for c in scored], s=10, c=fills, ec=colour, lw=0.6)
    failed = places([each for each in arm.candidates if each.early_score is None])
    axes.plot(
        failed, [0.03] * len(failed), "x", c="#D55E00", ms=4, transform=axes.get_xaxis_transform()
    )
    for x in places([] if arm.winner is None else [arm.candidates[arm.winner]]):
        axes.axvline(x, color="black", linewidth=0.8)

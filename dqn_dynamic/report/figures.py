"""The report's figures. Each says which arms it had no room for."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from dqn_dynamic.analysis.intervals import mean_and_margin
from dqn_dynamic.analysis.verdicts import Verdict
from dqn_dynamic.config.panels import Panel
from dqn_dynamic.config.plan import NAMED_AXES, Arm
from dqn_dynamic.report import tuning
from dqn_dynamic.report.canvas import (
    DASHES,
    LINE,
    WIDTH,
    Figure,
    Legend,
    SubFigure,
    lines_in,
    wrapped,
)
from dqn_dynamic.report.grid import Grid, panel_title
from dqn_dynamic.report.prototypes import prototype_boards
from dqn_dynamic.report.ranking import mean_of
from dqn_dynamic.report.samples import sample_of
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.report.words import scale_of
from dqn_dynamic.settings import show
from dqn_dynamic.store.results import Comparison

MOST_SERIES, MOST_PAIRS = 12, 60
_MOST_SOINN_ROWS, _MOST_AXES = 8, 4
_MARKERS = "os^vDP<>Xph*"


@dataclass
class Drawn:
    figure: Figure
    left_out: list[Arm] = field(default_factory=list)


class Figures:
    def __init__(self, summary: Summary) -> None:
        self._summary, self._results = summary, summary.results
        self._plan, self._panels = summary.results.plan, summary.results.panels
        self._arms = [arm for arm in self._plan.arms if self._results.finished(arm)]
        self._order = list(self._panels.colours)
        self._sample = cache(partial(sample_of, self._results))
        self._growing = [arm for arm in self._arms if arm.config.prototype_inputs()]

    def all(self) -> Iterator[tuple[str, Drawn]]:
        if ledger := self._results.ledger:
            for name, figure in tuning.figures(ledger, self._plan.measures[ledger.measure]):
                yield name, Drawn(figure, self._plan.arms[tuning.MOST_ARMS :])
        if not self._arms:
            return
        yield "win_rate", self._win_rates(by_time=False)
        seconds = [mean_of(self._results, arm, "train_seconds")[0] or 0 for arm in self._arms]
        pace = [s / arm.config.episodes for s, arm in zip(seconds, self._arms, strict=True)]
        if max(pace) > 1.5 * min(pace):
            yield "win_rate_by_time", self._win_rates(by_time=True)
        if any(each.estimate.seeds for each in self._summary.comparisons):
            yield "differences", self._differences()
        if keys := [key for key in self._plan.varying if key not in NAMED_AXES]:
            yield "sensitivity", self._sensitivity(keys[:_MOST_AXES])
        if recorded := [arm for arm in self._growing if arm.settings["deletion.record"]]:
            yield "shock", self._shocks(recorded)
        if self._growing:
            yield "soinn", self._soinn_activity()
            trial, result = next(iter(self._results.finished(self._growing[0]).items()))
            yield "prototypes", Drawn(prototype_boards(trial.arm.config, result.path))

    def _win_rates(self, by_time: bool) -> Drawn:
        grid = Grid(self._drawable(self._panels.all, self._arms))
        legend, handles = self._legend(grid.panels), dict[str, Any]()
        figure = Figure((WIDTH, grid.height + legend.height))
        x, y = (
            "Training time (CPU s)" if by_time else "Self-play episodes",
            "Win rate against random",
        )
        for number, (axes, panel) in enumerate(
            grid.axes(figure, x, y if grid.rows < 3 else "Win rate")
        ):
            handles |= self._draw_curves(axes, panel, "win_rate", by_time, f"curve-{number}")
            if by_time:
                axes.set_xscale("log")
                axes.minorticks_off()
                axes.xaxis.set_major_formatter("{x:g}")  # the default needs the maths that is off
                axes.locator_params("x", subs=(1, 3) if grid.columns < 3 else (1,))
            else:
                axes.locator_params("x", nbins=max(3, 8 // grid.columns))
        _keep_within_rates(axes)
        legend.draw(figure, handles)
        return Drawn(figure, _left_out(self._arms, grid.panels))

    def _shocks(self, arms: list[Arm]) -> Drawn:
        grid = Grid(self._drawable(self._panels.all, arms))
        legend, handles = self._legend(grid.panels), dict[str, Any]()
        figure = Figure((WIDTH, grid.height + legend.height))
        for axes, panel in grid.axes(figure, "Self-play episodes", "Mean shock so far"):
            handles |= self._draw_curves(axes, panel, "shock", by_time=False)
        axes.set_ylim(bottom=0)
        legend.draw(figure, handles)
        return Drawn(figure, _left_out(arms, grid.panels))

    def _soinn_activity(self) -> Drawn:
        panels = self._drawable(self._panels.all, self._growing)[:_MOST_SOINN_ROWS]
        curves = {
            curve.name: curve.title
            for arm in (arm for panel in panels for arm in panel.arms)
            for curve in arm.config.curves
            if curve.name != "shock" and np.isfinite(self._sample(arm).curves[curve.name]).any()
        }
        legend, handles = self._legend(panels), dict[str, Any]()
        figure = Figure((WIDTH, 0.5 + legend.height + 1.7 * len(panels)))
        grid = figure.subplots(len(panels), len(curves), squeeze=False, sharey="col")
        for row, panel in zip(grid, panels, strict=True):
            for axes, name in zip(row, curves, strict=True):
                handles |= self._draw_curves(axes, panel, name, by_time=False)
                axes.locator_params("x", nbins=3)
            row[0].set_ylabel(panel_title(panel, 26))
        for top, bottom, (name, title) in zip(grid[0], grid[-1], curves.items(), strict=True):
            highest = 1.05 * top.get_ylim()[1]
            top.set(title=title, ylim=(0, min(highest, 1) if "acceptance" in name else highest))
            bottom.set_xlabel("Episodes")
        legend.draw(figure, handles)
        return Drawn(figure, _left_out(self._growing, panels))

    def _differences(self) -> Drawn:
        by_pair: dict[tuple[Arm, Arm], list[Comparison]] = defaultdict(list)
        for each in self._summary.comparisons:
            by_pair[each.arm, each.reference].append(each)
        pairs, measures = list(by_pair)[:MOST_PAIRS], self._summary.question.measures
        labels = [wrapped(self._plan.label(arm), 44) for arm, _ in pairs]
        row_height = max(0.4 if len(pairs) < 10 else 0.2, 0.05 + LINE * lines_in(labels))
        figure = Figure((WIDTH, 0.8 + row_height * len(pairs)))
        grid = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
        for column, axes in enumerate(grid):
            self._draw_differences(axes, [by_pair[pair][column] for pair in pairs])
        grid[0].set_yticks(range(len(pairs)), labels)
        grid[0].set_ylim(len(pairs) - 0.5, -0.5)
        return Drawn(figure, [arm for arm, _ in list(by_pair)[MOST_PAIRS:]])

    def _draw_differences(self, axes: Any, column: list[Comparison]) -> None:
        measure = column[0].measure
        (scale, unit), margin = scale_of(measure), self._summary.question.margin(measure)
        axes.axvspan(-scale * margin, scale * margin, color="#e8e8e8", lw=0)
        axes.axvline(0, color="black", linewidth=0.7)
        for y, each in enumerate(column):
            points, colour = scale * each.estimate.differences, self._style(each.arm)["color"]
            spread = np.linspace(-0.3, 0.3, len(points) + 2)[1:-1]
            axes.plot(points, y + spread, "o", color=colour, alpha=0.5, markersize=3, mew=0)
        ends = scale * np.array([[each.estimate.low, each.estimate.high] for each in column])
        axes.update_datalim([(end, 0) for end in ends[np.isfinite(ends)]])
        axes.autoscale_view()
        limits = axes.get_xlim()
        axes.hlines(range(len(column)), *np.clip(ends, *limits).T, color="black", lw=1.2)
        means = [scale * each.estimate.difference for each in column]
        fills = ["white" if c.estimate.verdict is Verdict.UNDECIDED else "black" for c in column]
        axes.scatter(means, range(len(column)), s=18, c=fills, marker="D", ec="black", zorder=3)
        axes.set(xlim=limits, title=measure.title.capitalize())
        axes.set_xlabel("Difference" + f" ({unit})" * bool(unit))
        axes.grid(False)

    def _sensitivity(self, keys: list[str]) -> Drawn:
        """For each axis, a panel for each combination of the others, so that nothing is pooled."""
        grids = {key: Grid(self._panels_along(key)) for key in keys}
        legends = {key: Legend(list(self._lines(grid.panels, key))) for key, grid in grids.items()}
        heights = [
            min(grid.height, 0.6 + 2.2 * grid.rows) + legends[key].height + 0.2
            for key, grid in grids.items()
        ]
        figure, left_out = Figure((WIDTH, sum(heights))), list[Arm]()
        parts = figure.subfigures(len(keys), squeeze=False, height_ratios=heights).flat
        for part, (key, grid) in zip(parts, grids.items(), strict=True):
            handles, drawn = self._draw_along(part, grid, key)
            legends[key].draw(part, handles)
            left_out += [arm for arm in self._arms if arm not in drawn]
        return Drawn(figure, list(dict.fromkeys(left_out)))

    def _panels_along(self, key: str) -> list[Panel]:
        others = [each for each in self._panels.keys if each != key]
        arms: dict[tuple[tuple[str, str], ...], dict[Arm, None]] = defaultdict(dict)
        for panel in self._panels.all:
            place = tuple((each, panel.place[each]) for each in others if each in panel.place)
            arms[place] |= dict.fromkeys(arm for arm in panel.arms if arm in self._arms)
        return [Panel(dict(place), list(each)) for place, each in arms.items() if each]

    def _lines(self, panels: list[Panel], key: str) -> dict[str, list[Arm]]:
        lines = defaultdict(list)
        for arm in (arm for panel in panels for arm in panel.arms):
            is_the_series = key in self._panels.series_keys
            lines[arm.config.variant if is_the_series else self._panels.series(arm)].append(arm)
        return dict(list(lines.items())[:MOST_SERIES])

    def _draw_along(self, figure: SubFigure, grid: Grid, key: str) -> tuple[dict, set[Arm]]:
        measure, handles, drawn = self._plan.measures[self._summary.question.measures[0]], {}, set()
        values = sorted(
            (a.settings[key] for a in self._plan.arms if key in a.settings), key=_sortable
        )
        ticks, shown = list(dict.fromkeys(map(show, values))), self._lines(grid.panels, key)
        for axes, panel in grid.axes(figure, key, measure.title.capitalize()):
            lines = {
                name: arms for name, arms in self._lines([panel], key).items() if name in shown
            }
            for index, (name, arms) in enumerate(lines.items()):
                style = self._style(arms[0], markers=True)
                places = [
                    (x, *mean_of(self._results, arm, measure.name))
                    for x, tick in enumerate(ticks)
                    for arm in arms
                    if key not in arm.settings or show(arm.settings[key]) == tick  # else it is flat
                ]
                x, means, margins = np.array(places, float).T
                x += 0.04 * (index - (len(lines) - 1) / 2)
                axes.vlines(x, means - margins, means + margins, style["color"], lw=0.9)
                (handles[name],) = axes.plot(x, means, **style)
                drawn |= set(arms)
            step = -(-len(ticks) // (20 // grid.columns))
            letters = 90 // grid.columns // len(ticks[::step])
            axes.set_xticks(
                range(0, len(ticks), step), [wrapped(t, letters) for t in ticks[::step]]
            )
        if measure.is_rate:
            _keep_within_rates(axes)
        return handles, drawn

    def _draw_curves(
        self, axes: Any, panel: Panel, curve: str, by_time: bool, gid: str = ""
    ) -> dict[str, Any]:
        handles = {}
        for index, arm in enumerate(panel.arms):
            sample, style = self._sample(arm), self._style(arm, len(self._order) > len(DASHES))
            if np.isfinite(sample.curves.get(curve, np.nan)).any():
                x = sample.curves["seconds"].mean(0) if by_time else sample.steps
                mean, margin = mean_and_margin(sample.curves[curve])
                (line,) = axes.plot(x, mean, markevery=(3 * index % len(x), 33), **style)
                line.set_gid(gid and f"{gid}-{index}")
                axes.fill_between(x, mean - margin, mean + margin, fc=style["color"], alpha=0.15)
                handles[self._panels.series(arm)] = line
        axes.margins(x=0)
        return handles

    def _style(self, arm: Arm, markers: bool = False) -> dict[str, Any]:
        series = self._panels.series(arm)
        index = self._order.index(series)
        style = {"color": self._panels.colours[series], "linestyle": DASHES[index % len(DASHES)]}
        return style | ({"marker": _MARKERS[index % len(_MARKERS)], "ms": 3.5} if markers else {})

    def _legend(self, panels: list[Panel]) -> Legend:
        shown = {self._panels.series(arm) for panel in panels for arm in panel.arms}
        return Legend([series for series in self._order if series in shown])

    @staticmethod
    def _drawable(panels: list[Panel], arms: list[Arm]) -> list[Panel]:
        wanted = set(arms)
        cut = (
            Panel(p.place, [arm for arm in p.arms if arm in wanted][:MOST_SERIES]) for p in panels
        )
        return [panel for panel in cut if panel.arms]


def _left_out(arms: list[Arm], panels: list[Panel]) -> list[Arm]:
    drawn = {arm for panel in panels for arm in panel.arms}
    return [arm for arm in arms if arm not in drawn]


def _sortable(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, show(value))


def _keep_within_rates(axes: Any) -> None:
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, 0), min(high, 1))

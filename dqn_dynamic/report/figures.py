"""The report's figures. Each comes with the numbers that it plots and the arms it left out."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure, SubFigure

from dqn_dynamic import archive
from dqn_dynamic.analysis.intervals import mean_and_margin
from dqn_dynamic.analysis.verdicts import Verdict
from dqn_dynamic.config.colours import colours
from dqn_dynamic.config.panels import Panel
from dqn_dynamic.config.plan import NAMED_AXES, Arm
from dqn_dynamic.report.canvas import (
    LINE,
    MOST_COLUMNS,
    Grid,
    Legend,
    line_styles,
    lines_in,
    new_figure,
    panel_title,
    wrapped,
)
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.report.tables import scale_of
from dqn_dynamic.settings import show
from dqn_dynamic.store.curves import Arrays, read_sampled, sample_steps
from dqn_dynamic.store.ledger import ArmLedger, Ledger
from dqn_dynamic.store.results import Comparison
from dqn_dynamic.store.table import Row, to_csv

_MOST_SERIES, _MOST_PAIRS, _MOST_SOINN_ROWS, _MOST_AXES = 12, 60, 8, 4
_MOST_UNMARKED_SERIES = 4  # More than that share their dashes, and get markers too.
_CURVE_POINTS = 200
_BOARD_COLUMNS, _MOST_BOARD_ROWS, _BOARD_PITCH = 8, 6, 9

Lines = dict[str, Any]  # the line that stands for each series in a legend


@dataclass
class Drawn:
    """A figure, a row for each point that it plots, and the arms that it had no room for."""

    figure: Figure
    rows: list[Row] = field(default_factory=list)
    left_out: list[Arm] = field(default_factory=list)

    def csv(self) -> bytes:
        """The rows, to seven digits, since the page holds a copy."""
        rows = [
            {k: float(f"{v:.7g}") if isinstance(v, float) else v for k, v in row.items()}
            for row in self.rows
        ]
        return to_csv(list(dict.fromkeys(key for row in rows for key in row)), rows)


class Figures:
    """The figures of a summary. They are made and rendered within `canvas.drawing`."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._results = summary.results
        self._plan = summary.plan
        self._panels = summary.results.panels
        self._arms = [arm for arm in self._plan.arms if self._results.finished(arm)]
        self._styles = line_styles(self._panels.colours)
        self._curves = cache(self._read_curves)

    def all(self) -> Iterator[tuple[str, Drawn]]:
        """Each figure that this sweep has something for, with its name."""
        if (ledger := self._results.ledger) and any(arm.candidates for arm in ledger.arms):
            searches = [arm for arm in ledger.arms if arm.candidates][:_MOST_SERIES]
            yield "tuning_progress", self._tuning_progress(ledger, searches)
            yield "tuning_settings", self._tuning_settings(ledger, searches)
        if not self._arms:
            return
        yield "win_rate", self._win_rates(by_time=False)
        seconds = {arm: self._summary.mean(arm, "train_seconds").value or 0 for arm in self._arms}
        paces = [seconds[arm] / arm.config.episodes for arm in self._arms]
        if max(paces) > 1.5 * min(paces):
            yield "win_rate_by_time", self._win_rates(by_time=True)
        if any(comparison.estimate.seeds for comparison in self._summary.comparisons):
            yield "differences", self._differences()
        if keys := [key for key in self._plan.varying if key not in NAMED_AXES]:
            yield "sensitivity", self._sensitivity(keys[:_MOST_AXES])
        growing = [arm for arm in self._arms if arm.config.prototype_inputs()]
        if recorded := [arm for arm in growing if arm.settings["deletion.record"]]:
            yield "shock", self._shocks(recorded)
        if growing:
            yield "soinn", self._soinn_activity(growing)
            yield "prototypes", self._prototypes(growing[0])

    # Curves

    def _read_curves(self, arm: Arm) -> Arrays:
        """Each of the arm's curves, as [seeds, points]."""
        steps = sample_steps(arm.config.episodes, _CURVE_POINTS)
        results = self._results.finished(arm).values()
        by_seed = [read_sampled(result.path, steps, arm.config) for result in results]
        return {name: np.array([curves[name] for curves in by_seed]) for name in by_seed[0]}

    def _win_rates(self, by_time: bool) -> Drawn:
        grid = Grid(self._panels_of(self._arms))
        drawn, legend = self._with_legend(grid.height, grid.panels, self._arms)
        x = "Training time (CPU s)" if by_time else "Self-play episodes"
        y = "Win rate against random" if grid.rows < 3 else "Win rate"
        lines: Lines = {}
        for axes, panel in grid.axes(drawn.figure, x, y):
            lines |= self._draw_curves(drawn, axes, panel, "win_rate", by_time)
            if by_time:
                axes.set_xscale("log")
                axes.minorticks_off()
                axes.xaxis.set_major_formatter("{x:g}")  # The default needs TeX's maths.
                axes.locator_params("x", subs=(1, 3) if grid.columns < 3 else (1,))
            else:
                axes.locator_params("x", nbins=max(3, 8 // grid.columns))
        _keep_within_rates(axes)
        legend.draw(drawn.figure, lines)
        return drawn

    def _shocks(self, arms: list[Arm]) -> Drawn:
        grid = Grid(self._panels_of(arms))
        drawn, legend = self._with_legend(grid.height, grid.panels, arms)
        lines: Lines = {}
        for axes, panel in grid.axes(drawn.figure, "Self-play episodes", "Mean shock so far"):
            lines |= self._draw_curves(drawn, axes, panel, "shock")
        axes.set_ylim(bottom=0)
        legend.draw(drawn.figure, lines)
        return drawn

    def _soinn_activity(self, arms: list[Arm]) -> Drawn:
        panels = self._panels_of(arms)[:_MOST_SOINN_ROWS]
        titles = {
            curve.name: curve.title
            for panel in panels
            for arm in panel.arms
            for curve in arm.config.curves
            if curve.name != "shock" and np.isfinite(self._curves(arm)[curve.name]).any()
        }
        drawn, legend = self._with_legend(0.5 + 1.7 * len(panels), panels, arms)
        grid = drawn.figure.subplots(len(panels), len(titles), squeeze=False, sharey="col")
        lines: Lines = {}
        for row, panel in zip(grid, panels, strict=True):
            for axes, name in zip(row, titles, strict=True):
                lines |= self._draw_curves(drawn, axes, panel, name)
                axes.locator_params(
                    "x", nbins=int(1.3 * drawn.figure.get_figwidth() / len(titles)) or 1
                )
            row[0].set_ylabel(panel_title(panel, 0.26))
        for top, bottom, (name, title) in zip(grid[0], grid[-1], titles.items(), strict=True):
            highest = 1.05 * top.get_ylim()[1]
            top.set_title(wrapped(title, 1 / len(titles)))
            top.set_ylim(0, min(highest, 1) if "acceptance" in name else highest)
            bottom.set_xlabel("Episodes")
        legend.draw(drawn.figure, lines)
        return drawn

    def _draw_curves(
        self, drawn: Drawn, axes: Any, panel: Panel, curve: str, by_time: bool = False
    ) -> Lines:
        """Draws each arm's mean with its band, and returns the lines by their series."""
        lines: Lines = {}
        for index, arm in enumerate(panel.arms):
            curves = self._curves(arm)
            if not np.isfinite(curves.get(curve, np.nan)).any():
                continue
            steps = sample_steps(arm.config.episodes, _CURVE_POINTS)
            x = curves["seconds"].mean(0) if by_time else steps
            mean, margin = mean_and_margin(curves[curve])
            style = self._style(arm)
            if len(self._styles) <= _MOST_UNMARKED_SERIES:
                style = style | {"marker": ""}
            (line,) = axes.plot(x, mean, **({"markevery": (3 * index % len(x), 33)} | style))
            line.set_gid(f"curve-{len(drawn.rows)}")
            axes.fill_between(x, mean - margin, mean + margin, fc=style["color"], alpha=0.15)
            lines[self._panels.series(arm)] = line
            names = {"arm": self._plan.label(arm), "curve": curve}
            columns = "seconds" if by_time else "episode", "mean", "low", "high"
            points = zip(x.tolist(), mean, mean - margin, mean + margin, strict=True)
            drawn.rows += [names | dict(zip(columns, point, strict=True)) for point in points]
        axes.margins(x=0)
        return lines

    def _panels_of(self, arms: list[Arm]) -> list[Panel]:
        """The panels, cut down to as many of these arms as a reader can tell apart."""
        wanted = set(arms)
        panels = (
            Panel(p.place, [arm for arm in p.arms if arm in wanted]) for p in self._panels.all
        )
        return [Panel(panel.place, panel.arms[:_MOST_SERIES]) for panel in panels if panel.arms]

    def _with_legend(
        self, height: float, panels: list[Panel], arms: list[Arm]
    ) -> tuple[Drawn, Legend]:
        """An empty figure for those of `arms` that are in the panels, with room for its legend."""
        shown = {arm for panel in panels for arm in panel.arms}
        series = set(map(self._panels.series, shown))
        legend = Legend(name for name in self._styles if name in series)
        left_out = [arm for arm in arms if arm not in shown]
        return Drawn(new_figure(height + legend.height), left_out=left_out), legend

    def _style(self, arm: Arm) -> dict[str, Any]:
        return self._styles[self._panels.series(arm)]

    # Differences

    def _differences(self) -> Drawn:
        summary = self._summary
        count = len(summary.asked)
        firsts = summary.comparisons[::count]  # one for each pair
        labels = [
            wrapped(f"{summary.label(first.arm)} vs. {summary.short_reference(first)}", 0.44)
            for first in firsts[:_MOST_PAIRS]
        ]
        row_height = max(0.4 if len(labels) < 10 else 0.2, 0.05 + LINE * lines_in(labels))
        drawn = Drawn(new_figure(0.8 + row_height * len(labels)))
        drawn.left_out = [first.arm for first in firsts[_MOST_PAIRS:]]
        grid = drawn.figure.subplots(1, count, sharey=True, squeeze=False)[0]
        for column, axes in enumerate(grid):
            self._draw_differences(drawn, axes, summary.comparisons[column::count][:_MOST_PAIRS])
        grid[0].set_yticks(range(len(labels)), labels)
        grid[0].set_ylim(len(labels) - 0.5, -0.5)
        return drawn

    def _draw_differences(self, drawn: Drawn, axes: Any, comparisons: list[Comparison]) -> None:
        measure = comparisons[0].measure
        scale, unit = scale_of(measure)
        margin = scale * self._summary.question.margin(measure)
        ink = rcParams["text.color"]
        axes.axvspan(-margin, margin, color="grey", alpha=0.18, lw=0)
        axes.axvline(0, color=ink, linewidth=0.7)
        for y, comparison in enumerate(comparisons):
            estimate = comparison.estimate
            dots = scale * estimate.differences
            spread = np.linspace(-0.3, 0.3, len(dots) + 2)[1:-1]
            colour = self._style(comparison.arm)["color"]
            axes.plot(dots, y + spread, "o", color=colour, alpha=0.5, markersize=3, mew=0)
            mean, low, high = scale * np.array([estimate.difference, estimate.low, estimate.high])
            axes.update_datalim([(end, y) for end in (mean, low, high)])
            fill = rcParams["axes.facecolor"] if estimate.verdict is Verdict.UNDECIDED else ink
            axes.plot(mean, y, "D", ms=4.5, mfc=fill, mec=ink, zorder=3)
            names = {
                "arm": self._plan.label(comparison.arm),
                "reference": self._plan.label(comparison.reference),
                "measure": measure.name,
                "unit": unit,
            }
            drawn.rows.append(
                names | {"seed": "mean", "difference": mean, "low": low, "high": high}
            )
            seeds = zip(self._results.seeds(comparison.arm), dots, strict=False)
            drawn.rows += [names | {"seed": seed, "difference": dot} for seed, dot in seeds]
        axes.autoscale_view()
        left, right = axes.set_xlim(axes.get_xlim())
        for y, estimate in enumerate(comparison.estimate for comparison in comparisons):
            for end, edge, arrow in ((estimate.low, left, "<"), (estimate.high, right, ">")):
                mean = scale * estimate.difference
                if math.isfinite(end):
                    axes.plot([mean, scale * end], [y, y], "-|", c=ink, ms=6, markevery=[1])
                elif estimate.seeds:
                    axes.plot(
                        [mean, edge], [y, y], f":{arrow}", c=ink, markevery=[1], clip_on=False
                    )
        axes.set_title(measure.title.capitalize())
        axes.set_xlabel(f"Arm minus reference ({unit})" if unit else "Arm minus reference")
        axes.grid(False)

    # Sensitivity

    def _sensitivity(self, keys: list[str]) -> Drawn:
        """For each axis, a panel for each combination of the others, so that nothing is pooled."""
        grids = {key: Grid(self._panels_along(key)) for key in keys}
        legends = {key: Legend(self._lines_along(key, grids[key].panels)) for key in keys}
        heights = [
            min(grid.height, 0.6 + 2.2 * grid.rows) + legends[key].height + 0.2
            for key, grid in grids.items()
        ]
        drawn = Drawn(new_figure(sum(heights)))
        parts = drawn.figure.subfigures(len(keys), squeeze=False, height_ratios=heights).flat
        shown = set(self._arms)
        for part, key in zip(parts, keys, strict=True):
            legends[key].draw(part, self._draw_along(drawn, part, grids[key], key))
            lines = self._lines_along(key, grids[key].panels)
            shown &= {arm for arms in lines.values() for arm in arms}
        drawn.left_out = [arm for arm in self._arms if arm not in shown]
        return drawn

    def _panels_along(self, key: str) -> list[Panel]:
        arms_by_place: dict[tuple[tuple[str, str], ...], dict[Arm, None]] = defaultdict(dict)
        finished = set(self._arms)
        for panel in self._panels.all:
            place = tuple((other, value) for other, value in panel.place.items() if other != key)
            arms_by_place[place] |= dict.fromkeys(arm for arm in panel.arms if arm in finished)
        return [Panel(dict(place), list(arms)) for place, arms in arms_by_place.items() if arms]

    def _lines_along(self, key: str, panels: list[Panel]) -> dict[str, list[Arm]]:
        """The arms of each line that runs along the axis, by the line's name."""
        is_the_series = key in self._panels.series_keys
        lines = defaultdict(list)
        for arm in (arm for panel in panels for arm in panel.arms):
            lines[arm.config.variant if is_the_series else self._panels.series(arm)].append(arm)
        return dict(list(lines.items())[:_MOST_SERIES])

    def _draw_along(self, drawn: Drawn, figure: SubFigure, grid: Grid, key: str) -> Lines:
        measure = self._summary.asked[0]
        values = [arm.settings[key] for arm in self._plan.arms if key in arm.settings]
        ticks = list(dict.fromkeys(map(show, sorted(values, key=_sortable))))
        shown = self._lines_along(key, grid.panels)
        lines: Lines = {}
        for axes, panel in grid.axes(figure, key, measure.title.capitalize()):
            own = [(k, arms) for k, arms in self._lines_along(key, [panel]).items() if k in shown]
            for index, (name, arms) in enumerate(own):
                rows = [
                    self._mean_at(key, tick, arm)
                    for tick in ticks
                    for arm in arms
                    # An arm that ignores the axis is flat along it.
                    if show(arm.settings.get(key, tick)) == tick
                ]
                points = [[ticks.index(r["value"]), r["mean"], r["low"], r["high"]] for r in rows]
                x, means, lows, highs = np.array(points, float).T
                x += 0.04 * (index - (len(own) - 1) / 2)
                style = self._style(arms[0])
                axes.vlines(x, lows, highs, style["color"], lw=0.9)
                (lines[name],) = axes.plot(x, means, **style)
                drawn.rows += rows
            step = math.ceil(len(ticks) / (20 // grid.columns))
            labels = [
                wrapped(tick, 0.9 / grid.columns / len(ticks[::step])) for tick in ticks[::step]
            ]
            axes.set_xticks(range(0, len(ticks), step), labels)
        if measure.is_rate:
            _keep_within_rates(axes)
        return lines

    def _mean_at(self, key: str, tick: str, arm: Arm) -> Row:
        measure = self._summary.asked[0].name
        number = self._summary.mean(arm, measure)
        mean, margin = np.array([number.value, number.margin], float)
        names = {"axis": key, "value": tick, "arm": self._plan.label(arm), "measure": measure}
        return names | {"mean": mean, "low": mean - margin, "high": mean + margin}

    # Prototypes

    def _prototypes(self, arm: Arm) -> Drawn:
        """A row for each plane of each SOINN. A column is one node, from much to little used."""
        config = arm.config
        result = next(iter(self._results.finished(arm).values()))
        model = archive.read_arrays(result.path, "model/")
        inputs = config.prototype_inputs()
        places = {
            square: (y, x) for y, row in enumerate(config.grid) for x, square in enumerate(row)
        }
        planes = [
            (k, plane) for k, own in enumerate(inputs) for plane in sorted({i // 64 for i in own})
        ]
        planes = planes[:_MOST_BOARD_ROWS]
        drawn = Drawn(new_figure(0.2 + 0.77 * len(planes)))
        discs = []
        for row, (soinn, plane) in enumerate(planes):
            by_wins = np.argsort(-model["wins"][soinn], kind="stable")[
                : model["alive"][soinn].sum()
            ]
            ranks = np.unique(np.linspace(0, (len(by_wins) - 1) // 2, _BOARD_COLUMNS).astype(int))
            for column, node in enumerate(by_wins[ranks].tolist()):
                names = {"soinn": soinn + 1, "plane": config.planes[plane], "node": node}
                prototype = model["prototypes"][soinn, node].tolist()
                for index, value in zip(inputs[soinn], prototype, strict=False):
                    if index // 64 == plane and index % 64 in places:
                        down, across = places[index % 64]
                        discs.append(
                            (column * _BOARD_PITCH + across, row * _BOARD_PITCH + down, value)
                        )
                        drawn.rows.append(names | {"row": down, "column": across, "value": value})

        x, y, values = np.reshape(discs, (-1, 3)).T
        felt = np.ones((len(planes) * _BOARD_PITCH - 1, _BOARD_COLUMNS * _BOARD_PITCH - 1, 3))
        downs, acrosses, _ = np.indices(felt.shape) % _BOARD_PITCH
        # The squares that a SOINN does not see are grey.
        felt[(downs < len(config.grid)) & (acrosses < len(config.grid[0]))] = 0.93
        felt[y.astype(int), x.astype(int)] = (0.42, 0.66, 0.52)
        axes = drawn.figure.subplots()
        axes.imshow(felt, interpolation="none")
        areas = 0.55 * drawn.figure.get_figwidth() ** 2 * abs(values)
        axes.scatter(x, y, s=areas, c=np.where(values > 0, "black", "white"), linewidths=0)
        labels = [f"SOINN {soinn + 1}\n{config.planes[plane]}" for soinn, plane in planes]
        axes.set_yticks(3.5 + _BOARD_PITCH * np.arange(len(labels)), labels)
        axes.set(xticks=[], frame_on=False)
        axes.tick_params(length=0)
        axes.grid(False)
        return drawn

    # Tuning

    def _tuning_progress(self, ledger: Ledger, searches: list[ArmLedger]) -> Drawn:
        measure = self._plan.measures[ledger.measure]
        styles = line_styles(colours(arm.label for arm in ledger.arms))
        legend = Legend(arm.label for arm in searches)
        drawn = Drawn(new_figure(2.8 + legend.height), left_out=self._plan.arms[_MOST_SERIES:])
        axes = drawn.figure.subplots()
        lines: Lines = {}
        for arm in searches:
            points = [(c.spent, c.scores[0]) for c in arm.candidates if c.scores]
            spent, scores = np.array(points, float).reshape(-1, 2).T
            best = (np.fmax if measure.more_is_better else np.fmin).accumulate(scores)
            style: Any = styles[arm.label] | {"marker": ""}
            (lines[arm.label],) = axes.step(spent, best, where="post", **style)
            axes.plot(spent, scores, "o", color=style["color"], ms=3, alpha=0.5, mew=0)
            drawn.rows += [
                {"arm": arm.label, "spent": x, "score": score, "best": so_far}
                for x, score, so_far in zip(spent, scores, best, strict=True)
            ]
        axes.set(xlabel="Budget spent, in full-length trials", ylabel=measure.title.capitalize())
        legend.draw(drawn.figure, lines)
        return drawn

    def _tuning_settings(self, ledger: Ledger, searches: list[ArmLedger]) -> Drawn:
        space = ledger.tuning.space
        styles = line_styles(colours(arm.label for arm in ledger.arms))
        columns = min(len(space), MOST_COLUMNS)
        rows = len(searches) * math.ceil(len(space) / columns)
        drawn = Drawn(new_figure(0.2 + 1.9 * rows), left_out=self._plan.arms[_MOST_SERIES:])
        grid: Any = drawn.figure.subplots(rows, columns, squeeze=False, sharey=True)
        for arm, cells in zip(searches, grid.reshape(len(searches), -1), strict=True):
            title = self._plan.measures[ledger.measure].title
            cells[0].set_ylabel(f"{wrapped(arm.label, 0.26)}\nearly {title}")
            for axes, key in zip_longest(cells, space):
                if key in arm.candidates[0].values:
                    _draw_candidates(axes, ledger, arm, key, styles[arm.label]["color"])
                else:
                    axes.set_axis_off()
            for c in arm.candidates:
                fate = {"went_on": bool(c.scores), "won": c.number == arm.winner}
                drawn.rows.append(
                    {"arm": arm.label, "early_score": c.early_score} | fate | c.values
                )
        return drawn


def _draw_candidates(axes: Any, ledger: Ledger, arm: ArmLedger, key: str, colour: str) -> None:
    """Draws each candidate's early score against its value of one setting."""
    span = ledger.tuning.space[key]
    values = [candidate.values[key] for candidate in arm.candidates]
    x = np.array([span.choices.index(value) for value in values] if span.choices else values)
    scores = np.array([candidate.early_score for candidate in arm.candidates], float)
    fills = [colour if candidate.scores else "none" for candidate in arm.candidates]
    axes.scatter(x, scores, s=10, c=fills, ec=colour, lw=0.6)
    diverged = x[np.isnan(scores)]
    near_the_floor = {"transform": axes.get_xaxis_transform(), "c": "#D55E00", "ms": 4}
    axes.plot(diverged, np.full(len(diverged), 0.03), "x", **near_the_floor)
    if arm.winner is not None:
        axes.axvline(x[arm.winner], color=rcParams["text.color"], linewidth=0.8)
    axes.set_xlabel(key)
    if span.choices:
        labels = [wrapped(show(choice), 0.1) for choice in span.choices]
        axes.set_xticks(range(len(labels)), labels)
    elif span.is_log:
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.set_xticks([span.low, math.sqrt(span.low * span.high), span.high])
        axes.xaxis.set_major_formatter("{x:.3g}")


def _sortable(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, show(value))


def _keep_within_rates(axes: Any) -> None:
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, 0), min(high, 1))

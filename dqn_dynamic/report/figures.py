"""The report's figures. Each comes with the numbers that it plots and the arms it left out."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure, SubFigure

from dqn_dynamic import archive
from dqn_dynamic.analysis.intervals import mean_and_margin
from dqn_dynamic.analysis.verdicts import Verdict
from dqn_dynamic.archive import Arrays
from dqn_dynamic.component import MEASURED
from dqn_dynamic.config.panels import Panel, colours
from dqn_dynamic.config.plan import NAMED_AXES, Arm
from dqn_dynamic.config.question import Range
from dqn_dynamic.report.canvas import Style, add_grid, add_legend, line_styles, new_figure, wrapped
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.report.tables import scale_of
from dqn_dynamic.settings import show
from dqn_dynamic.store.curves import read_sampled, sample_steps
from dqn_dynamic.store.ledger import ArmLedger, Ledger
from dqn_dynamic.store.results import Comparison
from dqn_dynamic.store.table import Row, to_csv

_MOST_SERIES, _MOST_PANELS, _MOST_COLUMNS = 12, 24, 4
_MOST_PAIRS, _MOST_AXES = 60, 4
_MOST_TABLE_ROWS, _MOST_TABLE_COLUMNS = 8, 6
_CURVE_POINTS = 200
_BOARD_COLUMNS, _MOST_BOARD_ROWS, _BOARD_PITCH = 8, 6, 9
_LINE = 0.14  # inches for a line of text


class Drawn:
    """A figure, a row for each point that it plots, and the arms that it had no room for."""

    def __init__(self, height: float, left_out: list[Arm]) -> None:
        self.figure = new_figure(height)
        self.left_out = left_out
        self.rows: list[Row] = []

    def record(self, **columns: Any) -> None:
        """Adds rows from columns of one length. A single value is repeated in each row."""
        arrays = (np.array(column, object) for column in columns.values())
        self.rows += [dict(zip(columns, cells, strict=True)) for cells in np.broadcast(*arrays)]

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
            yield "tuning_settings", self._searches(ledger)
        if not self._arms:
            return
        yield "win_rate", self._by_panel(self._arms, "win_rate")
        seconds = {arm: self._summary.mean(arm, "train_seconds").value or 0 for arm in self._arms}
        paces = [seconds[arm] / arm.config.episodes for arm in self._arms]
        if max(paces) > 1.5 * min(paces):
            yield "win_rate_by_time", self._by_panel(self._arms, "win_rate", by_time=True)
        if measured := [arm for arm in self._arms if arm.config.measure_every]:
            titles = {
                MEASURED + name: m.title.capitalize() for name, m in self._plan.measures.items()
            }
            if titles := self._with_values(measured, titles):
                yield "measures", self._curve_table(measured, titles)
        if any(comparison.estimate.seeds for comparison in self._summary.comparisons):
            yield "differences", self._differences()
        if keys := [key for key in self._plan.varying if key not in NAMED_AXES]:
            yield "sensitivity", self._sensitivity(keys[:_MOST_AXES])
        growing = [arm for arm in self._arms if arm.config.prototype_inputs()]
        if recorded := [arm for arm in growing if arm.settings["deletion.record"]]:
            yield "shock", self._by_panel(recorded, "shock")
        if growing:
            titles = {c.name: c.title for c in growing[0].config.curves if c.name != "shock"}
            yield "soinn", self._curve_table(growing, self._with_values(growing, titles))
        if on_a_board := [arm for arm in growing if arm.config.game_facts().grid]:
            yield "prototypes", self._prototypes(on_a_board[0])

    def _panels_of(self, arms: list[Arm], along: str = "") -> list[Panel]:
        """The panels, cut down to as many of these arms as a reader can tell apart.

        Those that differ only `along` an axis are joined. Along the series, arms make one line.
        """
        wanted = set(arms)
        most = None if along in self._panels.series_keys else _MOST_SERIES
        joined: dict[tuple[tuple[str, str], ...], dict[Arm, None]] = defaultdict(dict)
        for panel in self._panels.all:
            place = tuple((key, value) for key, value in panel.place.items() if key != along)
            joined[place] |= dict.fromkeys([arm for arm in panel.arms if arm in wanted][:most])
        panels = [Panel(dict(place), list(own)) for place, own in joined.items() if own]
        return panels[:_MOST_PANELS]

    def _add_legend(self, figure: Figure, panels: list[Panel]) -> None:
        series = {self._panels.series(arm) for panel in panels for arm in panel.arms}
        add_legend(figure, {name: style for name, style in self._styles.items() if name in series})

    def _style(self, arm: Arm) -> Style:
        return self._styles[self._panels.series(arm)]

    # Curves

    def _read_curves(self, arm: Arm) -> Arrays:
        """Each of the arm's curves, as [seeds, points]."""
        steps = sample_steps(arm.config, _CURVE_POINTS)
        results = self._results.finished(arm).values()
        by_seed = [read_sampled(result.path, steps, arm.config) for result in results]
        return {name: np.array([curves[name] for curves in by_seed]) for name in by_seed[0]}

    def _by_panel(self, arms: list[Arm], curve: str, by_time: bool = False) -> Drawn:
        panels = self._panels_of(arms)
        drawn = Drawn(3.6 if len(panels) == 1 else _height(panels), _left_out(arms, panels))
        self._add_legend(drawn.figure, panels)
        x = "Training time (CPU s)" if by_time else "Training episodes"
        y = "Win rate against random" if curve == "win_rate" else "Mean shock so far"
        for axes, panel in _panel_axes(drawn.figure, panels, x, y):
            self._draw_curves(drawn, axes, panel, curve, by_time)
            if by_time:
                _log_x(axes)
                axes.locator_params("x", subs=(1, 3) if len(panels) < 3 else (1,))
        if curve == "win_rate":
            _keep_within_rates(axes)
        else:
            axes.set_ylim(bottom=0)
        return drawn

    def _with_values(self, arms: list[Arm], titles: dict[str, str]) -> dict[str, str]:
        """The titles of the first few of these curves that any of the arms has a value of."""
        names = [name for name in titles if any(self._has_curve(arm, name) for arm in arms)]
        return {name: titles[name] for name in names[:_MOST_TABLE_COLUMNS]}

    def _has_curve(self, arm: Arm, name: str) -> bool:
        return bool(np.isfinite(self._curves(arm).get(name, np.nan)).any())

    def _curve_table(self, arms: list[Arm], titles: dict[str, str]) -> Drawn:
        """A row for each panel, and a column for each curve in `titles`."""
        panels = self._panels_of(arms)[:_MOST_TABLE_ROWS]
        drawn = Drawn(0.5 + 1.7 * len(panels), _left_out(arms, panels))
        self._add_legend(drawn.figure, panels)
        grid = drawn.figure.subplots(len(panels), len(titles), squeeze=False, sharey="col")
        for column, (name, title) in zip(grid.T, titles.items(), strict=True):
            for axes, panel in zip(column, panels, strict=True):
                self._draw_curves(drawn, axes, panel, name)
            column[0].set_title(wrapped(title, 1 / len(titles)))
            if not name.startswith(MEASURED):
                column[0].set_ylim(bottom=0)
            column[-1].set_xlabel("Episodes")
            measure = self._plan.measures.get(name.removeprefix(MEASURED))
            if "acceptance" in name or (measure and measure.is_rate):
                _keep_within_rates(column[0])
        for row, panel in zip(grid, panels, strict=True):
            row[0].set_ylabel(_title(panel, 0.26))
        return drawn

    def _draw_curves(
        self, drawn: Drawn, axes: Any, panel: Panel, curve: str, by_time: bool = False
    ) -> None:
        """Draws each arm's mean with its band, and a dotted line where a phase starts."""
        starts = {start for arm in panel.arms for start in arm.config.phase_starts()}
        for start in () if by_time else sorted(starts):
            axes.axvline(start, color="grey", linestyle=":", linewidth=0.9, gid=f"phase-{start}")
        for index, arm in enumerate(panel.arms):
            if not self._has_curve(arm, curve):
                continue
            curves = self._curves(arm)
            has_value = np.isfinite(curves[curve]).any(0)
            x = curves["seconds"].mean(0) if by_time else sample_steps(arm.config, _CURVE_POINTS)
            x = x[has_value]
            mean, margin = mean_and_margin(curves[curve][:, has_value])
            style = {"markevery": (3 * index % len(x), 33)} | self._style(arm)
            if len(x) == 1:
                style["marker"] = "o"
            axes.plot(x, mean, gid=f"curve-{drawn.figure.axes.index(axes)}-{index}", **style)
            axes.fill_between(x, mean - margin, mean + margin, fc=style["color"], alpha=0.15)
            names = {"arm": self._plan.label(arm), "curve": curve}
            at = {"seconds" if by_time else "episode": x}
            drawn.record(**names, **at, mean=mean, low=mean - margin, high=mean + margin)
        axes.margins(x=0)
        axes.locator_params("x", nbins=max(3, 8 // axes.get_gridspec().ncols))

    # Differences

    def _differences(self) -> Drawn:
        """A row for each pair of arms, and a column for each measure."""
        summary = self._summary
        count = len(summary.asked)
        firsts = summary.comparisons[::count]
        labels = [
            wrapped(f"{summary.label(first.arm)} vs. {summary.short_reference(first)}", 0.44)
            for first in firsts[:_MOST_PAIRS]
        ]
        lines = 1 + max(label.count("\n") for label in labels)
        row_height = max(0.4 if len(labels) < 10 else 0.2, 0.05 + _LINE * lines)
        drawn = Drawn(0.8 + row_height * len(labels), [c.arm for c in firsts[_MOST_PAIRS:]])
        for column, axes in enumerate(add_grid(drawn.figure, count, count, "", "")):
            self._draw_differences(drawn, axes, summary.comparisons[column::count][:_MOST_PAIRS])
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        return drawn

    def _draw_differences(self, drawn: Drawn, axes: Any, comparisons: list[Comparison]) -> None:
        measure = comparisons[0].measure
        scale, unit = scale_of(measure)
        margin = scale * self._summary.question.margin(measure)
        ink = rcParams["text.color"]
        axes.axvspan(-margin, margin, color="grey", alpha=0.18, lw=0)
        axes.axvline(0, color=ink, linewidth=0.7)
        unbounded = []
        for y, (arm, reference, _, estimate) in enumerate(comparisons):
            dots = scale * estimate.differences
            spread = np.linspace(-0.3, 0.3, len(dots) + 2)[1:-1]
            axes.plot(dots, y + spread, "o", c=self._style(arm)["color"], alpha=0.5, ms=3, mew=0)
            mean, low, high = scale * np.array([estimate.difference, estimate.low, estimate.high])
            fill = rcParams["axes.facecolor"] if estimate.verdict is Verdict.UNDECIDED else ink
            axes.plot(mean, y, "D", ms=4.5, mfc=fill, mec=ink, zorder=3)
            for side, end in enumerate((low, high)):
                if math.isfinite(end):
                    axes.plot([mean, end], [y, y], "-|", c=ink, ms=6, markevery=[1])
                elif estimate.seeds:
                    unbounded.append((mean, y, side))
            names = {"arm": self._plan.label(arm), "reference": self._plan.label(reference)}
            names |= {"measure": measure.name, "unit": unit}
            drawn.record(**names, seed="mean", difference=mean, low=low, high=high)
            drawn.record(**names, seed=self._results.seeds(arm)[: len(dots)], difference=dots)
        edges = axes.set_xlim(axes.get_xlim())
        for mean, y, side in unbounded:
            arrow = ":>" if side else ":<"
            axes.plot([mean, edges[side]], [y, y], arrow, c=ink, markevery=[1], clip_on=False)
        axes.set_title(measure.title.capitalize())
        axes.set_xlabel(f"Arm minus reference ({unit})" if unit else "Arm minus reference")
        axes.grid(False)

    # Sensitivity

    def _sensitivity(self, keys: list[str]) -> Drawn:
        """For each axis, a panel for each combination of the others, so that nothing is pooled."""
        measure = self._summary.asked[0]
        arms = [a for a in self._plan.arms if a in self._arms or self._results.failed(a)]
        grids = {key: self._panels_of(arms, along=key) for key in keys}
        heights = list(map(_height, grids.values()))
        by_series = [p for key in keys if key not in self._panels.series_keys for p in grids[key]]
        drawn = Drawn(sum(heights), _left_out(arms, *grids.values()))
        self._add_legend(drawn.figure, by_series)
        parts = drawn.figure.subfigures(len(keys), squeeze=False, height_ratios=heights).flat
        for part, (key, grid) in zip(parts, grids.items(), strict=True):
            for axes, panel in _panel_axes(part, grid, key, measure.title.capitalize()):
                self._draw_along(drawn, axes, panel, key)
            if measure.is_rate:
                _keep_within_rates(axes)
        return drawn

    def _draw_along(self, drawn: Drawn, axes: Any, panel: Panel, key: str) -> None:
        """Draws a line for each series, or a single one if the axis is what makes the series."""
        measure = self._summary.asked[0].name
        values = [arm.settings[key] for arm in self._plan.arms if key in arm.settings]
        values.sort(key=lambda v: (v, "") if isinstance(v, int | float) else (0, show(v)))
        ticks = list(dict.fromkeys(map(show, values)))
        lines = defaultdict(list)
        for (x, tick), arm in product(enumerate(ticks), panel.arms):
            if show(arm.settings.get(key, tick)) == tick:  # An arm that ignores the axis is flat.
                number = self._summary.mean(arm, measure)
                mean, margin = np.array([number.value, number.margin], float)
                series = "" if key in self._panels.series_keys else self._panels.series(arm)
                failed = len(self._results.failed(arm))
                lines[series].append((x, mean, margin, failed))
                names = {"axis": key, "value": tick, "arm": self._plan.label(arm)}
                ends = {"low": mean - margin, "high": mean + margin}
                drawn.record(**names, measure=measure, mean=mean, **ends, failed=failed)
        for index, (series, points) in enumerate(lines.items()):
            at, means, margins, failures = np.transpose(points)
            at += 0.04 * (index - (len(lines) - 1) / 2)
            style = self._styles.get(series, {"color": rcParams["text.color"]})
            axes.vlines(at, means - margins, means + margins, style["color"], lw=0.9)
            axes.plot(at, means, **(style | {"marker": style.get("marker") or "o"}))
            near_the_floor = {"transform": axes.get_xaxis_transform(), "c": style["color"]}
            for place in at[failures > 0]:
                axes.plot(place, 0.04 + 0.05 * (index % 4), "x", ms=6, mew=1.5, **near_the_floor)
        _name_ticks(axes, ticks)

    # Prototypes

    def _prototypes(self, arm: Arm) -> Drawn:
        """A row for each plane of each SOINN. A column is one node, from much to little used."""
        game = arm.config.game_facts()
        result = next(iter(self._results.finished(arm).values()))
        model = archive.read_arrays(result.path, "model/")
        inputs = arm.config.prototype_inputs()
        planes = [(k, plane) for k, own in enumerate(inputs) for plane in {i // 64 for i in own}]
        planes = sorted(planes)[:_MOST_BOARD_ROWS]
        drawn = Drawn(0.2 + 0.77 * len(planes), [])
        felt = np.ones((len(planes) * _BOARD_PITCH - 1, _BOARD_COLUMNS * _BOARD_PITCH - 1, 3))
        discs = np.zeros(felt.shape[:2])
        for row, (soinn, plane) in enumerate(planes):
            by_wins = np.argsort(-model["wins"][soinn], kind="stable")
            median = (model["alive"][soinn].sum() - 1) // 2
            ranks = np.unique(np.linspace(0, median, _BOARD_COLUMNS).astype(int))
            for column, node in enumerate(by_wins[ranks]):
                weights = dict(zip(inputs[soinn], model["prototypes"][soinn, node], strict=False))
                names = {"soinn": soinn + 1, "plane": game.planes[plane], "node": node}
                for (down, across), square in np.ndenumerate(game.grid):
                    place = row * _BOARD_PITCH + down, column * _BOARD_PITCH + across
                    felt[place] = 0.93  # The squares that a SOINN does not see stay grey.
                    if 64 * plane + square in weights:
                        felt[place] = 0.42, 0.66, 0.52
                        discs[place] = weights[64 * plane + int(square)]
                        drawn.record(**names, row=down, column=across, value=discs[place])
        axes = drawn.figure.subplots()
        axes.imshow(felt, interpolation="none")
        y, x = discs.nonzero()
        areas = 0.55 * drawn.figure.get_figwidth() ** 2 * abs(discs[y, x])
        axes.scatter(x, y, s=areas, c=np.where(discs[y, x] > 0, "black", "white"), linewidths=0)
        labels = [f"SOINN {soinn + 1}\n{game.planes[plane]}" for soinn, plane in planes]
        axes.set_yticks(3.5 + _BOARD_PITCH * np.arange(len(labels)), labels)
        axes.set(xticks=[], frame_on=False)
        axes.tick_params(length=0, grid_alpha=0)
        return drawn

    # Tuning

    def _searches(self, ledger: Ledger) -> Drawn:
        """The candidates' scores, in the order of their trials and by each setting."""
        searches = [arm for arm in ledger.arms if arm.candidates][:_MOST_SERIES]
        colour_of = colours(arm.label for arm in searches)
        spans = {"trial": Range()} | ledger.tuning.space
        columns = min(len(spans), _MOST_COLUMNS)
        cells = list(product(searches, spans))
        drawn = Drawn(0.2 + 1.9 * math.ceil(len(cells) / columns), self._plan.arms[_MOST_SERIES:])
        title = self._plan.measures[ledger.measure].title.capitalize()
        grid = add_grid(drawn.figure, len(cells), columns, "", title)
        for axes, (arm, key) in zip(grid, cells, strict=True):
            _draw_candidates(axes, arm, key, spans[key], colour_of[arm.label])
            axes.set(title=wrapped(arm.label, 0.9 / columns), xlabel=key)
        for arm in searches:
            for c in arm.candidates:
                row = {"arm": arm.label, "trial": c.number, "score": c.score}
                drawn.rows.append(row | {"won": c.number == arm.winner} | c.values)
        return drawn


def _draw_candidates(axes: Any, arm: ArmLedger, key: str, span: Range, colour: str) -> None:
    """Draws each candidate's score against its value of one setting, if it reads that."""
    read = [c for c in arm.candidates if key in ("trial", *c.values)]
    x = {c.number: span.encoded(c.values.get(key, c.number)) for c in read}
    axes.plot(list(x.values()), np.array([c.score for c in read], float), "o", c=colour, ms=2.5)
    diverged = [x[c.number] for c in read if c.has_failed]
    near_the_floor = {"transform": axes.get_xaxis_transform(), "c": "#D55E00", "ms": 4}
    axes.plot(diverged, np.full(len(diverged), 0.03), "x", **near_the_floor)
    if arm.winner in x:
        axes.axvline(x[arm.winner], color=rcParams["text.color"], linewidth=0.8)
    if span.choices:
        _name_ticks(axes, list(map(show, span.choices)))
    elif span.is_log:
        _log_x(axes)
        axes.set_xticks([float(f"{x:.3g}") for x in np.geomspace(span.low, span.high, 3)])


def _left_out(arms: list[Arm], *grids: list[Panel]) -> list[Arm]:
    """Those of the arms that one of the grids of panels lacks."""
    shown = set(arms).intersection(*({arm for p in grid for arm in p.arms} for grid in grids))
    return [arm for arm in arms if arm not in shown]


def _columns(panels: list[Panel]) -> int:
    """One for each value of the last axis if they fit across, which makes a table of two axes."""
    across = len({last for panel in panels for last in list(panel.place.items())[-1:]})
    if 1 < across <= _MOST_COLUMNS:
        return across
    return min(math.ceil(math.sqrt(len(panels))), _MOST_COLUMNS)


def _height(panels: list[Panel]) -> float:
    title = _LINE * max(len(panel.place) for panel in panels)
    return 0.4 + math.ceil(len(panels) / _columns(panels)) * (1.8 + title)


def _panel_axes(
    figure: Figure | SubFigure, panels: list[Panel], x: str, y: str
) -> Iterator[tuple[Any, Panel]]:
    columns = _columns(panels)
    for axes, panel in zip(add_grid(figure, len(panels), columns, x, y), panels, strict=True):
        axes.set_title(_title(panel, 1 / columns - 0.03))
        yield axes, panel


def _title(panel: Panel, share: float) -> str:
    lines = []
    for key, value in panel.place.items():
        fits = "\n" not in wrapped(f"{key}={value}", share)
        lines += [f"{key}={value}"] if fits else [wrapped(f"{key}=", share), wrapped(value, share)]
    return "\n".join(lines)


def _name_ticks(axes: Any, names: list[str]) -> None:
    """Puts the names at 0, 1, 2 and so on, or as many of them as fit."""
    columns = axes.get_gridspec().ncols
    step = math.ceil(len(names) / (20 // columns))
    labels = [wrapped(name, 0.9 / columns / len(names[::step])) for name in names[::step]]
    axes.set_xticks(range(0, len(names), step), labels)


def _log_x(axes: Any) -> None:
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:g}")  # The default needs TeX's maths.


def _keep_within_rates(axes: Any) -> None:
    axes.set_ylim(np.clip(axes.get_ylim(), 0, 1))

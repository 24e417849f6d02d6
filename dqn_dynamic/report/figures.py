"""The report's figures."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import LogLocator, MaxNLocator

from dqn_dynamic.config.plan import show
from dqn_dynamic.report.comparisons import RATES, Comparison
from dqn_dynamic.report.statistics import mean_and_margin
from dqn_dynamic.report.study import Panel, Sample, Study

MOST_PANELS, MOST_SERIES, MOST_COMPARED = 9, 12, 36
WIDTH = 7.0  # inches: a journal's full text width
_DASHES = ("-", "-", (0, (4, 1.5)), (0, (1, 1)))  # so that the curves survive printing in grey


def win_rates(study: Study, by: str = "episodes") -> Figure:
    panels = study.panels[:MOST_PANELS]
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    rows = -(-len(panels) // columns)
    figure = Figure((WIDTH, 3.8 if len(panels) == 1 else 0.5 + 2.3 * rows))
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for number, (axes, panel) in enumerate(zip(grid.flat, panels, strict=False)):
        _draw_curves(axes, study, panel, "win_rate", by, f"curve-{number}")
        axes.set_title(_wrapped(panel.title))
        axes.set_xlabel("Self-play episodes" if by == "episodes" else "Training time (CPU s)")
        if by == "seconds":
            axes.set_xscale("log")
            axes.minorticks_off()
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.xaxis.set_major_formatter("{x:g}")  # the default needs the maths that is off
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel("Win rate against random")
    low, high = grid[0, 0].get_ylim()
    grid[0, 0].set_ylim(max(low, 0), min(high, 1.005))
    _legend(figure)
    return figure


def soinn_activity(study: Study) -> Figure | None:
    panels = [p for p in study.panels if any("nodes" in s.curves for s in p.samples)][:MOST_PANELS]
    if not panels:
        return None
    titles = {"nodes": "Live nodes", "deletions": "Deletions so far"}
    if any(np.isfinite(sample.measure("p2_acceptance")).any() for sample in study.samples):
        titles["p2_acceptance"] = "p2 nominees accepted so far"
    figure = Figure((WIDTH, 0.5 + 2.1 * len(panels)))
    grid = figure.subplots(len(panels), len(titles), squeeze=False, sharey="col")
    for row, panel in zip(grid, panels, strict=True):
        for axes, (curve, title) in zip(row, titles.items(), strict=True):
            _draw_curves(axes, study, panel, curve, "episodes")
            axes.set(title=title, xlabel="Episodes")
            axes.xaxis.set_major_locator(MaxNLocator(3))
        row[0].set_ylabel(_wrapped(panel.title))
    for axes in grid[0]:
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    _legend(figure)
    return figure


def differences(comparisons: list[Comparison]) -> Figure | None:
    by_measure = defaultdict(list)
    for comparison in comparisons:
        by_measure[comparison.measure].append(comparison)
    if not by_measure:
        return None
    pairs = next(iter(by_measure.values()))[:MOST_COMPARED]
    figure = Figure((WIDTH, 1.1 + 0.42 * len(pairs)))
    grid = figure.subplots(1, len(by_measure), sharey=True)
    for axes, (measure, column) in zip(grid, by_measure.items(), strict=True):
        axes.axvline(0, color="black", linewidth=0.7)
        for y, each in enumerate(column[:MOST_COMPARED]):
            points, colour = each.test.differences, each.sample.colour
            spread = np.linspace(-0.25, 0.25, len(points) + 2)[1:-1]
            axes.plot(points, y + spread, "o", color=colour, alpha=0.5, markersize=3, mew=0)
            fill = "black" if each.differs else "white"
            axes.errorbar(
                each.test.mean, y, xerr=each.test.margin, fmt="Dk", ms=4, mfc=fill, lw=1.2
            )
        axes.set_xlabel(f"Difference ({measure.unit})")
        axes.set_title(measure.title.capitalize().replace(" reach", "\nreach"))
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.grid(False, axis="y")
    labels = ["\n".join(filter(None, [c.sample.series, c.where])) for c in pairs]
    grid[0].set_yticks(range(len(pairs)), [_wrapped(label) for label in labels])
    grid[0].set_ylim(len(pairs) - 0.5, -0.5)
    return figure


def sensitivity(study: Study) -> Figure | None:
    """A line for each combination of the other axes, so that nothing is pooled."""
    keys = [key for key in study.plan.varying if key not in ("variant", "learner")][:4]
    if not keys:
        return None
    figure = Figure((WIDTH, 2.7 * len(keys)))
    for row, key in zip(figure.subfigures(len(keys), squeeze=False).flat, keys, strict=True):
        _draw_sensitivity(row, study, key)
    return figure


def _draw_sensitivity(figure: SubFigure, study: Study, key: str) -> None:
    samples = [sample for sample in study.samples if key in sample.arm.settings]
    samples.sort(key=lambda sample: sample.arm.settings[key])
    ticks = list(dict.fromkeys(show(sample.arm.settings[key]) for sample in samples))
    others, lines = [other for other in study.plan.varying if other != key], defaultdict(list)
    for sample in samples:
        lines[study.plan.label(sample.arm, others)].append(sample)
    for axes, measure in zip(figure.subplots(1, len(RATES)), RATES, strict=True):
        for index, (label, line) in enumerate(list(lines.items())[:MOST_SERIES]):
            shift = 0.04 * (index - (len(lines) - 1) / 2)
            x = [ticks.index(show(sample.arm.settings[key])) + shift for sample in line]
            means, margins = np.transpose([mean_and_margin(s.measure(measure.key)) for s in line])
            colour = line[0].colour if key not in study.series_keys else f"C{index}"
            marker = "os^vDP<>Xph*"[index]
            axes.errorbar(x, means, margins, color=colour, marker=marker, ms=3.5, label=label)
        axes.set(title=measure.title.capitalize(), xlabel=key)
        slant = 45 if sum(map(len, ticks)) > 20 else 0
        axes.set_xticks(range(len(ticks)), [tick[:16] for tick in ticks], rotation=slant)
    _legend(figure)


def _draw_curves(
    axes: Axes, study: Study, panel: Panel, curve: str, by: str, gid: str = ""
) -> None:
    order = list(dict.fromkeys(sample.series for sample in study.samples))
    for index, sample in enumerate(panel.samples[:MOST_SERIES]):
        if curve in sample.curves and np.isfinite(sample.curves[curve]).any():
            x, (mean, margin) = _positions(sample, by), mean_and_margin(sample.curves[curve])
            dashes: Any = _DASHES[order.index(sample.series) % len(_DASHES)]
            (line,) = axes.plot(x, mean, color=sample.colour, linestyle=dashes, label=sample.series)
            line.set_gid(gid and f"{gid}-{index}")
            axes.fill_between(
                x, mean - margin, mean + margin, color=sample.colour, alpha=0.16, lw=0
            )
    axes.margins(x=0)


def _positions(sample: Sample, by: str) -> np.ndarray:
    return sample.steps if by == "episodes" else sample.curves["seconds"].mean(0)


def _legend(figure: Figure | SubFigure) -> None:
    found = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    handles = {label: handle for pairs in found for handle, label in pairs}
    if handles:
        columns = max(1, min(len(handles), 95 // (8 + max(map(len, handles)))))
        figure.legend(handles.values(), list(handles), loc="outside upper center", ncols=columns)


def _wrapped(title: str) -> str:
    return "\n".join(part[:40] for part in title.replace(", ", "\n").split("\n"))

"""Where a figure's panels go."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dqn_dynamic.config.panels import Panel
from dqn_dynamic.report.canvas import LINE, Figure, SubFigure, lines_in, wrapped

MOST_PANELS, _MOST_COLUMNS = 24, 4


class Grid:
    """Panels in rows and columns: by two axes where there are two, and else in reading order."""

    def __init__(self, panels: list[Panel]) -> None:
        self.panels = panels[:MOST_PANELS]
        keys = list(self.panels[0].place)
        values = [list(dict.fromkeys(p.place.get(key) for p in self.panels)) for key in keys]
        count = len(self.panels)
        self.columns = min(count, 2 if count == 4 else 3 if count <= 9 else _MOST_COLUMNS)
        self.cells = [divmod(index, self.columns) for index in range(count)]
        is_table = len(keys) == 2 and all(list(p.place) == keys for p in self.panels)
        if is_table and (fitting := [k for k in (0, 1) if len(values[k]) <= _MOST_COLUMNS]):
            across = max(fitting, key=lambda k: (len(values[k]), k))
            self.columns = len(values[across])
            self.cells = [
                (
                    values[1 - across].index(p.place[keys[1 - across]]),
                    values[across].index(p.place[keys[across]]),
                )
                for p in self.panels
            ]
        self.rows = 1 + max(row for row, _ in self.cells)
        self.titles = [panel_title(panel, 100 // self.columns - 3) for panel in self.panels]
        plot = 3.3 if count == 1 else 2.0 if self.columns < _MOST_COLUMNS else 1.5
        self.height = 0.3 + self.rows * (plot + LINE * lines_in(self.titles))

    def axes(self, figure: Figure | SubFigure, x: str, y: str) -> Iterator[tuple[Any, Panel]]:
        grid: Any = figure.subplots(self.rows, self.columns, sharey=True, squeeze=False)
        for cell in set(np.ndindex(grid.shape)) - set(self.cells):
            grid[cell].set_axis_off()
        for (row, column), panel, title in zip(self.cells, self.panels, self.titles, strict=True):
            is_lowest = (row + 1, column) not in self.cells
            grid[row, column].set(title=title, xlabel=x * is_lowest, ylabel=y * (column == 0))
            yield grid[row, column], panel


def panel_title(panel: Panel, letters: int) -> str:
    return "\n".join(wrapped(f"{key}={value}", letters) for key, value in panel.place.items())

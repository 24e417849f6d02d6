"""Learned prototypes, drawn as boards."""

from pathlib import Path

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.component import Config
from dqn_dynamic.report.canvas import WIDTH, Figure

_SHOWN, _MOST_ROWS, _PITCH = 8, 6, 9


def prototype_boards(config: Config, trial: Path) -> Figure:
    """A row for each plane of each SOINN; a column is one node, from much to little used."""
    model = archive.read_arrays(trial, "model/")
    parts = [np.array(part) for part in config.prototype_inputs()]
    places = {square: (y, x) for y, row in enumerate(config.grid) for x, square in enumerate(row)}
    ranks, files = len(config.grid), len(config.grid[0])
    labels, discs = [], []
    rows = [(k, plane) for k, part in enumerate(parts) for plane in np.unique(part // 64)]
    for row, (k, plane) in enumerate(rows[:_MOST_ROWS]):
        labels.append(f"SOINN {k + 1}\n{config.planes[plane]}")
        by_wins = np.argsort(-model["wins"][k], kind="stable")[: model["alive"][k].sum()]
        shown = np.unique(np.linspace(0, (len(by_wins) - 1) // 2, _SHOWN).astype(int))
        for column, node in enumerate(by_wins[shown]):
            for index, value in zip(parts[k], model["prototypes"][k, node], strict=False):
                if index // 64 == plane and index % 64 in places:
                    down, across = places[index % 64]
                    discs.append((column * _PITCH + across, row * _PITCH + down, value))

    x, y, values = np.reshape(discs, (-1, 3)).T
    figure = Figure((WIDTH, 0.2 + 0.77 * len(labels)))
    axes = figure.subplots()
    felt = np.full((len(labels) * _PITCH - 1, _SHOWN * _PITCH - 1, 3), 1.0)
    downs, acrosses, _ = np.indices(felt.shape) % _PITCH
    felt[(downs < ranks) & (acrosses < files)] = 0.93  # the squares that a SOINN does not see
    felt[y.astype(int), x.astype(int)] = (0.42, 0.66, 0.52)
    axes.imshow(felt, interpolation="none")
    axes.scatter(x, y, s=27 * abs(values), c=np.where(values > 0, "black", "white"), linewidths=0)
    axes.set_yticks(3.5 + _PITCH * np.arange(len(labels)), labels)
    axes.set(xticks=[], frame_on=False)
    axes.tick_params(length=0)
    axes.grid(False)
    return figure

"""Learned prototypes, drawn as boards."""

import numpy as np
from matplotlib.figure import Figure

from dqn_dynamic import archive
from dqn_dynamic.config.inputs import PLANES, partition
from dqn_dynamic.report.figures import WIDTH
from dqn_dynamic.report.study import Sample

_SHOWN, _MOST_ROWS, _PITCH = 8, 6, 9
_CONNECT_FOUR_RANKS, _CONNECT_FOUR_FILES = 6, 7


def prototype_boards(sample: Sample) -> Figure:
    """A row for each plane of each SOINN; a column is one node, from much to little used."""
    model, config = archive.read_arrays(sample.example, "model/"), sample.arm.config
    if "inputs" in model:
        parts = [placements[0][placements[0] >= 0] for placements in model["inputs"]]
    else:
        parts = [np.array(part) for part in partition(config.soinn.inputs, config.game)]
    labels, discs = [], []
    rows = [(k, plane) for k, part in enumerate(parts) for plane in np.unique(part // 64)]
    for row, (k, plane) in enumerate(rows[:_MOST_ROWS]):
        labels.append(f"SOINN {k + 1}\n{PLANES[config.game][plane]}")
        by_wins = np.argsort(-model["wins"][k], kind="stable")[: model["alive"][k].sum()]
        ranks = np.unique(np.linspace(0, (len(by_wins) - 1) // 2, _SHOWN).astype(int))
        for column, node in enumerate(by_wins[ranks]):
            for index, value in zip(parts[k], model["prototypes"][k, node], strict=False):
                rank, file = divmod(index % 64, 8)
                if config.game == "connect_four":
                    if rank >= _CONNECT_FOUR_RANKS or file >= _CONNECT_FOUR_FILES:
                        continue
                    rank = _CONNECT_FOUR_RANKS - 1 - rank
                if index // 64 == plane:
                    discs.append((column * _PITCH + file, row * _PITCH + rank, value))

    x, y, values = np.array(discs).T
    figure = Figure((WIDTH, 0.2 + 0.77 * len(labels)))
    axes = figure.subplots()
    felt = np.full((len(labels) * _PITCH - 1, _SHOWN * _PITCH - 1, 3), 1.0)
    felt[np.ix_(*(np.arange(length) % _PITCH < 8 for length in felt.shape[:2]))] = 0.93
    felt[y.astype(int), x.astype(int)] = (0.42, 0.66, 0.52)
    axes.imshow(felt, interpolation="none")
    axes.scatter(x, y, s=27 * abs(values), c=np.where(values > 0, "black", "white"), linewidths=0)
    axes.set_yticks(3.5 + _PITCH * np.arange(len(labels)), labels)
    axes.set(xticks=[], frame_on=False)
    axes.tick_params(length=0)
    axes.grid(False)
    return figure

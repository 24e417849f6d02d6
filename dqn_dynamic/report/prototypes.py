"""Learned prototypes, drawn as boards."""

import numpy as np
from matplotlib.figure import Figure

from dqn_dynamic import archive
from dqn_dynamic.config.inputs import PLANES, partition
from dqn_dynamic.report.figures import WIDTH
from dqn_dynamic.report.study import Sample

_SHOWN, _MOST_ROWS, _PITCH = 8, 6, 9


def prototype_boards(sample: Sample) -> Figure:
    """A row for each plane of each SOINN; a column is one node, from much to little used."""
    model, config = archive.read_arrays(sample.example, "model/"), sample.arm.config
    if "inputs" in model:
        parts = [placements[0][placements[0] >= 0] for placements in model["inputs"]]
    else:
        parts = [np.array(part) for part in partition(config.soinn.inputs, config.game)]
    is_upright = config.game == "connect_four"  # where discs fall, rank 1 is at the bottom
    ranks, files = (6, 7) if is_upright else (8, 8)
    labels, discs = [], []
    rows = [(k, plane) for k, part in enumerate(parts) for plane in np.unique(part // 64)]
    for row, (k, plane) in enumerate(rows[:_MOST_ROWS]):
        labels.append(f"SOINN {k + 1}\n{PLANES[config.game][plane]}")
        by_wins = np.argsort(-model["wins"][k], kind="stable")[: model["alive"][k].sum()]
        shown = np.unique(np.linspace(0, (len(by_wins) - 1) // 2, _SHOWN).astype(int))
        for column, node in enumerate(by_wins[shown]):
            for index, value in zip(parts[k], model["prototypes"][k, node], strict=False):
                rank, file = divmod(index % 64, 8)
                if index // 64 == plane and rank < ranks and file < files:
                    down = ranks - 1 - rank if is_upright else rank
                    discs.append((column * _PITCH + file, row * _PITCH + down, value))

    x, y, values = np.array(discs).T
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

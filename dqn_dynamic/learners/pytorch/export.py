"""Any stored model as a differentiable torch module, from planes [batch, 4, 8, 8] to outputs."""

import numpy as np
import torch
from torch import nn

from dqn_dynamic.archive import Arrays
from dqn_dynamic.component import Config
from dqn_dynamic.learners.pytorch.learner import head_with, layer_sizes, own_network

_NO_INPUT = -1


class SoinnDistances(nn.Module):
    """Squared distances [batch, SOINNs, placements, slots]; infinite for empty slots."""

    inputs: torch.Tensor  # [SOINNs, placements, dimensions], numbered 64 * plane + square
    prototypes: torch.Tensor
    alive: torch.Tensor

    def __init__(self, model: Arrays, inputs: torch.Tensor, precision: torch.dtype) -> None:
        super().__init__()
        self.precision = precision
        self.register_buffer("inputs", inputs)
        self.register_buffer("prototypes", torch.tensor(model["prototypes"]))
        self.register_buffer("alive", torch.tensor(model["alive"]))

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        x = planes.flatten(1)[:, self.inputs] * (self.inputs != _NO_INPUT)
        distances = (x[..., None, :].to(self.precision) - self.prototypes[:, None]).square().sum(-1)
        return distances.masked_fill(~self.alive[:, None], torch.inf)


class SimilarityFeatures(nn.Module):
    """Eq. (4), from `SoinnDistances` to [batch, features]."""

    def forward(self, distances: torch.Tensor) -> torch.Tensor:
        nearest, winner = distances.min(-1, keepdim=True)
        similarities = nearest.clamp(min=1e-30).sqrt() * distances.clamp(1e-30, 1e30).rsqrt()
        return (similarities * (nearest > 0)).scatter(-1, winner, 1.0).flatten(1)


class WinnerFeatures(nn.Module):
    """How many placements each node wins, from `SoinnDistances` to [batch, features]."""

    def forward(self, distances: torch.Tensor) -> torch.Tensor:
        winners = torch.zeros_like(distances).scatter(-1, distances.argmin(-1, keepdim=True), 1.0)
        return winners.sum(2).flatten(1).float()


class FirstPlanes(nn.Module):
    """The first planes, flattened to [batch, 64 * count]."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        return planes[:, : self.count].flatten(1)


class MovedSquares(nn.Module):
    """Planes [batch, planes, 8, 8] with square i moved to square places[i]."""

    def __init__(self, places: np.ndarray) -> None:
        super().__init__()
        self.origins = np.argsort(places).tolist()

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        return planes.flatten(2)[..., self.origins].view_as(planes)


def over_planes(config: Config, model: Arrays, planes: int) -> nn.Module:
    """A model of `raw`, which sees that many planes."""
    return _with_head(config, model, FirstPlanes(planes))


def over_winners(config: Config, model: Arrays) -> nn.Module:
    """A model of `patches`."""
    distances = SoinnDistances(model, torch.tensor(model["inputs"]), torch.float64)
    return _with_head(config, model, distances, WinnerFeatures())


def over_similarities(config: Config, model: Arrays) -> nn.Module:
    """A model of `dynamic` or `dynamic_torch`."""
    parts = [torch.tensor(part) for part in config.prototype_inputs()]
    inputs = nn.utils.rnn.pad_sequence(parts, batch_first=True, padding_value=_NO_INPUT)
    distances = SoinnDistances(model, inputs[:, None], torch.float32)
    return _with_head(config, model, distances, SimilarityFeatures())


def _with_head(config: Config, model: Arrays, *features: nn.Module) -> nn.Module:
    if "alive" in model and (own := own_network(config, (model["alive"].size,))) is not None:
        own.load_state_dict({name: torch.tensor(model[name]) for name in own.state_dict()})
        return nn.Sequential(*features, own).eval()
    sizes = layer_sizes(config, model["layers.0.weight"].shape[1])
    return nn.Sequential(*features, head_with(model, sizes, config.network.leak)).eval()

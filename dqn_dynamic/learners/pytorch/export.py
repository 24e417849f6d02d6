"""Any stored model as a differentiable torch module, from planes [batch, 4, 8, 8] to outputs."""

import torch
from torch import nn

from dqn_dynamic.component import Config
from dqn_dynamic.learners.base import Arrays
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


def over_planes(config: Config, model: Arrays, planes: int) -> nn.Module:
    """A model of `raw`, which sees that many planes."""
    crop = nn.ZeroPad1d((0, 64 * (planes - 4)))  # Negative padding cuts off the other planes.
    return _with_head(config, model, nn.Sequential(nn.Flatten(), crop))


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

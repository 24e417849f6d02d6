"""Any stored model as a differentiable torch module, from planes [batch, 4, 8, 8] to outputs."""

import torch
from torch import nn

from dqn_dynamic.config.inputs import partition
from dqn_dynamic.config.schema import Config
from dqn_dynamic.learners.base import Arrays
from dqn_dynamic.learners.pytorch.base import to_tensors
from dqn_dynamic.learners.pytorch.modules import ConvolutionalNetwork, head_with, layer_sizes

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


class Similarities(nn.Module):
    """Eq. (4)"""

    def forward(self, distances: torch.Tensor) -> torch.Tensor:
        nearest, winner = distances.min(-1, keepdim=True)
        similarities = nearest.clamp(min=1e-30).sqrt() * distances.clamp(1e-30, 1e30).rsqrt()
        return (similarities * (nearest > 0)).scatter(-1, winner, 1.0).flatten(1)


class Winners(nn.Module):
    def forward(self, distances: torch.Tensor) -> torch.Tensor:
        winners = torch.zeros_like(distances).scatter(-1, distances.argmin(-1, keepdim=True), 1.0)
        return winners.sum(2).flatten(1).float()


class FirstPlanes(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        return planes[:, : self.count].flatten(1)


def as_module(config: Config, model: Arrays) -> nn.Module:
    if config.learner == "cnn":
        network = ConvolutionalNetwork(config)
        network.load_state_dict(to_tensors(model))
        return network.eval()
    features: list[nn.Module]
    if config.learner == "raw":
        features = [FirstPlanes(config.raw.planes)]
    elif config.learner == "patches":
        features = [SoinnDistances(model, torch.tensor(model["inputs"]), torch.float64), Winners()]
    else:
        parts = [torch.tensor(part) for part in partition(config.soinn.inputs, config.game)]
        inputs = nn.utils.rnn.pad_sequence(parts, batch_first=True, padding_value=_NO_INPUT)
        features = [SoinnDistances(model, inputs[:, None], torch.float32), Similarities()]
    sizes = layer_sizes(config, model["layers.0.weight"].shape[1])
    return nn.Sequential(*features, head_with(model, sizes, config.network.leak)).eval()

"""Networks as torch modules. Their parameters have the names that stored models use."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn.functional import leaky_relu_, linear

from dqn_dynamic.component import Config
from dqn_dynamic.errors import Error
from dqn_dynamic.learners.base import Arrays, output_count


def to_arrays(tensors: dict[str, torch.Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def to_tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


class Head(nn.Module):
    """Fully connected layers with leaky ReLUs between them."""

    def __init__(self, sizes: list[int], leak: float) -> None:
        super().__init__()
        self.leak = leak
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.outputs(list(self.parameters()), x)

    def outputs(self, weights: list[torch.Tensor], x: torch.Tensor) -> torch.Tensor:
        """For one position, calling the modules would take longer than their arithmetic."""
        for at in range(0, len(weights), 2):
            weight, bias, x = weights[at], weights[at + 1], leaky_relu_(x, self.leak) if at else x
            # On a vector, `linear` gives autograd three times the steps.
            x = torch.addmv(bias, weight, x) if x.ndim == 1 else linear(x, weight, bias)
        return x


def own_network(config: Config, shape: tuple[int, ...]) -> nn.Module | None:
    """The user's, if the config names one, with weights that the seed fixes."""
    if not (build := config.own_function("torch.network")):
        return None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        network, wanted = build(shape, output_count(config)), (2, output_count(config))
        if not isinstance(network, nn.Module):
            raise Error(f"{build.func.__name__} must return an nn.Module, not {network!r}.")
        with torch.no_grad():
            if (found := tuple(network.eval()(torch.zeros(2, *shape)).shape)) != wanted:
                raise Error(f"{build.func.__name__} gives {found} for a batch of 2, not {wanted}.")
    return network


def layer_sizes(config: Config, inputs: int) -> list[int]:
    depth = config.effective().get("torch.layers", 1)
    return [inputs, *[config.network.hidden] * depth, output_count(config)]


def head_with(layers: Arrays, sizes: list[int], leak: float) -> Head:
    with torch.random.fork_rng(devices=[]):  # the caller's random numbers stay the caller's
        head = Head(sizes, leak)
    head.load_state_dict(to_tensors({name: layers[name] for name in head.state_dict()}))
    return head

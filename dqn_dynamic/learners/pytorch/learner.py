"""What the torch learners share: their networks, the optimiser, eq. (1), and state as arrays.

The networks' parameters have the names that stored models use.
"""

import os
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import leaky_relu_, linear
from torch.overrides import TorchFunctionMode

from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.component import Config
from dqn_dynamic.errors import Error
from dqn_dynamic.learners.base import check_names, prefixed, section
from dqn_dynamic.learners.pytorch import TorchConfig


def to_arrays(tensors: dict[str, torch.Tensor]) -> Arrays:
    """A state dict as NumPy arrays, which share its memory on the CPU."""
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def to_tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    """Copies of the arrays as a state dict."""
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
        """The forward pass with these parameters. Calling the modules would take longer."""
        for at in range(0, len(weights), 2):
            weight, bias = weights[at : at + 2]
            if at:
                x = leaky_relu_(x, self.leak)
            # On a vector, `linear` gives autograd three times the steps.
            x = torch.addmv(bias, weight, x) if x.ndim == 1 else linear(x, weight, bias)
        return x


def own_network(config: Config, shape: tuple[int, ...]) -> nn.Module | None:
    """The user's network for inputs of this shape, or None. The seed fixes its weights."""
    if not (build := config.own_function("torch.network")):
        return None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        network = build(shape, config.output_count())
        if not isinstance(network, nn.Module):
            raise Error(f"{build.func.__name__} must return an nn.Module, not {network!r}.")
        with torch.no_grad():
            given = tuple(network.eval()(torch.zeros(2, *shape)).shape)
    if given != (wanted := (2, config.output_count())):
        raise Error(f"{build.func.__name__} gives {given} for a batch of 2, not {wanted}.")
    return network


def layer_sizes(config: Config, inputs: int) -> list[int]:
    """The units of each fully connected layer, from the inputs to the outputs."""
    depth = config.effective().get("torch.layers", 1)
    return [inputs, *[config.network.hidden] * depth, config.output_count()]


def head_with(layers: Arrays, sizes: list[int], leak: float) -> Head:
    """A `Head` with the given weights."""
    with torch.random.fork_rng(devices=[]):  # This leaves the caller's random numbers alone.
        head = Head(sizes, leak)
    head.load_state_dict(to_tensors({name: layers[name] for name in head.state_dict()}))
    return head


class _LastLayerInput(TorchFunctionMode):
    """Keeps what the last fully connected layer was given, in ours and in a user's network."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (linear, torch.addmv):
            self.tensor = args[0 if function is linear else 2]
        return function(*args, **(kwargs or {}))


class TorchLearner:
    """The part of a `Learner` that any torch network needs. Subclasses evaluate and learn."""

    def __init__(self, config: TorchConfig, network: nn.Module) -> None:
        if config.device == "cuda":  # Only with this does cuBLAS repeat its sums.
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        self.config = config
        self.network = network.to(config.device)
        self.is_own = config.torch.network != "standard"
        self._has_gpu = config.device == "cuda"
        # An index for one position: a user's network takes a batch, and ours are faster without.
        self.as_input: Any = None if self.is_own else ...
        self.q = np.zeros(64, np.float32)
        weights = self._weights = list[torch.Tensor](self.network.parameters())
        self.optimizer = getattr(torch.optim, config.torch.optimizer)(
            weights, config.q.learning_rate, foreach=self._has_gpu
        )
        self.acting: Callable[[torch.Tensor], torch.Tensor] = torch.no_grad()(network.__call__)
        self.learning: Callable[[torch.Tensor], torch.Tensor] = self._in_training_mode
        if isinstance(network, Head):
            self.acting = partial(network.outputs, [weight.detach() for weight in weights])
            self.learning = partial(network.outputs, weights)

    def begin_episode(self, episode: int, learning_rate: float) -> None:
        self.optimizer.param_groups[0]["lr"] = learning_rate
        if self.is_own:  # It may draw random numbers, which must not depend on where it resumed.
            seed = int(stream(self.config.seed + (episode << 54), Purpose.DROPOUT)[0])
            torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would seed every GPU.
            if self._has_gpu:
                torch.cuda.manual_seed(seed)

    def _in_training_mode(self, inputs: torch.Tensor) -> torch.Tensor:
        """A user's network may act otherwise then, as dropout does."""
        outputs = self.network.train()(inputs)
        self.network.eval()
        return outputs

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        """The array on the learner's device."""
        return torch.as_tensor(array, device="cuda") if self._has_gpu else torch.from_numpy(array)

    def fill_q(self, inputs: np.ndarray) -> None:
        """Fill `q` from one position's inputs."""
        values = self.acting(self.tensor(inputs)).numpy(force=True)
        self.q[: values.size] = values

    def evaluate(self, outputs: int) -> None:
        raise NotImplementedError

    def hidden_units(self) -> np.ndarray:
        with _LastLayerInput() as seen:
            self.evaluate(1)
        return seen.tensor.numpy(force=True).flatten()

    def backpropagate(self, outputs: torch.Tensor, chosen: Any, targets: Any) -> Any:
        """The gradient of half the squared distance from `outputs[chosen]` to eq. (1)'s teacher.

        Returns the TD errors.
        """
        q = self.config.q
        gradient = np.zeros(outputs.shape, np.float32)
        errors = targets - outputs.numpy(force=True)[chosen]
        clipped = np.minimum(np.maximum(errors, -q.td_clip), q.td_clip)
        gradient[chosen] = clipped * (-q.alpha / errors.size)
        for weight in self._weights:
            weight.grad = None
        torch.autograd.backward(outputs, self.tensor(gradient))
        return errors

    def state(self) -> Arrays:
        state = prefixed(to_arrays(self.network.state_dict()), "network.")
        for index, moments in self.optimizer.state_dict()["state"].items():
            state |= prefixed(to_arrays(moments), f"optimizer.{index}.")
        return state

    def restore(self, state: Arrays) -> None:
        expected = [name for name in self.state() if not name.startswith("optimizer.")]
        check_names([*expected, *self._moment_names(state)], state)
        self.network.load_state_dict(to_tensors(section(state, "network.")))
        moments: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for name, tensor in to_tensors(section(state, "optimizer.")).items():
            index, moment = name.split(".")
            moments[int(index)][moment] = tensor
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})

    def _moment_names(self, state: Arrays) -> list[str]:
        """The optimiser's arrays that a stored state must have. It has none before a first step."""
        indices = range(len(self._weights))
        stepped = [index for index in indices if section(state, f"optimizer.{index}.")]
        if stepped and not self.is_own:  # Only a user's network can leave weights out of a step.
            stepped = list(indices)
        probe = torch.zeros(1)
        probe.grad = torch.zeros(1)
        optimizer = type(self.optimizer)([probe])
        optimizer.step()
        return [f"optimizer.{index}.{name}" for index in stepped for name in optimizer.state[probe]]

    def model(self) -> Arrays:
        return to_arrays(self.network.state_dict())

    def load(self, model: Arrays) -> None:
        self.network.load_state_dict(to_tensors({n: model[n] for n in self.network.state_dict()}))

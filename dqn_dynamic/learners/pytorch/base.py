"""What the torch learners share: the optimiser, eq. (1), and state as NumPy arrays."""

import os
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.learners.base import Arrays, check_names, prefixed, section
from dqn_dynamic.learners.pytorch.modules import Head, to_arrays, to_tensors
from dqn_dynamic.learners.pytorch.settings import TorchConfig


class TorchLearner:
    def __init__(self, config: TorchConfig, network: nn.Module) -> None:
        if config.device == "cuda":  # cuBLAS repeats its sums only with this
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        self.config, self.is_own = config, config.torch.network != "standard"
        self._has_gpu, self.network = config.device == "cuda", network.to(config.device)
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
            self.acting = partial(network.outputs, [each.detach() for each in weights])
            self.learning = partial(network.outputs, weights)

    def begin_episode(self, episode: int, learning_rate: float) -> None:
        self.optimizer.param_groups[0]["lr"] = learning_rate
        if self.is_own:  # it may draw random numbers, which must not depend on where it resumed
            torch.manual_seed(int(stream(self.config.seed + (episode << 54), Purpose.DROPOUT)[0]))

    def _in_training_mode(self, inputs: torch.Tensor) -> torch.Tensor:
        """A user's network may act otherwise then, as dropout does."""
        outputs = self.network.train()(inputs)
        self.network.eval()
        return outputs

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device="cuda") if self._has_gpu else torch.from_numpy(array)

    def fill_q(self, inputs: np.ndarray) -> None:
        values = self.acting(self.tensor(inputs)).numpy(force=True)
        self.q[: values.size] = values

    def backpropagate(self, outputs: torch.Tensor, chosen: Any, targets: Any) -> Any:
        """The gradient of half the squared distance from `outputs[chosen]` to eq. (1)'s teacher.

        Returns the TD errors.
        """
        q, gradient = self.config.q, np.zeros(outputs.shape, np.float32)
        errors = targets - outputs.numpy(force=True)[chosen]
        gradient[chosen] = np.minimum(np.maximum(errors, -q.td_clip), q.td_clip) * (
            -q.alpha / errors.size
        )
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

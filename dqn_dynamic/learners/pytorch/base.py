"""What the torch learners share: the optimiser, eq. (1), and state as NumPy arrays."""

import os
from collections import defaultdict

import numpy as np
import torch
from torch import nn

from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.learners.base import Arrays, prefixed, section
from dqn_dynamic.learners.pytorch.settings import TorchConfig


def to_arrays(tensors: dict[str, torch.Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def to_tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


class TorchLearner:
    def __init__(self, config: TorchConfig, network: nn.Module) -> None:
        if config.device == "cuda":  # cuBLAS repeats its sums only with this
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        self.config, self.is_own = config, config.torch.network != "standard"
        self.device = torch.device(config.device)
        self.network = network.to(self.device)
        self.q = np.zeros(64, np.float32)
        optimizer = getattr(torch.optim, config.torch.optimizer)
        self.optimizer = optimizer(self.network.parameters(), lr=config.q.learning_rate)

    def begin_episode(self, episode: int, learning_rate: float) -> None:
        self.optimizer.param_groups[0]["lr"] = learning_rate
        if self.is_own:  # it may draw random numbers, which must not depend on where it resumed
            torch.manual_seed(int(stream(self.config.seed + (episode << 54), Purpose.DROPOUT)[0]))

    def learning(self, inputs: torch.Tensor) -> torch.Tensor:
        """The outputs to learn from. A user's network may act otherwise then, as dropout does."""
        if not self.is_own:
            return self.network(inputs)
        outputs = self.network.train()(inputs)
        self.network.eval()
        return outputs

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)

    @torch.no_grad()
    def fill_q(self, inputs: np.ndarray) -> None:
        values = self.network(self.tensor(inputs[None]))[0].cpu().numpy()
        self.q[: len(values)] = values

    def backpropagate(self, outputs: torch.Tensor, targets: torch.Tensor | float) -> torch.Tensor:
        """The gradient of half the squared distance to eq. (1)'s teacher. Returns the TD errors."""
        errors = targets - outputs.detach()
        clip, alpha = self.config.q.td_clip, self.config.q.alpha
        self.optimizer.zero_grad()
        outputs.backward(errors.clamp(-clip, clip) * (-alpha / outputs.numel()))
        return errors

    def state(self) -> Arrays:
        state = prefixed(to_arrays(self.network.state_dict()), "network.")
        for index, moments in self.optimizer.state_dict()["state"].items():
            state |= prefixed(to_arrays(moments), f"optimizer.{index}.")
        return state

    def restore(self, state: Arrays) -> None:
        self.network.load_state_dict(to_tensors(section(state, "network.")))
        moments: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for name, tensor in to_tensors(section(state, "optimizer.")).items():
            index, moment = name.split(".")
            moments[int(index)][moment] = tensor
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})

    def model(self) -> Arrays:
        return to_arrays(self.network.state_dict())

    def load(self, model: Arrays) -> None:
        self.network.load_state_dict(to_tensors({n: model[n] for n in self.network.state_dict()}))

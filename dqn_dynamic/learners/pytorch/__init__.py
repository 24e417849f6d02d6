"""What all torch learners declare. Torch itself loads only when one of them is made."""

from typing import Literal, Self

from dqn_dynamic.component import Config
from dqn_dynamic.settings import Section, pluggable, setting

_TORCH_BYTES = 250e6
COPIES_OF_WEIGHTS = 4  # with their gradients, and an optimiser's two moments


class TorchSettings(Section):
    network: str = pluggable("network", ["standard"], "The built-in network, or one of yours.")
    layers: int = setting(1, "Fully connected hidden layers.", ge=1, le=16)
    optimizer: Literal["SGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop"] = setting(
        "SGD", "A class in torch.optim."
    )


class TorchConfig(Config):
    """A learner whose network is a torch module."""

    device: Literal["cpu", "cuda"] = setting("cpu", "Where a torch learner runs.")
    gpu_share: float = setting(0.25, "The share of one GPU that a trial reserves.", ge=0.01, le=1)
    torch: TorchSettings = TorchSettings()

    def unused_settings(self) -> set[str]:
        unused = super().unused_settings()
        if not self.gpus():
            unused.add("gpu_share")
        if self.torch.network != "standard":
            unused |= {"torch.layers", "cnn.channels", "cnn.convolutions"}
            unused |= {"network.hidden", "network.leak", "network.initial_bias"}
        return unused

    def gpus(self) -> float:
        return self.gpu_share if self.device == "cuda" else 0.0

    def state_bytes(self) -> float:
        deeper_weights = (self.torch.layers - 1) * self.network.hidden**2
        return super().state_bytes() + 4 * COPIES_OF_WEIGHTS * deeper_weights

    def memory(self) -> float:
        return super().memory() + _TORCH_BYTES

    def rehearsal(self) -> Self:
        return super().rehearsal().changed(device="cpu")

    def miniature(self) -> Self:
        return super().miniature().changed(device="cpu", torch=TorchSettings())

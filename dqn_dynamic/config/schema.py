"""Every setting: its type, its range and what it means. The default values are in `conf/`."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from dqn_dynamic.config.inputs import PLANES, partition, patch_inputs
from dqn_dynamic.errors import BadInput, suggest

Heir = Literal["cosine", "nearest"]
ZeroWeights = Literal["ordinary", "delete", "retire"]

_EVERY_LEARNER = ("variant", "learner", "game", "seed", "episodes", "q", "network", "evaluation")
_GROWING = ("p1", "p2", "soinn", "deletion")
_TORCH = ("device", "gpu_share", "torch")

# The settings, or whole sections, that each learner reads beyond those above.
LEARNER_SETTINGS = {
    "dynamic": (*_GROWING, "update", "sparsity"),
    "dynamic_torch": (*_GROWING, "update", "sparsity", *_TORCH),
    "patches": (*_GROWING, "patches"),
    "raw": ("raw",),
    "cnn": ("cnn", *_TORCH),
}


def setting(meaning: str, **limits: Any) -> Any:
    return Field(description=meaning, **limits)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, strict=True)

    @field_validator("*", mode="before")
    @classmethod
    def _whole_floats_are_ints(cls, value: Any) -> Any:
        """Lets `episodes=1e5` through; float settings turn the int back."""
        return int(value) if isinstance(value, float) and value.is_integer() else value


class QLearning(Section):
    learning_rate: float = setting("The optimiser's step size.", gt=0, le=1000)
    final_rate_share: float = setting(
        "The share of the learning rate left at the last episode, falling linearly.", ge=0, le=1
    )
    alpha: float = setting("α in eq. (1): how far the teacher moves from the output.", gt=0, le=1)
    gamma: float = setting("γ in eq. (1): the discount for each move.", ge=0, le=1)
    epsilon: float = setting("The chance of a random move in self-play.", ge=0, le=1)
    contrary_opening: int = setting(
        "For up to this many moves of a game, one side plays what it thinks worst.", ge=0, le=64
    )
    margin_share: float = setting(
        "The share of the reward that scales with the final margin.", ge=0, le=1
    )
    td_clip: float = setting("The TD error is clipped to plus or minus this.", gt=0, le=1e30)
    trace: float = setting(
        "λ of the λ-return. Above 0, a game is learned when it ends, not move by move.", ge=0, le=1
    )
    afterstates: bool = setting("Value the position after each move, not the move itself.")


class Network(Section):
    hidden: int = setting("Units in a hidden layer.", ge=1, le=4096)
    leak: float = setting("The slope of the leaky ReLU below zero.", ge=0, le=1)
    initial_bias: float = setting(
        "Above zero, the first layer's units start on the steep side of their ReLU.", ge=-10, le=10
    )


class Update(Section):
    rule: Literal["centred", "plain"] = setting("The first layer's step; see docs/method.md.")
    mean_rate: float = setting("How fast each feature's running mean follows it.", gt=0, le=1)
    gain: float = setting("The centred step is scaled by this.", gt=0, le=1000)
    common_share: float = setting("The share of a SOINN's common movement taken out.", ge=0, le=1)


class Soinn(Section):
    inputs: list[str] = setting(
        "One SOINN for each entry: planes joined by +, or runs of squares such as discs:a1-h4.",
        min_length=1,
        max_length=32,
    )
    max_nodes: int = setting("The most nodes that one SOINN holds.", ge=2, le=16384)
    max_age: int = setting("An edge older than this is removed.", ge=1, le=1000)
    cleanup_period: int = setting("λ: inputs between removals of noise nodes.", ge=1, le=10**9)


class Deletion(Section):
    heir: Heir = setting("Who inherits under p1: the most similar weights, or nearest prototype.")
    p2_min_age: int = setting("Clean-up periods before p2 may nominate a node.", ge=0, le=10**6)
    p2_max_neighbours: int = setting("The most neighbours of an accepted nominee.", ge=0, le=16384)
    p2_zero_weights: ZeroWeights = setting(
        "What p2 does with old nodes whose weights are all zero: treat them as any other, delete "
        "them all, or also retire their places, so that the SOINN cannot grow back."
    )


class Sparsity(Section):
    l1: float = setting("The L1 penalty on the first layer's weights.", ge=0, le=1000)
    group_lasso: float = setting("The penalty on the length of each node's weights.", ge=0, le=1000)


class Patches(Section):
    shapes: list[str] = setting(
        "One SOINN for each entry, such as discs:a1b1a2b2, shared across the board's symmetries.",
        min_length=1,
        max_length=32,
    )
    growth_episodes: int = setting("The SOINNs stop changing after this many.", ge=1, le=10**7)


class Raw(Section):
    planes: int = setting("How many of the four planes the network sees.", ge=1, le=4)


class Torch(Section):
    layers: int = setting("Fully connected hidden layers.", ge=1, le=16)
    optimizer: Literal["SGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop"] = setting(
        "A class in torch.optim."
    )


class Cnn(Section):
    channels: int = setting("Filters in each convolution.", ge=1, le=512)
    convolutions: int = setting("3×3 convolution layers.", ge=1, le=16)
    replay: int = setting("Moves that the replay buffer holds.", ge=1, le=10**6)
    batch: int = setting("Moves in one update.", ge=1, le=4096)
    train_period: int = setting("Moves between updates.", ge=1, le=10**6)
    target_period: int = setting("Moves between copies to the target network.", ge=1, le=10**9)


class Evaluation(Section):
    window: int = setting("The win rate is the mean of this many last games.", ge=1, le=10**7)
    final_games: int = setting("Fresh games against each opponent at the end.", ge=2, le=10**6)
    noise: float = setting("Either side's chance of a random move in league games.", ge=0, le=1)


class Config(Section):
    """One trial."""

    variant: str = setting("A file in conf/variant/, or an entry under a sweep's `variants`.")
    learner: str = setting("A file in conf/learner/.")
    game: str = setting("A file in conf/game/.")
    seed: int = setting("Fixes every bit of the trial.", ge=0, le=2**53)
    episodes: int = setting("Self-play games to learn from.", ge=1, le=10**7)
    p1: bool = setting("A deleted node's weights go to an heir.")
    p2: bool = setting("The Q-network nominates nodes for deletion.")
    device: Literal["cpu", "cuda"] = setting("Where a torch learner runs.")
    gpu_share: float = setting("The share of one GPU that a trial reserves.", ge=0.01, le=1)
    q: QLearning
    network: Network
    update: Update
    soinn: Soinn
    deletion: Deletion
    sparsity: Sparsity
    patches: Patches
    raw: Raw
    torch: Torch
    cnn: Cnn
    evaluation: Evaluation

    @model_validator(mode="after")
    def _settings_fit_together(self) -> Self:
        for key, known in (("learner", LEARNER_SETTINGS), ("game", PLANES)):
            if (name := getattr(self, key)) not in known:
                raise ValueError(f"{key}={name} is not implemented. {suggest(name, known)}")
        for key, check in (
            ("soinn.inputs", lambda: partition(self.soinn.inputs, self.game)),
            ("patches.shapes", lambda: [patch_inputs(s, self.game) for s in self.patches.shapes]),
        ):
            try:
                if key.startswith("patches") == (self.learner == "patches"):
                    check()
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
        if self.learner == "cnn" and self.cnn.batch > self.cnn.replay:
            raise ValueError("cnn.batch is larger than cnn.replay, so nothing would be learned")
        if self.learner == "patches" and not self.q.afterstates:
            raise ValueError("learner=patches needs q.afterstates=true: it cannot tell moves apart")
        return self

    def effective(self) -> dict[str, Any]:
        """The settings that this trial reads, by dotted key. The rest cannot change its result."""
        read = {*_EVERY_LEARNER, *LEARNER_SETTINGS[self.learner]}
        idle = {
            "deletion.heir": not self.p1,
            "deletion.p2_min_age": not self.p2,
            "deletion.p2_max_neighbours": not self.p2,
            "deletion.p2_zero_weights": not self.p2,
            "update.mean_rate": self.update.rule == "plain",
            "update.gain": self.update.rule == "plain",
            "update.common_share": self.update.rule == "plain",
            "gpu_share": self.device == "cpu",
            "soinn.inputs": self.learner == "patches",
            "network.initial_bias": self.learner == "cnn",
            "q.trace": self.learner == "cnn",
            "q.afterstates": self.learner == "cnn",
        }
        return {
            key: value
            for key, value in flatten(self.model_dump())
            if key.partition(".")[0] in read and not idle.get(key)
        }


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nest(settings: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[name] = value
    return tree


def _declared(section: type[Section]) -> dict[str, Any]:
    return {
        name: _declared(field.annotation) if field.description is None else field  # type: ignore[arg-type]
        for name, field in section.model_fields.items()
    }


SETTINGS = dict(flatten(_declared(Config)))


def check_key(key: str, origin: str) -> None:
    if key not in SETTINGS:
        raise BadInput(f"{origin}: there is no setting {key}. {suggest(key, SETTINGS)}")

"""Many small SOINNs over patches of the board, shared across its symmetries."""

from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from dqn_dynamic.learners.soinn.settings import GrowingConfig, patch_inputs
from dqn_dynamic.settings import Section, setting

if TYPE_CHECKING:
    from torch import nn

    from dqn_dynamic.games.base import Game
    from dqn_dynamic.learners.base import Arrays, Hooks, Learner

_SHAPES = [
    *("discs:a1b1c1d1e1f1g1h1", "discs:a1b1c1d1e1f1", "discs:a1b1c1a2b2a3", "discs:b1c1d1b2c2d2"),
    *("discs:a2b2c2d2e2", "discs:a3b3c3d3e3", "discs:a1b2c3d4e5", "discs:b1c2d3e4f5"),
    *("discs:b2c2d2b3c3d3", "discs:c3d3e3c4d4e4", "legal:a1b1c1d1b2", "legal:c2d2c3d3d4"),
]


class PatchSettings(Section):
    shapes: list[str] = setting(
        _SHAPES,
        "One SOINN for each entry, such as discs:a1b1a2b2, shared across the board's symmetries.",
        min_length=1,
        max_length=32,
    )
    growth_episodes: int = setting(2000, "The SOINNs stop changing after this.", ge=1, le=10**7)
    batch: int = setting(
        1, "The SOINNs wait for this many positions, then learn them all.", ge=1, le=10**6
    )
    rare_gain: float = setting(
        1.0, "How many times faster the weights of a rare node learn.", ge=1, le=1000
    )


class PatchesConfig(GrowingConfig):
    behaviour = 1

    patches: PatchSettings = PatchSettings()

    @model_validator(mode="after")
    def _settings_fit(self) -> Self:
        self.check_has_board("learner=patches")
        self.prototype_inputs()
        if not self.q.afterstates:
            raise ValueError("learner=patches needs q.afterstates=true: it cannot tell moves apart")
        return self

    def prototype_inputs(self) -> list[list[int]]:
        return [patch_inputs(shape, self.game_facts()) for shape in self.patches.shapes]

    def unused_settings(self) -> set[str]:
        return super().unused_settings() | {"soinn.inputs"}

    def growth_episodes(self) -> int:
        return min(super().growth_episodes(), self.patches.growth_episodes)

    def state_bytes(self) -> float:
        remembered_winners = sum(8 * 3 ** len(shape) for shape in self.prototype_inputs())
        return super().state_bytes() + remembered_winners + 64 * self.patches.batch

    def rehearsal(self) -> Self:
        """The SOINNs grow throughout, and learn each position at once."""
        patches = self.patches.model_copy(update={"growth_episodes": 10**7, "batch": 1})
        return super().rehearsal().model_copy(update={"patches": patches})

    def new_learner(self, game: "Game") -> "Learner":
        from dqn_dynamic.learners.patches.features import empty_patches
        from dqn_dynamic.learners.qnetwork import q_network

        features = empty_patches(
            self, game.symmetries(), self.patches.batch, self.patches.rare_gain
        )
        return q_network(self, features)

    def new_hooks(self, learner: "Learner") -> "Hooks | None":
        from dqn_dynamic.learners.soinn.view import DeletionHooks

        return DeletionHooks(self, learner) if self.calls_back() else None

    def to_torch(self, model: "Arrays") -> "nn.Module":
        from dqn_dynamic.learners.pytorch.export import over_winners

        return over_winners(self, model)

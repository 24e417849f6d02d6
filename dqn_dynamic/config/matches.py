"""How matches are to be played, checked before the first game."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dqn_dynamic.component import Config
from dqn_dynamic.config.files import read_text
from dqn_dynamic.config.plan import counted
from dqn_dynamic.errors import BadInput
from dqn_dynamic.games.transcript import RANDOM_MOVES, listed_openings, random_openings

RANDOM = "random"
_MOST_GAMES = 10**7
_MOST_RANDOM_OPENINGS = 50_000
_MOST_FILE_BYTES = 2 << 20


@dataclass(frozen=True)
class Terms:
    """How many games a match has, and how they begin."""

    games: int | None  # of one match; without it, as many as the openings allow of `usual_games`
    usual_games: int
    openings: str | Path | None
    seed: int
    move_seconds: float

    def __post_init__(self) -> None:
        if self.games is not None and not 2 <= self.games <= _MOST_GAMES:
            raise BadInput(f"games takes 2 to {_MOST_GAMES:,}, not {self.games}.")
        if self.openings is not None and self.games and self.games % 2:
            raise BadInput("Each opening is played from both sides, so games must be even.")
        if self.seed < 0 or not 0 < self.move_seconds <= 10**5:
            raise BadInput("seed must be 0 or more, and move-seconds between 0 and 100,000.")

    def drawn(self, config: Config, rounds: int = 1) -> np.ndarray:
        """Different openings of the config's game, as [rounds, pairs of games, moves]."""
        game = config.new_game()
        facts = config.game_facts()
        pairs = (self.games or self.usual_games) // 2
        listed = None
        if self.openings != RANDOM:
            path = Path(str(self.openings)).expanduser()
            listed = listed_openings(game, read_text(path, limit=_MOST_FILE_BYTES), str(path))
        most = _MOST_RANDOM_OPENINGS if listed is None else len(listed)
        pairs = pairs if self.games else max(1, min(pairs, most // rounds))
        if rounds * pairs > most:
            asked = f"{2 * pairs:,}"
            if rounds > 1:
                asked += f" in each of {rounds} rounds"
            raise BadInput(
                f"{self.openings} gives {counted(most, 'different opening')}, enough for "
                f"{2 * most:,} games. {asked} would repeat some, so play fewer."
            )
        if listed is None:
            # Eight moves would leave little to play in a short game.
            length = RANDOM_MOVES if facts.grid else min(RANDOM_MOVES, facts.usual_moves // 2)
            chosen = random_openings(game, rounds * pairs, self.seed, length)
        else:
            chosen = np.random.default_rng(self.seed).permutation(listed)[: rounds * pairs]
        return chosen.reshape(rounds, pairs, -1)

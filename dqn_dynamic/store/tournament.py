"""tournament.npz: who played in a sweep's latest tournament, and how each game ended."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.analysis.intervals import Interval, Matches, match_score, ratings
from dqn_dynamic.errors import Damaged
from dqn_dynamic.store.folder import SweepFolder


@dataclass(frozen=True)
class Entrant:
    """An arm with a model for each round, or a named opponent. Its name is only ever shown."""

    name: str
    sweep: str = ""  # where several take part
    is_own: bool = False  # an arm of the sweep that holds the file
    arm: str = ""
    seeds: list[int] = field(default_factory=list)
    weights: list[str] = field(default_factory=list)  # each model's hash

    @property
    def label(self) -> str:
        return f"{self.sweep}: {self.name}" if self.sweep else self.name


@dataclass
class Tournament:
    """A player is an index into `entrants`."""

    entrants: list[Entrant]
    openings: str
    matches: Matches

    @property
    def shape(self) -> tuple[int, int]:
        """Its rounds, and the games of each match."""
        rounds, games = next(iter(self.matches.values())).shape
        return rounds, games

    @cached_property
    def ratings(self) -> list[Interval]:
        """Each player's Elo rating."""
        return ratings(self.matches, len(self.entrants))

    @cached_property
    def order(self) -> list[int]:
        """The players, from the strongest down."""
        return sorted(range(len(self.entrants)), key=lambda player: -self.ratings[player].value)

    def scores(self, player: int, opponent: int) -> np.ndarray | None:
        """The player's score in each game, [rounds, games], if the two met."""
        if (opponent, player) in self.matches:
            return 1 - self.matches[opponent, player]
        return self.matches.get((player, opponent))

    def score(self, player: int, opponent: int) -> Interval | None:
        """The player's mean score, if the two met."""
        return None if (scores := self.scores(player, opponent)) is None else match_score(scores)

    def best_seed(self, player: int) -> int:
        """The seed of the player's model that scored most."""
        met = (self.scores(player, opponent) for opponent in range(len(self.entrants)))
        by_round = np.mean([scores.mean(1) for scores in met if scores is not None], axis=0)
        return self.entrants[player].seeds[int(by_round.argmax())]

    def for_arms(
        self, labels: Mapping[str, str], weights: Mapping[str, Mapping[int, str]]
    ) -> "Tournament | None":
        """This tournament under today's arms, or None if one of its sweep's models is gone.

        A model is known by its weights, since a change to the scoring gives an arm another id.

        Args:
            labels: Each arm's label, by its id.
            weights: By arm id, the hash of each finished seed's weights.
        """
        entrants = list(self.entrants)
        unclaimed = dict(weights)
        own = [player for player, entrant in enumerate(entrants) if entrant.is_own]
        # Two arms can have the same weights, so those that kept their id choose first.
        for player in sorted(own, key=lambda player: entrants[player].arm not in weights):
            entrant = entrants[player]
            arms = [
                arm
                for arm, by_seed in unclaimed.items()
                if [by_seed.get(seed) for seed in entrant.seeds] == entrant.weights
            ]
            if not arms:
                return None
            arm = max(arms, key=lambda arm: (arm == entrant.arm, labels[arm] == entrant.name))
            entrants[player] = replace(entrant, arm=arm, name=labels[arm])
            del unclaimed[arm]
        return replace(self, entrants=entrants)

    def digest(self) -> str:
        """A hash of the players and of each match's total."""
        totals = [scores.sum(1).tolist() for scores in self.matches.values()]
        return archive.digest([list(map(asdict, self.entrants)), self.openings, totals])

    def write(self, folder: SweepFolder) -> None:
        """Stores it in place of the folder's earlier one."""
        meta = {"entrants": list(map(asdict, self.entrants)), "openings": self.openings}
        results = (2 * np.array(list(self.matches.values())) - 1).astype(np.int8)
        arrays = {"pairs": np.array(list(self.matches)), "results": results}
        archive.write(folder.tournament, archive.pack(meta, arrays))

    @classmethod
    def read(cls, folder: SweepFolder) -> "Tournament | None":
        """None without one, or with a damaged one, which `tournament` writes again."""
        try:
            meta = archive.read_meta(folder.tournament)
            arrays = archive.read_arrays(folder.tournament)
            pairs = map(tuple, arrays["pairs"].tolist())
            matches = dict(zip(pairs, (arrays["results"] + 1) / 2, strict=True))
            return cls(
                [Entrant(**fields) for fields in meta["entrants"]], meta["openings"], matches
            )
        except (FileNotFoundError, Damaged, KeyError, TypeError):
            return None

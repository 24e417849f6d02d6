"""tournament.npz: who played in a sweep's latest tournament, and how each game ended."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.analysis.ratings import Interval, Matches, ratings, score_of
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
        return ratings(self.matches, len(self.entrants))

    @cached_property
    def order(self) -> list[int]:
        return sorted(range(len(self.entrants)), key=lambda index: -self.ratings[index].value)

    def scores(self, player: int, opponent: int) -> np.ndarray | None:
        """[rounds, games], if they met."""
        if (opponent, player) in self.matches:
            return 1 - self.matches[opponent, player]
        return self.matches.get((player, opponent))

    def score(self, player: int, opponent: int) -> Interval | None:
        return None if (scores := self.scores(player, opponent)) is None else score_of(scores)

    def best_seed(self, player: int) -> int:
        met = (self.scores(player, other) for other in range(len(self.entrants)))
        by_round = np.mean([scores.mean(1) for scores in met if scores is not None], axis=0)
        return self.entrants[player].seeds[int(by_round.argmax())]

    def relabelled(self, labels: dict[str, str]) -> "Tournament":
        """Its sweep's arms by their ids, since a later plan may call them otherwise."""
        entrants = [replace(e, name=labels[e.arm]) if e.is_own else e for e in self.entrants]
        return replace(self, entrants=entrants)

    def digest(self) -> str:
        totals = [scores.sum(1).tolist() for scores in self.matches.values()]
        return archive.digest([list(map(asdict, self.entrants)), self.openings, totals])

    def write(self, folder: SweepFolder) -> None:
        meta = {"entrants": list(map(asdict, self.entrants)), "openings": self.openings}
        results = (2 * np.array(list(self.matches.values())) - 1).astype(np.int8)
        arrays = {"pairs": np.array(list(self.matches)), "results": results}
        archive.write(folder.tournament, archive.pack(meta, arrays))

    @classmethod
    def read(cls, folder: SweepFolder) -> "Tournament | None":
        """None without one, or with a damaged one, which `tournament` writes again."""
        try:
            meta, arrays = (
                archive.read_meta(folder.tournament),
                archive.read_arrays(folder.tournament),
            )
            pairs, scores = map(tuple, arrays["pairs"].tolist()), (arrays["results"] + 1) / 2
            entrants = [Entrant(**each) for each in meta["entrants"]]
            return cls(entrants, meta["openings"], dict(zip(pairs, scores, strict=True)))
        except (FileNotFoundError, Damaged, KeyError, TypeError):
            return None

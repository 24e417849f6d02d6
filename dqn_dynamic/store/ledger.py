"""tuning.json: what each arm's search has tried. It follows from the trials in `tuning/`."""

from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from dqn_dynamic import archive
from dqn_dynamic.config.question import Tuning
from dqn_dynamic.errors import Damaged
from dqn_dynamic.store.folder import SweepFolder


@dataclass
class Candidate:
    """One setting that a search has tried."""

    number: int
    values: dict[str, Any]
    spent: float  # of the budget, by the time that it was judged
    early_score: float | None = None  # none if it diverged
    # At full length: on its own seed, then on the finalists'. None for a seed that diverged.
    scores: list[float | None] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        return self.early_score is None or None in self.scores

    @property
    def score(self) -> float | None:
        """Its mean at full length, unless it was cut or diverged."""
        values = [score for score in self.scores if score is not None]
        return sum(values) / len(values) if values and len(values) == len(self.scores) else None


@dataclass
class ArmLedger:
    """One arm's search."""

    label: str
    candidates: list[Candidate]
    winner: int | None = None  # its number, once the search has ended
    importance: dict[str, float] = field(default_factory=dict)

    @property
    def winning_values(self) -> dict[str, Any]:
        return {} if self.winner is None else self.candidates[self.winner].values


@dataclass
class Ledger:
    """The searches of all arms, which maximise or minimise `measure`."""

    tuning: Tuning
    measure: str
    arms: list[ArmLedger]
    files: list[str]  # of the trials that it rests on

    def write(self, folder: SweepFolder) -> None:
        content = archive.versioned_json(asdict(self))
        if not folder.ledger.exists() or folder.ledger.read_bytes() != content:
            archive.write(folder.ledger, content)

    @classmethod
    def read(cls, folder: SweepFolder) -> "Ledger | None":
        """None without one, or with a damaged one, which `tune` writes again."""
        try:
            return TypeAdapter(cls).validate_python(archive.read_json(folder.ledger))
        except (FileNotFoundError, Damaged, ValidationError):
            return None

    def edges(self, arm: ArmLedger) -> list[str]:
        """A line for each of the winner's values that lies near an end of its range."""
        return [
            f"{arm.label}: {key}={value} is at the {edge} end of {self.tuning.space[key]}"
            for key, value in arm.winning_values.items()
            if (edge := self.tuning.space[key].edge_near(value))
        ]

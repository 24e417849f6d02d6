"""tuning.json: what each arm's search has tried. It follows from the trials in `tuning/`."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from dqn_dynamic import archive
from dqn_dynamic.component import Measure
from dqn_dynamic.config.question import Point, Tuning
from dqn_dynamic.errors import Damaged
from dqn_dynamic.registry import SETTINGS
from dqn_dynamic.store.folder import SweepFolder

_EDGE = 0.05  # A wider range is advised for a winner within this share of an end,
_RISKY_EDGE = 0.25  # unless a candidate within this share of that end has diverged.


@dataclass
class Candidate:
    """One setting that a search has tried."""

    number: int  # of its first trial
    values: Point  # of the settings that it reads
    scores: list[float | None] = field(default_factory=list)  # None for a trial that diverged
    early_score: float | None = None  # Version 0.2.0 ended most candidates at a third.

    @property
    def has_failed(self) -> bool:
        return None in self.scores if self.scores else self.early_score is None

    @property
    def score(self) -> float | None:
        """The mean of its scores, unless one of them is missing."""
        values = [score for score in self.scores if score is not None]
        return sum(values) / len(values) if values and len(values) == len(self.scores) else None


@dataclass
class ArmLedger:
    """One arm's search."""

    label: str
    candidates: list[Candidate]
    winner: int | None = None  # its number, once the search has ended
    ends_as: str = ""  # the id of the tuned arm, which two searches can have in common
    batches: dict[str, list[Point]] = field(default_factory=dict)  # These make resuming quick.

    @property
    def spent(self) -> int:
        """How much of the budget its ended trials have taken."""
        return round(sum(len(candidate.scores) or 1 / 3 for candidate in self.candidates))

    @property
    def has_ranges(self) -> bool:
        """Whether it reads any tuned setting. A search without one ends with no candidate."""
        return bool(self.candidates or not self.ends_as)

    @property
    def winning_values(self) -> Point:
        return next((c.values for c in self.candidates if c.number == self.winner), {})


@dataclass
class Ledger:
    """The searches of all arms, which maximise or minimise `measure`."""

    tuning: Tuning
    measure: str
    arms: list[ArmLedger]
    files: list[str]  # of the trials that it rests on
    overrides: list[str] = field(default_factory=list)  # of the sweep, when it was searched

    def write(self, folder: SweepFolder) -> None:
        write_ledger(folder, asdict(self))

    @classmethod
    def read(cls, folder: SweepFolder) -> "Ledger | None":
        """None without one, or with a damaged one, which `tune` writes again."""
        try:
            return TypeAdapter(cls).validate_python(archive.read_json(folder.ledger))
        except (FileNotFoundError, Damaged, ValidationError):
            return None

    def edges(self, arm: ArmLedger) -> list[str]:
        """A line for each of the winner's values for which a wider range is worth trying."""
        lines = []
        failed = [candidate.values for candidate in arm.candidates if candidate.has_failed]
        for key, value in arm.winning_values.items():
            span = self.tuning.space[key]
            end = round(span.share(value))
            is_near = not span.choices and abs(span.share(value) - end) < _EDGE
            is_risky = any(abs(span.share(v[key]) - end) < _RISKY_EDGE for v in failed if key in v)
            rules = SETTINGS[key].metadata if key in SETTINGS else []
            limits = [getattr(rule, name, None) for rule in rules for name in ("ge", "le")]
            if is_near and not is_risky and span.extremes()[end] not in limits:
                side = "high" if end else "low"
                lines.append(f"{arm.label}: {key}={value} is at the {side} end of {span}")
        return lines


def write_ledger(folder: SweepFolder, ledger: dict[str, Any]) -> None:
    """Writes a ledger's fields, unless the file has them. MLflow follows each change to it."""
    content = archive.versioned_json(ledger)
    if not folder.ledger.exists() or folder.ledger.read_bytes() != content:
        archive.write(folder.ledger, content)


def gain(score: float | None, measure: Measure) -> float:
    """The score with the sign under which more is better. No score is the worst of all."""
    if score is None:
        return -math.inf
    return score if measure.more_is_better else -score

"""What a worker is given, and what it hands back.

A job takes a trial or a match a few seconds further, which is called a slice. A worker keeps
nothing between slices, so any worker can run the next one, a lost worker costs one slice, and the
driver can save at any moment without asking anybody.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from dqn_dynamic.usercode.sources import Source

ENGINE = "gtp:"  # begins an opponent that is a command


class State(StrEnum):
    """How a slice ended."""

    PAUSED = "paused"
    FINISHED = "finished"
    DIVERGED = "diverged"
    FAILED = "failed"  # it raised
    REFUSED = "refused"  # the worker has other code than the driver
    LOST = "lost"  # the worker died


class TrialJob(NamedTuple):
    """A slice of a trial, which goes on from `snapshot` for about `seconds`."""

    settings: dict[str, Any]  # the config
    code: str  # as the trial's identity has it
    fingerprint: str  # of the driver's sources
    seconds: float
    snapshot: bytes = b""
    sources: Sequence[Source] = ()  # the user's


class MatchJob(NamedTuple):
    """A slice of a match between a model and an opponent."""

    model: bytes
    other_model: bytes  # empty against any other kind of opponent
    opponent: str
    fingerprint: str
    seconds: float
    snapshot: bytes  # the openings, the results so far, and the random stream
    sources: Sequence[Source]
    trust: bool
    move_seconds: float
    folder: str  # that an engine's command was typed in


Job = TrialJob | MatchJob
JOBS: dict[str, type[Job]] = {kind.__name__: kind for kind in (TrialJob, MatchJob)}


class Slice(NamedTuple):
    """A worker's answer to a job."""

    state: State
    snapshot: bytes = b""  # once a trial has FINISHED, its result without the curves
    curves: bytes = b""  # an archive of this slice's episodes, if it had any
    reason: str = ""
    trace: str = ""

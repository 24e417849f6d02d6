"""Plays the models of some sweeps against each other, and against named opponents."""

from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.cluster.ray_pool import RayPool
from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.config.matches import Terms
from dqn_dynamic.config.plan import counted
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.report.build import write_report
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.tournament import Entrant, Tournament
from dqn_dynamic.sweep.launch import Options, check_workers
from dqn_dynamic.sweep.progress import Display, say
from dqn_dynamic.sweep.resources import fitting_workers
from dqn_dynamic.sweep.scheduler import Scheduler
from dqn_dynamic.system.signals import Interrupted, catch_stop_signals
from dqn_dynamic.system.sources import fingerprint
from dqn_dynamic.tracking.handle import MirrorHandle, Task
from dqn_dynamic.training.jobs import MatchJob, Slice, State
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.opponents import seated, unpacked
from dqn_dynamic.usercode.loading import Source

MOST_PLAYERS = 32
_SLICE_SECONDS = 30.0


@dataclass(frozen=True)
class Field:
    """Who is to play. An opponent is a model's archive, or else goes by its name."""

    sweeps: list[Results]
    opponents: dict[str, bytes]
    sources: Sequence[Source]
    trust: bool
    most_rounds: int


class Matches:
    """Each arm meets each other player once in a round."""

    def __init__(self, field: Field, terms: Terms) -> None:
        self.field, self.terms = field, terms
        self.entrants, self._files = _arms(field)
        self.rounds, arms = len(self._files[0]), len(self._files)
        self.entrants += map(Entrant, field.opponents)
        if not 2 <= len(self.entrants) <= MOST_PLAYERS:
            raise BadInput(
                f"A tournament takes 2 to {MOST_PLAYERS} players, and these sweeps' arms and "
                f"opponents are {len(self.entrants)}."
            )
        self.pairs = [pair for pair in combinations(range(len(self.entrants)), 2) if pair[0] < arms]
        self.results: dict[tuple[int, int, int], np.ndarray] = {}
        self._left = deque((*pair, n) for n in range(self.rounds) for pair in self.pairs)
        self.count, self.display = len(self._left), Display()
        self._packed = lru_cache(MOST_PLAYERS)(Model.packed)

    def check(self, is_local: bool) -> None:
        """Seats each player once, and draws the openings."""
        first = Model.read(self.model(0, 0), self.field.trust)
        for index, entrant in enumerate(self.entrants[1:], 1):
            model = self.model(index, 0)
            opponent = unpacked(entrant.label, model, self.field.sources, self.field.trust)
            if is_local or model:  # a cluster's nodes may have an engine that this machine lacks
                with seated(opponent, first.config.game, self.terms.move_seconds):
                    pass
        self.openings = self.terms.drawn(first.game, self.rounds)

    def model(self, player: int, number: int) -> bytes:
        if player < len(self._files):
            return self._packed(self._files[player][number])
        return self.field.opponents[self.entrants[player].label]

    def ask(self) -> "Match | None":
        return Match(self, *self._left.popleft()) if self._left else None

    def demand(self) -> tuple[int, float]:
        return self.count - len(self.results), 0.0

    def show(self, running: "list[Match]") -> None:
        done = len(self.results)
        self.display.draw(done / self.count, f"{done:,}/{self.count:,} matches")

    def tournament(self) -> Tournament:
        scores = {
            pair: (np.array([self.results[*pair, n] for n in range(self.rounds)]) + 1) / 2
            for pair in self.pairs
        }
        return Tournament(self.entrants, Path(str(self.terms.openings)).name, scores)


class Match:
    gpus = 0.0

    def __init__(self, matches: Matches, first: int, second: int, number: int) -> None:
        self._matches, self._key = matches, (first, second, number)
        self.name, self._opponent = str(self._key), matches.entrants[second].label
        self.label = f"{matches.entrants[first].label} against {self._opponent}, round {number + 1}"
        self._state = {
            "openings": matches.openings[number],
            "results": np.zeros(0, np.int8),
            "rng": stream(matches.terms.seed + (number << 32), Purpose.LATER_GAMES),
        }

    def is_wanted(self) -> bool:
        return True

    def job(self, workers: int) -> MatchJob:
        matches, (first, second, number) = self._matches, self._key
        return MatchJob(
            model=matches.model(first, number),
            other_model=matches.model(second, number),
            opponent=self._opponent,
            fingerprint=fingerprint(),
            seconds=_SLICE_SECONDS,
            snapshot=archive.pack({}, self._state),
            sources=matches.field.sources,
            trust=matches.field.trust,
            move_seconds=matches.terms.move_seconds,
            folder=str(Path.cwd()),
        )

    def take(self, done: Slice) -> None:
        if done.state is State.FAILED:
            raise Error(f"{self.label}: {done.reason}")
        self._state = archive.read_arrays(done.snapshot)
        if done.state is State.FINISHED:
            self._matches.results[self._key] = self._state["results"]

    def place(self) -> str:
        return f"game {len(self._state['results'])}"

    def save(self) -> None:
        """An engine may have changed by the next time, so no game is kept for it."""


def hold_tournament(field: Field, terms: Terms, options: Options) -> Results:
    """Stores it with the first sweep, and returns that."""
    check_workers(options.workers)
    matches, folder, workers = Matches(field, terms), field.sweeps[0].folder, options.workers
    if not options.address:
        workers = min(fitting_workers(each.plan, workers, matches.count) for each in field.sweeps)
    with ExitStack() as held:
        held.enter_context(folder.claim())
        with closing(RayPool(options.address, workers, say)) as pool, closing(matches.display):
            matches.check(is_local=not options.address)  # while Ray starts
            stop = held.enter_context(catch_stop_signals())
            if options.address:
                pool.wait_until_joined(stop)
            say(
                f"{counted(len(matches.entrants), 'player')}, {counted(matches.rounds, 'round')}: "
                f"{matches.count * matches.openings[0].shape[0] * 2:,} games"
            )
            mirror = MirrorHandle(Task.FOLLOW, [folder], options.store, say)
            held.callback(mirror.close)
            Scheduler(matches, say).run(pool, stop)
        if stop.requested():
            raise Interrupted("Stopped. What the sweep held is as it was.", stop.signal)
        matches.tournament().write(folder)
        write_report(results := Results.read(folder), say)
        mirror.finish(stop)
    return results


def _arms(field: Field) -> tuple[list[Entrant], list[list[Path]]]:
    """With their first finished seeds, as many as all of them have."""
    found = []
    for results in field.sweeps:
        if not results.finished():
            raise BadInput(f"{results.folder.name} has no finished trial yet.")
        for arm in results.plan.arms:
            if finished := list(results.finished(arm).items()):
                found.append((results, arm, finished))
            else:
                say(f"{results.plan.label(arm)} has no finished trial, and is left out.")
    rounds = min(field.most_rounds, *(len(finished) for *_, finished in found))
    names, entrants = [each.folder.name for each in field.sweeps], []
    for results, arm, finished in found:
        sweep = (
            results.folder.name if names.count(results.folder.name) == 1 else results.folder.path
        )
        entrants.append(
            Entrant(
                name=results.plan.label(arm),
                sweep=str(sweep) * (len(names) > 1),
                is_own=results is field.sweeps[0],
                arm=arm.id,
                seeds=[trial.seed for trial, _ in finished[:rounds]],
                weights=[result.summary["weights_sha256"] for _, result in finished[:rounds]],
            )
        )
    return entrants, [[result.path for _, result in finished[:rounds]] for *_, finished in found]

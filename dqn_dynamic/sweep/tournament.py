"""Plays the models of some sweeps against each other, and against named opponents."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.config.matches import Terms
from dqn_dynamic.config.plan import counted
from dqn_dynamic.errors import BadInput, Damaged, Error
from dqn_dynamic.store.folder import Say, SweepFolder
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.tournament import Entrant, Tournament
from dqn_dynamic.sweep.launch import Launch, fitting_workers
from dqn_dynamic.sweep.progress import Display
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.opponents import load_opponent, open_player
from dqn_dynamic.training.worker import MatchJob, Slice, State
from dqn_dynamic.usercode.sources import Source
from dqn_dynamic.version import fingerprint

MOST_PLAYERS = 32
_SLICE_SECONDS = 30.0

Match = tuple[int, int, int]  # its two players, and its round


@dataclass(frozen=True)
class Players:
    """Who is to play. The first sweep keeps the result."""

    sweeps: list[SweepFolder]
    opponents: dict[str, bytes]  # by name: a model's archive, or nothing for any other kind
    sources: Sequence[Source]  # of the user's opponents
    trust: bool
    most_rounds: int


@dataclass
class MatchTask:
    """One match under way. `on_finish` is given its last snapshot."""

    name: str
    label: str
    next_job: MatchJob
    on_finish: Callable[[bytes], None]
    gpus: float = 0.0

    def is_wanted(self) -> bool:
        return True

    def job(self, workers: int) -> MatchJob:
        return self.next_job

    def take(self, done: Slice) -> None:
        if done.state is State.FAILED:
            raise Error(f"{self.label}: {done.reason}")
        self.next_job = self.next_job._replace(snapshot=done.snapshot)
        if done.state is State.FINISHED:
            self.on_finish(done.snapshot)

    def place(self) -> str:
        return f"game {len(archive.read_array(self.next_job.snapshot, 'results'))}"

    def save(self) -> None:
        """Only finished matches are kept."""


class MatchAgenda:
    """The matches of a tournament. In each round, each arm meets each other player once.

    Attributes:
        files: Where each match between two models is kept.
    """

    def __init__(self, players: Players, terms: Terms, say: Say) -> None:
        self._players = players
        self._terms = terms
        self.sweeps = [Results.read(folder) for folder in players.sweeps]
        arms, self._model_files = _arms(self.sweeps, players.most_rounds, say)
        self.entrants = [*arms, *map(Entrant, players.opponents)]
        if not 2 <= len(self.entrants) <= MOST_PLAYERS:
            raise BadInput(
                f"A tournament takes 2 to {MOST_PLAYERS} players, and this one has "
                f"{len(self.entrants)}: one for each arm, and one for each --opponent."
            )
        self.rounds = len(self._model_files)
        self._pairs = [p for p in combinations(range(len(self.entrants)), 2) if p[0] < len(arms)]
        self.count = self.rounds * len(self._pairs)
        self._results: dict[Match, np.ndarray] = {}
        self._unsaved: dict[Path, bytes] = {}
        self.files: dict[Match, Path] = {}
        self.display = Display()

    def prepare(self, is_local: bool) -> None:
        """Checks that each player can play, and draws the openings."""
        models = self._models(0)
        first = Model.read(models[0], self._players.trust)
        for entrant, model in zip(self.entrants[1:], models[1:], strict=True):
            opponent = load_opponent(
                entrant.label, model, self._players.sources, self._players.trust
            )
            if is_local or model:  # A cluster's nodes may have an engine that this machine lacks.
                with open_player(opponent, first.config, self._terms.move_seconds):
                    pass
        self.openings = self._terms.drawn(first.config, self.rounds)
        self._tasks = (task for number in range(self.rounds) for task in self._round(number))

    def ask(self) -> MatchTask | None:
        self._save()  # The scheduler asks ahead, so the workers play while the disk is waited for.
        return next(self._tasks, None)

    def demand(self) -> tuple[int, float]:
        return self.count - len(self._results), 0.0

    def show(self, running: list[MatchTask]) -> None:
        self._save()
        done = len(self._results)
        self.display.draw(done / self.count, f"{done:,}/{self.count:,} matches")

    def tournament(self) -> Tournament:
        """The outcome, once every match has been played."""
        scores = {
            pair: (np.array([self._results[*pair, n] for n in range(self.rounds)]) + 1) / 2
            for pair in self._pairs
        }
        return Tournament(self.entrants, Path(str(self._terms.openings)).name, scores)

    def _models(self, number: int) -> list[bytes]:
        """The archive of each player's model in that round, or nothing if it is no model."""
        return [*map(Model.packed, self._model_files[number]), *self._players.opponents.values()]

    def _round(self, number: int) -> Iterator[MatchTask]:
        """The matches of that round which no earlier tournament has played."""
        start = {
            "openings": self.openings[number],
            "results": np.zeros(0, np.int8),
            "rng": stream(self._terms.seed + (number << 32), Purpose.LATER_GAMES),
        }
        self._take_stored_matches(number, start)
        pairs = [pair for pair in self._pairs if (*pair, number) not in self._results]
        models = self._models(number) if pairs else []
        snapshot = archive.pack({}, start)
        for first, second in pairs:
            job = MatchJob(
                model=models[first],
                other_model=models[second],
                opponent=self.entrants[second].label,
                fingerprint=fingerprint(),
                seconds=_SLICE_SECONDS,
                snapshot=snapshot,
                sources=self._players.sources,
                trust=self._players.trust,
                move_seconds=self._terms.move_seconds,
                folder=str(Path.cwd()),
            )
            match = first, second, number
            label = f"{self.entrants[first].label} against {job.opponent}, round {number + 1}"
            yield MatchTask(str(match), label, job, partial(self._finish, match))

    def _take_stored_matches(self, number: int, start: archive.Arrays) -> None:
        """Only two models are sure to play the same games again. An engine may have changed."""
        models: list[Path | bytes] = [*self._model_files[number], *self._players.opponents.values()]
        hashes = [model and archive.digest(archive.read_meta(model)) for model in models]
        terms = archive.digest([fingerprint(), *(array.tolist() for array in start.values())])
        for first, second in self._pairs:
            if hashes[second]:
                name = archive.digest([hashes[first], hashes[second], terms])
                file = self.sweeps[0].folder.matches / f"{name}.npz"
                self.files[first, second, number] = file
                with suppress(FileNotFoundError, Damaged):
                    self._results[first, second, number] = archive.read_array(file, "results")

    def _finish(self, match: Match, snapshot: bytes) -> None:
        self._results[match] = archive.read_array(snapshot, "results")
        if match in self.files:
            self._unsaved[self.files[match]] = snapshot

    def _save(self) -> None:
        while self._unsaved:
            archive.write(*self._unsaved.popitem())


def hold_tournament(players: Players, terms: Terms, launch: Launch) -> Results:
    """Plays it, and stores it in the launch's folder. Returns that sweep's results."""
    with launch:
        agenda = MatchAgenda(players, terms, launch.say)
        if not launch.request.address:
            plans = (results.plan for results in agenda.sweeps)
            launch.workers = min(fitting_workers(p, launch.workers, agenda.count) for p in plans)
        launch.start_workers()
        agenda.prepare(is_local=not launch.request.address)
        games = agenda.count * 2 * agenda.openings.shape[1]
        size = f"{counted(len(agenda.entrants), 'player')}, {counted(agenda.rounds, 'round')}"
        launch.say(f"{size}: {games:,} games")
        with closing(agenda.display):
            launch.run(agenda)
        launch.end_if_stopped("with the finished matches between models kept")
        agenda.tournament().write(launch.folder)
        for path in set(launch.folder.matches.glob("*.npz")) - set(agenda.files.values()):
            path.unlink()
        results = agenda.sweeps[0]  # It reads the tournament only when first asked for it.
        launch.finish(results)
    return results


def _arms(
    sweeps: list[Results], most_rounds: int, say: Say
) -> tuple[list[Entrant], list[list[Path]]]:
    """The arms as entrants, and for each round their models' files, from the first seeds on."""
    playing = []
    for results in sweeps:
        results.check_search_has_ended()
        if not results.finished():
            raise BadInput(f"{results.folder.name} has no finished trial yet.")
        for arm in results.plan.arms:
            if finished := list(results.finished(arm).items()):
                playing.append((results, arm, finished))
            else:
                say(f"{results.plan.label(arm)} has no finished trial, so it does not play.")
    rounds = min(most_rounds, *(len(finished) for *_, finished in playing))
    names = [results.folder.name for results in sweeps]
    entrants = []
    for results, arm, finished in playing:
        folder = results.folder
        sweep = folder.name if names.count(folder.name) == 1 else str(folder.path)
        entrants.append(
            Entrant(
                name=results.plan.label(arm),
                sweep=sweep if len(sweeps) > 1 else "",
                is_own=results is sweeps[0],
                arm=arm.id,
                seeds=[trial.seed for trial, _ in finished[:rounds]],
                weights=[result.summary["weights_sha256"] for _, result in finished[:rounds]],
            )
        )
    files = [[finished[number][1].path for *_, finished in playing] for number in range(rounds)]
    return entrants, files

"""Plays the models of some sweeps against each other, and against named opponents."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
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


@dataclass(frozen=True)
class Players:
    """Who is to play. The first sweep keeps the result."""

    sweeps: list[SweepFolder]
    opponents: dict[str, bytes]  # by name: a model's archive, or nothing for any other kind
    sources: Sequence[Source]  # of the user's opponents
    trust: bool
    most_rounds: int


class MatchAgenda:
    """The matches of a tournament. In each round, each arm meets each other player once.

    Attributes:
        results: The games of each finished match, by its two players and its round.
        files: Where the matches between two models are kept.
    """

    def __init__(self, players: Players, terms: Terms, say: Say) -> None:
        self.players = players
        self.terms = terms
        self.sweeps = [Results.read(folder) for folder in players.sweeps]
        arms, self._model_files = _arms(self.sweeps, players.most_rounds, say)
        self.entrants = [*arms, *map(Entrant, players.opponents)]
        if not 2 <= len(self.entrants) <= MOST_PLAYERS:
            raise BadInput(
                f"A tournament takes 2 to {MOST_PLAYERS} players, and these sweeps' arms and "
                f"opponents are {len(self.entrants)}."
            )
        self.rounds = len(self._model_files[0])
        self._pairs = [p for p in combinations(range(len(self.entrants)), 2) if p[0] < len(arms)]
        self._left = deque((*pair, n) for n in range(self.rounds) for pair in self._pairs)
        self._packed = lru_cache(MOST_PLAYERS)(Model.packed)
        self.count = len(self._left)
        self.results: dict[tuple[int, int, int], np.ndarray] = {}
        self.files: set[Path] = set()
        self.display = Display()

    def prepare(self, is_local: bool) -> None:
        """Checks that each player can play, and draws the openings."""
        first = Model.read(self.model(0, 0), self.players.trust)
        for index, entrant in enumerate(self.entrants[1:], 1):
            model = self.model(index, 0)
            opponent = load_opponent(entrant.label, model, self.players.sources, self.players.trust)
            if is_local or model:  # A cluster's nodes may have an engine that this machine lacks.
                with open_player(opponent, first.config, self.terms.move_seconds):
                    pass
        self.openings = self.terms.drawn(first.config, self.rounds)

    def model(self, player: int, round_number: int) -> bytes:
        """The archive of a player's model in that round, or nothing if it is no model."""
        if player < len(self._model_files):
            return self._packed(self._model_files[player][round_number])
        return self.players.opponents[self.entrants[player].label]

    def ask(self) -> "MatchTask | None":
        while self._left:
            match = MatchTask(self, *self._left.popleft())
            if not match.take_stored_games():
                return match
        return None

    def demand(self) -> tuple[int, float]:
        return self.count - len(self.results), 0.0

    def show(self, running: "list[MatchTask]") -> None:
        done = len(self.results)
        self.display.draw(done / self.count, f"{done:,}/{self.count:,} matches")

    def tournament(self) -> Tournament:
        """The outcome, once every match has been played."""
        scores = {
            pair: (np.array([self.results[*pair, n] for n in range(self.rounds)]) + 1) / 2
            for pair in self._pairs
        }
        return Tournament(self.entrants, Path(str(self.terms.openings)).name, scores)


class MatchTask:
    """One match under way."""

    gpus = 0.0

    def __init__(self, agenda: MatchAgenda, first: int, second: int, round_number: int) -> None:
        self._agenda = agenda
        self._key = first, second, round_number
        self._opponent = agenda.entrants[second].label
        self._models = [agenda.model(player, round_number) for player in (first, second)]
        self.name = str(self._key)
        self.label = (
            f"{agenda.entrants[first].label} against {self._opponent}, round {round_number + 1}"
        )
        self._state = {
            "openings": agenda.openings[round_number],
            "results": np.zeros(0, np.int8),
            "rng": stream(agenda.terms.seed + (round_number << 32), Purpose.LATER_GAMES),
        }
        # Only two models are sure to play the same games again. An engine may have changed.
        self._file = None
        if all(self._models):
            metas = map(archive.read_meta, self._models)
            players = [(meta["config"], meta.get("summary"), meta.get("sources")) for meta in metas]
            start = [array.tolist() for array in self._state.values()]
            name = archive.digest([players, start, fingerprint()])
            self._file = agenda.sweeps[0].folder.matches / f"{name}.npz"
            agenda.files.add(self._file)

    def take_stored_games(self) -> bool:
        """Returns whether an earlier tournament has played this match."""
        if self._file:
            with suppress(FileNotFoundError, Damaged):
                self._agenda.results[self._key] = archive.read_array(self._file, "results")
        return self._key in self._agenda.results

    def is_wanted(self) -> bool:
        return True

    def job(self, workers: int) -> MatchJob:
        return MatchJob(
            model=self._models[0],
            other_model=self._models[1],
            opponent=self._opponent,
            fingerprint=fingerprint(),
            seconds=_SLICE_SECONDS,
            snapshot=archive.pack({}, self._state),
            sources=self._agenda.players.sources,
            trust=self._agenda.players.trust,
            move_seconds=self._agenda.terms.move_seconds,
            folder=str(Path.cwd()),
        )

    def take(self, done: Slice) -> None:
        if done.state is State.FAILED:
            raise Error(f"{self.label}: {done.reason}")
        self._state = archive.read_arrays(done.snapshot)
        if done.state is State.FINISHED:
            self._agenda.results[self._key] = self._state["results"]
            if self._file:
                archive.write(self._file, done.snapshot)

    def place(self) -> str:
        return f"game {len(self._state['results'])}"

    def save(self) -> None:
        """Only finished matches are kept."""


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
        for path in set(launch.folder.matches.glob("*.npz")) - agenda.files:
            path.unlink()
        results = Results.read(launch.folder)
        launch.finish(results)
    return results


def _arms(
    sweeps: list[Results], most_rounds: int, say: Say
) -> tuple[list[Entrant], list[list[Path]]]:
    """The arms as entrants, and the files of their first finished seeds: as many as all have."""
    playing = []
    for results in sweeps:
        if not results.finished():
            raise BadInput(f"{results.folder.name} has no finished trial yet.")
        for arm in results.plan.arms:
            if finished := list(results.finished(arm).items()):
                playing.append((results, arm, finished))
            else:
                say(f"{results.plan.label(arm)} has no finished trial, and is left out.")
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
    return entrants, [[result.path for _, result in finished[:rounds]] for *_, finished in playing]

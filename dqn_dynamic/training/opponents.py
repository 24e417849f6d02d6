"""Opponents by the names that users give them, and Othello engines."""

import os
import queue
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import IO, NoReturn, cast

import numpy as np

from dqn_dynamic.component import Config
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.games.base import BLACK, COLOURS, NO_MOVE, Game, Player, Position, square_name
from dqn_dynamic.games.transcript import legal_by_name
from dqn_dynamic.system.processes import last_words
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.players import OPPONENTS, FunctionPlayer
from dqn_dynamic.usercode.loading import load
from dqn_dynamic.usercode.marks import Function
from dqn_dynamic.usercode.sources import Source

ENGINE = "gtp:"  # begins an opponent that is a command
_LONGEST_LINE = 4096
_WAITING_LINES = 100


@contextmanager
def open_player(
    opponent: Model | Function | str, config: Config, move_seconds: float, folder: str | None = None
) -> Iterator[Player]:
    """An opponent as a player, for as long as the context lasts.

    Args:
        opponent: A model, a user's function, a name in OPPONENTS, or `gtp:` and a command.
        config: That of the model which it is to play.
        move_seconds: How long an engine may take over an answer.
        folder: Where an engine's command runs.
    """
    game = config.game_name()
    if isinstance(opponent, Model):
        if opponent.config.game_name() != game:
            raise BadInput(
                f"Only models of the same game can meet. One model plays {game} and the other "
                f"{opponent.config.game_name()}."
            )
        yield opponent.player
    elif callable(opponent):
        yield FunctionPlayer(opponent)
    elif opponent == "heuristic" and not config.game_facts().has_heuristic:
        raise BadInput(f"{game} has no heuristic to play against.")
    elif not opponent.startswith(ENGINE):
        yield OPPONENTS[opponent]
    elif game != "reversi":
        raise BadInput(f"Engines play reversi, and this model plays {game}.")
    else:
        with closing(Engine(opponent.removeprefix(ENGINE), move_seconds, folder)) as engine:
            yield engine


def load_opponent(
    name: str, model: bytes, sources: Sequence[Source], trust: bool
) -> Model | Function | str:
    """A job's opponent: its packed model, else the user's function, else `name`."""
    return Model.read(model, trust) if model else load(sources).get(name, name)


class Engine:
    """An Othello program as a `Player`, over the Go Text Protocol.

    No shell reads the command. A forced pass is sent, but never asked for.
    """

    def __init__(self, command: str, move_seconds: float, folder: str | None = None) -> None:
        self.resignations = 0
        self._name = f"{ENGINE}{command}"
        self._seconds = move_seconds
        self._moves: list[tuple[int, int]] = []
        self._known: int | None = None  # how many of those the engine has; None before a game
        self._turn = BLACK  # who is to move on the engine's board, unless it passes by itself
        self._lines: queue.Queue[bytes] = queue.Queue(_WAITING_LINES)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            program, *arguments = shlex.split(command) or [""]
            self._process = subprocess.Popen(
                [os.path.expanduser(program), *arguments],  # noqa: PTH111
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                cwd=folder,
                start_new_session=True,  # so that its own children can be ended with it
            )
        except (OSError, ValueError) as error:
            self._log.close()
            reason = getattr(error, "strerror", error) if command.strip() else "it is empty"
            raise BadInput(f"Cannot start the engine {self._name}: {reason}.") from None
        threading.Thread(target=self._read, daemon=True).start()
        try:
            self._ask("boardsize 8", may_refuse=True)  # OpenSpiel's has no other size to set.
        except BaseException:
            self.close()
            raise

    def choose(self, game: Game, position: Position, rng: np.ndarray) -> int:
        if self._known is None:
            self._ask("clear_board")
            self._turn = BLACK
        for colour, move in self._moves[self._known :]:
            self._begin_turn(colour)
            self._ask(f"play {COLOURS[colour]} {square_name(move)}")
        self._known = len(self._moves) + 1
        self._begin_turn(position.player)
        answer = self._ask(f"genmove {COLOURS[position.player]}")
        legal = legal_by_name(game, position)
        if answer.lower() == "resign":
            self.resignations += 1
            return NO_MOVE
        if answer.lower() not in legal:
            played = "".join(square_name(move) for _, move in self._moves) or "the start"
            self._fail(
                f"played {answer[:40]!r} after {played}, and only {', '.join(legal)} are legal"
            )
        return legal[answer.lower()]

    def observe(self, colour: int, move: int) -> None:
        if move == NO_MOVE:
            self._moves = []
            self._known = None
        else:
            self._moves.append((colour, move))

    def close(self) -> None:
        """End the program and all that it started."""
        with suppress(OSError, subprocess.TimeoutExpired):
            self._send("quit")
            self._process.wait(0.2)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        with suppress(OSError):
            cast(IO[bytes], self._process.stdin).close()
        self._log.close()

    def _begin_turn(self, colour: int) -> None:
        """Some engines must be told of a forced pass. Others have made it already, and refuse."""
        if colour != self._turn:
            self._ask(f"play {COLOURS[self._turn]} pass", may_refuse=True)
        self._turn = 1 - colour

    def _send(self, command: str) -> None:
        os.write(cast(IO[bytes], self._process.stdin).fileno(), f"{command}\n".encode())

    def _ask(self, command: str, may_refuse: bool = False) -> str:
        """An answer begins with = or ?. Any other line is a greeting or a comment."""
        with suppress(BrokenPipeError):  # the end of its output will say so
            self._send(command)
        deadline = time.monotonic() + self._seconds
        line = b"\n"
        while not line.startswith((b"=", b"?")):
            with suppress(queue.Empty):
                line = self._lines.get(timeout=max(deadline - time.monotonic(), 0))
            if not line:
                words = last_words(self._log).rstrip(".") or "none"
                self._fail(f"ended without answering `{command}`. Its last words: {words}")
            if time.monotonic() > deadline:
                self._fail(
                    f"did not answer `{command}` in {self._seconds:g} s. "
                    "If it is only slow, raise --move-seconds"
                )
        answer = line[1:].decode(errors="replace").strip()
        if line.startswith(b"?") and not may_refuse:
            self._fail(f"refused `{command}`: {answer[:200]}")
        return answer

    def _read(self) -> None:
        with cast(IO[bytes], self._process.stdout) as output, suppress(queue.Full):
            for line in iter(lambda: output.readline(_LONGEST_LINE), b""):
                self._lines.put(line, timeout=self._seconds)
            self._lines.put(b"", timeout=self._seconds)

    def _fail(self, problem: str) -> NoReturn:
        raise Error(f"The engine {self._name} {problem}.")

"""The engine and the learners on one core."""

import random
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyspiel

from benchmarks.measure import Rows, episodes_per_second, training
from benchmarks.open_spiel_dqn import SelfPlay
from dqn_dynamic.compiled.jit import kernel
from dqn_dynamic.compiled.random import Purpose, pick, stream
from dqn_dynamic.games.base import Game
from dqn_dynamic.games.reversi import ReversiConfig
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.players import HEURISTIC, RANDOM
from dqn_dynamic.training.trainer import Trainer

GOAL = 0.9
PEER_PATIENCE = 60  # seconds
# We are judged more often, so by more games: a lucky series must not end our clock early.
OUR_GAMES = 3000
PEER_GAMES = 300


def train_a_little(trial: Trainer) -> None:
    goal = trial.episode + 100
    trial.train(lambda: trial.episode >= goal)


def seconds_to_goal(*overrides: str) -> float:
    trial = training(*overrides)
    while trial.episode < trial.config.episodes:
        train_a_little(trial)
        model = Model(trial.config, trial.learner.model())
        results = model.series(RANDOM, OUR_GAMES, 0.0, stream(trial.episode, Purpose.LATER_GAMES))
        if np.mean(results > 0) >= GOAL:
            return float(trial.totals["seconds"])
    return np.inf


def peer_seconds_to_goal() -> float:
    peer = SelfPlay(optimizer_str="adam", learning_rate=1e-3, epsilon_decay_duration=20_000)
    seconds = 0.0
    while seconds < PEER_PATIENCE:
        seconds += peer.train(500)
        if peer.win_rate(PEER_GAMES) >= GOAL:
            break
    return seconds


@kernel
def playouts(game: Game, games: int, rng: np.ndarray) -> int:
    moves = 0
    for _ in range(games):
        position = game.start()
        while position.legal:
            position = game.play(position, pick(rng, position.legal))
            moves += 1
    return moves


def our_moves() -> int:
    return playouts(ReversiConfig().new_game(), 200_000, stream(0, Purpose.LATER_GAMES))


def open_spiel_moves() -> int:
    game = pyspiel.load_game("othello")
    moves = 0
    for _ in range(1500):
        state = game.new_initial_state()
        while not state.is_terminal():
            state.apply_action(random.choice(state.legal_actions()))
            moves += 1
    return moves


def pgx_playouts() -> Callable[[], int]:
    import jax
    import pgx

    environment = pgx.make("othello")
    batch = 1024
    start = jax.jit(jax.vmap(environment.init))
    advance = jax.vmap(environment.step)

    @jax.jit
    def step(state: Any, key: Any) -> Any:
        return advance(state, jax.random.categorical(key, jax.numpy.log(state.legal_action_mask)))

    def moves() -> int:
        keys = jax.random.split(jax.random.PRNGKey(0), batch)
        state = start(keys)
        played = 0
        for key in keys[:60]:
            played += (~state.terminated).sum()
            state = step(state, key)
        return int(played)

    return moves


def per_cpu_second(moves: Callable[[], int]) -> float:
    moves()  # compiles
    began = time.process_time()
    return sum(moves() for _ in range(3)) / (time.process_time() - began)


def rows() -> Rows:
    peer = SelfPlay()
    peer.train(60)  # fills its replay buffer, so that it learns while timed
    pairs = [(episodes_per_second(f"seed={n}"), 200 / peer.train(200)) for n in range(5)]
    ours, theirs = np.median(pairs, axis=0)
    yield "episodes/s", f"{ours:,.0f}; OpenSpiel's DQN {theirs:.0f}; {ours / theirs:.1f}×"

    for game in ("connect_four", "hex(board_size=7)"):
        peer = SelfPlay(game)
        peer.train(300)
        trial = "game=openspiel", f"openspiel.game='{game}'", "episodes=500"
        pairs = [
            (episodes_per_second(*trial, f"seed={n}"), 200 / peer.train(200)) for n in range(3)
        ]
        ours, theirs = np.median(pairs, axis=0)
        yield f"episodes/s at {game}", f"{ours:,.0f}; its DQN {theirs:.0f}; {ours / theirs:.1f}×"

    theirs = peer_seconds_to_goal()
    bound = "over " if theirs >= PEER_PATIENCE else ""
    mine = np.median([seconds_to_goal(f"seed={n}") for n in range(5)])
    yield f"CPU s to {GOAL}", f"{mine:.2f}; Adam {bound}{theirs:.0f}; {bound}{theirs / mine:.0f}×"

    ours, pgx, spiel = map(per_cpu_second, (our_moves, pgx_playouts(), open_spiel_moves))
    yield (
        "playout moves per CPU s",
        f"{ours / 1e6:.1f} M; Pgx {pgx / 1e6:.2f} M "
        f"({ours / pgx:.0f}×); OpenSpiel {spiel / 1e6:.2f} M",
    )

    baseline, p1, p2 = seconds_in_turns(["variant=baseline"], ["variant=p1"], ["variant=p2"])
    yield "p1 and p2 over the baseline", f"{p1 / baseline - 1:+.1%} and {p2 / baseline - 1:+.1%}"
    usual, steady = seconds_in_turns(["variant=p1"], ["variant=p1", "turnover=steady"])
    yield "steady turnover over the default, with p1", f"{steady / usual - 1:+.1%}"
    yield "measure_every over its games", f"{measuring_over_its_games():+.1%}"
    turnover = ["variant=p1", "soinn.max_age=12"]
    p1, own = seconds_in_turns(turnover, [*turnover, "deletion.heir=bias"])
    yield "a user's rule over p1, under heavy turnover", f"{own / p1 - 1:+.1%}"


def measuring_over_its_games() -> float:
    """All the time that 50 measurements add to a trial, against as many games played at once."""
    trial = training("measure_every=100")
    began = time.thread_time()
    trial.train()
    added = time.thread_time() - began - trial.totals["seconds"]
    model = Model(trial.config, trial.learner.model())
    began = time.thread_time()
    model.series(HEURISTIC, 50 * trial.config.measure_games, 0.1, stream(0, Purpose.MEASURES))
    return float(added / (time.thread_time() - began) - 1)


def seconds_in_turns(*cases: list[str]) -> np.ndarray:
    """Chunk by chunk, so that the machine's drift falls on all alike."""
    seconds = np.zeros(len(cases))
    for seed in range(4):
        trials = [training(*case, f"seed={seed}") for case in cases]
        while unfinished := [trial for trial in trials if trial.episode < trial.config.episodes]:
            train_a_little(min(unfinished, key=lambda trial: trial.episode))
        seconds += [trial.totals["seconds"] for trial in trials]
    return seconds

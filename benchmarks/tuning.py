"""The held-out score of what each tuner picks, against the CPU seconds that it took."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import IntDistribution

from benchmarks.measure import Rows
from dqn_dynamic.component import Config
from dqn_dynamic.config.options import Request
from dqn_dynamic.config.plan import Arm, Trial
from dqn_dynamic.config.planner import Planner
from dqn_dynamic.config.question import Tuning
from dqn_dynamic.config.request import plan_sweep
from dqn_dynamic.errors import Diverged
from dqn_dynamic.store.inventory import Failure, Outcome, Result
from dqn_dynamic.sweep.tuning import Search, distribution
from dqn_dynamic.training.trainer import Trainer
from dqn_dynamic.training.worker import load_kernels
from dqn_dynamic.version import fingerprint

REPEATS = 8
HELD_OUT = range(500, 504)
RATE = "q.learning_rate=tag(log,interval(1e-4,1))"
EPSILON = "q.epsilon=interval(0.01,0.6)"


class Space(NamedTuple):
    """Overrides for what is fixed and what is tuned, and where the start is not the defaults."""

    fixed: str
    ranges: str
    start: dict[str, Any]


# The search's rules were chosen on other spaces, as docs/performance.md tells.
SPACES = {
    "Reversi, raw planes, good start": Space(
        "learner=raw variant=baseline episodes=2200",
        f"{RATE} {EPSILON} q.gamma=interval(0.7,1) q.td_clip=tag(log,interval(0.05,5)) "
        "q.margin_share=interval(0,1)",
        {},
    ),
    "Connect Four, p1, good start": Space(
        "game=connect_four variant=p1 soinn.max_nodes=32 network.hidden=16 episodes=8000",
        f"{RATE} {EPSILON} update.gain=tag(log,interval(0.5,50)) "
        "soinn.max_age=tag(log,interval(5,500)) deletion.heir=tag(tune,choice(cosine,nearest))",
        {},
    ),
    "Reversi, two raw planes, bad start": Space(
        "learner=raw variant=baseline raw.planes=2 network.hidden=16 episodes=6000",
        f"{RATE} {EPSILON} q.trace=interval(0,1) network.initial_bias=interval(-1,2)",
        {"q.learning_rate": 0.0003, "q.epsilon": 0.5},
    ),
    "Connect Four, baseline, bad start": Space(
        "game=connect_four variant=baseline soinn.max_nodes=32 network.hidden=16 episodes=8000",
        f"{RATE} {EPSILON} q.gamma=interval(0.5,1) update.rule=tag(tune,choice(centred,plain))",
        {"q.learning_rate": 0.5, "q.gamma": 0.6, "update.rule": "plain"},
    ),
}


class Problem:
    """One repeat of a space, with seeds of its own."""

    def __init__(self, space: Space, repeat: int) -> None:
        plan = plan_sweep("paper", Request(f"{space.fixed} {space.ranges}".split(), tunes=True))
        planner = Planner(plan.recipe, "", (), tunes=True)
        (arm,) = planner.plan().arms
        self.repeat = repeat
        self.measure = plan.measures["mean_win_rate"]
        self.space = planner.space_of(arm)
        self.configure = partial(planner.configure, arm)
        self.start = Arm.of(self.configure(space.start).config)
        self.values = arm.settings | space.start
        load_kernels(arm.config, fingerprint())

    def score(self, config: Config, seed: int) -> float | None:
        """A trial's mean win rate, or None if it diverges."""
        trainer = Trainer(config.model_copy(update={"seed": seed + 10**6 * self.repeat}))
        try:
            trainer.train()
        except Diverged:
            return None
        return trainer.totals["won"] / trainer.episode

    def held_out(self, config: Config) -> float:
        """The mean score on seeds that no search uses. Diverging counts as 0."""
        return float(np.mean([self.score(config, seed) or 0 for seed in HELD_OUT]))

    def ours(self, budget: int, batch: int) -> Config:
        """The winner of the search that `tune` runs."""
        outcomes: dict[Trial, Outcome] = {}
        tuning = Tuning(self.space, budget, batch)
        search = Search(
            self.start, tuning, self.measure, self.configure, outcomes.get, {}, self.repeat
        )
        while missing := search.missing():
            for trial in missing:
                score = self.score(trial.config, trial.seed)
                result = Result(Path(), {self.measure.name: score}, {})
                outcomes[trial] = Failure(Path(), "", True) if score is None else result
        return self.configure(search.ledger("").winning_values).config

    def tpe(self, budget: int) -> Config:
        """The winner of Optuna's default sampler, one trial at a time from the same start."""

        def config(params: dict[str, Any]) -> Config:
            choices = {key: span.choices for key, span in self.space.items() if span.choices}
            return self.configure(params | {k: v[params[k]] for k, v in choices.items()}).config

        distributions = {key: distribution(span) for key, span in self.space.items()}
        for key, span in self.space.items():
            if isinstance(span.low, int) and not span.choices:
                distributions[key] = IntDistribution(span.low, span.high, log=span.is_log)
        sampler = optuna.samplers.TPESampler(seed=self.repeat)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.enqueue_trial(
            {key: span.encoded(self.values[key]) for key, span in self.space.items()}
        )
        for number in range(budget):
            asked = study.ask(distributions)
            study.tell(asked, self.score(config(asked.params), 1000 + number) or 0)
        return config(study.best_params)


TUNERS: dict[str, Callable[[Problem], Config]] = {
    "TPE, budget 60": partial(Problem.tpe, budget=60),
    "ours, budget 24": partial(Problem.ours, budget=24, batch=4),
    "ours, budget 24 in batches of 12": partial(Problem.ours, budget=24, batch=12),
    "ours, budget 24 in one batch": partial(Problem.ours, budget=24, batch=24),
}


def one_search(tuner: str, space: Space, repeat: int) -> tuple[float, float]:
    """The winner's held-out score, and the search's CPU seconds."""
    problem = Problem(space, repeat)
    began = time.process_time()
    winner = TUNERS[tuner](problem)
    seconds = time.process_time() - began
    return problem.held_out(winner), seconds


def cells(searches: np.ndarray) -> str:
    """A cell for each space and one for their mean, from [spaces, repeats, score and seconds]."""
    with_mean = [*searches, searches.mean(0)]
    return " | ".join(
        f"{scores.mean():.3f} ± {scores.std(ddof=1) / len(scores) ** 0.5:.3f}, "
        f"{seconds.mean():.1f} s"
        for scores, seconds in (runs.T for runs in with_mean)
    )


def rows() -> Rows:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    Problem(next(iter(SPACES.values())), REPEATS).ours(12, 4)  # This imports torch.
    yield "Tuner", " | ".join([*SPACES, "Mean"])
    for tuner in TUNERS:
        searches = [[one_search(tuner, s, n) for n in range(REPEATS)] for s in SPACES.values()]
        yield tuner, cells(np.array(searches))

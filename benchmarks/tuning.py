"""The held-out score of what each tuner picks, against the CPU seconds that it took."""

import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import optuna

from benchmarks.measure import Rows
from dqn_dynamic.component import Config
from dqn_dynamic.config.plan import Trial
from dqn_dynamic.config.planner import Planner
from dqn_dynamic.config.request import Request, plan_sweep
from dqn_dynamic.errors import Diverged
from dqn_dynamic.store.inventory import Failure, Outcome, Result
from dqn_dynamic.sweep.tuning import Search, as_proposal, distribution
from dqn_dynamic.system.machine import usable_cpus
from dqn_dynamic.training.trainer import Trainer
from dqn_dynamic.training.worker import load_kernels
from dqn_dynamic.version import fingerprint

BUDGETS, REPEATS, HELD_OUT = (15, 30, 60), 8, range(500, 510)
SHARED = (
    "q.learning_rate=tag(log,interval(1e-4,1))",
    "q.epsilon=interval(0.01,0.6)",
    "q.gamma=interval(0.7,1)",
)
# The search's rules were not chosen on either of these.
SPACES = {
    "Reversi, p1 with 128 nodes": (
        *("variant=p1", "soinn.max_nodes=64", "episodes=1800", *SHARED),
        *("update.mean_rate=tag(log,interval(1e-4,0.1))", "update.common_share=interval(0,1)"),
    ),
    "Connect Four, raw planes": (
        *("game=connect_four", "learner=raw", "variant=baseline", "episodes=15000", *SHARED),
        *("q.td_clip=tag(log,interval(0.05,5))", "q.trace=interval(0,1)"),
    ),
}


class Problem:
    def __init__(self, space: str, repeat: int) -> None:
        self.plan, self.repeat = plan_sweep("paper", Request(SPACES[space], tunes=True)), repeat
        planner = Planner(self.plan.recipe, "", (), tunes=True)
        (self.arm,) = planner.plan().arms
        self.space, self.configure = (
            planner.space_of(self.arm),
            partial(planner.configure, self.arm),
        )
        load_kernels(self.arm.config, fingerprint())

    def train(self, config: Config, seed: int, start: bytes = b"") -> tuple[float | None, bytes]:
        trainer = Trainer(config.model_copy(update={"seed": seed + 10**6 * self.repeat}), start)
        try:
            trainer.train()
        except Diverged:
            return None, b""
        return trainer.totals["won"] / trainer.episode, trainer.snapshot()

    def mean_score(self, config: Config, seeds: range) -> float:
        return float(np.mean([self.train(config, seed)[0] or 0 for seed in seeds]))

    def ours(self) -> Iterator[tuple[Config, float]]:
        for budget in BUDGETS:
            began, outcomes, snapshots = time.process_time(), dict[Trial, Outcome](), {}
            measure = self.plan.measures["mean_win_rate"]
            search = Search(
                "", self.arm, self.space, budget, measure, self.configure, outcomes.get, self.repeat
            )
            while missing := search.missing():
                for trial in missing:
                    start = snapshots.get(trial.training, b"")
                    score, snapshots[trial.training] = self.train(trial.config, trial.seed, start)
                    result = Result(Path(), {measure.name: score}, {})
                    outcomes[trial] = Failure(Path(), "", True) if score is None else result
            yield search.winner, time.process_time() - began

    def peer(self, sampler: type, seeds: int) -> Iterator[tuple[Config, float]]:
        """On full-length trials without final games, starting from the defaults, as ours does."""
        began, distributions = (
            time.process_time(),
            {k: distribution(r) for k, r in self.space.items()},
        )
        study = optuna.create_study(direction="maximize", sampler=sampler(seed=self.repeat))
        study.enqueue_trial(as_proposal(self.arm.settings, self.space))
        for spent in range(seeds, BUDGETS[-1] + 1, seeds):
            asked = study.ask(distributions)
            first = 1000 + spent
            study.tell(
                asked, self.mean_score(self.configure(asked.params), range(first, first + seeds))
            )
            if spent in BUDGETS:
                yield self.configure(study.best_params), time.process_time() - began


def one_repeat(case: tuple[str, int]) -> dict[str, list[tuple[float, float]]]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    problem, tpe = Problem(*case), optuna.samplers.TPESampler
    picks = {
        "ours": list(problem.ours()),
        "random search": list(problem.peer(optuna.samplers.RandomSampler, 1)),
        "TPE": list(problem.peer(tpe, 1)),
        "TPE on three seeds": list(problem.peer(tpe, 3)),
    }
    distinct = {repr(config): config for chosen in picks.values() for config, _ in chosen}
    scores = {key: problem.mean_score(config, HELD_OUT) for key, config in distinct.items()}
    return {
        name: [(scores[repr(c)], seconds) for c, seconds in chosen]
        for name, chosen in picks.items()
    }


def rows() -> Rows:
    cases = list(product(SPACES, range(REPEATS)))
    with ProcessPoolExecutor(usable_cpus(), get_context("fork")) as pool:
        by_case = dict(zip(cases, pool.map(one_repeat, cases), strict=True))
    for space, name in product(SPACES, by_case[cases[0]]):
        runs = np.array([by_case[space, repeat][name] for repeat in range(REPEATS)])
        means, errors = runs.mean(0), runs[..., 0].std(0, ddof=1) / REPEATS**0.5
        cells = (
            f"{m[0]:.3f} ± {e:.3f} in {m[1]:.1f} s" for m, e in zip(means, errors, strict=True)
        )
        yield f"{space}: {name}", " | ".join(cells)

"""Whether a plan fits this machine, and on how many workers."""

from dqn_dynamic.config.plan import Arm, Plan, TuningPlan
from dqn_dynamic.errors import BadInput
from dqn_dynamic.system.machine import show_bytes, usable_cpus, usable_memory

_DRIVER_BYTES = 900e6  # with Ray's own processes, the mirror and the report
_MIRROR_BYTES = 250e6
_BYTES_PER_EPISODE = 40  # of the curves, which the driver joins at the end


def trial_memory(arm: Arm) -> float:
    """About how many bytes a trial needs, in its worker and in the driver."""
    config = arm.config
    return config.memory() + 2 * config.state_bytes() + _BYTES_PER_EPISODE * config.episodes


def memory_on(plan: Plan, workers: int) -> float:
    """About how many bytes the plan needs with that many workers."""
    return _DRIVER_BYTES + workers * max(map(trial_memory, plan.arms))


def local_workers(plan: Plan, asked: int | None, in_process: bool) -> int:
    """The number of workers for the plan's trials on this machine. Refuses what cannot run here."""
    trials = len(plan.possible_seeds)
    if isinstance(plan, TuningPlan):
        trials = max(trials, plan.tuning.budget)
    workers = fitting_workers(plan, asked, len(plan.arms) * trials, in_process)
    if any(arm.config.gpus() for arm in plan.arms):
        import torch

        if not torch.cuda.is_available():
            raise BadInput("device=cuda, but torch finds no GPU on this machine.")
    return workers


def fitting_workers(plan: Plan, asked: int | None, tasks: int, in_process: bool = False) -> int:
    """Those asked for, or else one for each CPU as far as the memory goes, for that many tasks."""
    largest = max(plan.arms, key=trial_memory)
    memory = usable_memory()
    room = memory - (_MIRROR_BYTES if in_process else _DRIVER_BYTES)
    fitting = int(room // trial_memory(largest))
    workers = 1 if in_process else min(asked or min(usable_cpus(), fitting), tasks)
    here = f"of memory, and this machine has {show_bytes(memory)}."
    if fitting < 1:
        needed = show_bytes(memory_on(plan, 1))
        raise BadInput(f"A trial of {plan.label(largest)} needs about {needed} {here}")
    if workers > fitting:
        needed = show_bytes(memory_on(plan, workers))
        raise BadInput(
            f"--workers {asked} needs about {needed} {here} At most {fitting} workers fit."
        )
    return workers

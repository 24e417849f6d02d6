"""Whether a plan fits this machine, and on how many workers."""

from dqn_dynamic.cluster.ray_settings import check_process_limit
from dqn_dynamic.config.plan import Arm, Plan
from dqn_dynamic.errors import BadInput
from dqn_dynamic.system.machine import show_bytes, usable_cpus, usable_memory

_DRIVER_BYTES = 900e6  # with Ray's own processes, the mirror and the report
_MIRROR_BYTES = 250e6
_BYTES_PER_EPISODE = 40  # of the curves that the driver holds, and joins at the end


def trial_memory(arm: Arm) -> float:
    """In its worker, and in the driver, which holds its snapshot and its curves."""
    config = arm.config
    return config.memory() + 2 * config.state_bytes() + _BYTES_PER_EPISODE * config.episodes


def memory_on(plan: Plan, workers: int) -> float:
    return _DRIVER_BYTES + workers * max(map(trial_memory, plan.arms))


def local_workers(plan: Plan, asked: int | None, in_process: bool) -> int:
    trials = max(len(plan.possible_seeds), plan.tuning.budget if plan.tuning else 0)
    workers = fitting_workers(plan, asked, len(plan.arms) * trials, in_process)
    if any(arm.config.gpus() for arm in plan.arms):
        import torch

        if not torch.cuda.is_available():
            raise BadInput("device=cuda, but torch finds no GPU on this machine.")
    return workers


def fitting_workers(plan: Plan, asked: int | None, tasks: int, in_process: bool = False) -> int:
    """One for each CPU, as far as the memory goes. Refuses what cannot fit."""
    largest, memory = max(plan.arms, key=trial_memory), usable_memory()
    fitting = int(
        (memory - (_MIRROR_BYTES if in_process else _DRIVER_BYTES)) // trial_memory(largest)
    )
    workers = 1 if in_process else min(asked or min(usable_cpus(), max(fitting, 1)), tasks)
    if workers > fitting:
        what = f"--workers {asked}" if fitting > 0 else f"A trial of {plan.label(largest)}"
        raise BadInput(
            f"{what} needs about {show_bytes(memory_on(plan, workers if fitting > 0 else 1))} of "
            f"memory, and this machine has {show_bytes(memory)}."
            + f" At most {fitting} workers fit."
            * (fitting > 0)
        )
    if not in_process:
        check_process_limit(workers)
    return workers

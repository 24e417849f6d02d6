"""Run on a test host whose Ray has four CPUs and one pretended GPU."""

import psutil
from ray.autoscaler.v2.sdk import get_cluster_status

from dqn_dynamic.cluster.ray_pool import RayPool
from dqn_dynamic.system.processes import Stop
from dqn_dynamic.training.worker import State, TrialJob
from dqn_dynamic.version import fingerprint
from tests.commands import QUICK, config, title, wait_for


def requested():
    demands = get_cluster_status("10.77.0.1:6379").resource_demands.cluster_constraint_demand
    return {next(iter(b.bundle)): b.count for demand in demands for b in demand.bundles_by_count}


def gpu_slice(pool):
    """The processes that ran it."""
    job, seen = (
        TrialJob(config("episodes=3000", QUICK[1]).model_dump(), "", fingerprint(), 60),
        set(),
    )
    pool.submit("a", job, 0.6)
    assert pool.has_room(0.4)
    assert not (pool.has_room(0.6))
    assert pool.has_room(0)
    while not (answers := pool.poll(0.05)):
        seen |= {p.pid for p in psutil.process_iter() if title(p).startswith("ray::_run_gpu")}
    assert answers[0][1].state is State.FINISHED, answers
    return seen


pool = RayPool("head:6379", None, print)
pool.wait_until_joined(Stop())
wait_for(lambda: pool.poll(0.1) or pool.capacity)
first, second = gpu_slice(pool), gpu_slice(pool)
assert len(first) == 1
assert len(second) == 1
assert first != second
pool.expect(40, 10)
wait_for(lambda: requested() == {"CPU": 40, "GPU": 10}, 20)
pool.close()
wait_for(lambda: not requested(), 20)
print("all hold")

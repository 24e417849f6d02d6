"""Run on a test host whose Ray has four CPUs and one pretended GPU."""

import psutil
import yaml
from ray._raylet import GcsClient
from ray.autoscaler.v2.instance_manager.config import NodeTypeConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.sdk import get_cluster_resource_state

from dqn_dynamic.cluster.ray_pool import RayPool
from dqn_dynamic.system.processes import Stop
from dqn_dynamic.training.worker import State, TrialJob
from dqn_dynamic.version import fingerprint
from tests.commands import QUICK, ROOT, config, title, wait_for


def nodes_to_start():
    """What Ray's autoscaler would add, given the manifest's worker group and a group of GPUs."""
    *_, manifest = yaml.safe_load_all((ROOT / "docker/kuberay.yaml").read_text())
    (group,) = manifest["spec"]["workerGroupSpecs"]
    cpus = int(group["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"])
    node_types = {
        "cpu": NodeTypeConfig("cpu", 0, group["maxReplicas"], resources={"CPU": cpus}),
        "gpu": NodeTypeConfig("gpu", 0, 4, resources={"GPU": 1}),
    }
    state = get_cluster_resource_state(GcsClient("10.77.0.1:6379"))
    request = SchedulingRequest(
        disable_launch_config_check=True,
        node_type_configs=node_types,
        resource_requests=state.pending_resource_requests,
        cluster_resource_constraints=state.cluster_resource_constraints,
    )
    launches = ResourceDemandScheduler().schedule(request).to_launch
    return {launch.instance_type: launch.count for launch in launches}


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
        running = psutil.process_iter(["ppid"])
        parents = {p.pid: p.info["ppid"] for p in running if title(p).startswith("ray::_run_gpu")}
        # A worker's child has its title too, until it starts its own program.
        seen |= {pid for pid, parent in parents.items() if parent not in parents}
    assert answers[0][1].state is State.FINISHED, answers
    return seen


pool = RayPool("head:6379", None, print)
pool.wait_until_joined(Stop())
wait_for(lambda: pool.poll(0.1) or pool.capacity)
first, second = gpu_slice(pool), gpu_slice(pool)
assert len(first) == 1, first
assert len(second) == 1, second
assert first != second
pool.expect(5000, 100)
wait_for(lambda: nodes_to_start() == {"cpu": 16, "gpu": 4}, 40)
gpu_slice(pool)  # What waits for new nodes does not hold up the work on this one.
pool.expect(44, 1)
wait_for(lambda: nodes_to_start() == {"cpu": 5}, 40)
pool.close()
wait_for(lambda: not nodes_to_start(), 40)
print("all hold")

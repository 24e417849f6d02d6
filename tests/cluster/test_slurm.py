"""Real jobs on Debian's Slurm, with a login node and two compute nodes."""

import os
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from tests.cluster.hosts import network
from tests.commands import (
    EXAMPLE,
    QUICK,
    ROOT,
    STUDY,
    checkpoints,
    hashes,
    mirrored,
    runs,
    table,
    wait_for,
)
from tests.stored_sweeps import stored_sweep

pytestmark = pytest.mark.cluster

CONFIG = """
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={folder}/munge,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MailProg=/bin/true
ReturnToService=2
KillWait=10
NodeName=node[1-2] CPUs=8 RealMemory=8000
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=main Nodes=ALL Default=YES State=UP GraceTime=120
PartitionName=urgent Nodes=ALL State=UP PriorityTier=9
"""
BROWSE = """
import sys, urllib.request as web
print(web.build_opener(web.ProxyHandler({}), web.HTTPCookieProcessor()).open(sys.argv[1]).read())
"""


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(128))
        with network(folder, {"SLURM_CONF": folder / "slurm.conf"}) as (head, *nodes, _):
            files = {
                "socket": "munge",
                "key-file": "key",
                "pid-file": "munge.pid",
                "seed-file": "seed",
            }
            head.daemon(
                "munged", "-F", "--force", *(f"--{k}={folder / v}" for k, v in files.items())
            )
            wait_for((folder / "munge").exists)
            head.daemon("slurmctld", "-D", "-c")
            for node in nodes:
                node.daemon("slurmd", "-D")
            wait_for(lambda: head.run("sinfo", "-h", "-o", "%t %D").strip() == "idle 2", 60)
            yield head, nodes


def submit(head, out, *options):
    command = (
        "submit",
        "slurm",
        *STUDY,
        "--nodes",
        2,
        "--cpus-per-node",
        1,
        "--out",
        out,
        *options,
    )
    return re.search(r"Slurm job (\d+)", head.launch(*command).succeed())[1]


def state(head, job):
    return re.search(r"JobState=(\w+)", head.run("scontrol", "show", "job", job))[1]


def log(out, job):
    return (out / f"smoke/jobs/slurm-{job}.log").read_text()


def finish(head, out, job):
    wait_for(lambda: state(head, job) not in ("PENDING", "RUNNING", "COMPLETING"), 240)
    assert state(head, job) == "COMPLETED", log(out, job)


def test_two_jobs_share_two_nodes_and_cancelling_one_loses_nothing(cluster, tmp_path, undisturbed):
    head, nodes = cluster
    kept, cancelled = tmp_path / "kept", tmp_path / "it's 100% $(touch x) #結果"
    setup = ("--setup", "echo set-up ran", "--partition", "main", "--sbatch=--comment=a 'b'")
    first, second = submit(head, kept, *setup), submit(head, cancelled)
    for node in nodes:
        wait_for(lambda node=node: len(node.busy_workers()) == 2)
    wait_for(lambda: checkpoints(cancelled))
    assert f"Slurm job {second}: RUNNING" in head.launch("status", "--out", cancelled).succeed()
    head.run("scancel", second)
    finish(head, kept, first)
    assert "set-up ran" in log(kept, first)
    assert "lost its worker" not in log(kept, first)
    assert hashes(kept) == hashes(undisturbed)

    assert "Stopped by SIGTERM" in log(cancelled, second)
    assert state(head, second) == "CANCELLED"
    assert "RUNNING" not in [run.info.status for run in runs(cancelled)]
    finish(head, cancelled, submit(head, cancelled))
    assert mirrored(cancelled) == mirrored(undisturbed)
    assert not any(node.processes("ray::") for node in nodes)


def test_near_its_time_limit_a_job_saves_and_requeues_itself(cluster, tmp_path, undisturbed):
    head, nodes = cluster
    job = submit(head, tmp_path, "--nodes", 1, "--cpus-per-node", 2)
    wait_for(lambda: checkpoints(tmp_path))
    # Slurm looks at time limits twice a minute. Pausing a worker keeps the sweep from ending first.
    wait_for(lambda: nodes[0].busy_workers() + nodes[1].busy_workers())[0].suspend()
    head.run("scontrol", "update", f"JobId={job}", "TimeLimit=1")
    wait_for(lambda: state(head, job) == "PENDING", 90)
    assert "requeued to go on" in log(tmp_path, job)
    # Slurm refuses a job that starts again in the second in which it was requeued.
    head.run("scontrol", "update", f"JobId={job}", "TimeLimit=30", "StartTime=now+5")
    finish(head, tmp_path, job)
    assert mirrored(tmp_path) == mirrored(undisturbed)


@pytest.mark.parametrize(("nodes", "cause"), [(1, "pre-emption"), (2, "pre-emption"), (2, "head")])
def test_a_job_that_is_cut_short_saves_and_requeues_itself(cluster, tmp_path, nodes, cause):
    head, hosts = cluster
    job = submit(head, tmp_path, "--nodes", nodes, "seed=range(99)")
    wait_for(lambda: checkpoints(tmp_path))
    if cause == "head":
        next(host for host in hosts if host.processes("gcs_server")).kill_ray()
    else:
        head.run(
            "sbatch", "-p", "urgent", "-N2", "--exclusive", "-o", "/dev/null", "--wrap", "true"
        )
    wait_for(lambda: "requeued to go on" in log(tmp_path, job), 110)
    wait_for(lambda: state(head, job) == "PENDING", 30)
    head.run("scancel", job)


def test_our_flags_beat_exported_ones_and_those_of_the_job_that_submits(cluster, tmp_path):
    head, _ = cluster
    exported = {"SBATCH_PARTITION": "urgent", "SBATCH_TIMELIMIT": "7", "SBATCH_EXPORT": "NONE"}
    uri = f"sqlite:///{tmp_path / 'team.db'}"
    words = ("submit", "slurm", "smoke", *QUICK, "--partition", "main", "--time", 9)
    words += ("--settle", "--max-seeds", 3, "--out", tmp_path, "--tracking-uri", uri)
    words += ("--cpus-per-node", 2, "--sbatch=--mem-per-cpu=2G")
    inside_a_job = ["salloc", "--mem=1G", sys.executable, "-P", "-m", "dqn_dynamic"]
    submitted = head.launch(*words, program=inside_a_job, env=exported).succeed()
    job = re.search(r"Slurm job (\d+)", submitted)[1]
    shown = head.run("scontrol", "show", "job", job)
    assert "Partition=main" in shown
    assert "TimeLimit=00:09:00" in shown
    finish(head, tmp_path, job)
    assert len(runs(uri)) == 12


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_job_with_too_little_memory_for_each_cpu_is_refused(cluster, tmp_path, nodes):
    head, _ = cluster
    job = submit(
        head, tmp_path, "--nodes", nodes, "--cpus-per-node", 2, "--sbatch=--mem-per-cpu=300"
    )
    wait_for(lambda: state(head, job) not in ("PENDING", "RUNNING", "COMPLETING"))
    assert "this machine or job has 629 MB" in log(tmp_path, job)


def test_what_slurm_would_refuse_is_refused_before_anything_is_written(cluster, tmp_path):
    launch = cluster[0].launch("submit", "slurm", "smoke", "--partition", "none", "--out", tmp_path)
    assert launch.exit_code() == 2
    assert "partition" in launch.output
    assert not list(tmp_path.iterdir())


def test_a_users_code_is_frozen_when_the_job_is_submitted(cluster, tmp_path):
    head, _ = cluster
    own = shutil.copytree(EXAMPLE.parent, tmp_path / "own")
    words = (
        own / "sweep.yaml",
        "seed=0",
        *QUICK,
        "--name",
        "smoke",
        "--nodes",
        2,
        "--out",
        tmp_path,
    )
    job = re.search(r"Slurm job (\d+)", head.launch("submit", "slurm", *words).succeed())[1]
    shutil.rmtree(own)
    finish(head, tmp_path, job)
    stored_sweep(tmp_path / "here", "seed=0", *QUICK, sweep=EXAMPLE)
    assert hashes(tmp_path) == hashes(tmp_path / "here", "sweep")


def test_tuning_as_a_job(cluster, tmp_path):
    head, _ = cluster
    words = ("tune", "smoke", "variant=p1", "q.epsilon=interval(0,1)", *QUICK, "--budget", 4)
    submitted = head.launch(
        "submit", "slurm", *words, "--name", "smoke", "--out", tmp_path
    ).succeed()
    finish(head, tmp_path, re.search(r"Slurm job (\d+)", submitted)[1])
    assert len(runs(tmp_path, "candidate")) == 4
    assert len(runs(tmp_path)) == 2


def test_the_walk_through_runs_as_it_is_written(cluster, tmp_path):
    (head, _), text = cluster, (ROOT / "docs/walkthrough.md").read_text()
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language != "sh":
            (tmp_path / block.split()[1]).write_text(block)
            continue
        step = head.launch("-ec", f"cd {tmp_path}\n{block}", program=["bash"], env=env)
        if " ui " in block:
            link = wait_for(lambda step=step: re.search(r"http://\S+", step.output))[0]
            assert "MLflow" in head.run(sys.executable, "-c", BROWSE, link)
            for server in head.processes("dqn-dynamic ui"):
                server.send_signal(signal.SIGINT)
            step.exit_code()
        elif job := re.search(r"Slurm job (\d+)", step.succeed()):
            wait_for(lambda job=job: state(head, job[1]) == "COMPLETED")
            assert (
                "will go on from episode 1,000"
                in next(tmp_path.glob("runs/*/jobs/*.log")).read_text()
            )

    rows = table(tmp_path / "runs", "idea-tuned")
    assert {(row["variant"], row["episodes"]) for row in rows} == {
        ("p1", "2000"),
        ("two heirs", "2000"),
    }
    assert len(rows) >= 10
    assert "win_rate.pdf" in (tmp_path / "paper.log").read_text().replace("\n", "")
    assert (tmp_path / "paper.pdf").stat().st_size > 20_000

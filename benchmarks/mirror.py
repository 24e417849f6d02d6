"""The mirror's CPU time for a default trial, beside version 0.2.0's, and its memory.

Copies of real results appear in a folder that a launch's mirror follows. So nothing is trained
meanwhile, and both versions get the same files. The mirror's start is not counted.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measure import COMMAND, ROOT, Rows, cost, running

RELEASE = "00371c4"
SEEDS = 30
TRIAL_SECONDS = 1.4
LONG_EPISODES = 10**7

# Runs under either version. Its input tells it when the last result has come.
FOLLOW = """
import sys
from pathlib import Path
from types import SimpleNamespace
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.tracking.handle import MirrorHandle, Task
from dqn_dynamic.tracking.stores import Store

mirror = MirrorHandle(Task.FOLLOW, [SweepFolder(Path(sys.argv[1]))], Store(), print)
sys.stdin.readline()
mirror.finish(SimpleNamespace(requested=lambda: False))
print(mirror.is_current, flush=True)
sys.stdin.readline()
"""


def copy_result(source: Path, into: Path, seed: int, episodes: int | None = None) -> None:
    """Under another seed. With `episodes`, its curves are repeated to that length."""
    path = into / source.name.replace("-seed0-", f"-seed{seed}-")
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        for member in old.infolist():
            if member.filename == "meta.json":
                meta = json.loads(old.read(member))
                meta["config"]["seed"] = seed
                meta["episode"] = episodes or meta["episode"]
                meta["config"]["episodes"] = meta["episode"]
                new.writestr(member.filename, json.dumps(meta))
            elif episodes and member.filename.startswith("curves/"):
                rows = np.load(old.open(member))
                with new.open(member.filename, "w", force_zip64=True) as file:
                    np.save(file, np.resize(rows, (episodes, *rows.shape[1:])))
            else:
                new.writestr(member.filename, old.read(member), member.compress_type, 1)


def follow(code: Path, plan: dict, results: list[Path], pause: float) -> tuple[float, float]:
    """The mirror's CPU seconds and peak MB, as the results arrive with that pause between them."""
    with tempfile.TemporaryDirectory() as out:
        folder = Path(out, "paper")
        (folder / "trials").mkdir(parents=True)
        (folder / "sweep.json").write_text(json.dumps(plan))
        (folder / "identity.json").write_text(json.dumps({"format": 2, "id": "0" * 32}))
        command = [sys.executable, "-P", "-c", FOLLOW, str(folder)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with psutil.Popen(command, **pipes, **running(code)) as driver:
            while not list(Path(out).glob("mlflow-artifacts/**/report.html")):
                if driver.poll() is not None:
                    raise RuntimeError("The mirror did not start.")
                time.sleep(0.5)
            time.sleep(3)
            (mirror,) = driver.children()
            before = sum(mirror.cpu_times()[:2])
            for path in results:
                (folder / "trials" / path.name).hardlink_to(path)
                time.sleep(pause)
            print(file=driver.stdin, flush=True)
            if (answer := driver.stdout.readline()) != "True\n":
                raise RuntimeError(answer)
            status = Path(f"/proc/{mirror.pid}/status").read_text()
            peak_kb = int(status.partition("VmHWM:")[2].split()[0])
            return sum(mirror.cpu_times()[:2]) - before, peak_kb / 1000


def rows() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        release = scratch / "release"
        subprocess.run(["git", "archive", "-o", scratch / "r.tar", RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(scratch / "r.tar", release)
        cost(*COMMAND, "sweep", "paper", "seed=0", "--out", scratch, **running(release))
        yield from compare({"0.2.0": release, "now": ROOT}, scratch / "paper", scratch)


def compare(versions: dict[str, Path], sweep: Path, scratch: Path) -> Rows:
    plan = json.loads((sweep / "sweep.json").read_text())
    originals = sorted(sweep.glob("trials/*-seed0-*"))
    for folder in ("short", "long"):
        (scratch / folder).mkdir()
    for seed in range(SEEDS):
        for path in originals:
            copy_result(path, scratch / "short", seed)
    results = sorted((scratch / "short").iterdir(), key=lambda path: path.stat().st_mtime_ns)
    plan["seeds"] = list(range(SEEDS))
    for title, pause in (("beside two workers", TRIAL_SECONDS / 2), ("at full speed", 0)):
        for version, code in versions.items():
            seconds = follow(code, plan, results, pause)[0] / len(results)
            workers = "" if pause else f", enough for {TRIAL_SECONDS / seconds:.0f} workers"
            yield f"CPU for a trial {title}, {version}", f"{1000 * seconds:.1f} ms{workers}"

    (arm,) = [arm for arm in plan["arms"] if originals[0].stem.endswith(arm["id"])]
    arm["config"]["episodes"] = LONG_EPISODES
    copy_result(originals[0], scratch / "long", 0, LONG_EPISODES)
    for version, code in versions.items():
        long = list((scratch / "long").iterdir())
        _, peak = follow(code, plan | {"arms": [arm], "seeds": [0]}, long, 0)
        yield f"peak memory for {LONG_EPISODES:,} episodes, {version}", f"{peak:.0f} MB"

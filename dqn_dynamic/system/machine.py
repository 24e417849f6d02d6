"""What this machine, container or Slurm allocation has, and what a result records of that."""

import os
import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil

from dqn_dynamic.version import __version__, commit

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def cpu_type() -> str:
    """LLVM's name for this CPU, such as `znver3`."""
    from llvmlite.binding import get_host_cpu_name

    return str(get_host_cpu_name())


def usable_cpus() -> int:
    """Within a container's quota, the affinity mask and a Slurm allocation, which Ray ignores."""
    from joblib import cpu_count

    return int(min(cpu_count(), int(os.environ.get("SLURM_CPUS_ON_NODE", cpu_count()))))


def usable_memory() -> int:
    """In bytes, within a container's or a Slurm job's limit."""
    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    gpus = int(os.environ.get("SLURM_GPUS_ON_NODE", 0))
    for unit, count in (("NODE", 1), ("CPU", cpus), ("GPU", gpus)):
        if megabytes := count * int(os.environ.get(f"SLURM_MEM_PER_{unit}", 0)):
            limits.append(megabytes * 2**20)
    return int(min(limits))


def show_bytes(count: float) -> str:
    """Such as `0.8 MB`, `230 MB` or `1.3 GB`."""
    if count >= 1e9:
        return f"{count / 1e9:,.1f} GB"
    return f"{count / 1e6:,.1f} MB" if count < 1e7 else f"{count / 1e6:,.0f} MB"


@cache
def provenance(on_gpu: bool) -> dict[str, str]:
    """The versions and the hardware that a result records, with the GPU's if `on_gpu`."""
    versions = {
        "version": __version__,
        "commit": commit(),
        "cpu": cpu_type(),
        "host": platform.node(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("numba", "numpy", "torch")},
    }
    if on_gpu:
        import torch

        versions |= {"gpu": torch.cuda.get_device_name(), "cuda": str(torch.version.cuda)}
    return versions

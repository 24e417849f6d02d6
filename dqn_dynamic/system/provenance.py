"""Where, and with what, a result was computed."""

import platform
from functools import cache
from importlib.metadata import version

from dqn_dynamic.system.machine import cpu_type
from dqn_dynamic.version import __version__, commit

PROVENANCE = (
    "version",
    "commit",
    "cpu",
    "host",
    "python",
    "numba",
    "numpy",
    "torch",
    "gpu",
    "cuda",
)


@cache
def provenance(on_gpu: bool) -> dict[str, str]:
    """The values of PROVENANCE here. Those of the GPU come only `on_gpu`."""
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

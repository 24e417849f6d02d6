"""Which release this is, and where it is installed."""

import json
import shutil
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path

__version__ = "0.2.0"

PACKAGE = Path(__file__).parent


def shipped(folder: str) -> Path:
    """`conf` or `sweeps`: a wheel has them inside the package, and a checkout beside it."""
    packaged = PACKAGE / "shipped" / folder
    return packaged if packaged.exists() else PACKAGE.parent / folder


def shipped_sweeps() -> dict[str, Path]:
    """The files of the sweeps that come with the package, by name."""
    return {path.stem: path for path in sorted(shipped("sweeps").glob("*.yaml"))}


@cache
def commit() -> str:
    """The git commit of this checkout, or the one that pip installed from."""
    if (PACKAGE.parent / ".git").exists() and shutil.which("git"):
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        output = subprocess.run(describe, cwd=PACKAGE, capture_output=True, text=True).stdout
        return output.strip() or "unknown"
    origins = (d.read_text("direct_url.json") for d in metadata.distributions(name="dqn-dynamic"))
    return json.loads(next(origins, None) or "{}").get("vcs_info", {}).get("commit_id", "unknown")

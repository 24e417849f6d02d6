"""Which code this is: the release, where it is installed, and the hashes of its sources."""

import ast
import hashlib
import json
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path

__version__ = "0.3.0"

PACKAGE = Path(__file__).parent
_WORKER_FOLDERS = ("compiled", "games", "learners", "training", "usercode")
# These store, name, report or export what training has computed, and change none of it.
_BYSTANDERS = tuple(
    f"{PACKAGE.name}.{name}."
    for name in ("archive", "errors", "registry", "system", "version", "learners.pytorch.export")
)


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


def source_hash(*modules: str) -> str:
    """The hash of those modules and all that they import from this package, also in functions."""
    reached = set()
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in reached and _file(module):
            reached.add(module)
            waiting += [module.rpartition(".")[0], *_imports(module)]
    return _hash(path for module in reached if (path := _file(module)))


def current_fingerprint() -> str:
    """The hash of all sources that a worker may run, as they are on disk now."""
    nested = (path for folder in _WORKER_FOLDERS for path in PACKAGE.glob(f"{folder}/**/*.py"))
    return _hash([*PACKAGE.glob("*.py"), *nested])


fingerprint = cache(current_fingerprint)  # as this process first saw it


def _hash(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for path in paths if path.stem.isidentifier()):  # no editor's files
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]


@cache
def _file(module: str) -> Path | None:
    package, _, inner = module.partition(".")
    if package != PACKAGE.name or not inner or f"{module}.".startswith(_BYSTANDERS):
        return None
    path = PACKAGE.joinpath(*inner.split("."))
    return next((p for p in (path / "__init__.py", path.with_suffix(".py")) if p.is_file()), None)


@cache
def _imports(module: str) -> list[str]:
    path = _file(module)
    imported = []
    assert path
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    statements: list[ast.AST] = [ast.parse(path.read_bytes(), path)]
    for node in statements:
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            imported += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        statements += [
            child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)
        ]
    return imported

"""The options of the commands that plan and run trials, for the command line and Python alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from dqn_dynamic.errors import BadInput, suggest

PathLike = str | Path
Code = str | Path | Callable[..., Any]  # a file, or a function from a notebook

TRAIN_OPTIONS = ("config_dir", "config_name", "code", "name", "out", "tracking_uri", "experiment")
QUESTION_OPTIONS = ("measure", "reference", "margin")
PLAN_OPTIONS = (*TRAIN_OPTIONS, *QUESTION_OPTIONS, "settle", "max_seeds", "precision", "style")
SWEEP_OPTIONS = (*PLAN_OPTIONS, "workers", "address")
TUNE_OPTIONS = (*SWEEP_OPTIONS, "budget", "batch")


def _option(metavar: str | None, about: str, **parsing: Any) -> Any:
    """A field whose metadata is what argparse needs to know of it."""
    return field(default=None, metadata={"metavar": metavar, "help": about, **parsing})


@dataclass(frozen=True)
class Request:
    """What a user asks for. An option that is None stays as the sweep has it, or at its default."""

    overrides: Sequence[str] = ()
    config_dir: Path | None = _option("DIR", "a folder of your own Hydra config files", type=Path)
    config_name: str | None = _option("NAME", "the primary config in it (default: config)")
    code: Sequence[Code] = _option(
        "FILE", "a Python file with your own code; can be repeated", action="append"
    )
    name: str | None = _option("NAME", "the name of the sweep's folder under --out")
    out: Path | None = _option("DIR", "the results folder (default: runs)", type=Path)
    measure: Sequence[str] = _option(
        "M",
        "a column of trials.csv to compare, and to tune for (default: mean_win_rate)",
        action="append",
    )
    reference: str | None = _option("ARM", "what the others are compared with (default: baseline)")
    margin: float | None = _option(
        "X", "smaller differences count as equivalent (default: 0.01 for rates)"
    )
    settle: bool | None = _option(None, "add seeds until every comparison is decided", type=bool)
    max_seeds: int | None = _option("N", "the most seeds for --settle (default: 200)", type=int)
    precision: float | None = _option(
        "X", "make --settle go on until each interval is within ±X, such as 0.005"
    )
    budget: int | None = _option("N", "trials to tune each arm with (default: 60)", type=int)
    batch: int | None = _option(
        "N", "candidates proposed together; larger batches learn less (default: 4)", type=int
    )
    style: Path | None = _option("FILE", "a Matplotlib style file for the figures", type=Path)
    workers: int | None = _option(
        "N", "trials to run at once (default: one for each CPU)", type=int
    )
    address: str | None = _option("A", "join this Ray cluster: HOST:PORT, ray://HOST:PORT or auto")
    tracking_uri: str | None = _option(
        "URI", "an MLflow store (default: $MLFLOW_TRACKING_URI, else mlflow.db in --out)"
    )
    experiment: str | None = _option(
        "PREFIX", "a prefix for the MLflow experiment's name (default: $MLFLOW_EXPERIMENT_NAME)"
    )
    tunes: bool | None = False  # whether there has to be a range to tune in; None allows either

    def __post_init__(self) -> None:
        for name in ("config_dir", "out", "style"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, Path(path).expanduser())
        for name in ("overrides", "code", "measure"):
            object.__setattr__(self, name, as_list(getattr(self, name)))

    @classmethod
    def of(cls, allowed: Sequence[str], options: Mapping[str, Any], **more: Any) -> Self:
        """From a function's keyword `options`, which have to be among those `allowed`."""
        for name in options.keys() - set(allowed):
            raise BadInput(f"There is no option {name}. {suggest(name, allowed)}")
        return cls(**options, **more)

    @property
    def root(self) -> Path:
        """The results folder."""
        return self.out or Path("runs")

    def question(self) -> dict[str, str]:
        """What the options say of `compare`, as the text of its keys."""
        given = {name: getattr(self, name) for name in ("reference", "margin", "precision")}
        given["measure"] = ",".join(self.measure) or None
        return {key: str(value) for key, value in given.items() if value is not None}


def as_list(given: Any) -> list[Any]:
    """Lets an option that takes several values be given one, or none."""
    if isinstance(given, str | Path) or callable(given):
        return [given]
    return list(given or ())

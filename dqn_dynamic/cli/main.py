"""Arguments and exit codes. A command's module loads only when that command runs."""

import argparse
import importlib
import os
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

from dqn_dynamic.errors import BadInput, Error, redact, suggest
from dqn_dynamic.version import __version__

_SWEEP_EXAMPLES = """examples:
  dqn-dynamic sweep paper
  dqn-dynamic sweep paper variant=baseline,p1 'seed=range(20)' soinn.max_age=12,50
  dqn-dynamic sweep my-study.yaml --config-dir my-conf

Running the same command again resumes it."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See {self.prog} --help.")


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _parser() -> tuple[_Parser, dict[str, _Parser]]:
    parser = _Parser(prog="dqn-dynamic", description="Experiments with the Dynamic Q-Network.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    by_name: dict[str, _Parser] = {}

    def command(
        name: str, handler: str, about: str, *shared: str, parent: Any = commands
    ) -> _Parser:
        listed = {} if name == "slurm-job" else {"help": about}
        added = by_name[name] = parent.add_parser(
            name, description=about, formatter_class=argparse.RawDescriptionHelpFormatter, **listed
        )
        added.set_defaults(handler=handler)
        for option in shared:
            flag, settings = _SHARED[option]
            added.add_argument(flag, **settings)
        return added

    planning = ("config-dir", "out", "tracking-uri", "dry-run")
    sweep = command(
        "sweep", "running:sweep", "run or resume a sweep", "sweep+overrides", "workers", *planning
    )
    sweep.add_argument(
        "--address", help="join this Ray cluster: HOST:PORT, ray://HOST:PORT or auto"
    )
    sweep.epilog = _SWEEP_EXAMPLES
    command("train", "running:train", "run one trial in this process", "overrides", *planning)
    command("status", "results:status", "show how far the sweeps are", "stored", "out")
    command("report", "results:report", "rebuild a sweep's report", "stored", "out")
    command(
        "sync",
        "results:sync",
        "bring MLflow up to the result files",
        "stored",
        "out",
        "tracking-uri",
    )
    ui = command("ui", "results:ui", "browse a sweep in MLflow", "stored", "out")
    ui.add_argument("--port", type=int, default=5000, help="on 127.0.0.1 (default: 5000)")

    submit = commands.add_parser("submit", help="run a sweep as a cluster's batch job")
    schedulers = submit.add_subparsers(metavar="slurm|ray", required=True)
    slurm = command(
        "slurm",
        "jobs:submit_slurm",
        "submit to Slurm",
        "sweep+overrides",
        *planning,
        "max-requeues",
        parent=schedulers,
    )
    slurm.add_argument("--nodes", type=int, default=1, metavar="N", help="default: 1")
    slurm.add_argument("--cpus-per-node", type=int, default=4, metavar="N", help="default: 4")
    slurm.add_argument("--time", default="01:00:00", help="the time limit (default: 01:00:00)")
    slurm.add_argument("--partition")
    slurm.add_argument("--account")
    slurm.add_argument(
        "--sbatch",
        action="append",
        default=[],
        metavar="OPTION",
        help="any other sbatch option, as in --sbatch=--mem=8G",
    )
    slurm.add_argument(
        "--setup",
        action="append",
        default=[],
        metavar="LINE",
        help="shell code to run first, such as 'module load python'",
    )
    ray = command(
        "ray",
        "jobs:submit_ray",
        "submit through the Ray Jobs API",
        "sweep+overrides",
        "workers",
        *planning,
        parent=schedulers,
    )
    ray.add_argument("--address", required=True, help="the Jobs API, as in http://HEAD:8265")
    job = command(
        "slurm-job",
        "jobs:slurm_job",
        "what `submit slurm` runs",
        "out",
        "tracking-uri",
        "max-requeues",
    )
    job.add_argument("plan")

    evaluate = command(
        "evaluate", "models:evaluate", "score a trained model", "model", "out", "tracking-uri"
    )
    evaluate.add_argument(
        "--opponent", default="random", help="random (the default), heuristic, or a MODEL"
    )
    evaluate.add_argument("--games", type=int, default=1000, help="default: 1000")
    evaluate.add_argument(
        "--noise",
        type=float,
        help="either side's chance of a random move (default: 0 against random, else 0.1)",
    )
    evaluate.add_argument("--seed", type=int, default=0)
    play = command(
        "play", "models:play", "play against a trained model", "model", "out", "tracking-uri"
    )
    play.add_argument("--colour", choices=["black", "white"], default="black", help="yours")
    play.add_argument("--q-values", action="store_true", help="show the model's value of each move")
    inspect = command("inspect", "inspection:inspect", "show a position and its four input planes")
    inspect.add_argument("moves", nargs="*", help="a transcript, such as f5d6c3")
    inspect.add_argument("--game", default="reversi")
    inspect.add_argument(
        "--json", action="store_true", help="a line for every position of the game"
    )
    command("settings", "inspection:settings", "list every setting, its default and its range")
    return parser, by_name


_SHARED: dict[str, tuple[str, dict[str, Any]]] = {
    "sweep+overrides": (
        "words",
        {
            "nargs": "*",
            "metavar": "[NAME|FILE] OVERRIDE",
            "help": (
                "a shipped sweep (default: paper) or a file, "
                "then Hydra overrides, which replace its axes"
            ),
        },
    ),
    "overrides": (
        "words",
        {"nargs": "*", "metavar": "OVERRIDE", "help": "such as variant=p1 seed=3"},
    ),
    "stored": ("sweep", {"nargs": "?", "metavar": "SWEEP", "help": "a folder's name under --out"}),
    "model": (
        "model",
        {"metavar": "MODEL", "help": "a file in a sweep's trials/, or an MLflow run id"},
    ),
    "config-dir": (
        "--config-dir",
        {"type": _path, "metavar": "DIR", "help": "a folder with your own variant/*.yaml"},
    ),
    "out": (
        "--out",
        {
            "type": _path,
            "default": Path("runs"),
            "metavar": "DIR",
            "help": "the results folder (default: runs)",
        },
    ),
    "workers": (
        "--workers",
        {"type": int, "metavar": "N", "help": "trials at once (default: one for each CPU)"},
    ),
    "tracking-uri": (
        "--tracking-uri",
        {
            "metavar": "URI",
            "help": "an MLflow store (default: $MLFLOW_TRACKING_URI, else DIR/mlflow.db)",
        },
    ),
    "dry-run": (
        "--dry-run",
        {"action": "store_true", "help": "check and show the plan, and run nothing"},
    ),
    "max-requeues": (
        "--max-requeues",
        {"type": int, "default": 10, "metavar": "N", "help": "default: 10"},
    ),
}


def _parse(argv: list[str]) -> argparse.Namespace:
    parser, by_name = _parser()
    depth = 2 if argv[:1] == ["submit"] else 1
    name = argv[depth - 1] if len(argv) >= depth else "-"
    known = ["slurm", "ray"] if depth == 2 else [*by_name.keys() - {"slurm", "ray"}, "submit"]
    if name not in known:
        if not name.startswith("-"):
            raise BadInput(
                f"There is no command {name}. {suggest(name, set(known) - {'slurm-job'})}"
            )
        return parser.parse_args(argv if len(argv) >= depth else [*argv, "--help"])
    # Overrides may come before, between or after options.
    args, unknown = by_name[name].parse_known_intermixed_args(argv[depth:])
    if unknown:
        flags = re.findall(r"--[\w-]+", by_name[name].format_usage())
        raise BadInput(
            f"{name} does not take {unknown[0]}. {suggest(unknown[0].partition('=')[0], flags)}"
        )
    return args


def main() -> int:
    argv = sys.argv[1:]
    try:
        args = _parse(argv)
        module, function = args.handler.split(":")
        return int(
            getattr(importlib.import_module(f"dqn_dynamic.cli.{module}"), function)(args) or 0
        )
    except Error as error:
        print(redact(f"{error.prefix}{error}"), file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1

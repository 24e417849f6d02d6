"""The entry point, and every command's arguments.

A command's `handler` names the function that runs it, whose module loads only then. An option that
is not typed is left out, so that the Python function's own default applies.
"""

import argparse
import difflib
import importlib
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

from dqn_dynamic.config.options import (
    PLAN_OPTIONS,
    QUESTION_OPTIONS,
    SWEEP_OPTIONS,
    TRAIN_OPTIONS,
    TUNE_OPTIONS,
    Request,
)
from dqn_dynamic.errors import BadInput, Error, redact, suggest
from dqn_dynamic.version import __version__, shipped, shipped_sweeps

_SWEEP_EXAMPLES = """examples:
  dqn-dynamic sweep paper
  dqn-dynamic sweep paper variant=baseline,p1 'seed=range(20)' soinn.max_age=12,50
  dqn-dynamic sweep paper --settle
  dqn-dynamic sweep my-study.yaml --config-dir my-conf +experiment=long
  dqn-dynamic sweep runs/paper episodes=10000

An arm is one combination of settings, and a trial trains one arm with one seed.
Running the same command again resumes it."""
_TUNE_EXAMPLE = """example:
  dqn-dynamic tune paper variant=baseline,p1 'q.learning_rate=tag(log,interval(1e-3,0.3))' \\
      'q.epsilon=interval(0.01,0.5)' 'deletion.heir=tag(tune,choice(cosine,nearest))' --budget 60

Running the same command again resumes it, and a larger budget extends it."""
_UNLISTED = "slurm-job"
_SHORT_FLAGS = {"config_dir": "-cd", "config_name": "-cn"}  # as Hydra has them
_REQUEST_OPTIONS = {part.name: part.metadata for part in fields(Request) if part.metadata}
_OPPONENTS = "random, heuristic, a MODEL, 'gtp:COMMAND', or an opponent in --code"


def main(argv: list[str] | None = None) -> int:
    """Runs the command in `argv`, or else the one that was typed. Returns its exit code."""
    try:
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
        args = parse(sys.argv[1:] if argv is None else argv)
        module, function = args.handler.split(":")
        handler = getattr(importlib.import_module(f"dqn_dynamic.cli.{module}"), function)
        exit_code = int(handler(args) or 0)
        sys.stdout.flush()  # A closed pipe shows here, and not at exit.
        return exit_code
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


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See {self.prog} --help.")

    def format_help(self) -> str:
        """With the groups and the shipped sweeps, which take a moment to find."""
        if self.prog == "dqn-dynamic" or "--config-dir" in self.format_usage():
            return super().format_help() + _catalogue()
        return super().format_help()


def _catalogue() -> str:
    folders = argparse.ArgumentParser(add_help=False, exit_on_error=False, allow_abbrev=False)
    folders.add_argument("--config-dir", "-cd", type=Path, nargs="?")
    groups: dict[str, set[str]] = {}
    for root in filter(None, (shipped("conf"), folders.parse_known_args()[0].config_dir)):
        for path in root.expanduser().glob("*/*.yaml"):
            groups.setdefault(path.parent.name, set()).add(path.stem)
    lines = [f"  {group}: {', '.join(sorted(names))}" for group, names in sorted(groups.items())]
    sweeps = ", ".join(shipped_sweeps())
    return "\n".join(["\ngroups (GROUP=NAME):", *lines, "\nshipped sweeps:", f"  {sweeps}\n"])


class _Command:
    """One command, which takes the `options` of a Request. Each method adds more."""

    def __init__(
        self, siblings: Any, name: str, handler: str, about: str, options: Sequence[str] = ()
    ) -> None:
        listed = {} if name == _UNLISTED else {"help": about}
        self.parser: _Parser = siblings.add_parser(
            name, description=about, formatter_class=argparse.RawDescriptionHelpFormatter, **listed
        )
        self.parser.set_defaults(handler=handler)
        for option in options:
            flags = filter(None, [f"--{option.replace('_', '-')}", _SHORT_FLAGS.get(option)])
            parsing = dict(_REQUEST_OPTIONS[option])
            if parsing.get("type") is bool:
                parsing = {"help": parsing["help"], "action": argparse.BooleanOptionalAction}
            self.parser.add_argument(*flags, **parsing)

    def takes(self, flag: str, metavar: str | None, about: str, **more: Any) -> "_Command":
        if more.get("default") not in (None, []):
            about += " (default: %(default)s)"
        self.parser.add_argument(flag, metavar=metavar, help=about, **more)
        return self

    def switch(self, flag: str, about: str) -> "_Command":
        self.parser.add_argument(*flag.split(), action="store_true", help=about)
        return self

    def previews(self) -> "_Command":
        self.takes("--cfg", None, "print each arm's config, and run nothing", choices=["job"])
        self.switch("--multirun -m", argparse.SUPPRESS)  # Hydra's users type it by habit.
        return self.switch("--dry-run", "check and show the plan, and run nothing")

    def sweep(self, examples: str | None = None) -> "_Command":
        self.parser.epilog = examples
        about = "a shipped sweep (default: paper), a file or a sweep's folder, then overrides"
        return self.takes("words", "[NAME|FILE|FOLDER] OVERRIDE", about, nargs="*").previews()

    def stored(self) -> "_Command":
        return self.takes("sweep", "SWEEP", "its folder, or its name under --out", nargs="?")

    def model(self) -> "_Command":
        about = "a file in a sweep's trials/, best:SWEEP, or an MLflow run id"
        return self.takes("model", "MODEL", about).trust()

    def trust(self) -> "_Command":
        return self.switch("--trust", "run the code that is stored with a model, if it needs any")

    def matches(self, games: str) -> "_Command":
        self.takes("--games", "N", games, type=int)
        about = "start each pair of games from random moves, or from a line of the file"
        self.takes("--openings", "random|FILE", about)
        self.takes(
            "--seed", "N", "the seed of the openings and random moves (default: 0)", type=int
        )
        return self.takes(
            "--move-seconds",
            "S",
            "the time that an engine has for a move (default: 60)",
            type=float,
        )

    def requeues(self) -> "_Command":
        return self.takes(
            "--max-requeues", "N", "how often the job may be requeued", type=int, default=10
        )


def _add_sweep_commands(commands: Any) -> None:
    about = "run or resume a sweep"
    _Command(commands, "sweep", "running:sweep", about, SWEEP_OPTIONS).sweep(_SWEEP_EXAMPLES)
    about = "find the best settings for each variant, then compare them on fresh seeds"
    _Command(commands, "tune", "running:tune", about, TUNE_OPTIONS).sweep(_TUNE_EXAMPLE)
    about = "run one trial in this process"
    train = _Command(commands, "train", "running:train", about, TRAIN_OPTIONS).previews()
    train.takes("words", "OVERRIDE", "such as variant=p1 seed=3", nargs="*")


def _add_result_commands(commands: Any) -> None:
    def command(name: str, about: str, *options: str) -> _Command:
        return _Command(commands, name, f"results:{name}", about, ["out", *options])

    command("status", "show how far the sweeps are").stored()
    command("report", "rebuild a sweep's report", *QUESTION_OPTIONS, "style").stored()
    compare = command("compare", "compare two sweeps, seed by seed", "measure", "margin")
    compare.takes("first", "A", "the reference").takes("second", "B", "the sweep to judge")
    clean = command(
        "clean", "list or remove stored trials that are no longer needed", "tracking_uri"
    )
    clean.stored().switch("--yes", "remove them")
    command(
        "sync", "bring MLflow up to date with the stored results", "tracking_uri", "experiment"
    ).stored()
    ui = command("ui", "browse a sweep in MLflow").stored()
    ui.takes("--port", "N", "the port on 127.0.0.1", type=int, default=5000)


def _add_job_commands(commands: Any) -> Any:
    submit = commands.add_parser("submit", help="run a sweep as a cluster's batch job")
    schedulers = submit.add_subparsers(metavar="slurm|ray", required=True)
    options = (*PLAN_OPTIONS, "budget", "batch")
    slurm = _Command(schedulers, "slurm", "running:submit_slurm", "submit to Slurm", options)
    slurm.sweep().requeues().takes("--nodes", "N", "machines to ask for", type=int, default=1)
    slurm.takes("--cpus-per-node", "N", "trials at once on each machine", type=int, default=4)
    slurm.takes("--time", None, "the time limit (default: $SBATCH_TIMELIMIT, else 01:00:00)")
    slurm.takes("--partition", None, "as in sbatch").takes("--account", None, "as in sbatch")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    slurm.takes("--sbatch", "OPTION", "any other option, as in --sbatch=--mem=8G", **repeated)
    slurm.takes("--setup", "LINE", "shell code to run first, such as 'module load x'", **repeated)
    about = "submit through the Ray Jobs API"
    ray = _Command(schedulers, "ray", "running:submit_ray", about, (*options, "workers")).sweep()
    ray.takes("--address", "URL", "the Jobs API, as in http://HEAD:8265", required=True)
    job = _Command(commands, _UNLISTED, "running:slurm_job", "what `submit slurm` runs", ["out"])
    job.takes("plan", None, "the frozen plan").requeues()
    return schedulers


def _add_model_commands(commands: Any) -> None:
    def command(name: str, about: str, *options: str) -> _Command:
        return _Command(commands, name, f"models:{name}", about, options)

    evaluate = command("evaluate", "score a trained model", "code", "out", "tracking_uri").model()
    evaluate.takes("--opponent", None, _OPPONENTS, default="random")
    evaluate.matches("games to play, half with each colour (default: 1000)")
    about = (
        "either side's chance of a random move (default: 0.1; 0 against random or with openings)"
    )
    evaluate.takes("--noise", "P", about, type=float)
    options = ("code", "workers", "address", "out", "tracking_uri", "experiment")
    tournament = command(
        "tournament", "rate models by playing them against each other", *options
    ).trust()
    tournament.takes(
        "sweeps",
        "SWEEP",
        "the sweeps whose models play; results go in the first one's folder",
        nargs="*",
    )
    tournament.takes("--opponent", None, f"{_OPPONENTS}; can be repeated", action="append")
    tournament.takes(
        "--rounds",
        "N",
        "how many seeds of each arm play, one in each round (default: 10)",
        type=int,
    )
    tournament.matches("games in each match (default: 200)")
    play = command("play", "play against a trained model", "out", "tracking_uri").model()
    play.takes("--colour", None, "your colour", choices=["black", "white"], default="black")
    play.switch("--q-values", "show the model's value of each move")
    inspect = _Command(commands, "inspect", "models:inspect", "show a position's input planes")
    inspect.takes("moves", None, "a transcript, such as f5d6c3", nargs="*")
    inspect.takes("--game", None, "a file in conf/game/", default="reversi")
    inspect.switch("--json", "a line for every position of the game")
    settings = _Command(commands, "settings", "models:settings", "list every setting and its range")
    settings.takes("text", "TEXT", "list only those whose names contain this", nargs="?")


def parse(argv: list[str]) -> argparse.Namespace:
    """The arguments of a command line, without the program's name. Mistakes raise BadInput."""
    parser = _Parser(prog="dqn-dynamic", description="Experiments with the Dynamic Q-Network.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    _add_sweep_commands(commands)
    _add_result_commands(commands)
    schedulers = _add_job_commands(commands)
    _add_model_commands(commands)

    depth = 2 if argv[:1] == ["submit"] else 1
    known = (schedulers if depth == 2 else commands).choices
    if len(argv) < depth:
        return parser.parse_args([*argv, "--help"])
    name = argv[depth - 1]
    if name.startswith("-"):
        return parser.parse_args(argv)
    if name not in known:
        raise BadInput(f"There is no command {name}. {suggest(name, known.keys() - {_UNLISTED})}")
    # Overrides may come before, between or after options.
    args, unknown = known[name].parse_known_intermixed_args(argv[depth:])
    if unknown:
        flags = re.findall(r"--[\w-]+", known[name].format_usage())
        typed = unknown[0].partition("=")[0]
        hint = f"See {known[name].prog} --help."
        if typed.startswith("--") and "OVERRIDE" in known[name].format_usage():
            hint += " Settings take no dashes, as in episodes=100."
        if nearest := difflib.get_close_matches(typed, flags, n=1, cutoff=0.65):
            hint = f"Did you mean {nearest[0]}?"
        raise BadInput(f"{name} does not take {unknown[0]}. {hint}")
    return args


def typed_options(args: argparse.Namespace, *left_out: str) -> dict[str, Any]:
    """The arguments that were typed, as keywords for a Python function."""
    return {
        k: v for k, v in vars(args).items() if v is not None and k not in ("handler", *left_out)
    }


def request_of(args: argparse.Namespace, **more: Any) -> Request:
    """The arguments that are a Request's options, and `more`."""
    return Request(**{k: v for k, v in vars(args).items() if k in _REQUEST_OPTIONS} | more)

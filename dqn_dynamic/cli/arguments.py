"""Every command's arguments. `handler` names the function that runs it."""

import argparse
import re
from pathlib import Path
from typing import Any, NoReturn

from dqn_dynamic.errors import BadInput, suggest
from dqn_dynamic.version import __version__, shipped

_SWEEP_EXAMPLES = """examples:
  dqn-dynamic sweep paper
  dqn-dynamic sweep paper variant=baseline,p1 'seed=range(20)' soinn.max_age=12,50
  dqn-dynamic sweep paper --settle
  dqn-dynamic sweep my-study.yaml --config-dir my-conf +experiment=long
  dqn-dynamic sweep runs/paper episodes=10000

Running the same command again resumes it."""
_TUNE_EXAMPLE = """example:
  dqn-dynamic tune paper variant=baseline,p1 'q.learning_rate=tag(log,interval(1e-3,0.3))' \\
      'q.epsilon=interval(0.01,0.5)' 'deletion.heir=tag(tune,choice(cosine,nearest))' --budget 60

Running the same command again resumes it, and a larger budget extends it."""
_UNLISTED = "slurm-job"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See {self.prog} --help.")

    def format_help(self) -> str:
        """With the groups and shipped sweeps, which take a moment to find."""
        is_planning = self.prog == "dqn-dynamic" or "--config-dir" in self.format_usage()
        return super().format_help() + (_catalogue() if is_planning else "")


def _catalogue() -> str:
    folders = argparse.ArgumentParser(add_help=False, exit_on_error=False, allow_abbrev=False)
    folders.add_argument("--config-dir", "-cd", type=_path, nargs="?")
    own, groups = folders.parse_known_args()[0].config_dir, dict[str, set[str]]()
    for path in (path for root in (shipped("conf"), own) if root for path in root.glob("*/*.yaml")):
        groups.setdefault(path.parent.name, set()).add(path.stem)
    sweeps = sorted(path.stem for path in shipped("sweeps").glob("*.yaml"))
    lines = [f"  {group}: {', '.join(sorted(names))}" for group, names in sorted(groups.items())]
    return "\n".join(
        ["\ngroups (GROUP=NAME):", *lines, "\nshipped sweeps:", f"  {', '.join(sweeps)}\n"]
    )


class _Command:
    def __init__(self, siblings: Any, name: str, handler: str, about: str) -> None:
        listed = {} if name == _UNLISTED else {"help": about}
        self.parser: _Parser = siblings.add_parser(
            name, description=about, formatter_class=argparse.RawDescriptionHelpFormatter, **listed
        )
        self.parser.set_defaults(handler=handler)

    def takes(self, flag: str, metavar: str | None, about: str, **more: Any) -> "_Command":
        if more.get("default") not in (None, []):
            about += " (default: %(default)s)"
        self.parser.add_argument(*flag.split(), metavar=metavar, help=about, **more)
        return self

    def switch(self, flag: str, about: str) -> "_Command":
        self.parser.add_argument(*flag.split(), action="store_true", help=about)
        return self

    def out(self) -> "_Command":
        return self.takes("--out", "DIR", "the results folder (default: runs)", type=_path)

    def tracking(self) -> "_Command":
        about = "an MLflow store (default: $MLFLOW_TRACKING_URI, else DIR/mlflow.db)"
        return self.takes("--tracking-uri", "URI", about)

    def mirroring(self) -> "_Command":
        about = "put before the name of a new MLflow experiment (default: $MLFLOW_EXPERIMENT_NAME)"
        return self.tracking().takes("--experiment", "PREFIX", about)

    def code(self) -> "_Command":
        about = "a Python file with components of your own"
        return self.takes("--code", "FILE", about, action="append", default=[])

    def question(self, with_reference: bool = True) -> "_Command":
        self.takes("--measure", "M", "to judge the arms on; several with commas", action="append")
        if with_reference:
            self.takes("--reference", "ARM", "to compare the others with")
        return self.takes("--margin", "X", "the largest difference that is equivalent")

    def planning(self) -> "_Command":
        self.takes("--config-dir -cd", "DIR", "your own groups, or config.yaml", type=_path)
        self.takes("--config-name -cn", "NAME", "the file to start from (default: config)")
        self.code().takes("--name", "NAME", "of its folder under --out").out().mirroring()
        self.takes("--cfg", None, "print each arm's config, and run nothing", choices=["job"])
        self.switch("--resolve", argparse.SUPPRESS).switch("--multirun -m", argparse.SUPPRESS)
        return self.switch("--dry-run", "check and show the plan, and run nothing")

    def sweep(self) -> "_Command":
        about = "a shipped sweep (default: paper), a file or a sweep's folder, then overrides"
        self.takes("words", "[NAME|FILE|FOLDER] OVERRIDE", about, nargs="*").planning().question()
        about = "add seeds until every comparison is decided"
        self.parser.add_argument("--settle", action=argparse.BooleanOptionalAction, help=about)
        return self.takes("--max-seeds", "N", "where --settle gives up (default: 200)", type=int)

    def budget(self) -> "_Command":
        about = "for tuning each arm, in full-length trials (default: 60)"
        return self.takes("--budget", "N", about, type=int)

    def workers(self) -> "_Command":
        return self.takes("--workers", "N", "tasks at once (default: one for each CPU)", type=int)

    def stored(self) -> "_Command":
        return self.takes("sweep", "SWEEP", "its folder, or its name under --out", nargs="?").out()

    def model(self) -> "_Command":
        about = "a file in a sweep's trials/, best:SWEEP, or an MLflow run id"
        return self.takes("model", "MODEL", about).trust().out().tracking()

    def trust(self) -> "_Command":
        return self.switch("--trust", "run the code that is stored with a model, if it needs any")

    def matches(self, games: str, openings: str | None) -> "_Command":
        self.code().takes("--games", "N", games, type=int)
        about = "each is played from both sides: eight random moves, or a line of the file"
        self.takes("--openings", "random|FILE", about, default=openings)
        self.takes("--seed", "N", "for the openings and the random moves", type=int, default=0)
        return self.takes("--move-seconds", "S", "an engine's limit", type=float, default=60)

    def address(self) -> "_Command":
        about = "join this Ray cluster: HOST:PORT, ray://HOST:PORT or auto"
        return self.takes("--address", "A", about)

    def requeues(self) -> "_Command":
        return self.takes("--max-requeues", "N", "how often it may go on", type=int, default=10)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _add_sweep_commands(commands: Any) -> None:
    sweep = _Command(commands, "sweep", "running:sweep", "run or resume a sweep").sweep().workers()
    tune = _Command(commands, "tune", "running:tune", "tune each arm, then sweep the winners")
    for each, examples in (
        (sweep, _SWEEP_EXAMPLES),
        (tune.sweep().budget().workers(), _TUNE_EXAMPLE),
    ):
        each.address().parser.epilog = examples
    train = _Command(commands, "train", "running:train", "run one trial in this process")
    train.takes("words", "OVERRIDE", "such as variant=p1 seed=3", nargs="*").planning()
    _Command(commands, "status", "results:status", "show how far the sweeps are").stored()
    _Command(commands, "report", "results:report", "rebuild a sweep's report").stored().question()
    compare = _Command(commands, "compare", "results:compare", "set two sweeps side by side")
    compare.takes("first", "A", "the reference").takes("second", "B", "the sweep to judge")
    compare.out().question(with_reference=False)
    clean = _Command(commands, "clean", "results:clean", "list what is outside the current plans")
    clean.stored().tracking().switch("--yes", "remove it")
    _Command(
        commands, "sync", "results:sync", "bring MLflow up to the results"
    ).stored().mirroring()
    ui = _Command(commands, "ui", "results:ui", "browse a sweep in MLflow").stored()
    ui.takes("--port", "N", "on 127.0.0.1", type=int, default=5000)


def _add_job_commands(commands: Any) -> Any:
    submit = commands.add_parser("submit", help="run a sweep as a cluster's batch job")
    schedulers = submit.add_subparsers(metavar="slurm|ray", required=True)
    slurm = _Command(schedulers, "slurm", "jobs:submit_slurm", "submit to Slurm").sweep().budget()
    slurm.requeues().takes("--nodes", "N", "machines to ask for", type=int, default=1)
    slurm.takes("--cpus-per-node", "N", "trials at once on each", type=int, default=4)
    slurm.takes("--time", None, "the time limit (default: $SBATCH_TIMELIMIT, else 01:00:00)")
    slurm.takes("--partition", None, "as in sbatch").takes("--account", None, "as in sbatch")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    slurm.takes("--sbatch", "OPTION", "any other option, as in --sbatch=--mem=8G", **repeated)
    slurm.takes("--setup", "LINE", "shell code to run first, such as 'module load x'", **repeated)
    ray = _Command(schedulers, "ray", "jobs:submit_ray", "submit through the Ray Jobs API").sweep()
    ray.budget().workers().takes(
        "--address", "URL", "the Jobs API, as in http://HEAD:8265", required=True
    )
    job = _Command(commands, _UNLISTED, "jobs:slurm_job", "what `submit slurm` runs")
    job.takes("plan", None, "the frozen plan").out().requeues()
    return schedulers


def _add_model_commands(commands: Any) -> None:
    evaluate = _Command(commands, "evaluate", "models:evaluate", "score a trained model").model()
    about = "random, heuristic, a MODEL, 'gtp:COMMAND', or an opponent in --code"
    evaluate.takes("--opponent", None, about, default="random")
    evaluate.matches("half with each colour (default: 1000)", None)
    noise = (
        "either side's chance of a random move (default: 0.1; 0 against random or with openings)"
    )
    evaluate.takes("--noise", "P", noise, type=float)
    tournament = _Command(commands, "tournament", "models:tournament", "rate models by their games")
    tournament.takes("sweeps", "SWEEP", "whose arms play; the first keeps the result", nargs="*")
    tournament.takes("--opponent", None, f"{about}; can be repeated", action="append", default=[])
    tournament.takes("--rounds", "N", "the most seeds of each arm", type=int, default=10)
    tournament.matches("in each match (default: 200)", "random").trust()
    tournament.workers().address().out().mirroring()
    play = _Command(commands, "play", "models:play", "play against a trained model").model()
    play.takes("--colour", None, "yours", choices=["black", "white"], default="black")
    play.switch("--q-values", "show the model's value of each move")
    inspect = _Command(commands, "inspect", "inspection:inspect", "show a position's input planes")
    inspect.takes("moves", None, "a transcript, such as f5d6c3", nargs="*")
    inspect.takes("--game", None, "a file in conf/game/", default="reversi")
    inspect.switch("--json", "a line for every position of the game")
    _Command(commands, "settings", "inspection:settings", "list every setting and its range")


def parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="dqn-dynamic", description="Experiments with the Dynamic Q-Network.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    _add_sweep_commands(commands)
    schedulers = _add_job_commands(commands)
    _add_model_commands(commands)

    depth, known = (2, schedulers.choices) if argv[:1] == ["submit"] else (1, commands.choices)
    name = argv[depth - 1] if len(argv) >= depth else "-"
    if name.startswith("-"):
        return parser.parse_args(argv if len(argv) >= depth else [*argv, "--help"])
    if name not in known:
        raise BadInput(f"There is no command {name}. {suggest(name, known.keys() - {_UNLISTED})}")
    # Overrides may come before, between or after options.
    args, unknown = known[name].parse_known_intermixed_args(argv[depth:])
    if unknown:
        flags = re.findall(r"--[\w-]+", known[name].format_usage())
        hint = suggest(unknown[0].partition("=")[0], flags)
        raise BadInput(f"{name} does not take {unknown[0]}. {hint}")
    args.has_out = getattr(args, "out", None) is not None
    args.out = args.out if args.has_out else Path("runs")
    return args

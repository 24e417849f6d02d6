"""What to tell a user about a key that is not a setting."""

from collections.abc import Iterable

from dqn_dynamic.errors import BadInput, suggest
from dqn_dynamic.registry import SETTINGS

_INSTEAD_OF_HYDRAS = {
    "launcher": "Trials always run on Ray. For a cluster, use `dqn-dynamic submit` or --address",
    "sweeper": "List the values under `axes:` in a sweep file, or on the command line",
    "searchpath": "Name the folder with --config-dir",
}


def unknown_key(key: str, origin: str, groups: Iterable[str] = ()) -> BadInput:
    return BadInput(f"{origin}: there is no setting {key}. {suggest(key, {*SETTINGS, *groups})}")


def is_hydras(key: str) -> bool:
    return key.lstrip("/").startswith(("hydra.", "hydra/"))


def note_on_hydras(key: str, origin: str) -> str:
    """Hydra's logs and folders are harmless to leave out. What would run other jobs is refused."""
    for word, advice in _INSTEAD_OF_HYDRAS.items():
        if key.lstrip("/")[len("hydra.") :].startswith(word):
            raise BadInput(f"{origin}: {key} is not used. {advice}.")
    return f"{origin}: {key} is left out. Results go where --out and --name say."

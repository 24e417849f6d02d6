"""Reading what version 0.1.0 stored. Its files are left as they are."""

from pathlib import Path

from dqn_dynamic import archive
from dqn_dynamic.archive import Meta
from dqn_dynamic.config.identity import arm_id
from dqn_dynamic.registry import COMPONENTS, parse_config
from dqn_dynamic.training.totals import no_totals, with_episodes

ID_DIGITS = 16
_RELEASED_SOURCES = "ecbed435e369099c"


def code_of(meta: Meta) -> str:
    """It had one hash for all components. Any but the release's is some edit of the user's."""
    sources = meta["provenance"]["code"]
    version = "1" if sources == _RELEASED_SOURCES else sources[:8]
    return " ".join(f"{meta['config'][kind]}@{version}" for kind in COMPONENTS)


def id_today(meta: Meta) -> str:
    return arm_id(parse_config(meta["config"]), code_of(meta))


def as_snapshot(path: Path) -> bytes:
    """Its results hold no training state, and nothing holds totals."""
    meta, arrays = archive.read_meta(path), archive.read_arrays(path)
    totals = with_episodes(no_totals(), archive.read_arrays(path, "curves/"))
    meta = {key: value for key, value in meta.items() if key != "format"}
    meta |= {"totals": totals, "has_state": "summary" not in meta}
    return archive.pack(meta, {k: v for k, v in arrays.items() if not k.startswith("curves/")})

"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """Something went wrong that one message explains; no traceback is needed."""


class BadInput(Error):
    """The request was refused before any work started."""


class Damaged(Error):
    """A stored file cannot be read back."""


class Diverged(Error):
    """Training produced NaN or infinity."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that points from a misspelt word to what exists."""
    known = sorted(choices)
    endings = [choice for choice in known if choice.endswith(f".{word}")]
    nearest = endings or difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(known)}."

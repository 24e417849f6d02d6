"""The errors that users are meant to read, and keeping passwords out of them."""

import difflib
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

_PASSWORDS = (re.compile(r"(://[^\s:/]*:)(\S+)(?=@)"), re.compile(r"([?&]password=)([^\s&]+)"))


class Error(Exception):
    """Something went wrong that one message explains; no traceback is needed."""

    prefix = "error: "
    exit_code = 1


class BadInput(Error):
    """The request was refused before any work started."""

    exit_code = 2


class Damaged(Error):
    """A stored file cannot be read back."""


class Diverged(Error):
    """Training blew up. It would do so again, so this is a result."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that points from a misspelt word to what exists."""
    known = sorted(choices)
    endings = [choice for choice in known if choice.endswith(f".{word}")]
    nearest = endings or difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(map(quoted, known))}." if known else ""


def quoted(name: str) -> str:
    """A name for a sentence or a list. One that has a comma gets quotation marks."""
    return f"“{name}”" if "," in name else name


def describe(error: BaseException) -> str:
    """The first line of its message, after its type unless it is one of ours."""
    text = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    return text.partition("\n")[0]


def redact(text: str, uri: str = "") -> str:
    """Hide the passwords of URIs in `text`, and that of `uri` wherever it appears."""
    for password in (match[2] for pattern in _PASSWORDS for match in pattern.finditer(uri)):
        for spelling in (password, unquote(password), quote(password, safe="")):
            text = text.replace(spelling, "***")
    for pattern in _PASSWORDS:
        text = pattern.sub(r"\1***", text)
    return text

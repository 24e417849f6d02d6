"""Writes docs/reference.md from the docstrings: `python -m tests.docs.reference`."""

import inspect
import re

import dqn_dynamic as dqn
from dqn_dynamic.api.models import Score
from dqn_dynamic.training.model import Model
from tests.commands import ROOT

PAGE = ROOT / "docs/reference.md"
INTRODUCTION = """# Python reference

Everything here is reached through `import dqn_dynamic as dqn`. This page is made from the
docstrings. For examples, see [Python](python.md), [your own idea](extending.md) and
[other games](games.md). A shape such as `[slots, hidden]` belongs to a NumPy array.
"""
SECTIONS = {
    "Running": ["run_sweep", "tune", "run_trial"],
    "Reading results": ["load_results", "load_curves", "load_deletions", "compare"],
    "Playing": ["load_model", "evaluate", "tournament"],
    "Marking your own code": [
        *("cleanup", "heir", "nominee", "network", "measure", "opponent", "game", "learner")
    ],
    "Errors": ["Error", "BadInput"],
}
CLASSES = {
    "soinn, which a rule receives": dqn.SoinnView,
    "model, which a measure receives and load_model returns": Model,
    "board, which an opponent receives": dqn.Board,
    "The score that evaluate returns": Score,
}
INTERNAL = {"read", "packed", "series"}


def signature(name, value):
    if not inspect.isfunction(value):
        return name
    text = re.sub(r"\(self(, )?", "(", str(inspect.signature(value)))
    text = re.sub(r"\b(collections\.abc|typing|pathlib|numpy|dqn_dynamic[\w.]*)\.", "", text)
    return name + re.sub(r"(: |-> )'([^']*)'", r"\1\2", text)


def described(value):
    """The docstring, with its Args, Returns and Attributes as lists."""
    text = inspect.getdoc(value).replace("\n        ", " ")
    text = re.sub(r"^(Args|Attributes):\n", "", text, flags=re.MULTILINE)
    text = re.sub(r"^    ([\w, ]+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    return text.replace("Returns:\n    ", "**Returns:** ").replace("\n    ", "\n")


def page():
    parts = [INTRODUCTION]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}\n")
        for name in names:
            value = getattr(dqn, name)
            parts.append(f"### {name}\n")
            if inspect.isfunction(value):
                parts.append(f"`{signature(name, value)}`\n")
            parts.append(f"{described(value)}\n")
    for title, kind in CLASSES.items():
        parts.append(f"## {title}\n\n{described(kind)}\n")
        rows = [
            f"| `{signature(name, value)}` | {' '.join(inspect.getdoc(value).split())} |"
            for name, value in vars(kind).items()
            if not name.startswith("_") and name not in INTERNAL
            if isinstance(value, property) or inspect.isfunction(value)
        ]
        if rows:
            rows = [re.sub(r" \| None", r" \\| None", row) for row in rows]
            parts.append("\n".join(["| Member | Meaning |", "|---|---|", *rows, ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())

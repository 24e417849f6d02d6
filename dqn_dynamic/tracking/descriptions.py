"""Our links in a description that is also the user's to write in."""

import re

TAG = "mlflow.note.content"
_LONGEST = 5000  # what an experiment's tag holds
_LINK = (
    r"\[(?:Open the (?:report|curves|candidates)(?:\\.|[^\]\\])*"
    r"|Replaced: open the current run|seed \d+)\]"
    r"\(#/experiments/[^)\s]*\)"
)
_OURS = re.compile(rf"{_LINK}(?: · {_LINK})*")


def with_links(description: str, links: list[str], insist: bool = False) -> str:
    """Only our own links change. If the user has taken them out, they stay out."""
    if not _OURS.search(description):
        if description.strip() and not insist:
            return description
        description = f"[seed 0](#/experiments/)\n\n{description}".strip()
    room = _LONGEST - len(_OURS.sub("", description, count=1))
    while len(" · ".join(links)) > room and links:
        links = links[:-1]
    return _OURS.sub(lambda _: " · ".join(links), description, count=1)


def note_in(description: str) -> str:
    return _OURS.sub("", description).strip()


def as_text(text: str) -> str:
    """So that Markdown shows it as it is."""
    return re.sub(r"[\\`*_\[\]<>&~$|]", r"\\\g<0>", text)

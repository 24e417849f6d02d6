"""The notations that say which inputs a SOINN sees."""

import re

from dqn_dynamic.errors import suggest

MAX_PATCH_SQUARES = 11


def _square(name: str) -> int:
    return 8 * (int(name[1]) - 1) + ord(name[0]) - ord("a")


def partition(groups: list[str], planes: tuple[str, ...]) -> list[list[int]]:
    """For each group such as `discs+legal:a1-h4`, its inputs, numbered 64 * plane + square."""
    parts = [
        [index for term in group.split("+") for index in _term(term.strip(), planes)]
        for group in groups
    ]
    if len({index for part in parts for index in part}) < sum(map(len, parts)):
        raise ValueError("soinn.inputs lists an input twice")
    return parts


def _term(term: str, planes: tuple[str, ...]) -> range:
    plane, _, span = term.partition(":")
    if plane not in planes:
        raise ValueError(f"there is no plane {plane!r}. {suggest(plane, planes)}")
    ends = re.fullmatch("([a-h][1-8])-([a-h][1-8])", span or "a1-h8")
    if not ends or _square(ends[1]) > _square(ends[2]):
        raise ValueError(f"{span!r} is not a run of squares such as a1-h4")
    start = 64 * planes.index(plane)
    return range(start + _square(ends[1]), start + _square(ends[2]) + 1)


def patch_inputs(shape: str, planes: tuple[str, ...]) -> list[int]:
    """The inputs of a shape such as `discs:a1b1a2b2`."""
    plane, _, listed = shape.partition(":")
    names = re.findall("[a-h][1-8]", listed)
    if "".join(names) != listed or not 1 <= len(set(names)) == len(names) <= MAX_PATCH_SQUARES:
        raise ValueError(
            f"{shape!r} is not a patch like discs:a1b1a2b2, of up to {MAX_PATCH_SQUARES} squares"
        )
    return [_term(plane, planes)[_square(name)] for name in names]

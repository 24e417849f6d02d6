"""Legal moves and flips."""

from dqn_dynamic.compiled.bits import shift_down
from dqn_dynamic.compiled.jit import kernel

# Discs on files a and h are never enclosed sideways; masking them stops rays from wrapping.
INNER_FILES = 0x7E7E7E7E7E7E7E7E


@kernel
def _rays(origins: int, path: int, step: int) -> tuple[int, int]:
    """The unbroken runs of `path` that lead away from `origins`: upward, and downward."""
    up, down = path & (origins << step), path & shift_down(origins, step)
    up |= path & (up << step)
    down |= path & shift_down(down, step)
    pairs_up, pairs_down = path & (path << step), path & shift_down(path, step)
    for _ in range(2):
        up |= pairs_up & (up << 2 * step)
        down |= pairs_down & shift_down(down, 2 * step)
    return up, down


@kernel
def _ends(own: int, path: int, step: int) -> int:
    up, down = _rays(own, path, step)
    return (up << step) | shift_down(down, step)


@kernel
def _enclosed(own: int, path: int, disc: int, step: int) -> int:
    up, down = _rays(disc, path, step)
    return (up if own & (up << step) else 0) | (down if own & shift_down(down, step) else 0)


@kernel
def legal_moves(own: int, other: int) -> int:
    inner = other & INNER_FILES
    ends = _ends(own, inner, 1) | _ends(own, inner, 7) | _ends(own, other, 8) | _ends(own, inner, 9)
    return ends & ~(own | other)


@kernel
def place(own: int, other: int, move: int) -> tuple[int, int]:
    """Both sides' discs after `own` plays a legal move."""
    disc, inner = 1 << move, other & INNER_FILES
    flipped = _enclosed(own, inner, disc, 1) | _enclosed(own, inner, disc, 7)
    flipped |= _enclosed(own, other, disc, 8) | _enclosed(own, inner, disc, 9)
    return own | flipped | disc, other & ~flipped

"""What compiled code is built from: the kernel decorators, bit tricks, vectors and randomness.

This module has the padding of float32 arrays, which planning needs without loading Numba.
"""

# The floats in a block of vector registers, and in the two narrower blocks for short rows.
LANES = 64
HALF = 32
QUARTER = 16


def padded(length: int) -> int:
    """The length of a vector, rounded up to whole blocks."""
    return -(-length // LANES) * LANES


def row_width(length: int) -> int:
    """The length of a matrix row, rounded up to one narrow block or to whole blocks."""
    return next(width for width in (QUARTER, HALF, padded(length)) if width >= length)

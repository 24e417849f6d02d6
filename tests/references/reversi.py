"""Reversi on a dict of squares, by walking. Slow, and shares nothing with the bitboards."""

from functools import cache

AXES = ((0, 1), (1, 0), (1, 1), (1, -1))
DIRECTIONS = (*AXES, *((-r, -f) for r, f in AXES))
SQUARES = [(rank, file) for rank in range(8) for file in range(8)]
EDGES = [[(at, i) for i in range(8)] for at in (0, 7)] + [
    [(i, at) for i in range(8)] for at in (0, 7)
]


def board_of(position):
    """+1 for the side to move."""
    return {s: (position.own >> i & 1) - (position.other >> i & 1) for i, s in enumerate(SQUARES)}


def ray(board, square, direction):
    while (square := (square[0] + direction[0], square[1] + direction[1])) in board:
        yield square


def flips(board, square, colour):
    flipped = []
    for direction in DIRECTIONS:
        run = []
        for other in ray(board, square, direction):
            if board[other] != -colour:
                flipped += run if board[other] == colour else []
                break
            run.append(other)
    return flipped


def play(board, square, colour):
    return board | dict.fromkeys([square, *flips(board, square, colour)], colour)


def moves(board, colour):
    return [square for square in board if not board[square] and flips(board, square, colour)]


@cache
def unchanging(edge):
    line = {(0, i): disc for i, disc in enumerate(edge)}
    kept = {i for i, disc in enumerate(edge) if disc}
    for square in (square for square in line if not line[square]):
        for colour in (1, -1):
            after = tuple(play(line, square, colour).values())
            kept = {i for i in kept & unchanging(after) if after[i] == edge[i]}
    return kept


def stable(board, colour):
    stable_squares = {
        e[i] for e in EDGES for i in unchanging(tuple(board[s] for s in e)) if board[e[i]] == colour
    }

    def is_safe(square, axis):
        rays = [list(ray(board, square, d)) for d in (axis, (-axis[0], -axis[1]))]
        is_full = all(board[other] for ray in rays for other in ray)
        return is_full or any(not ray or ray[0] in stable_squares for ray in rays)

    while grown := {
        square
        for square in board.keys() - stable_squares
        if board[square] == colour and all(is_safe(square, axis) for axis in AXES)
    }:
        stable_squares |= grown
    return stable_squares


def planes(board):
    ours, theirs, gain = stable(board, 1), stable(board, -1), {}
    for move in moves(board, 1):
        after = play(board, move, 1)
        before_reply = len(stable(after, -1))
        replies = (len(stable(play(after, reply, -1), -1)) for reply in moves(after, -1))
        gain[move] = (
            1 if len(stable(after, 1)) > len(ours) else -any(n > before_reply for n in replies)
        )
    return [
        [board[square] for square in SQUARES],
        [int(square in gain) for square in SQUARES],
        [gain.get(square, 0) for square in SQUARES],
        [(square in ours) - (square in theirs) for square in SQUARES],
    ]

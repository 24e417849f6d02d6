"""A measure that still tells strong players apart, which the fixed heuristic does not."""

import math

import dqn_dynamic as dqn

# Each corner, with the squares that give it away while it is empty.
BESIDE_CORNER = {0: (1, 8, 9), 7: (6, 15, 14), 56: (57, 48, 49), 63: (62, 55, 54)}


def worth(board):
    """For the side to move: its moves, its stable discs, and its discs beside empty corners."""
    discs, legal, _, stable = board.planes.reshape(4, 64).tolist()
    if not board.legal:
        return 1000 * sum(discs)
    exposed = sum(
        discs[edge] + discs[other_edge] + 3 * discs[diagonal]
        for corner, (edge, other_edge, diagonal) in BESIDE_CORNER.items()
        if not discs[corner]
    )
    corners = sum(discs[corner] for corner in BESIDE_CORNER)
    return sum(legal) + sum(stable) + 6 * corners - exposed


def search(board, depth, alpha=-math.inf, beta=math.inf):
    """Alpha-beta. Returns the board's value for the side to move, and its best move."""
    if not depth or not board.legal:
        return worth(board), None
    best = None
    for move in board.legal:
        after = board.after(move)
        if after.player == board.player:  # The other side has to pass.
            value = search(after, depth - 1, alpha, beta)[0]
        else:
            value = -search(after, depth - 1, -beta, -alpha)[0]
        if value > alpha:
            alpha = value
            best = move
        if alpha >= beta:
            break
    return alpha, best


@dqn.measure(is_rate=True)
def search_score(model, depth: int = 3):
    """The score against a search of that many moves, from random openings."""
    games = 2 * math.ceil(model.config.evaluation.final_games / 4)
    return dqn.evaluate(model, lambda b: search(b, depth)[1], openings="random", games=games).score

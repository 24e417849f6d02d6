"""Othello on a 6×6 board. A state is the board, and the player to move."""

from functools import lru_cache

import numpy as np

import dqn_dynamic as dqn

SIZE = 6
DIRECTIONS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
DISCS = (1, -1)  # of player 0 and player 1; an empty square is 0
CORNERS = (0, SIZE - 1, SIZE * (SIZE - 1), SIZE * SIZE - 1)


@dqn.game
class Othello6:
    actions = SIZE * SIZE  # An action is a square.

    def start(self):
        board = np.zeros((SIZE, SIZE), int)
        board[2:4, 2:4] = [[-1, 1], [1, -1]]
        return tuple(board.ravel().tolist()), 0

    def player(self, state):
        return state[1]

    def legal(self, state):
        return list(flips_by_square(*state))

    def play(self, state, action):
        board, player = state
        changed = {action, *flips_by_square(board, player)[action]}
        board = tuple(DISCS[player] if at in changed else disc for at, disc in enumerate(board))
        # A player who has no move passes.
        return board, 1 - player if flips_by_square(board, 1 - player) else player

    def outcome(self, state):
        return np.sign(sum(state[0]))

    def observe(self, state):
        """The discs, with +1 for the mover's own, and then the legal moves."""
        board, player = state
        legal = np.zeros(self.actions, int)
        legal[self.legal(state)] = 1
        return [np.multiply(board, DISCS[player]), legal]

    def heuristic(self, state, action):
        """Take a corner, or else flip the most discs."""
        return 100 * (action in CORNERS) + len(flips_by_square(*state)[action])

    def draw(self, state):
        cells = [{1: "X", -1: "O"}.get(disc, f"{at:02}") for at, disc in enumerate(state[0])]
        rows = np.reshape(cells, (SIZE, SIZE))
        return "\n".join(" ".join(cell.rjust(2) for cell in row) for row in rows)


def ray(square, down, right):
    """The squares from this one to the edge, in one direction."""
    row, column = divmod(square, SIZE)
    while 0 <= (row := row + down) < SIZE and 0 <= (column := column + right) < SIZE:
        yield SIZE * row + column


RAYS = [[list(ray(square, *way)) for way in DIRECTIONS] for square in range(SIZE * SIZE)]


@lru_cache(16)
def flips_by_square(board, player):
    """The discs that each legal move would flip."""
    own = DISCS[player]
    flips = {}
    for square in (square for square, disc in enumerate(board) if not disc):
        for squares in RAYS[square]:
            for count, at in enumerate(squares):
                if board[at] == own and count:
                    flips.setdefault(square, []).extend(squares[:count])
                if board[at] != -own:
                    break
    return flips

"""An engine that plays the lowest legal square, under OpenSpiel's rules.

Like OpenSpiel's own engine, it ignores the colour in a command, takes a pass as a move that has to
be played, and refuses `boardsize`.
"""

import sys

import pyspiel

game = pyspiel.load_game("othello")
state = game.new_initial_state()
for line in sys.stdin:
    command, *arguments = line.split()
    legal = {state.action_to_string(action): action for action in state.legal_actions()}
    answer = "="
    if command == "clear_board":
        state = game.new_initial_state()
    elif command == "genmove":
        move = min(legal, key=legal.get)
        state.apply_action(legal[move])
        answer = f"= {move}"
    elif command == "play" and arguments[1] in legal:
        state.apply_action(legal[arguments[1]])
    else:
        answer = "? refused"
    print(answer, end="\n\n", flush=True)

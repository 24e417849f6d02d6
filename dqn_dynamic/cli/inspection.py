"""`inspect` and `settings`."""

import json
import textwrap
from argparse import Namespace

from dqn_dynamic.registry import SETTINGS, parse_config
from dqn_dynamic.settings import choices_of, show

_BOUNDS = {"gt": ">", "ge": "≥", "le": "≤"}


def inspect(args: Namespace) -> None:
    config = parse_config({"game": args.game, "learner": "raw"})
    from dqn_dynamic.games.base import COLOURS
    from dqn_dynamic.games.transcript import draw, draw_board, planes_of, replay, to_move

    game = config.new_game()
    names = config.planes
    positions = replay(game, " ".join(args.moves))
    if args.json:
        for position in positions:
            planes = planes_of(game, position).reshape(4, 64).astype(int).tolist()
            print(
                json.dumps({"to_move": to_move(position), **dict(zip(names, planes, strict=True))})
            )
        return
    last = positions[-1]
    blocks = [["board", *draw_board(game, last)]]
    for name, plane in zip(names, planes_of(game, last).reshape(4, 64).astype(int), strict=True):
        blocks.append([name, *draw(game, [".+-"[value] for value in plane].__getitem__)])
    for lines in zip(*blocks, strict=True):
        print("".join(line.ljust(20) for line in lines).rstrip())
    state = f"{to_move(last)} to move" if last.legal else "the game is over"
    print(f"\nX is black and O is white; {state}. Planes are seen by {COLOURS[last.player]}.")


def settings(args: Namespace) -> None:
    from dqn_dynamic.config.composition import GROUPS, ConfFiles

    files = ConfFiles(None, {})
    for key, field in SETTINGS.items():
        choices = files.options(key) if key in GROUPS else choices_of(field)
        limits = choices + [
            f"{sign} {getattr(limit, name):,}"
            for limit in field.metadata
            for name, sign in _BOUNDS.items()
            if hasattr(limit, name)
        ]
        print(f"{key}={show(field.default)}" + (f"   ({', '.join(limits)})" if limits else ""))
        print(textwrap.indent(str(field.description), "    "))

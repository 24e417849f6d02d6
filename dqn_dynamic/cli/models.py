"""The commands for models and games: `evaluate`, `tournament`, `play`, `inspect` and `settings`."""

import json
import textwrap
from argparse import Namespace

from dqn_dynamic.api import models
from dqn_dynamic.cli.main import typed_options
from dqn_dynamic.cli.terminal import print_tournament
from dqn_dynamic.config.composition import GROUPS, ConfFiles
from dqn_dynamic.config.own_code import OwnCode, freeze
from dqn_dynamic.errors import BadInput, suggest
from dqn_dynamic.games import transcript
from dqn_dynamic.games.base import COLOURS, Game, Position
from dqn_dynamic.games.transcript import DISCS, draw_board, legal_by_name, normalise, to_move
from dqn_dynamic.registry import SETTINGS, parse_config
from dqn_dynamic.settings import choices_of, show

_UNDO = "undo"
_QUIT = "quit"
_BOUNDS = {"gt": ">", "ge": "≥", "le": "≤"}


def evaluate(args: Namespace) -> None:
    opponent = OwnCode(freeze(args.code or ())).opponent(args.opponent) or args.opponent
    result = models.evaluate(opponent=opponent, **typed_options(args, "opponent", "code"))
    low, high = result.interval
    print(
        f"Score against {args.opponent}: {result.score:.3f} (95% interval {low:.3f} to {high:.3f})"
    )
    resigned = f" ({result.resignations:,} by resignation)" if result.resignations else ""
    how = "each opening is played from both sides" if args.openings else "colours alternate"
    if result.noise or not args.openings:
        how += f", and each move is random with probability {result.noise:g}"
    counts = f"{result.wins:,} wins{resigned}, {result.draws:,} draws and {result.losses:,} losses"
    print(f"{counts}; {how}.")


def tournament(args: Namespace) -> None:
    results = models.play_tournament(
        opponents=args.opponent or (), **typed_options(args, "opponent")
    )
    print_tournament(results)
    print(f"Report:  {results.folder.report}\nScores:  {results.folder.figures / 'tournament.csv'}")


def play(args: Namespace) -> None:
    model = models.load_model(**typed_options(args, "colour", "q_values"))
    human = COLOURS.index(args.colour)
    game = model.game
    history: list[tuple[Position, int | None]] = [(game.start(), None)]  # with the move to each
    print(f"You are {args.colour} ({DISCS[human]}), and > marks the last move.")
    print(f"Type a move, {_UNDO} to take yours back, or {_QUIT}.")
    while (position := history[-1][0]).legal:
        values = model.move_values(position)
        mover = position.player
        if mover == human or args.q_values:
            board = draw_board(game, position, values if args.q_values else {}, history[-1][1])
            print("", *board, sep="\n")
        move = _ask(game, position) if mover == human else max(values, key=values.__getitem__)
        if move == _QUIT:
            return
        if isinstance(move, str):
            turns = [n for n, (earlier, _) in enumerate(history[:-1]) if earlier.player == human]
            history = history[: turns[-1] + 1] if turns else history
            print("Taken back." if turns else "You have not moved yet.")
            continue
        if mover != human:
            print(f"The model plays {game.notation(move)}.")
        history.append((after := game.play(position, move), move))
        if after.legal and after.player == mover:
            print(f"{COLOURS[1 - mover].capitalize()} has to pass.")
    outcome = game.outcome(position) * (1 if position.player == human else -1)
    print("", *draw_board(game, position, last=history[-1][1]), sep="\n")
    print(("A draw.", "You win.", "The model wins.")[outcome])


def _ask(game: Game, position: Position) -> int | str:
    legal = legal_by_name(game, position)
    known = legal | {_UNDO: _UNDO, "u": _UNDO, _QUIT: _QUIT, "q": _QUIT}
    while True:
        try:
            answer = normalise(input(f"Your move ({' '.join(legal)}): "))
        except EOFError:
            return _QUIT
        if answer in known:
            return known[answer]
        print(f"{answer!r} is not a legal move.")


def inspect(args: Namespace) -> None:
    config = parse_config({"game": args.game, "learner": "raw"})
    if not config.game_facts().grid:
        raise BadInput("inspect draws only the planes of reversi and connect_four.")
    game = config.new_game()

    def planes_by_name(position: Position) -> dict[str, list[int]]:
        planes = transcript.planes_of(game, position).reshape(4, 64).astype(int).tolist()
        return dict(zip(config.game_facts().planes, planes, strict=True))

    positions = transcript.replay(game, " ".join(args.moves))
    if args.json:
        for position in positions:
            print(json.dumps({"to_move": to_move(position), **planes_by_name(position)}))
        return
    last = positions[-1]
    blocks = [["board", *draw_board(game, last)]]
    for name, plane in planes_by_name(last).items():
        blocks.append([name, *transcript.draw(game, [".+-"[value] for value in plane].__getitem__)])
    for lines in zip(*blocks, strict=True):
        print("".join(line.ljust(20) for line in lines).rstrip())
    state = f"{to_move(last)} to move" if last.legal else "the game is over"
    print(f"\nX is black and O is white; {state}. Planes are seen by {COLOURS[last.player]}.")


def settings(args: Namespace) -> None:
    files = ConfFiles(None, {})
    if not (keys := [key for key in SETTINGS if (args.text or "") in key]):
        raise BadInput(f"There is no such setting. {suggest(args.text, SETTINGS)}")
    for key in keys:
        field = SETTINGS[key]
        choices = files.options(key) if key in GROUPS else choices_of(field)
        limits = choices + [
            f"{sign} {getattr(limit, name):,}"
            for limit in field.metadata
            for name, sign in _BOUNDS.items()
            if hasattr(limit, name)
        ]
        print(f"{key}={show(field.default)}" + (f"   ({', '.join(limits)})" if limits else ""))
        print(textwrap.indent(str(field.description), "    "))

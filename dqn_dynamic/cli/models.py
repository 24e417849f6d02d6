"""`evaluate` and `play`."""

from argparse import Namespace

from dqn_dynamic import api
from dqn_dynamic.config.freezing import freeze
from dqn_dynamic.config.own_code import OwnCode
from dqn_dynamic.games.base import COLOURS, Position
from dqn_dynamic.games.transcript import DISCS, draw_board, legal_by_name, normalise
from dqn_dynamic.training.model import Model


def evaluate(args: Namespace) -> None:
    where = {"out": args.out, "tracking_uri": args.tracking_uri, "trust": args.trust}
    options = {"games": args.games, "noise": args.noise, "seed": args.seed}
    opponent = OwnCode(freeze(args.code)).opponent(args.opponent) or args.opponent
    result = api.evaluate(args.model, opponent, **options, **where)
    low, high = result.interval
    print(
        f"Score against {args.opponent}: {result.score:.3f} (95% interval {low:.3f} to {high:.3f})"
    )
    print(
        f"{result.wins:,} wins, {result.draws:,} draws and {result.losses:,} losses; colours "
        f"alternate, and each move is random with probability {result.noise:g}."
    )


def play(args: Namespace) -> None:
    model = api.load_model(
        args.model, out=args.out, tracking_uri=args.tracking_uri, trust=args.trust
    )
    human = COLOURS.index(args.colour)
    game, position = model.game, model.game.start()
    print(f"You are {args.colour} ({DISCS[human]}). Type a move, or quit.")
    while position.legal:
        values, mover = model.move_values(position), position.player
        if mover == human or args.q_values:
            print("", *draw_board(game, position, values if args.q_values else {}), sep="\n")
        move = _ask(model, position) if mover == human else max(values, key=values.__getitem__)
        if move is None:
            return
        if mover != human:
            print(f"The model plays {game.notation(move)}.")
        position = game.play(position, move)
        if position.legal and position.player == mover:
            print(f"{COLOURS[1 - mover].capitalize()} has to pass.")
    outcome = game.outcome(position) * (1 if position.player == human else -1)
    print(
        "",
        *draw_board(game, position),
        ("A draw.", "You win.", "The model wins.")[outcome],
        sep="\n",
    )


def _ask(model: Model, position: Position) -> int | None:
    legal = legal_by_name(model.game, position)
    while True:
        try:
            answer = normalise(input(f"Your move ({' '.join(legal)}): "))
        except EOFError:
            return None
        if answer in legal or answer in ("q", "quit"):
            return legal.get(answer)
        print(f"{answer!r} is not a legal move.")

"""A tournament as tables, and the model that `best:SWEEP` means."""

from itertools import product

from dqn_dynamic.config.plan import Trial, counted
from dqn_dynamic.errors import BadInput
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.report.tables import Number, Table
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.table import Row
from dqn_dynamic.store.tournament import Tournament


def ratings(tournament: Tournament) -> Table:
    """The players by rank, with their ratings."""
    rows = []
    for rank, player in enumerate(tournament.order, 1):
        value, low, high = tournament.ratings[player]
        rating = Number(value, 0, ends=(low, high), is_signed=True)
        rows.append([f"{rank}. {tournament.entrants[player].label}", rating])
    return Table(["player", "Elo rating"], rows)


def cross_table(tournament: Tournament) -> Table:
    """A row for each arm, with its score against each player, who goes by rank."""
    rows = []
    for rank, player in enumerate(tournament.order, 1):
        if (entrant := tournament.entrants[player]).arm:
            scores = [tournament.score(player, opponent) for opponent in tournament.order]
            cells = [Number(s.value, 3, ends=s[1:]) if s else "" for s in scores]
            rows.append([f"{rank}. {entrant.label}", *cells])
    return Table(["score against", *(f"{n + 1}." for n in range(len(tournament.order)))], rows)


def method(tournament: Tournament) -> str:
    """How the tournament was played, for a note under its tables."""
    rounds, games = tournament.shape
    seeds = "each with a different seed" if rounds > 1 else "with the first seed"
    varied = "seeds and games" if rounds > 1 else "games, but not across seeds"
    return (
        f"{counted(rounds, 'round')}, {seeds} of every arm. A match has {games:,} games, in which "
        f"each opening ({tournament.openings}) is played with both colours. A draw scores ½. "
        "Ratings are in Elo points, and their mean is 0. "
        f"The 95% intervals allow for variation across {varied}."
    )


def rows_of(tournament: Tournament) -> list[Row]:
    """A row for each player against each that it met, with the player's rating."""
    rounds, games = tournament.shape
    rows = []
    for player, opponent in product(tournament.order, repeat=2):
        if score := tournament.score(player, opponent):
            row: Row = {
                "player": tournament.entrants[player].label,
                "opponent": tournament.entrants[opponent].label,
                "seeds": rounds,
                "games": rounds * games,
            }
            names = ("score", "low", "high", "rating", "rating_low", "rating_high")
            rows.append(row | dict(zip(names, (*score, *tournament.ratings[player]), strict=True)))
    return rows


def absent_arms(results: Results, tournament: Tournament) -> list[str]:
    """The labels of the sweep's arms that have a model now, and did not play."""
    played = {entrant.arm for entrant in tournament.entrants if entrant.is_own}
    absent = [arm for arm in results.plan.arms if arm.id not in played and results.finished(arm)]
    return [results.plan.label(arm) for arm in absent]


def best_trial(results: Results) -> tuple[Trial, str]:
    """The best seed of the leading arm, and what that was judged by.

    That is the tournament if every arm played in it, and else the sweep's first measure.
    """
    results.check_search_has_ended()
    if (tournament := results.tournament) and not absent_arms(results, tournament):
        player = next(player for player in tournament.order if tournament.entrants[player].is_own)
        arm = next(arm for arm in results.plan.arms if arm.id == tournament.entrants[player].arm)
        return Trial(arm, tournament.best_seed(player)), "its tournament"
    summary = Summary(results, results.plan.compare)
    measure = summary.asked[0]
    if not summary.standings:
        raise BadInput(f"{results.folder.name} has no finished trial with a {measure.title} yet.")
    arm = summary.standings[0].arm
    values = results.values(arm, measure.name)
    best = max if measure.more_is_better else min
    return Trial(arm, best(values, key=values.__getitem__)), measure.title

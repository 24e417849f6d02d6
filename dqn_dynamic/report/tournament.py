"""A tournament as tables, and the model that `best:SWEEP` means."""

from itertools import product

from dqn_dynamic.config.plan import Trial, counted
from dqn_dynamic.errors import BadInput
from dqn_dynamic.report.summary import Cells, Summary
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.table import Row, to_csv
from dqn_dynamic.store.tournament import Tournament


def ratings(tournament: Tournament) -> Cells:
    rows = [["player", "rating", "95% interval"]]
    for rank, index in enumerate(tournament.order, 1):
        found = tournament.ratings[index]
        value, low, high = (f"{round(x):+d}".replace("-", "−") for x in vars(found).values())
        rows.append([f"{rank}. {tournament.entrants[index].label}", value, f"[{low}, {high}]"])
    return rows


def cross_table(tournament: Tournament, gap: str = " ") -> Cells:
    """A row for each arm, with its score against each player, who goes by rank."""
    rows = [["score against", *(f"{rank + 1}." for rank in range(len(tournament.order)))]]
    for rank, index in enumerate(tournament.order, 1):
        if (entrant := tournament.entrants[index]).arm:
            found = (tournament.score(index, other) for other in tournament.order)
            cells = (f"{s.value:.3f}{gap}[{s.low:.3f}, {s.high:.3f}]" if s else "" for s in found)
            rows.append([f"{rank}. {entrant.label}", *(c.replace("0.", ".") for c in cells)])
    return rows


def method(tournament: Tournament) -> str:
    rounds, games = tournament.shape
    counts = "seeds and games" if rounds > 1 else "games alone, since there was one seed"
    return (
        f"{counted(rounds, 'round')}, each with another seed of every arm. A match is {games:,} "
        f"games, from {tournament.openings} openings played from both sides, and a draw scores ½. "
        f"Ratings are Elo points above the players' mean. The 95% intervals count {counts}."
    )


def rows_of(tournament: Tournament) -> list[Row]:
    """One for each player against each that it met, with the player's rating."""
    rows, (rounds, games) = list[Row](), tournament.shape
    for player, opponent in product(tournament.order, repeat=2):
        if score := tournament.score(player, opponent):
            rating = tournament.ratings[player]
            rows.append(
                {
                    "player": tournament.entrants[player].label,
                    "opponent": tournament.entrants[opponent].label,
                    "seeds": rounds,
                    "games": rounds * games,
                    "score": score.value,
                    "low": score.low,
                    "high": score.high,
                    "rating": rating.value,
                    "rating_low": rating.low,
                    "rating_high": rating.high,
                }
            )
    return rows


def as_csv(tournament: Tournament) -> bytes:
    rows = rows_of(tournament)
    return to_csv(list(rows[0]), rows)


def best_trial(results: Results) -> tuple[Trial, str]:
    """The best seed of the leading arm, and what that was judged by."""
    if tournament := results.tournament:
        own = next(index for index in tournament.order if tournament.entrants[index].is_own)
        arm = next(arm for arm in results.plan.arms if arm.id == tournament.entrants[own].arm)
        return Trial(arm, tournament.best_seed(own)), "its tournament"
    measure = results.plan.measures[results.plan.compare.measures[0]]
    if not (standings := Summary(results, results.plan.compare).standings):
        raise BadInput(f"{results.folder.name} has no finished trial with a {measure.title} yet.")
    values = {t: r.value(measure.name) for t, r in results.finished(standings[0].arm).items()}
    valued = [trial for trial, value in values.items() if value is not None]
    return (max if measure.more_is_better else min)(valued, key=values.__getitem__), measure.title

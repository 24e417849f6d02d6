"""A sweep's answer in a few sentences."""

import math
from collections import Counter

from dqn_dynamic.analysis.verdicts import Estimate, Verdict
from dqn_dynamic.component import Measure
from dqn_dynamic.config.overrides import key_of
from dqn_dynamic.config.plan import Arm, Plan, counted
from dqn_dynamic.config.question import Question
from dqn_dynamic.errors import quoted
from dqn_dynamic.report.summary import Summary, unseen_percent
from dqn_dynamic.report.tables import Number, difference, scale_of, text
from dqn_dynamic.settings import show
from dqn_dynamic.store.ledger import Ledger
from dqn_dynamic.store.results import Comparison, Results

_MOST_NAMES = 4
_PHRASES = {
    Verdict.BETTER: "better than",
    Verdict.WORSE: "worse than",
    Verdict.EQUIVALENT: "equivalent to",
    Verdict.UNDECIDED: "undecided against",
}


def interval(estimate: Estimate, measure: Measure, unit: bool = True) -> str:
    """The difference with its interval, such as `+1.02 [+0.71, +1.33] points`."""
    return text(difference(estimate, measure, unit))


def amount(value: float, measure: Measure) -> str:
    """A margin or a precision, such as `1 point`."""
    scale, unit = scale_of(measure)
    if math.isclose(scale * value, 1):
        unit = unit.removesuffix("s")
    return f"{scale * value:g} {unit}".strip()


def trials_finished(results: Results) -> str:
    """How far the sweep is, such as `12 of 40 trials finished`."""
    finished = len(results.finished())
    if _adds_seeds(results):
        return f"{counted(finished, 'trial')} finished, and more seeds will follow"
    return f"{finished:,} of {len(results.trials()):,} trials finished"


def trials_spent(ledger: Ledger) -> str:
    """How far the searches are, such as `12 of 120 search trials done`."""
    budget = ledger.tuning.budget * sum(arm.has_ranges for arm in ledger.arms)
    return f"{sum(arm.spent for arm in ledger.arms):,} of {budget:,} search trials done"


def answer(summary: Summary) -> str:
    """The paragraph that opens the report."""
    results = summary.results
    if results.is_tuning:
        spent = f": {trials_spent(results.ledger)}" if results.ledger else ""
        return f"The search is unfinished{spent}. Nothing has been judged."
    sentences = [
        _leader(summary),
        verdicts(results, summary.question, summary.comparisons),
        _what_is_left(summary),
        failures(results, summary.question),
        _tuned_values(summary),
        _strongest_player(results),
    ]
    return " ".join(filter(None, sentences))


def verdicts(results: Results, question: Question, comparisons: list[Comparison]) -> str:
    """Every comparison's verdict, and the share of collapses that the good ones leave open."""
    clauses = []
    for measure in (results.plan.measures[name] for name in question.measures):
        for verdict, phrase in _PHRASES.items():
            alike = [
                c for c in comparisons if c.measure == measure and c.estimate.verdict is verdict
            ]
            if not alike:
                continue
            arms = _listed([_name(results, comparison.arm) for comparison in alike], "arm")
            clause = f"{arms} {_is(len(alike))} {phrase} {_references(results, alike)}"
            if len(question.measures) > 1:
                clause += f" in {measure.title}"
            if verdict is Verdict.EQUIVALENT:
                clause += f" (within {amount(question.margin(measure), measure)})"
            clauses.append(clause)
    sentences = f"{'; '.join(clauses)}." if clauses else ""
    if good := [c.estimate for c in comparisons if c.estimate.verdict.is_good]:
        share = text(unseen_percent(min(good, key=lambda estimate: estimate.seeds)))
        sentences += f" A collapse on up to {share} of seeds could have gone unseen."
    return sentences


def _leader(summary: Summary) -> str:
    results = summary.results
    measure = summary.asked[0]
    if not summary.standings:
        return f"No arm has a {measure.title}." if results.finished() else "No trial has finished."
    first, *others = summary.standings
    if first.relation == "has failures":
        return "No arm leads, since each that has results also has failures."
    name = _name(results, first.arm)
    value = text(Number(first.mean.value, first.mean.digits))
    if len(results.plan.arms) == 1:
        seeds = counted(first.seeds, "seed")
        return f"{name} has a {measure.title} of {value} over {seeds}, and nothing is compared."
    lead = f"{name} leads{' so far' if results.missing() else ''} in {measure.title} ({value})"
    if any(s.relation == "stopped early" and not s.is_behind for s in others):
        lead += " among the arms that did not stop early"
    if close := [_name(results, s.arm) for s in others if s.relation == "not separated"]:
        return f"{lead}, but {_listed(close, 'other arm')} cannot be separated from it."
    is_clear = sum(s.is_behind for s in others) == len(results.plan.arms) - 1
    return f"{lead}, clear of every other arm." if is_clear else f"{lead}."


def failures(results: Results, question: Question) -> str:
    """Trials that failed, and those that finished without a value of a measure in question."""
    faults = Counter((trial.arm, "failed") for trial in results.failed())
    for arm in results.plan.arms:
        for measure in (results.plan.measures[name] for name in question.measures):
            if count := len(results.finished(arm)) - len(results.values(arm, measure.name)):
                faults[arm, f"has no {measure.title}"] = count
    if len(faults) > _MOST_NAMES:
        arms = counted(len({arm for arm, _ in faults}), "arm")
        return f"{faults.total():,} trials of {arms} failed or lack a value."
    clauses = [
        f"{_name(results, arm)} {fault} on {count} of {counted(len(results.seeds(arm)), 'seed')}"
        for (arm, fault), count in faults.items()
    ]
    return f"{'; '.join(clauses)}." if clauses else ""


def _what_is_left(summary: Summary) -> str:
    results = summary.results
    if _adds_seeds(results):
        return f"More seeds will follow, to about {results.expected_seeds():,} for each arm."
    if missing := len(results.missing()):
        return f"{missing:,} of {len(results.trials()):,} trials {_is(missing)} unfinished."
    if summary.question != results.plan.compare or not (unsettled := results.unsettled()):
        return ""
    seeds = counted(max(comparison.estimate.seeds for comparison in unsettled), "seed")
    if not results.plan.max_seeds:
        return f"That is after {seeds}. With --settle, seeds are added until it is decided."
    if all(comparison.estimate.is_precise for comparison in unsettled):
        return f"--settle gave up at its limit of {seeds}."
    return f"--settle gave up at its limit of {seeds}, short of the precision asked for."


def _tuned_values(summary: Summary) -> str:
    """The winners of the searches, from the leading arm's down."""
    if not (ledger := summary.results.ledger):
        return ""
    ranks = {summary.label(standing.arm): rank for rank, standing in enumerate(summary.standings)}
    tuned = [arm for arm in ledger.arms if arm.winning_values]
    tuned.sort(key=lambda arm: ranks.get(arm.label, len(ranks)))
    clauses = [
        ", ".join(f"{key}={show(value)}" for key, value in arm.winning_values.items())
        + f" for {quoted(arm.label)}"
        for arm in tuned
    ]
    if len(clauses) > _MOST_NAMES:
        clauses[1:] = [f"and settings for {len(clauses) - 1} other arms"]
    sentences = [f"Tuning chose {'; '.join(clauses)}."] if clauses else []
    sentences.append(_changes_since_the_search(summary.plan, ledger))
    for arm_id, count in Counter(arm.ends_as for arm in ledger.arms).items():
        if arm_id and count > 1:
            names = _listed([quoted(a.label) for a in ledger.arms if a.ends_as == arm_id], "arm")
            sentences.append(f"{names} now have the same settings, and run as one arm.")
    return " ".join(filter(None, sentences))


def _changes_since_the_search(plan: Plan, ledger: Ledger) -> str:
    has_same_arms = {arm.id for arm in plan.arms} <= {arm.ends_as for arm in ledger.arms}
    is_current = has_same_arms and ledger.measure == plan.compare.measures[0]
    if is_current or not (plan.recipe and plan.recipe.winners):
        return ""
    typed = [o for o in plan.recipe.overrides if o not in ledger.overrides and key_of(o) != "seed"]
    change = f"you set {' '.join(typed)}" if typed else "the code changed"
    return f"That search ran before {change}. To search again, run `tune` on this folder."


def _strongest_player(results: Results) -> str:
    if not (tournament := results.tournament):
        return ""
    first, second = (quoted(tournament.entrants[player].label) for player in tournament.order[:2])
    best, next_best = (tournament.ratings[player] for player in tournament.order[:2])
    rating = text(Number(best.value, 0, is_signed=True))
    sentence = f"The strongest player of the tournament is {first} ({rating} Elo)"
    if best.low > next_best.high:
        return f"{sentence}."
    return f"{sentence}, though its interval overlaps that of {second}."


def _adds_seeds(results: Results) -> bool:
    """Whether `--settle` is expected to want more seeds than those that count so far."""
    if not results.is_settling or results.expected_seeds() == len(results.plan.seeds):
        return False
    running = [arm for arm in results.plan.arms if arm not in results.stopped_early]
    return any(results.seeds(arm) != results.plan.possible_seeds for arm in running)


def _references(results: Results, comparisons: list[Comparison]) -> str:
    references = {comparison.reference for comparison in comparisons}
    if len(references) == 1:
        return _name(results, references.pop())
    series = {results.panels.series(arm) for arm in references}
    return f"{series.pop()} at the same settings" if len(series) == 1 else "their references"


def _name(results: Results, arm: Arm) -> str:
    return quoted(results.plan.label(arm))


def _is(count: int) -> str:
    return "is" if count == 1 else "are"


def _listed(names: list[str], noun: str) -> str:
    if len(names) > _MOST_NAMES:
        return counted(len(names), noun)
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

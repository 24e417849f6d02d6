"""A sweep's answer in two or three sentences."""

import math
import unicodedata
from collections import Counter

from dqn_dynamic.analysis.verdicts import Estimate, Verdict
from dqn_dynamic.component import Measure
from dqn_dynamic.config.plan import Arm, counted
from dqn_dynamic.config.question import Question
from dqn_dynamic.report.ranking import Standing
from dqn_dynamic.store.results import Comparison, Results

_MOST_NAMES = 4


def text_width(text: str) -> int:
    """In letters, of which Japanese ones take two."""
    return sum(1 + (unicodedata.east_asian_width(letter) in ("W", "F")) for letter in text)


def scale_of(measure: Measure) -> tuple[int, str]:
    return (100, "points") if measure.is_rate else (1, "")


def interval(estimate: Estimate, measure: Measure, unit: bool = True) -> str:
    """Such as `+1.0 [+0.7, +1.3] points`, with the digits that it takes to bear out the verdict."""
    if not estimate.seeds:
        return "-"
    scale, name = scale_of(measure)
    numbers = [scale * each for each in (estimate.difference, estimate.low, estimate.high)]
    digits = 2 if measure.is_rate else (measure.digits or 0) + 1
    edges = (0, scale * estimate.margin)
    while digits < 8 and any(
        0 < abs(abs(x) - e) < 10**-digits / 2 for x in numbers[1:] for e in edges
    ):
        digits += 1
    mean, low, high = (f"{x:+,.{digits}f}".replace("inf", "∞") for x in numbers)
    return f"{mean} [{low}, {high}]" + f" {name}" * bool(name and unit)


def margin_of(question: Question, measure: Measure) -> str:
    scale, name = scale_of(measure)
    margin = scale * question.margin(measure)
    return f"{margin:g} {name[: -1 if math.isclose(margin, 1) else None]}".strip()


def answer(
    results: Results, question: Question, comparisons: list[Comparison], standings: list[Standing]
) -> list[str]:
    if results.is_tuning:
        return ["The arms are still being tuned, and nothing has been judged."]
    sentences = [
        _lead(results, results.plan.measures[question.measures[0]], standings),
        verdicts(results, question, comparisons),
        _still_open(results, question, comparisons),
    ]
    return [sentence for sentence in sentences if sentence]


def _lead(results: Results, measure: Measure, standings: list[Standing]) -> str:
    if not standings:
        return (
            "No trial has finished." if not results.finished() else f"No arm has a {measure.title}."
        )
    first, *others = standings
    if first.failed:
        return "No arm leads, since each that has results also has failures."
    name, value = _name(results, first.arm), f"{first.mean:.{measure.digits or 0}f}"
    if len(results.plan.arms) == 1:
        seeds = counted(len(results.finished()), "seed")
        return f"{name} has a {measure.title} of {value} over {seeds}, and nothing is compared."
    text = f"{name} leads{' so far' * bool(results.missing())} in {measure.title} ({value})"
    if close := [_name(results, s.arm) for s in others if not s.is_behind and not s.failed]:
        return f"{text}, but {_listed(close, 'other arm')} cannot be separated from it."
    is_clear = len(standings) == len(results.plan.arms) and all(s.is_behind for s in others)
    return f"{text}, clear of every other arm." if is_clear else f"{text}."


def verdicts(results: Results, question: Question, comparisons: list[Comparison]) -> str:
    clauses = []
    for measure in (results.plan.measures[name] for name in question.measures):
        parts = []
        for verdict in (Verdict.BETTER, Verdict.WORSE, Verdict.EQUIVALENT):
            found = [
                c for c in comparisons if (c.measure, c.estimate.verdict) == (measure, verdict)
            ]
            if names := [_name(results, each.arm) for each in found]:
                within = f" (within {margin_of(question, measure)})" * (
                    verdict is Verdict.EQUIVALENT
                )
                parts.append(f"{_listed(names, 'arm')} {_is(len(names))} {verdict}{within}")
        if parts:
            scope = f" in {measure.title}" * (len(question.measures) > 1)
            clauses.append(", and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]])) + scope)
    if not clauses:
        return ""
    references = {each.reference for each in comparisons}
    series = {results.panels.series(arm) for arm in references}
    against = f"{min(series)} at the same settings" if len(series) == 1 else "their references"
    if len(references) == 1:
        against = _name(results, references.pop())
    return f"Against {against}, {'; '.join(clauses)}."


def _still_open(results: Results, question: Question, comparisons: list[Comparison]) -> str:
    plan, clauses = results.plan, []
    failures = Counter(trial.arm for trial in results.failed())
    if len(failures) > _MOST_NAMES:
        clauses.append(f"{failures.total():,} trials of {len(failures):,} arms failed")
    else:
        clauses += [
            f"{_name(results, arm)} failed on {count} of {counted(len(results.seeds(arm)), 'seed')}"
            for arm, count in failures.items()
        ]
    if missing := results.missing():
        clauses.append(
            f"{len(missing):,} of {len(results.trials()):,} trials {_is(len(missing))} unfinished"
        )
    undecided = [
        each
        for each in comparisons
        if each.estimate.verdict is Verdict.UNDECIDED
        and not {each.arm, each.reference} & failures.keys()
    ]
    if undecided:
        seeds = counted(max(each.estimate.seeds for each in undecided), "seed")
        text = f"{len(undecided):,} of {counted(len(comparisons), 'comparison')}"
        text += f" {_is(len(undecided))} undecided"
        if question == plan.compare and not missing:
            text += (
                f" at the limit of {seeds}"
                if plan.max_seeds
                else f" at {seeds} (--settle adds more)"
            )
        clauses.append(text)
    return (
        f"{'; '.join(clauses)}."
        if clauses
        else "Every declared comparison is decided." * bool(comparisons)
    )


def _name(results: Results, arm: Arm) -> str:
    label = results.plan.label(arm)
    return f"“{label}”" if "," in label else label


def _is(count: int) -> str:
    return "is" if count == 1 else "are"


def _listed(names: list[str], noun: str) -> str:
    if len(names) > _MOST_NAMES:
        return counted(len(names), noun)
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

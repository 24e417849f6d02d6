"""The comparisons in plain sentences."""

from itertools import groupby

from dqn_dynamic.report.comparisons import Comparison
from dqn_dynamic.report.statistics import MOST_SEEDS, seeds_needed
from dqn_dynamic.report.study import Study


def findings(study: Study, comparisons: list[Comparison]) -> list[str]:
    if not study.samples:
        return ["No trial has finished yet."]
    if not comparisons:
        return [
            f"{sample.label} won {sample.measure('final_win_rate').mean():.1%} of its final games "
            f"against a random mover, over {_seeds(len(sample.seeds))}."
            for sample in study.samples
        ] + ["No two arms share a finished seed and all other settings, so nothing is compared."]
    pairs = groupby(comparisons, lambda each: (each.reference.arm.id, each.sample.arm.id))
    groups = [list(group) for _, group in pairs]
    groups.sort(key=lambda group: not any(each.differs for each in group))
    return [_sentence(group, len(comparisons)) for group in groups]


def _sentence(group: list[Comparison], tests: int) -> str:
    first = group[0]
    name, reference = first.sample.series, first.reference.series
    seeds = len(first.test.differences)
    where = f"With {first.where}: " if first.where else ""
    if not any(each.test.differences.any() for each in group):
        return f"{where}{name} gave exactly the results of {reference}, on {_seeds(seeds)}."
    if seeds < 2:
        gap = f"{first.estimate()} in {first.measure.title}"
        return (
            f"{where}{name} is {gap} from {reference}, but one seed cannot tell that from chance."
        )
    clauses = []
    for verdict, is_better in (("better", True), ("worse", False)):
        found = [
            f"{each.measure.title} ({each.estimate()})"
            for each in group
            if each.differs and ((each.test.mean > 0) == each.measure.more_is_better) == is_better
        ]
        if found:
            clauses.append(f"{verdict} than {reference} in {_listed(found)}")
    undecided = [each for each in group if not each.differs]
    text = f"{name} is {', and '.join(clauses)}." if clauses else ""
    if undecided:
        subject, scope = ("It", f" in {_listed([each.measure.title for each in undecided], 'or')}")
        if not clauses:
            subject, scope = name, " on any measure"
        closest = min(undecided, key=lambda each: each.test.p)
        needed = seeds_needed(closest.test, tests)
        cost = f"about {needed:,}" if needed else f"more than {MOST_SEEDS:,}"
        text += (
            f" {subject} cannot be told apart from {reference}{scope} at {_seeds(seeds)}. Settling "
            f"the gap in {closest.measure.title} ({closest.estimate()}) would take {cost} seeds."
        )
    return where + text.strip()


def _seeds(count: int) -> str:
    return f"{count} seed{'' if count == 1 else 's'}"


def _listed(items: list[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))

"""The arms of one sweep against their counterparts in another."""

from dqn_dynamic.config.plan import NAMED_AXES, Arm, differences
from dqn_dynamic.config.question import Question
from dqn_dynamic.errors import BadInput
from dqn_dynamic.report.ranking import mean_of
from dqn_dynamic.settings import show
from dqn_dynamic.store.results import Comparison, Results, compare_pairs
from dqn_dynamic.store.table import Row, comparison_row

_MOST_PAIRS = 10_000


def side_by_side(first: Results, second: Results, question: Question) -> list[Comparison]:
    """The second's arms, with the first's as their references."""
    if not set(first.plan.possible_seeds) & set(second.plan.possible_seeds):
        raise BadInput(f"{_both(first, second)} share no seed, and comparisons pair by seed.")
    if lacking := set(question.measures) - second.plan.measures.keys():
        raise BadInput(f"{second.folder.name} has no measure {min(lacking)}.")
    return compare_pairs(second, first, _counterparts(first, second), question)


def row_of(first: Results, second: Results, each: Comparison) -> Row:
    """As in comparisons.csv, with both means and what differs."""
    theirs, ours = differences([each.reference, each.arm])
    changes = [f"{k}: {theirs.get(k, '-')} → {ours.get(k, '-')}" for k in theirs | ours]
    if (
        not changes
        and each.reference.code != each.arm.code
        and each.reference.code
        and each.arm.code
    ):
        changes = [f"code: {each.reference.code} → {each.arm.code}"]
    return comparison_row(each, second.plan.label(each.arm), first.plan.label(each.reference)) | {
        "arm_mean": mean_of(second, each.arm, each.measure.name)[0],
        "reference_mean": mean_of(first, each.reference, each.measure.name)[0],
        "changes": "; ".join(changes),
    }


def _counterparts(first: Results, second: Results) -> list[tuple[Arm, Arm]]:
    """Arms match on each axis of either sweep on which the two have a value in common."""

    def values(results: Results, key: str) -> set[str]:
        return {show(arm.settings[key]) for arm in results.plan.arms if key in arm.settings}

    varying = first.plan.varying, second.plan.varying
    keys = [
        key
        for key in dict.fromkeys([*varying[0], *varying[1]])
        if values(first, key) & values(second, key)
        and (key in NAMED_AXES or all(key in each for each in varying))
    ]
    pairs = [
        (arm, reference)
        for arm in second.plan.arms
        for reference in first.plan.arms
        if all(
            arm.settings[k] == reference.settings[k]
            for k in keys
            if k in arm.settings and k in reference.settings
        )
    ]
    if not 0 < len(pairs) <= _MOST_PAIRS:
        raise BadInput(f"{_both(first, second)} have no arms that correspond to each other.")
    return pairs


def _both(first: Results, second: Results) -> str:
    return f"{first.folder.name} and {second.folder.name}"

"""The arms of one sweep against their counterparts in another."""

from collections import defaultdict

from dqn_dynamic.config.plan import NAMED_AXES, Arm, differences
from dqn_dynamic.config.question import Question
from dqn_dynamic.errors import BadInput
from dqn_dynamic.settings import show
from dqn_dynamic.store.results import Comparison, Results, compare_pairs
from dqn_dynamic.store.table import Row, comparison_row

_MOST_PAIRS = 10_000


def side_by_side(first: Results, second: Results, question: Question) -> list[Comparison]:
    """Compares the second sweep's arms with the first's, which are the references."""
    both = f"{first.folder.name} and {second.folder.name}"
    if not set(first.plan.possible_seeds) & set(second.plan.possible_seeds):
        raise BadInput(f"{both} share no seed, and comparisons pair by seed.")
    if lacking := set(question.measures) - second.plan.measures.keys():
        raise BadInput(f"{second.folder.name} has no measure {min(lacking)}.")
    if not 0 < len(pairs := _counterparts(first, second)) <= _MOST_PAIRS:
        raise BadInput(f"{both} have no arms that correspond to each other.")
    return compare_pairs(second, first, pairs, question)


def row_of(first: Results, second: Results, comparison: Comparison) -> Row:
    """The comparison as in comparisons.csv, with what differs between its arms."""
    labels = second.plan.label(comparison.arm), first.plan.label(comparison.reference)
    changes = _changes(comparison.reference, comparison.arm)
    return comparison_row(comparison, *labels) | {"changes": "; ".join(changes)}


def _changes(before: Arm, after: Arm) -> list[str]:
    """The settings, the training code and the scoring code that differ."""
    old, new = differences([before, after])
    changes = [f"{key}: {old.get(key, '-')} → {new.get(key, '-')}" for key in old | new]

    def code_only_in(arm: Arm, other: Arm) -> str:
        # Another learner or game has other code, and is named among the settings already.
        replaced = {arm.config.learner, arm.config.game} - {other.config.learner, other.config.game}
        parts = [part for part in arm.code.split() if part not in other.code.split()]
        return " ".join(part for part in parts if part.partition("@")[0] not in replaced)

    removed = code_only_in(before, after)
    added = code_only_in(after, before)
    if (removed or added) and before.code and after.code:  # Version 0.1.0 did not store it.
        changes.append(f"training code: {removed or '-'} → {added or '-'}")
    edited = defaultdict(list)
    for name, old_hash in before.config.own.scoring.items():
        if (new_hash := after.config.own.scoring.get(name, old_hash)) != old_hash:
            edited[f"{old_hash} → {new_hash}"].append(name)
    return changes + [f"code of {', '.join(names)}: {edit}" for edit, names in edited.items()]


def _counterparts(first: Results, second: Results) -> list[tuple[Arm, Arm]]:
    """Arms match on each axis of either sweep on which the two have a value in common."""

    def values(results: Results, key: str) -> set[str]:
        return {show(arm.settings[key]) for arm in results.plan.arms if key in arm.settings}

    first_axes = set(first.plan.varying)
    second_axes = set(second.plan.varying)
    axes = (first_axes & second_axes) | (first_axes | second_axes).intersection(NAMED_AXES)
    keys = {key for key in axes if values(first, key) & values(second, key)}
    return [
        (arm, reference)
        for arm in second.plan.arms
        for reference in first.plan.arms
        if all(
            arm.settings[key] == reference.settings[key]
            for key in keys & arm.settings.keys() & reference.settings.keys()
        )
    ]

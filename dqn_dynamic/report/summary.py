"""The ranking and the tables that answer one question, within a sweep or between two."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dqn_dynamic.analysis.importance import stable_shares
from dqn_dynamic.analysis.intervals import mean_and_margin
from dqn_dynamic.analysis.verdicts import Estimate, Verdict
from dqn_dynamic.component import Measure
from dqn_dynamic.config.plan import NAMED_AXES, Arm, counted, differences, seed_ranges
from dqn_dynamic.config.question import Question
from dqn_dynamic.errors import BadInput
from dqn_dynamic.report.tables import Cell, Number, Table, difference
from dqn_dynamic.settings import show
from dqn_dynamic.store.ledger import Ledger, gain
from dqn_dynamic.store.results import Comparison, Results, compare_pairs
from dqn_dynamic.store.table import Row, comparison_row, to_csv

# Komatsu and Yamauchi's Table 1: seconds, and the share of nominees accepted.
_PAPER = {
    "baseline": (622.4, None),
    "p1": (648.8, None),
    "p2": (623.0, 0.014),
    "p1+p2": (639.0, 0.011),
}
_AS_IN_THE_PAPER = {
    "game": "reversi",
    "learner": "dynamic",
    "soinn.max_nodes": 256,
    "q.afterstates": False,
    "sparsity.l1": 0,
    "sparsity.group_lasso": 0,
    "soinn.freeze_after": 0,
    "task.opponent": "self",
    "deletion.heir": "cosine",
    "deletion.nominee": "weakest",
    "deletion.p2_zero_weights": "ordinary",
}
_MOST_PAIRS = 10_000


class Standing(NamedTuple):
    """An arm's row in the ranking."""

    arm: Arm
    relation: str  # to the leader
    seeds: int
    mean: Number
    is_behind: bool  # by a difference that holds, whatever its relation is called


def mean_of(values: Collection[float], measure: Measure) -> Number:
    """The mean of a measure's values, with half its 95% interval."""
    if not values:
        return Number(None, 0)
    mean, margin = map(float, mean_and_margin(np.array(list(values))))
    return Number(mean, measure.digits, None if math.isnan(margin) else margin)


def unseen_percent(estimate: Estimate) -> Number:
    """The share of collapsing seeds that a good verdict has not ruled out, rounded up."""
    share = estimate.unseen_share
    return Number(share and math.ceil(100 * share), 0, unit="%")


class Summary:
    """What `results` say about `question`."""

    def __init__(self, results: Results, question: Question) -> None:
        self.results = results
        self.question = question
        self.plan = results.plan
        self.label = results.plan.label
        self.asked = [self.plan.measures[name] for name in question.measures]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The question's comparisons, pair by pair."""
        if self.question == self.plan.compare or self.results.is_tuning:
            return self.results.comparisons()
        pairs = self.results.panels.pairs(self.question.reference)
        return compare_pairs(self.results, self.results, pairs, self.question)

    @cached_property
    def standings(self) -> list[Standing]:
        """The arms by their means on the first measure, over the seeds that they share.

        Arms that stopped early or have failures come last, with the seeds that they have.
        """
        results = self.results
        measure = self.asked[0]
        values = {arm: results.values(arm, measure.name) for arm in self.plan.arms}
        values = {arm: by_seed for arm, by_seed in values.items() if by_seed}
        failed = {arm for arm in values if results.series(arm, measure.name, []).has_failed}
        apart = dict.fromkeys(results.stopped_early, "stopped early")
        apart |= dict.fromkeys(failed, "has failures")
        together = values.keys() - apart.keys()
        shared = set(self.plan.possible_seeds).intersection(*(values[arm] for arm in together))
        if shared:
            values |= {arm: {s: values[arm][s] for s in sorted(shared)} for arm in together}
        means = {arm: mean_of(by_seed.values(), measure) for arm, by_seed in values.items()}
        sign = -1 if measure.more_is_better else 1
        arms = sorted(means, key=lambda a: (a in failed, a in apart, sign * (means[a].value or 0)))
        behind = self._behind(arms[0]) if arms else set()
        standings = []
        relation = "leads"
        for arm in arms:
            if arm in behind:
                relation = "behind"
            shown = apart.get(arm, relation)
            standings.append(Standing(arm, shown, len(values[arm]), means[arm], arm in behind))
            relation = "lower" if relation in ("behind", "lower") else "not separated"
        return standings

    @cached_property
    def measures(self) -> list[Measure]:
        """The measures of the tables: the question's, then the rates, then all else with values."""
        summaries = [result.summary for result in self.results.finished().values()]
        valued = {name for values in summaries for name in values if values[name] is not None}
        if not any(arm.config.prototype_inputs() for arm in self.plan.arms):
            valued.discard("mean_nodes")  # Version 0.1.0 stored a 0 there.
        others = [m for m in self.plan.measures.values() if m.name in valued and m.is_always_shown]
        others.sort(key=lambda measure: (not measure.is_rate, measure.name == "train_seconds"))
        return list(dict.fromkeys([*self.asked, *others]))

    def mean(self, arm: Arm, measure: str) -> Number:
        """The measure's mean over the arm's finished seeds."""
        return mean_of(self.results.values(arm, measure).values(), self.plan.measures[measure])

    def short_reference(self, comparison: Comparison) -> str:
        """The reference's label, without the settings that it shares with the arm."""
        ours = comparison.arm.settings
        theirs = comparison.reference.settings
        keys = [key for key in self.plan.varying if ours.get(key) != theirs.get(key)]
        return self.label(comparison.reference, keys) or self.label(comparison.reference)

    def ranking(self) -> Table:
        """The standings, with each arm's relation to the leader."""
        rows = [[self.label(s.arm), s.relation, s.seeds, s.mean] for s in self.standings]
        return Table(["arm", "against the leader", "seeds", self.asked[0].title], rows, 2)

    def means(self, arms: list[Arm] | None = None, by_axis: bool = False) -> Table:
        """Every measure of the `arms` that have results. `by_axis` gives each axis a column."""
        has_failures = bool(self.results.failed())
        rows = []
        for arm in self.plan.arms if arms is None else arms:
            counts = [len(self.results.finished(arm))]
            if has_failures:
                counts.append(len(self.results.failed(arm)))
            if any(counts):
                means = [self.mean(arm, measure.name) for measure in self.measures]
                rows.append([*self._names(arm, by_axis).values(), *counts, *means])
        names = list(self._names(self.plan.arms[0], by_axis))
        counters = ["seeds", "failed"] if has_failures else ["seeds"]
        return Table([*names, *counters, *(m.title for m in self.measures)], rows, len(names))

    def means_csv(self) -> bytes:
        """The means of every arm, unrounded."""
        rows = []
        for arm in self.plan.arms:
            row: Row = {"arm": self.label(arm), "seeds": len(self.results.finished(arm))}
            for name in self.plan.measures:
                mean = self.mean(arm, name)
                row |= {name: mean.value, f"{name}_margin95": mean.margin}
            rows.append(row | {"failed": len(self.results.failed(arm))})
        return to_csv(list(rows[0]), rows)

    def verdicts(self, by_axis: bool = False) -> Table:
        """The comparisons, each with both arms' means over the seeds that it took.

        `by_axis` gives each axis a column, and leaves those means out to make room.
        """
        is_in_points = all(measure.is_rate for measure in self.asked)
        has_several = len(self.asked) > 1
        texts = list(self._names(self.plan.arms[0], by_axis))
        texts += ["measure", "verdict", "against"] if has_several else ["verdict", "against"]
        numbers = ["difference (points)" if is_in_points else "difference", "seeds"]
        if not by_axis:
            numbers += ["mean" if has_several else self.asked[0].title, "reference mean"]
        rows = []
        for comparison in self.comparisons:
            arm, _, measure, estimate = comparison
            row: list[Cell] = [*self._names(arm, by_axis).values()]
            if has_several:
                row.append(measure.title)
            row += [str(estimate.verdict), self.short_reference(comparison)]
            row += [difference(estimate, measure, not is_in_points), estimate.seeds]
            if not by_axis:
                row += paired_means(comparison)
            rows.append([*row, unseen_percent(estimate)])
        return Table([*texts, *numbers, "unseen"], rows, len(texts))

    def exploratory(self) -> Table:
        """The same pairs on the rates that the question leaves out."""
        rates = [m for m in self.measures if m.is_rate and m not in self.asked]
        question = replace(self.question, measures=[measure.name for measure in rates])
        pairs = list(dict.fromkeys((c.arm, c.reference) for c in self.comparisons))
        cells = defaultdict(list)
        for c in compare_pairs(self.results, self.results, pairs, question, len(self.comparisons)):
            cells[c.arm, c.reference].append(difference(c.estimate, c.measure))
        rows = [[*map(self.label, pair), *cells[pair]] for pair in cells]
        return Table(["arm", "reference", *(measure.title for measure in rates)], rows, 2)

    def beside_the_paper(self) -> Table | None:
        """If the sweep is the paper's experiment. Its hardware is unknown, hence the ratios."""
        arms = {self.label(arm): arm for arm in self.plan.arms if self.results.finished(arm)}
        if not {"baseline"} < arms.keys() <= _PAPER.keys():
            return None
        baseline_seconds = self.mean(arms["baseline"], "train_seconds").value or math.inf
        rows = []
        for name, arm in arms.items():
            switches = {"variant": name, "p1": "p1" in name, "p2": "p2" in name}
            expected = arms["baseline"].settings | _AS_IN_THE_PAPER | switches
            if any(arm.settings.get(key, value) != value for key, value in expected.items()):
                return None
            seconds = self.mean(arm, "train_seconds").value or 0
            their_seconds, their_share = _PAPER[name]
            ours = [Number(seconds, 2), Number(seconds / baseline_seconds, 3)]
            theirs = [Number(their_seconds, 1), Number(their_seconds / _PAPER["baseline"][0], 3)]
            shares = [Number(self.mean(arm, "p2_acceptance").value, 3), Number(their_share, 3)]
            rows.append([name, *ours, *theirs, *shares])
        times = ["our seconds", "ratio", "paper's seconds", "ratio"]
        return Table(["variant", *times, "p2 accepted, ours", "p2 accepted, paper"], rows)

    def settings(self) -> tuple[Table, Table]:
        """The settings in which the arms differ, and those that they share."""
        rows = [
            {"arm": self.label(arm), "seed": seed_ranges(self.results.seeds(arm))} | values
            for arm, values in zip(self.plan.arms, differences(self.plan.arms), strict=True)
        ]
        shared = {k: show(v) for arm in self.plan.arms for k, v in arm.settings.items()}
        shared.pop("variant", None)
        if len({row["seed"] for row in rows}) == 1:
            shared = {"seed": rows[0]["seed"]} | shared
            rows = [{k: v for k, v in row.items() if k != "seed"} for row in rows]
        keys = list(dict.fromkeys(key for row in rows for key in row))
        return (
            Table(keys, [[row.get(key, "") for key in keys] for row in rows], len(keys)),
            Table(["setting", "value"], [[k, v] for k, v in shared.items() if k not in keys], 2),
        )

    def provenance(self) -> Table:
        """The code and the machines that the trials ran on."""
        values = defaultdict(set)
        for result in self.results.finished().values():
            for key in result.provenance.keys() - {"host"}:
                values[key].add(str(result.provenance[key]))
        rows = [[key, ", ".join(sorted(values[key]))] for key in sorted(values)]
        return Table(["part", "used"], rows, 2)

    def edges(self) -> list[str]:
        """A line for each tuned value at an end of its range, unless failures advise otherwise."""
        if not (ledger := self.results.ledger):
            return []
        failed = {self.label(trial.arm) for trial in self.results.failed()}
        return [line for a in ledger.arms if a.label not in failed for line in ledger.edges(a)]

    def missing(self) -> list[str]:
        """A line for each arm that has unfinished seeds."""
        lines = []
        for arm in self.plan.arms:
            if seeds := [trial.seed for trial in self.results.missing(arm)]:
                noun = "seeds" if len(seeds) > 1 else "seed"
                lines.append(f"{self.label(arm)}: {noun} {seed_ranges(seeds)}")
        return lines

    def failures(self) -> list[str]:
        """For each arm and kind of cause: how many, which seeds, and the first one's reason."""
        groups: dict[tuple[Arm, object], dict[int, str]] = defaultdict(dict)
        for trial, failure in self.results.failed().items():
            groups[trial.arm, failure.diverged or failure.reason][trial.seed] = failure.reason
        return [
            f"{self.label(arm)}: {len(reasons)} of {counted(len(self.results.seeds(arm)), 'seed')} "
            f"({seed_ranges(list(reasons))}). Seed {min(reasons)}: {reasons[min(reasons)]}"
            for (arm, _), reasons in groups.items()
        ]

    def _behind(self, leader: Arm) -> set[Arm]:
        """The arms that the leader is clear of, by a declared verdict wherever there is one."""
        declared = [c for c in self.comparisons if c.measure == self.asked[0]]
        declared = [c for c in declared if leader in (c.arm, c.reference)]
        judged = {arm for comparison in declared for arm in (comparison.arm, comparison.reference)}
        pairs = [(leader, arm) for arm in self.plan.arms if arm != leader and arm not in judged]
        # The leader is picked by looking, so the error is shared among all pairs of arms.
        family = math.comb(len(self.plan.arms), 2)
        question = replace(self.question, measures=self.question.measures[:1])
        behind = set()
        for c in declared + compare_pairs(self.results, self.results, pairs, question, family):
            if c.estimate.verdict is (Verdict.BETTER if c.arm == leader else Verdict.WORSE):
                behind.add(c.reference if c.arm == leader else c.arm)
        return behind

    def _names(self, arm: Arm, by_axis: bool) -> dict[str, str]:
        """The cells that name an arm, by their columns' titles."""
        if by_axis and self.plan.varying:
            return {key: show(arm.settings.get(key, "")) for key in self.plan.varying}
        return {"arm": self.label(arm)}


def paired_means(comparison: Comparison) -> list[Number]:
    """The arm's mean and the reference's, over the seeds of their difference."""
    estimate = comparison.estimate
    digits = comparison.measure.digits + 1
    means = estimate.arm_mean, estimate.reference_mean
    return [Number(mean if estimate.seeds else None, digits) for mean in means]


def winners(ledger: Ledger) -> Table:
    """What each search chose. The winners' scores are left out, since luck inflates them."""
    rows = []
    for arm in ledger.arms:
        diverged = sum(candidate.has_failed for candidate in arm.candidates)
        values = [show(arm.winning_values.get(key, "-")) for key in ledger.tuning.space]
        rows.append([arm.label, arm.spent, len(arm.candidates), diverged, *values])
    return Table(["arm", "trials", "candidates", "diverged", *ledger.tuning.space], rows)


def importance(ledger: Ledger, measure: Measure) -> Table:
    """Each tuned setting's share in an arm's scores, for the arms whose shares are stable."""
    rows = []
    space = ledger.tuning.space
    for arm in ledger.arms:
        trials = [candidate.values for candidate in arm.candidates for _ in candidate.scores]
        places = [[s.share(t[k]) if k in t else -1 for t in trials] for k, s in space.items()]
        gains = [gain(score, measure) for candidate in arm.candidates for score in candidate.scores]
        if shares := stable_shares(np.array(places), np.array(gains)):
            rows.append([arm.label, *(Number(100 * share, 0, unit="%") for share in shares)])
    return Table(["arm", *space], rows)


def side_by_side(first: Results, second: Results, question: Question) -> list[Comparison]:
    """Compares the second sweep's arms with the first's, which are the references."""
    first.check_search_has_ended()
    second.check_search_has_ended()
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

"""All that the terminal and the page say about one question."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from dqn_dynamic.component import Measure
from dqn_dynamic.config.plan import Arm, counted, seed_ranges
from dqn_dynamic.config.question import Question
from dqn_dynamic.report import words
from dqn_dynamic.report.ranking import Standing, mean_of, ranking
from dqn_dynamic.store.results import Comparison, Results, estimate

Cells = list[list[str]]  # a header, then rows


@dataclass
class Summary:
    results: Results
    question: Question

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return self.results.ask(self.question)

    @cached_property
    def standings(self) -> list[Standing]:
        return ranking(self.results, self.question, self.comparisons)

    @cached_property
    def answer(self) -> list[str]:
        return words.answer(self.results, self.question, self.comparisons, self.standings)

    @cached_property
    def measures(self) -> list[Measure]:
        """Those for the tables: the question's, then the rates and the rest that any arm has."""
        plan = self.results.plan
        found = (result.summary for result in self.results.finished().values())
        valued = {name for summary in found for name, value in summary.items() if value is not None}
        others = [m for m in plan.measures.values() if m.name in valued and m.digits is not None]
        if not any(arm.config.prototype_inputs() for arm in plan.arms):
            others = [each for each in others if each.name != "mean_nodes"]  # format 1 has a 0
        others.sort(key=lambda each: (not each.is_rate, each.name == "train_seconds"))
        return list(dict.fromkeys([*(plan.measures[m] for m in self.question.measures), *others]))

    def label(self, arm: Arm) -> str:
        return self.results.plan.label(arm)

    def means(self, arms: list[Arm] | None = None, measures: list[Measure] | None = None) -> Cells:
        """Over finished seeds, with half their 95% interval."""
        results, measures = self.results, measures or self.measures
        failed = ["failed"] * bool(results.failed())
        rows = [["arm", "seeds", *failed, *(each.title for each in measures)]]
        for arm in results.plan.arms if arms is None else arms:
            counts = [len(results.finished(arm)), *(len(results.failed(arm)) for _ in failed)]
            if any(counts):
                cells = [_cell(*mean_of(results, arm, m.name), m.digits or 0) for m in measures]
                rows.append([self.label(arm), *map(str, counts), *cells])
        return rows

    def verdicts(self) -> Cells:
        rows = [["arm", "reference", "measure", "seeds", "difference", "verdict"]]
        for each in self.comparisons:
            labels = [self.label(each.arm), self.label(each.reference), each.measure.title]
            found, shown = each.estimate, words.interval(each.estimate, each.measure)
            rows.append([*labels, str(found.seeds), shown, str(found.verdict)])
        return rows

    def exploratory(self) -> Cells:
        """The same pairs on the rates that the question leaves out."""
        rates = [m for m in self.measures if m.is_rate and m.name not in self.question.measures]
        rows = [["arm", "reference", *(each.title for each in rates)]]
        for pair in dict.fromkeys((each.arm, each.reference) for each in self.comparisons if rates):
            family, both = len(self.comparisons), (self.results, self.results)
            found = [estimate(*both, pair, m.name, self.question, family) for m in rates]
            rows.append([*map(self.label, pair), *map(words.interval, found, rates)])
        return rows

    def edges(self) -> list[str]:
        ledger = self.results.ledger
        return [line for arm in ledger.arms for line in ledger.edges(arm)] if ledger else []

    def missing(self) -> list[str]:
        seeds = defaultdict(list)
        for trial in self.results.missing():
            seeds[trial.arm].append(trial.seed)
        arms = [arm for arm in self.results.plan.arms if arm in seeds]
        return [f"{self.label(arm)}: seeds {seed_ranges(seeds[arm])}" for arm in arms]

    def failures(self) -> list[str]:
        """For each arm and kind of cause: how many, which seeds, and the first one's reason."""
        groups = defaultdict(list)
        for trial, failure in self.results.failed().items():
            groups[trial.arm, failure.diverged or failure.reason].append(
                (trial.seed, failure.reason)
            )
        return [
            f"{self.label(arm)}: {len(found)} of {counted(len(self.results.seeds(arm)), 'seed')} "
            f"({seed_ranges([seed for seed, _ in found])}). Seed {found[0][0]}: {found[0][1]}"
            for (arm, _), found in groups.items()
        ]


def _cell(mean: float | None, margin: float | None, digits: int) -> str:
    spread = "" if margin is None else f" ± {margin:.{digits}f}"
    return "-" if mean is None else f"{mean:.{digits}f}{spread}"

"""The means as CSV, and the paper's Table 1 beside ours."""

from typing import Any

from dqn_dynamic.report.ranking import mean_of
from dqn_dynamic.report.summary import Cells, Summary
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.table import to_csv

# Komatsu and Yamauchi's Table 1, by (p1, p2): seconds, and the share of nominees accepted.
_PAPER = {
    (False, False): (622.4, None),
    (True, False): (648.8, None),
    (False, True): (623.0, 0.014),
    (True, True): (639.0, 0.011),
}
_AS_IN_THE_PAPER = {
    "game": "reversi",
    "learner": "dynamic",
    "soinn.max_nodes": 256,
    "q.afterstates": False,
    "sparsity.l1": 0,
    "sparsity.group_lasso": 0,
    "deletion.heir": "cosine",
    "deletion.p2_zero_weights": "ordinary",
}
_CSV_MEASURES = (
    *("mean_win_rate", "final_win_rate", "heuristic_score"),
    *("mean_nodes", "p2_acceptance", "train_seconds"),
)


def beside_the_paper(results: Results) -> Cells:
    """Empty unless the sweep is the paper's experiment. Its hardware is unknown, hence ratios."""
    arms = [arm for arm in results.plan.arms if results.finished(arm)]
    switches: dict[Any, Any] = {(a.settings.get("p1"), a.settings.get("p2")): a for a in arms}
    is_comparable = (False, False) in switches and 1 < len(switches) == len(arms)
    if not is_comparable or results.plan.varying != ["variant"]:
        return []
    shared = switches[False, False].settings | _AS_IN_THE_PAPER
    for ours in (arm.settings for arm in arms):
        if any(ours.get(k, v) != v for k, v in shared.items() if k not in ("variant", "p1", "p2")):
            return []
    rows = [["variant", "time, ours", "time, paper", "p2 accepted, ours", "p2 accepted, paper"]]
    seconds = {key: mean_of(results, arm, "train_seconds")[0] or 0 for key, arm in switches.items()}
    for key, arm in switches.items():
        their_seconds, theirs = _PAPER[key]
        shares = (mean_of(results, arm, "p2_acceptance")[0], theirs)
        rows.append(
            [
                results.plan.label(arm),
                f"{seconds[key]:.2f} s (×{seconds[key] / seconds[False, False]:.3f})",
                f"{their_seconds} s (×{their_seconds / _PAPER[False, False][0]:.3f})",
                *("-" if share is None else f"{share:.3f}" for share in shares),
            ]
        )
    return rows


def means_csv(summary: Summary) -> bytes:
    results, rows = summary.results, list[dict[str, Any]]()
    for arm in results.plan.arms:
        rows.append({"arm": summary.label(arm), "seeds": len(results.finished(arm))})
        for name in dict.fromkeys([*_CSV_MEASURES, *(each.name for each in summary.measures)]):
            rows[-1][name], rows[-1][f"{name}_margin95"] = mean_of(results, arm, name)
        rows[-1]["failed"] = len(results.failed(arm))
    return to_csv(list(rows[0]), rows)

"""The paper's Table 1, with win rates: as text cells, as CSV and as LaTeX."""

import re
from typing import Any

import numpy as np

from dqn_dynamic.report.comparisons import RATES
from dqn_dynamic.report.statistics import mean_and_margin
from dqn_dynamic.report.study import Sample, Study
from dqn_dynamic.sweep.table import to_csv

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
_COLUMNS = (
    *((measure.key, measure.title, 3) for measure in RATES),
    ("mean_nodes", "nodes", 0),
    ("p2_acceptance", "p2 accepted", 3),
    ("train_seconds", "seconds", 2),
)
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
_LATEX |= {"×": r"$\times$", "[": "{[}", "*": "{*}"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


def cells(study: Study) -> list[list[str]]:
    """A header, and a row for each arm: means over seeds, with half their 95% interval."""
    has_nodes = any("nodes" in sample.curves for sample in study.samples)
    columns = [column for column in _COLUMNS if has_nodes or column[0] != "mean_nodes"]
    corner = ", ".join(study.plan.varying) or "variant"
    rows = [[corner, "seeds", *(title for _, title, _ in columns)]]
    for sample in study.samples:
        row = [sample.label, str(len(sample.seeds))]
        for key, _, digits in columns:
            mean, margin = _estimate(sample, key)
            spread = "" if margin is None else f" ± {margin:.{digits}f}"
            row.append("-" if mean is None else f"{mean:.{digits}f}{spread}")
        rows.append(row)
    return rows


def beside_the_paper(study: Study) -> list[list[str]]:
    """Empty unless the sweep is the paper's experiment. Its hardware is unknown, hence ratios."""
    switches = {(s.arm.config.p1, s.arm.config.p2): s for s in study.samples}
    is_comparable = (False, False) in switches and 1 < len(switches) == len(study.samples)
    if not is_comparable or study.plan.varying != ["variant"]:
        return []
    shared = switches[False, False].arm.settings | _AS_IN_THE_PAPER
    for sample in study.samples:
        ours = sample.arm.settings
        if any(ours.get(k, v) != v for k, v in shared.items() if k not in ("variant", "p1", "p2")):
            return []
    rows = [["variant", "time, ours", "time, paper", "p2 accepted, ours", "p2 accepted, paper"]]
    our_base = switches[False, False].measure("train_seconds").mean()
    their_base = _PAPER[False, False][0]
    for key, sample in switches.items():
        seconds, (their_seconds, theirs) = sample.measure("train_seconds").mean(), _PAPER[key]
        shares = (_estimate(sample, "p2_acceptance")[0], theirs)
        rows.append(
            [
                sample.label,
                f"{seconds:.2f} s (×{seconds / our_base:.3f})",
                f"{their_seconds} s (×{their_seconds / their_base:.3f})",
                *("-" if share is None else f"{share:.3f}" for share in shares),
            ]
        )
    return rows


def as_csv(study: Study) -> bytes:
    rows: list[dict[str, Any]] = []
    for sample in study.samples:
        rows.append({"arm": sample.label, "seeds": len(sample.seeds)})
        for key, _, _ in _COLUMNS:
            rows[-1][key], rows[-1][f"{key}_margin95"] = _estimate(sample, key)
    return to_csv(list(rows[0]) if rows else ["arm"], rows)


def as_latex(rows: list[list[str]]) -> bytes:
    header, *body = (
        " & ".join(re.sub(".", lambda c: _LATEX.get(c[0], c[0]), cell) for cell in row) + r" \\"
        for row in rows
    )
    opening = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    lines = [r"% Needs \usepackage{booktabs}.", opening, r"\toprule", header, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""]).encode()


def _estimate(sample: Sample, key: str) -> tuple[float | None, float | None]:
    values = sample.measure(key)
    if not len(values := values[np.isfinite(values)]):
        return None, None
    mean, margin = mean_and_margin(values)
    return float(mean), None if np.isnan(margin) else float(margin)

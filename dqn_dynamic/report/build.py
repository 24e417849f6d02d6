"""From a sweep's folder to its report."""

from dataclasses import dataclass

from dqn_dynamic.config.plan import digest
from dqn_dynamic.report import tables
from dqn_dynamic.report.comparisons import compare
from dqn_dynamic.report.findings import findings
from dqn_dynamic.report.study import Study
from dqn_dynamic.sweep.store import SweepFolder
from dqn_dynamic.version import __version__


@dataclass(frozen=True)
class Summary:
    table: list[list[str]]
    findings: list[str]
    missing: dict[str, list[int]]


def build_report(folder: SweepFolder, force: bool = False) -> Summary:
    """Without `force`, a page that was made from the same results is left as it is."""
    plan = folder.plan()
    results = folder.finished(plan)
    study = Study(folder, plan, results)
    comparisons = compare(study)
    stamp = digest([__version__, plan.to_json(), results])
    page = folder.report.read_bytes() if folder.report.exists() else b""
    if force or not page.rstrip().endswith(f"<!-- {stamp} -->".encode()):
        from dqn_dynamic.report.page import write_page

        write_page(study, comparisons, stamp)
    return Summary(tables.cells(study), findings(study, comparisons), study.missing)

"""Keeping a sweep's report true of its trials. Each page ends with a stamp of what it shows."""

import os
import re
import shutil
from contextlib import suppress

from dqn_dynamic.archive import digest
from dqn_dynamic.config.question import Question
from dqn_dynamic.report.page import write_notice, write_page
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.store.folder import Say, SweepFolder
from dqn_dynamic.store.results import Results

_BRIEF = "brief-"


def write_report(results: Results, say: Say, force: bool = False) -> None:
    """Without `force`, a page that was made from the same results is left as it is."""
    if (stamp := results.stamp()) != _stamp_of(results.folder):
        _drop_other_questions(results.folder, stamp)
    elif not force:
        return
    write_page(Summary(results, results.plan.compare), results.folder, stamp, say)


def write_brief_report(results: Results, is_running: bool) -> None:
    """For a sweep that starts or stops, when there is no time to draw."""
    stamp = results.stamp()
    _drop_other_questions(results.folder, "" if is_running else stamp)
    if is_running:
        write_notice(results.folder)
    elif stamp != _stamp_of(results.folder):
        write_page(Summary(results, results.plan.compare), results.folder, _BRIEF + stamp, None)


def write_answer(results: Results, question: Question, say: Say) -> SweepFolder:
    """Apart from the report, which goes on answering what the sweep declares."""
    words = re.sub(r"[^\w+]+", "-", " ".join([*question.measures, str(question.reference or "")]))
    name = f"{words.strip('-')[:60]}-{digest(vars(question))[:4]}"
    into = SweepFolder(results.folder.questions / name)
    into.path.mkdir(parents=True, exist_ok=True)
    write_page(Summary(results, question), into, results.stamp(), say)
    return into


def current_page(results: Results) -> str | None:
    if _stamp_of(results.folder).removeprefix(_BRIEF) != results.stamp():
        return None
    return results.folder.report.read_text(encoding="utf-8")


def _stamp_of(folder: SweepFolder) -> str:
    ending = b""
    with suppress(FileNotFoundError), folder.report.open("rb") as page:
        page.seek(max(0, page.seek(0, os.SEEK_END) - 100))
        ending = page.read()
    return found[1].decode() if (found := re.search(rb"<!-- ([\w-]+) -->\s*$", ending)) else ""


def _drop_other_questions(folder: SweepFolder, stamp: str) -> None:
    for path in folder.questions.glob("*/"):
        if not stamp or _stamp_of(SweepFolder(path)) != stamp:
            shutil.rmtree(path)

"""The report in a fresh Chromium, from a copy of report.html alone."""

import shutil

import pytest

from dqn_dynamic.report.build import write_report
from tests.commands import QUICK, browser
from tests.stored_sweeps import stored_sweep

pytestmark = pytest.mark.slow


def sent(results, tmp_path):
    write_report(results, print)
    return shutil.copy(results.folder.report, tmp_path / "sent.html").as_uri()


def width_when_unfolded(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    return page.evaluate("document.documentElement.scrollWidth")


def test_figures_and_tables_download_and_the_page_fits_a_phone(tmp_path):
    (tmp_path / "x.yaml").write_text(f"variants: {{baseline: , {'W' * 99}: {{p1: true}}}}")
    results = stored_sweep(tmp_path, "seed=0,1", *QUICK, sweep=tmp_path / "x.yaml")
    with browser() as page:
        page.goto(sent(results, tmp_path))
        beside = [results.folder.comparisons, *results.folder.figures.iterdir()]
        for path in (path for path in beside if path.suffix != ".png"):
            page.wait_for_timeout(150)  # Chromium drops the eleventh download in a second.
            with page.expect_download() as download:
                page.get_by_role("link", name=path.name, exact=True).click()
            assert download.value.suggested_filename == path.name
            assert download.value.path().read_bytes() == path.read_bytes()
        assert width_when_unfolded(page) == 390
        for cell in page.locator("#comparisons td").all()[:2]:  # the arm and its verdict
            assert cell.evaluate("cell => cell.getBoundingClientRect().right") <= 390
        assert cell.inner_text() == "undecided"


def test_a_sweep_of_48_arms_opens_with_a_short_answer_on_a_short_page(tmp_path):
    axes = ("soinn.max_age=12,25,50", "q.learning_rate=0.001,0.003,0.01,0.03")
    with browser() as page:
        page.goto(sent(stored_sweep(tmp_path, *axes, *QUICK), tmp_path))
        assert len(page.locator("#answer").inner_text()) < 400
        assert page.evaluate("document.documentElement.scrollHeight") < 3500
        assert page.locator("#win_rate [id^=curve-]").count() == 48
        for link in page.locator("nav a").all():
            assert page.locator(link.get_attribute("href")).count() == 1
        assert page.locator("#soinn .left-out").text_content().count(";") == 15
        assert width_when_unfolded(page) == 390

"""The report and the MLflow UI in a fresh Chromium, with more runs than the UI loads."""

import re

from dqn_dynamic import load_results
from dqn_dynamic.cluster.ray_node import free_port
from dqn_dynamic.report.build import build_report
from tests.commands import QUICK, Launch, browser, wait_for
from tests.stored_sweeps import stored_sweep

VARIANTS = ["baseline", "p1", "p2", "p1+p2"]
STROKES = "paths => paths.map(path => getComputedStyle(path).stroke)"


def test_the_link_shows_four_mean_curves_and_leads_to_the_seeds_and_the_report(tmp_path):
    with browser() as page:
        folder = stored_sweep(tmp_path, "seed=range(30)", "episodes=80", QUICK[1])
        build_report(folder)
        ui = Launch("ui", "--out", tmp_path, "--port", free_port("127.0.0.1"))
        link = wait_for(lambda: re.search(r"http://\S+", ui.output))[0]

        page.goto(folder.report.as_uri())
        colours = page.locator("#win_rate [id^=curve-] path").evaluate_all(STROKES)
        assert len(set(colours)) == 4

        page.goto(link)
        chart = page.locator(".js-plotly-plot").first
        chart.locator(".scatterlayer .js-line").nth(3).wait_for(state="attached")
        assert set(chart.locator(".scatterlayer .js-line").evaluate_all(STROKES)) == set(colours)
        last_points = chart.evaluate("plot => plot.data.map(line => line.y.at(-1))")
        means = load_results(out=tmp_path).groupby("variant")["mean_win_rate"].mean()
        assert {round(y, 6) for y in last_points} == set(means.round(6))

        page.get_by_role("link", name="p1+p2", exact=True).first.click()
        for seed in (0, 29):
            page.get_by_role("link", name=f"seed {seed}", exact=True).wait_for()

        page.goto(link)
        page.get_by_role("link", name="Open the report").click()
        page.frame_locator("iframe").locator("#win_rate [id^=curve-]").nth(3).wait_for(
            state="attached"
        )

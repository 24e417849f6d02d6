"""The report and the MLflow UI in a fresh Chromium, with more runs than the UI loads."""

import re
import shutil

import requests

from dqn_dynamic import load_results
from dqn_dynamic.cluster.ray_node import free_port
from dqn_dynamic.report.build import build_report
from tests.commands import QUICK, Launch, browser, runs, wait_for
from tests.stored_sweeps import stored_sweep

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

        assert page.get_by_text("Welcome to MLflow Assistant").count() == 0

        page.get_by_role("link", name="p1+p2", exact=True).first.click()
        for seed in (0, 29):
            page.get_by_role("link", name=f"seed {seed}", exact=True).wait_for()

        page.goto(link)
        with page.expect_popup() as tab:
            page.get_by_role("link", name="Open the report").click()
        curves = tab.value.frame_locator("iframe").locator("#win_rate [id^=curve-]")
        curves.nth(3).wait_for(state="attached")


def test_a_mirrored_sweep_is_served_at_once_from_a_copy_and_without_the_assistant(
    undisturbed, tmp_path
):
    out = shutil.copytree(undisturbed, tmp_path / "copy")
    ui = Launch("ui", "--out", out, "--port", free_port("127.0.0.1"))
    server = wait_for(lambda: re.search(r"http://[^/]+", ui.output))[0]
    assert "up to date first" not in ui.output
    (host,) = [run.info.run_id for run in runs(out, "mean") if "report" in run.data.tags]
    report = requests.get(f"{server}/get-artifact?path=report.html&run_uuid={host}")
    assert report.content == (out / "smoke" / "report.html").read_bytes()
    assert requests.get(f"{server}/ajax-api/3.0/mlflow/assistant/config").status_code == 404
    assert requests.get(server, headers={"Host": "elsewhere.invalid"}).status_code == 403

"""`ui`, with a real server and a fresh Chromium."""

import re
import shutil
import signal
from contextlib import suppress

import psutil
import pytest
import requests

from dqn_dynamic import load_results
from dqn_dynamic.cluster.environment import free_port
from dqn_dynamic.report.build import write_report
from dqn_dynamic.tracking.view import COLOUR, run_link
from tests.commands import QUICK, Launch, browser, client, runs, wait_for
from tests.stored_sweeps import stored_sweep
from tests.tracking.mirroring import runs_of

pytestmark = pytest.mark.slow
STROKES = "paths => paths.map(path => getComputedStyle(path).stroke)"
CHART_MODE = "label:has(input[value=CHART])"
ROWS = "cells => cells.map(cell => [+cell.parentNode.getAttribute('row-index'), cell.innerText])"


def serve(out, **options):
    ui = Launch("ui", "--out", out, "--port", free_port("127.0.0.1"), **options)
    wait_for(lambda: "Ctrl-C" in ui.output or ui.process.poll() is not None)
    assert "Ctrl-C" in ui.output, ui.output
    return re.search(r"http://\S+", ui.output)[0]


def curves(page, count):
    chart = page.locator(".js-plotly-plot").first
    chart.locator(".scatterlayer .js-line").nth(count - 1).wait_for(state="attached")
    return chart.evaluate("plot => plot.data.map(line => line.y)")


def test_the_link_shows_the_means_and_leads_to_seeds_report_and_other_sweeps(tmp_path):
    with browser() as page:
        stored_sweep(tmp_path, "variant=p1,p2", *QUICK, name="other")
        results = stored_sweep(tmp_path, "seed=range(30)", "episodes=80", QUICK[1])
        write_report(results, print)
        link = serve(tmp_path)
        page.goto(link)
        means = load_results(out=tmp_path).groupby("variant")["mean_win_rate"].mean()
        assert {round(line[-1], 6) for line in curves(page, 4)} == set(means.round(6))
        lines = page.locator(".js-plotly-plot").first.locator(".scatterlayer .js-line")
        colours = {run.data.tags[COLOUR] for run in runs_of(results.folder, "arm")}
        expected = {f"rgb{tuple(bytes.fromhex(colour[1:]))}" for colour in colours}
        assert set(lines.evaluate_all(STROKES)) == expected
        page.get_by_text("95% interval over seeds").wait_for()
        for text in ("mean_win_pct", "p2_accept_pct", "train_seconds", f"{100 * means['p1']:.2f}"):
            page.get_by_text(text, exact=True).first.wait_for()
        assert page.get_by_text("Welcome to MLflow Assistant").count() == 0
        page.reload()
        with page.expect_popup() as tab:
            page.get_by_role("link", name="Open the report").click()
        tab.value.frame_locator("iframe").locator("#answer").wait_for()

        page.get_by_role("link", name="p1+p2 · smoke", exact=True).first.click()
        with page.expect_popup() as tab:
            page.get_by_role("link", name="Open the seeds").click()
        curves(tab.value, 31)
        tab.value.close()
        page.go_back()
        page.get_by_role("link", name="Experiments").first.click()
        page.get_by_role("link", name="other", exact=True).click()
        page.get_by_text("mean_win_rate").first.wait_for()
        with page.expect_popup() as tab:
            page.get_by_role("link", name="Open the curves").click()
        means = load_results("other", out=tmp_path).groupby("variant")["mean_win_rate"].mean()
        assert {round(line[-1], 6) for line in curves(tab.value, 2)} == set(means.round(6))


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_running_sweep_shows_growing_curves(tmp_path, elsewhere):
    store = ("--tracking-uri", f"sqlite:///{tmp_path / 'other.db'}") if elsewhere else ()
    Launch("sweep", "smoke", "episodes=1e6", "--workers", 1, "--out", tmp_path, *store)
    wait_for((tmp_path / "smoke/sweep.json").exists)
    with browser() as page:
        page.goto(serve(tmp_path))
        page.set_default_timeout(60_000)
        early = max(map(len, curves(page, 1)))
        wait_for(lambda: page.wait_for_timeout(500) or max(map(len, curves(page, 1))) > early, 90)


def test_a_note_is_saved_while_seeds_are_added(tmp_path):
    stored_sweep(tmp_path, "variant=p1", "episodes=3000", QUICK[1])
    link = serve(tmp_path)
    (old,) = runs(tmp_path, "mean")
    with browser() as page:
        page.goto(link)
        page.get_by_role("link", name="p1 · smoke", exact=True).first.click()
        page.get_by_role("button", name="Edit description").click()
        page.locator("textarea:visible").first.fill("Promising.")
        launch = Launch("sweep", tmp_path / "smoke", "seed=range(1000)", "--workers", 1)
        wait_for(lambda: client(tmp_path).get_run(old.info.run_id).info.lifecycle_stage != "active")
        with page.expect_response("**/runs/set-tag") as saving:
            page.get_by_role("button", name="Save").click()
        assert saving.value.ok
        launch.process.send_signal(signal.SIGINT)
        assert launch.exit_code() == 130
        page.reload()
        page.get_by_text("Promising.").wait_for()

        page.goto(f"{link.partition('/sweep')[0]}/{run_link('1', old.info.run_id)}")
        with page.expect_popup() as tab:
            page.get_by_role("link", name="Replaced: open the current run").click()
        tab.value.get_by_text("Promising.").wait_for()


def test_a_sweep_that_starts_after_the_ui_has_its_charts_and_ends_with_its_node(tmp_path):
    stored_sweep(tmp_path, "variant=p1", *QUICK, name="first")
    with browser() as page:
        page.set_default_timeout(60_000)
        page.goto(serve(tmp_path))
        curves(page, 1)
        launch = Launch("sweep", "smoke", "variant=p1", "seed=0", "episodes=1e6", "--out", tmp_path)
        wait_for(lambda: "RUNNING" in [run.info.status for run in runs(tmp_path)])
        for process in (*launch.family(), launch.process):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for(lambda: "KILLED" in [run.info.status for run in runs(tmp_path)], 60)
        assert "RUNNING" not in [run.info.status for run in runs(tmp_path, "arm")]
        page.get_by_role("link", name="Experiments").first.click()
        page.get_by_role("link", name="smoke", exact=True).click()
        page.get_by_role("link", name="p1, seed 0 · smoke").wait_for()
        assert page.get_by_text("report · smoke").count() == 0
        page.locator(CHART_MODE).click()
        page.get_by_text("95% interval over seeds").wait_for()
        curves(page, 1)


def test_the_candidates_link_shows_them_by_score_while_tuning_runs(tmp_path):
    space = ("q.gamma=interval(0.8,1)", "update.gain=interval(1,20)")
    words = ("variant=p1", "episodes=600", "soinn.max_nodes=40", QUICK[1], *space)
    launch = Launch("tune", "smoke", *words, "--budget", 5000, "--workers", 1, "--out", tmp_path)
    wait_for(lambda: list(tmp_path.glob("*/tuning.json")) and (tmp_path / "mlflow.db").exists())
    wait_for(lambda: sum("score" in r.data.metrics for r in runs(tmp_path, "candidate")) > 3)
    with browser() as page:
        page.set_default_timeout(60_000)
        page.goto(serve(tmp_path))
        with page.expect_popup() as tab:
            page.get_by_role("link", name="Open the candidates").click()
        table = tab.value
        table.get_by_text("update.gain", exact=True).wait_for()
        assert launch.process.poll() is None
        launch.process.send_signal(signal.SIGINT)
        header = table.locator(".ag-header-cell", has=table.get_by_text("score", exact=True))
        cells = table.locator(f".ag-row [col-id='{header.get_attribute('col-id')}']")
        cells.nth(3).wait_for()
        rows = cells.evaluate_all(ROWS)
        scores = [float(text) for _, text in sorted(rows) if text.strip("- ")]
        assert len(scores) > 3
        assert scores == sorted(scores, reverse=True)
        table.locator(CHART_MODE).click()
        table.locator(".parcoords .dimension").get_by_text("q.gamma").wait_for()


def test_ctrl_c_ends_the_ui_quietly_while_a_browser_is_connected(tmp_path):
    stored_sweep(tmp_path, "variant=p1", "seed=0", *QUICK)
    ui = Launch("ui", "--out", tmp_path, "--port", free_port("127.0.0.1"))
    link = wait_for(lambda: re.search(r"http://\S+", ui.output))[0]
    with requests.Session() as owner:
        assert owner.get(link).ok
        ui.process.send_signal(signal.SIGINT)
        assert ui.exit_code(30) == 0
    assert ui.output.endswith("Ctrl-C stops it.\n")


def test_only_the_owner_gets_in_and_nothing_in_the_folder_is_run(undisturbed, tmp_path):
    out = shutil.copytree(undisturbed, tmp_path / "copy")
    for name in ("statistics", "uvicorn", "flask"):
        (tmp_path / f"{name}.py").write_text("open('executed', 'w')")
    link = serve(out, cwd=tmp_path)
    server = link.partition("/sweep")[0]
    (host,) = runs(out, "report")
    report = f"{server}/get-artifact?path=report.html&run_uuid={host.info.run_id}"
    delete = {"url": f"{server}/api/2.0/mlflow/runs/delete", "json": {"run_id": host.info.run_id}}
    assert requests.get(f"{server}/health").ok
    for url in (server, report, link[:-1], link.partition("?")[0]):
        assert requests.get(url).status_code == 403
    assert requests.post(**delete).status_code == 403

    owner = requests.Session()
    owner.get(link)
    assert owner.get(report).content == (out / "smoke/report.html").read_bytes()
    assert owner.post(**delete, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    assert owner.get(f"{server}/ajax-api/3.0/mlflow/assistant/config").status_code == 404
    assert owner.get(link, headers={"Host": "localhost:8000"}).ok  # as through a tunnel
    assert owner.get(link, headers={"Host": "elsewhere.invalid"}).status_code == 403
    assert not (tmp_path / "executed").exists()

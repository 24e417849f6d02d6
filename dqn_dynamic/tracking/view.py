"""How a sweep looks in MLflow's pages: prepared views, links, names and colours.

The format of a view is MLflow's own, so browser tests guard it.
"""

import colorsys
import json
import re
from collections.abc import Sequence
from urllib.parse import quote, urlencode

from dqn_dynamic.archive import digest
from dqn_dynamic.config.panels import colours
from dqn_dynamic.config.plan import Arm, Plan
from dqn_dynamic.settings import show

NAME = "mlflow.runName"
COLOUR = "mlflow.runColor"
NOTE = "mlflow.note.content"
PARENT = "mlflow.parentRunId"
LONGEST_NAME = 240
GREY = "#B8A9A0"
# A bar shows two decimals, which would not tell the variants' rates apart.
PERCENTS = {"mean_win_pct": "mean_win_rate", "p2_accept_pct": "p2_acceptance"}

_SHOWN = "tags.shown = 'yes'"  # the arms, their means, and unfinished trials
_BY_NAME = {"orderByKey": f"tags.`{NAME}`", "orderByAsc": True}
_COLUMNS = ("seeds", "mean_win_rate", "mean_win_rate_low", "mean_win_rate_high", "train_seconds")
_PALETTE_ARMS = 8
_GOLDEN_RATIO = 0.618
_LEAST_LUMINANCE = 0.13  # a contrast of 3 to 1 against the dark theme's background
_SHADES = (0.0, 0.3, -0.25, 0.45, -0.12, 0.15)  # for one sweep after another
_LONGEST_DESCRIPTION = 5000
_LINK = (
    r"\[(?:Open the (?:report|curves|candidates|seeds|arm)(?:\\.|[^\]\\])*"
    r"|Replaced: open the current run|seed \d+)\]\(#/experiments/[^)\s]*\)"
)
_OUR_LINKS = re.compile(rf"{_LINK}(?: · {_LINK})*")


def overview(compared: Sequence[str] = ()) -> tuple[str, str]:
    """The name and value of the experiment's tag that holds the landing page.

    The `compared` measures have a bar chart each, before those that every sweep has.
    """
    bars = [name for name in compared if name not in (*PERCENTS.values(), "train_seconds")]
    bars += [*PERCENTS, "train_seconds"]
    line: dict = {"type": "LINE", "metricKey": "win_rate", "xAxisKey": "step", "range": {}}
    line |= {"scaleType": "linear", "xAxisScaleType": "linear", "lineSmoothness": 0}
    line |= {"displayPoints": False}
    sections: dict[str, list[dict]] = {
        "Win rate": [line | {"selectedMetricKeys": ["win_rate"]}],
        "Means": [{"type": "BAR", "metricKey": name} for name in bars],
        "95% interval over seeds": [
            line | {"selectedMetricKeys": ["win_rate", "win_rate_low", "win_rate_high"]}
        ],
    }
    columns = [f"metrics.`{name}`" for name in _COLUMNS]
    return _view("overview", {"searchFilter": _SHOWN} | _BY_NAME, columns, sections)


def candidates(settings: list[set[str]], more_is_better: bool) -> tuple[str, str]:
    """As `overview`, for the candidates by score. `settings` has the keys that each of them set."""
    search = {"searchFilter": "tags.level = 'candidate'", "orderByKey": "metrics.`score`"}
    columns = [f"metrics.`{name}`" for name in ("score", "seeds")]
    columns += [f"params.`{key}`" for key in sorted(set().union(*settings))]
    # The chart leaves out a run that lacks one of its axes.
    shared = sorted(set.intersection(*settings)) if settings else []
    chart = {"type": "PARALLEL", "selectedParams": ["arm", *shared]}
    chart |= {"selectedMetrics": ["score"]}
    order = {"orderByAsc": not more_is_better}
    return _view("candidates", search | order, columns, {"Settings and scores": [chart]})


def _view(
    key: str, search: dict, columns: list[str], sections: dict[str, list[dict]]
) -> tuple[str, str]:
    kept = {"deleted": False, "isGenerated": False}
    section = kept | {"display": True, "isReordered": True, "cardHeight": 330}
    state = search | {
        "runsHiddenMode": "SHOW_ALL",
        "autoRefreshEnabled": True,
        "isAccordionReordered": True,
        "selectedColumns": [*columns, "tags.`verdict`"],
        "compareRunSections": [
            section | {"uuid": title, "name": title, "columns": min(len(charts), 3)}
            for title, charts in sections.items()
        ],
        "compareRunCharts": [
            kept | chart | {"uuid": digest(chart), "metricSectionId": title}
            for title, charts in sections.items()
            for chart in ({"runsCountToCompare": 100} | given for given in charts)
        ],
    }
    return f"mlflow.sharedViewState.{key}", json.dumps(state)


def link(server: str, experiment_id: str) -> str:
    """The address of a sweep's landing page on any server."""
    return f"{server.rstrip('/')}/{shared_link(experiment_id, 'overview')}"


def shared_link(experiment_id: str, key: str) -> str:
    """To a prepared view. It works in any browser, under a banner."""
    mode = "CHART" if key == "overview" else "TABLE"
    return _runs_link(experiment_id, {"compareRunsMode": mode, "viewStateShareKey": key})


def own_link(experiment_id: str, query: str = _SHOWN) -> str:
    """To the runs that match, in the browser's own charts. See `local_storage`."""
    search = {"searchFilter": query} | _BY_NAME | {"orderByAsc": "true"}
    return _runs_link(experiment_id, {"compareRunsMode": "CHART"} | search)


def seeds_link(experiment_id: str, arm_run_id: str) -> str:
    """To the curves of an arm's mean and of its seeds."""
    current = "tags.level != 'earlier' and tags.level != 'removed'"
    return own_link(experiment_id, f"tags.`{PARENT}` = '{arm_run_id}' and {current}")


def run_link(experiment_id: str, run_id: str) -> str:
    """To a run's page."""
    return f"#/experiments/{experiment_id}/runs/{run_id}"


def _runs_link(experiment_id: str, query: dict) -> str:
    text = urlencode({"workflowType": "machine_learning"} | query, quote_via=quote)
    return f"#/experiments/{experiment_id}/runs?{text}"


def local_storage(last_experiment_id: int) -> dict[str, str]:
    """What makes the landing page a browser's own view of each sweep, however it is reached."""
    _, state = overview()
    views = {
        f'MLflowLocalStorage-1.1-ExperimentPage-["{number}"]-ReactComponentState': state
        for number in range(last_experiment_id, 0, -1)
    }
    return {
        # The assistant's panel would take the room, and links would lead to the pages for LLMs.
        "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",
        "mlflow.workflowType_v1": '"machine_learning"',
    } | views


def short_label(plan: Plan, arm: Arm) -> str:
    """Such as `p1, 12 (soinn.max_age)`. The values come first, because the pages cut names."""
    keys = [key for key in plan.varying if key in arm.settings]
    values = ", ".join(show(arm.settings[key]) for key in keys) or arm.config.variant
    unnamed = [key for key in keys if key not in ("variant", "learner")]
    return f"{values} ({', '.join(unnamed)})" if unnamed else values


def colours_of(labels: list[str], experiment_id: str) -> dict[str, str]:
    """A colour of its own for each arm, which shows in both themes. Each sweep has its shade."""
    shade = _SHADES[(int(experiment_id) - 1) % len(_SHADES)] if experiment_id.isdigit() else 0
    chosen = {}
    for place, (label, colour) in enumerate(colours(labels).items()):
        if place >= _PALETTE_ARMS:
            rgb = colorsys.hls_to_rgb(place * _GOLDEN_RATIO % 1, 0.45, 0.6)
            colour = f"#{bytes(round(255 * part) for part in rgb).hex()}"
        colour = shaded(colour, shade)
        while _luminance(colour) < _LEAST_LUMINANCE:
            colour = shaded(colour, 0.02)
        chosen[label] = colour
    return chosen


def shaded(colour: str, share: float) -> str:
    """Mixed with that share of white, or of black if it is negative."""
    target = 255 if share > 0 else 0
    mixed = (round(part + abs(share) * (target - part)) for part in bytes.fromhex(colour[1:]))
    return f"#{bytes(mixed).hex().upper()}"


def _luminance(colour: str) -> float:
    red, green, blue = ((part / 255) ** 2.2 for part in bytes.fromhex(colour[1:]))
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)


def with_links(description: str, written: str, links: list[str]) -> tuple[str, str]:
    """Returns the description with our links renewed, and those of them that fit.

    `written` is what we wrote last. If the user has typed in it, it is theirs, and stays below.
    """
    old = _OUR_LINKS.search(description)
    if old and written in description:
        before, after = description[: old.start()], description[old.end() :]
    else:
        before, after = "", f"\n\n{description}".rstrip()
    while links and len(before + " · ".join(links) + after) > _LONGEST_DESCRIPTION:
        links = links[:-1]
    line = " · ".join(links)
    return (before + line + after).strip(), line


def without_links(description: str) -> str:
    """What the user has written in a description."""
    return _OUR_LINKS.sub("", description).strip()


def as_text(text: str) -> str:
    """Escapes text, so that Markdown shows it as it is."""
    return re.sub(r"[\\`*_\[\]<>&~$|]", r"\\\g<0>", text)

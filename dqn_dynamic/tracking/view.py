"""The prepared view of the MLflow UI. Its format is MLflow's own, so a browser test guards it."""

import json
from urllib.parse import urlencode

_KEY = "overview"
TAG = f"mlflow.sharedViewState.{_KEY}"
_SHOWN = "tags.shown = 'yes'"  # each arm's mean, and the trials that are running
_COLUMNS = ("seeds", "mean_win_rate", "p2_acceptance", "train_seconds")
# A bar shows two decimals, which would not tell the variants' rates apart.
PERCENTS = {"mean_win_pct": "mean_win_rate", "p2_accept_pct": "p2_acceptance"}
_ORDER = {"orderByKey": "tags.`mlflow.runName`", "orderByAsc": "true"}

_CARD = {"deleted": False, "isGenerated": False, "runsCountToCompare": 100}
_SECTION = {"deleted": False, "isGenerated": False, "display": True, "isReordered": True}
_CURVES = _CARD | {
    "uuid": "curves",
    "metricSectionId": "curves",
    "type": "LINE",
    "metricKey": "win_rate",
    "selectedMetricKeys": ["win_rate"],
    "xAxisKey": "step",
    "scaleType": "linear",
    "xAxisScaleType": "linear",
    "lineSmoothness": 0,
    "range": {},
}
STATE = json.dumps(
    {
        "searchFilter": _SHOWN,
        "orderByKey": _ORDER["orderByKey"],
        "orderByAsc": True,
        "runsHiddenMode": "SHOW_ALL",
        "autoRefreshEnabled": True,
        "selectedColumns": [*(f"metrics.`{name}`" for name in _COLUMNS), "tags.`verdict`"],
        "compareRunSections": [
            _SECTION | {"uuid": "curves", "name": "Win rate", "columns": 1, "cardHeight": 330},
            _SECTION | {"uuid": "means", "name": "Means", "columns": 3, "cardHeight": 330},
        ],
        "compareRunCharts": [
            _CURVES,
            *(
                _CARD | {"uuid": name, "metricSectionId": "means", "type": "BAR", "metricKey": name}
                for name in (*PERCENTS, "train_seconds")
            ),
        ],
        "isAccordionReordered": True,
    }
)


def link(server: str, experiment_id: str, is_shared: bool = True) -> str:
    """A shared view works in any browser, under a banner. The other needs `local_storage`."""
    query = {"workflowType": "machine_learning", "compareRunsMode": "CHART"}
    query |= {"viewStateShareKey": _KEY} if is_shared else {"searchFilter": _SHOWN} | _ORDER
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?{urlencode(query)}"


def candidates(experiment_id: str) -> str:
    query = {"workflowType": "machine_learning", "searchFilter": "tags.level = 'candidate'"}
    return f"#/experiments/{experiment_id}/runs?{urlencode(query)}"


def local_storage(experiment_ids: list[str]) -> dict[str, str]:
    """What makes it a browser's own view of each sweep, however the user gets there."""
    return {
        # The assistant's panel would take the room, and links would lead to the pages for LLMs.
        "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",
        "mlflow.workflowType_v1": '"machine_learning"',
        **{
            f'MLflowLocalStorage-1.1-ExperimentPage-["{each}"]-ReactComponentState': STATE
            for each in experiment_ids
        },
    }

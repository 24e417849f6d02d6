"""The prepared view of the MLflow UI. Its format is MLflow's own, so a browser test guards it."""

import json

_KEY = "overview"
TAG = f"mlflow.sharedViewState.{_KEY}"
SUMMARY = ("final_win_rate", "mean_win_rate", "heuristic_score", "p2_acceptance", "train_seconds")

_CARD = {"deleted": False, "isGenerated": False}
_SECTION = _CARD | {"display": True, "isReordered": True, "columns": 1}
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
    "runsCountToCompare": 100,
    "range": {},
}
_TABLE = _CARD | {
    "uuid": "table",
    "metricSectionId": "table",
    "type": "DIFFERENCE",
    "chartName": "Means over all seeds",
    "compareGroups": ["Model metrics"],
    "showChangeFromBaseline": False,
    "showDifferencesOnly": False,
    "baselineColumnUuid": "",
    "runsCountToCompare": 100,
}
STATE = json.dumps(
    {
        "searchFilter": "tags.shown = 'yes'",
        "orderByKey": "tags.`mlflow.runName`",
        "orderByAsc": True,
        "runsHiddenMode": "SHOW_ALL",
        "selectedColumns": [f"metrics.`{name}`" for name in ("seeds", *SUMMARY)],
        "compareRunSections": [
            _SECTION | {"uuid": "curves", "name": "Win rate, over all seeds", "cardHeight": 360},
            _SECTION | {"uuid": "table", "name": "Results", "cardHeight": 400},
        ],
        "compareRunCharts": [_CURVES, _TABLE],
        "isAccordionReordered": True,
    }
)


def link(server: str, experiment_id: str) -> str:
    query = f"workflowType=machine_learning&compareRunsMode=CHART&viewStateShareKey={_KEY}"
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?{query}"

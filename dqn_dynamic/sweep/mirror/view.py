"""The prepared view of the MLflow UI. Its format is MLflow's own, so a browser test guards it."""

import json

from dqn_dynamic.config.plan import Plan

_KEY = "overview"
TAG = f"mlflow.sharedViewState.{_KEY}"
_COLUMNS = (
    "seeds",
    "final_win_rate",
    "mean_win_rate",
    "heuristic_score",
    "p2_acceptance",
    "train_seconds",
)


def link(server: str, experiment_id: str) -> str:
    query = f"workflowType=machine_learning&compareRunsMode=CHART&viewStateShareKey={_KEY}"
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?{query}"


def state(plan: Plan) -> str:
    sections = [
        {
            "uuid": "curves",
            "name": "Mean over all seeds",
            "display": True,
            "isReordered": True,
            "deleted": False,
            "isGenerated": False,
            "columns": 1,
            "cardHeight": 400,
        },
    ]
    charts = [_line("win_rate", "curves")]
    return json.dumps(
        {
            "searchFilter": "tags.level = 'mean'",
            "orderByKey": "attributes.start_time",
            "orderByAsc": True,
            "runsHiddenMode": "SHOW_ALL",
            "selectedColumns": [f"metrics.`{name}`" for name in _COLUMNS],
            "compareRunSections": sections,
            "compareRunCharts": charts,
            "isAccordionReordered": True,
        }
    )


def _line(metric: str, section: str) -> dict[str, object]:
    return {
        "uuid": metric,
        "type": "LINE",
        "metricSectionId": section,
        "metricKey": metric,
        "selectedMetricKeys": [metric],
        "xAxisKey": "step",
        "scaleType": "linear",
        "xAxisScaleType": "linear",
        "lineSmoothness": 0,
        "runsCountToCompare": 100,
        "range": {},
        "deleted": False,
        "isGenerated": False,
    }

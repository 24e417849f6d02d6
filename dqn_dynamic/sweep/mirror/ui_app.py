"""What `ui` serves: MLflow's tracking app alone, and a short link to a sweep's prepared view.

`mlflow server` would add a large idle process, and an assistant that runs shell commands for
any local user.
"""

from mlflow.server import app

from dqn_dynamic.sweep.mirror import view


@app.get("/sweep/<int:experiment_id>")
def open_sweep(experiment_id: int) -> str:
    # On a first visit the assistant's panel would open, and take the room that the table needs.
    return f"""<!doctype html><script>
        localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
        location.replace("{view.link("", str(experiment_id))}");
    </script>"""

"""The driver's side of the mirror. Nothing here can hold training up."""

import os
import shlex
import subprocess
import time

from dqn_dynamic.errors import redact
from dqn_dynamic.sweep.companion import CLOSED, Companion
from dqn_dynamic.sweep.mirror.tracking import ENVIRONMENT
from dqn_dynamic.sweep.signals import Stop
from dqn_dynamic.sweep.store import Say, SweepFolder

_SILENCE_SECONDS = 30.0  # for stores whose client has no time-out of its own
_PARTING_SECONDS = 3.0


class MirrorHandle:
    def __init__(self, folder: SweepFolder, uri: str | None, say: Say, live: bool = True) -> None:
        self._say, self._store = say, redact(uri) if uri else str(folder.out / "mlflow.db")
        self._hint = f"dqn-dynamic sync --out {shlex.quote(str(folder.out))}"
        self._hint += " --tracking-uri URI" if uri else ""
        self._folder, self._behind = folder, -1
        self._trouble: str | None = None
        self._gave_up = self.skipped = False
        self.experiment_id: str | None = None
        environment = os.environ | ENVIRONMENT
        # Its output could hold the URI's password, so it reports through the channel alone.
        self._mirror = Companion(
            "dqn_dynamic.sweep.mirror.process", environment, subprocess.DEVNULL
        )
        self._mirror.send("start", folder=str(folder.path.resolve()), uri=uri, live=live)

    def changed(self, trial: str) -> None:
        self._mirror.send("changed", trial=trial)
        self._behind += self._behind >= 0
        self._listen(0)

    def summarise(self) -> None:
        self._mirror.send("summarise")

    def finish(self, stop: Stop) -> bool:
        """Wait while the mirror makes progress. Says what is missing if it does not."""
        self._mirror.send("finish")
        last_word, announced = time.monotonic(), False
        while not (self.experiment_id or self._gave_up or stop.requested()):
            if self._listen(0.05):
                last_word = time.monotonic()
            elif time.monotonic() > last_word + _SILENCE_SECONDS:
                self._trouble, self._gave_up = "it does not answer", True
            if self._behind > 50 and not announced:
                self._say(f"Copying {self._behind:,} more trials to MLflow.")
                announced = True
        if self._gave_up:
            behind = (
                self._behind if self._behind >= 0 else len(self._folder.stored(self._folder.result))
            )
            self._say(
                f"Not mirrored to {self._store} yet: up to {behind:,} trials, the means and the "
                f"report ({self._trouble}). All results are stored. Catch up with: {self._hint}"
            )
        return self.experiment_id is not None

    def close(self) -> None:
        self._mirror.dismiss(0 if self._gave_up else _PARTING_SECONDS)

    def _listen(self, timeout: float) -> bool:
        messages = self._mirror.receive(timeout)
        for kind, fields, _ in messages:
            if kind == "progress":
                self._behind = fields["behind"]
            elif kind == "done":
                self.experiment_id = fields["experiment"]
            elif kind == "skipped":
                self.skipped = True
                self._say(f"Trial {fields['trial']} is damaged or gone, and was not mirrored.")
            elif kind == "trouble":
                if not self._trouble and not fields["after_finish"]:
                    self._say(f"MLflow at {self._store} is failing; training goes on without it.")
                self._trouble, self._gave_up = fields["reason"], fields["after_finish"]
            elif kind == CLOSED:
                self._trouble, self._gave_up = "the mirror's process ended", True
        return bool(messages)

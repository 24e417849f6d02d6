"""Matching the runs that are wanted with those that the store has."""

from collections import defaultdict

from dqn_dynamic import archive
from dqn_dynamic.store.inventory import Inventory, Key, key_of
from dqn_dynamic.tracking.experiment import COLOUR, LOOKS, NAME, Experiment, Run
from dqn_dynamic.tracking.wanted import Looks

Tags = dict[str, str | None]


class Claims:
    def __init__(self, experiment: Experiment, inventory: Inventory) -> None:
        self.experiment = experiment
        # Runs made from files of format 1 go by the ids in those files' names.
        self._old_ids: dict[str, set[str]] = defaultdict(set)
        for path in inventory.files():
            self._old_ids[inventory.key_today(path)[0]].add(path.stem.rpartition("-")[2])
        self._unclaimed: dict[Key | str | None, list[Run]] = defaultdict(list)
        for run in sorted(experiment.runs.values(), key=lambda r: (r.is_deleted, r.start_time)):
            key = key_of(run.tags["trial"]) if "trial" in run.tags else run.tags.get("arm", "")
            self._unclaimed[key].append(run)

    def ids_of(self, arm: str) -> list[str]:
        return [arm, *sorted(self._old_ids.get(arm, ()))]

    def unclaimed(self) -> list[Run]:
        return [run for runs in self._unclaimed.values() for run in runs if not run.is_deleted]

    def claim(self, arm: str = "", seed: int | None = None) -> Run | None:
        """The run of a trial, of an arm, or with neither that of the report."""
        keys = [each if seed is None else (each, seed) for each in self.ids_of(arm)]
        run, *twins = next((self._unclaimed.pop(k) for k in keys if k in self._unclaimed), [None])
        if run:
            self.experiment.restore(run)
        for twin in twins:  # a request that timed out may have made one after all
            assert twin
            self.experiment.retire(twin, run)
        return run

    def renewed(self, run: Run | None, is_stale: bool, tags: Tags, looks: Looks) -> Run:
        """With those tags. Its name and colour are set when ours change, so the user's stay."""
        stamp = archive.digest([looks.name, looks.colour])
        named: Tags = {NAME: looks.name, COLOUR: looks.colour, LOOKS: stamp}
        if run and not is_stale:
            self.experiment.set_tags(run, tags | ({} if run.tags.get(LOOKS) == stamp else named))
            return run
        successor = self.experiment.create(tags | named)
        if run:
            self.experiment.retire(run, successor)
        return successor

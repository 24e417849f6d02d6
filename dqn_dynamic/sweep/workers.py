"""The pool of one launch."""

from dqn_dynamic.cluster.ray_pool import RayPool
from dqn_dynamic.config.plan import Plan, Trial
from dqn_dynamic.errors import BadInput
from dqn_dynamic.sweep.pool import InProcessPool, Pool
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.system.signals import Stop
from dqn_dynamic.training.worker import compiled_marker


class Workers:
    """A cluster is joined at once, since a wrong address is bad input. A private Ray can wait."""

    def __init__(
        self, plan: Plan, address: str | None, workers: int | None, in_process: bool, stop: Stop
    ) -> None:
        self._in_process, self._workers, self._stop = in_process, workers, stop
        self._may_grow = bool(plan.max_seeds or plan.tuning)
        self._ray = RayPool(address, workers, say) if address else None
        try:
            if self._ray:
                self._ray.wait_until_joined(stop)
        except BadInput:
            self.close()
            raise

    def pool_for(self, missing: list[Trial]) -> Pool:
        if missing and not self._ray:
            if not all(compiled_marker(arm.config).exists() for arm in {t.arm for t in missing}):
                say("Compiling the game loop, once for this machine: about 20 s.")
            if not self._in_process:
                workers = self._workers if self._may_grow else min(self._workers or 1, len(missing))
                self._ray = RayPool(None, workers, say)
        return self._ray or InProcessPool(self._stop)

    def release(self) -> None:
        if self._ray:
            self._ray.release()

    def close(self) -> None:
        if self._ray:
            self._ray.close()

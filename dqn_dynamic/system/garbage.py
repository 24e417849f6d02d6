"""Python's cycle collector, in processes that are wholly ours."""

import gc


def collect_garbage_rarely() -> None:
    """At its default pace it takes a third of the time that importing and compiling do."""
    gc.set_threshold(100_000)

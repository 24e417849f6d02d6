"""Starts the mirror's process."""

import sys

from dqn_dynamic.system.child import driver_channel

if __name__ == "__main__":
    start = (channel := driver_channel()).inbox.get().fields
    if not start["store"]["uri"]:  # a plugin's store might need it
        # MLflow imports pandas if it can, for a quarter of its time.
        sys.modules["pandas"] = None  # type: ignore[assignment]
    from dqn_dynamic.tracking.process import main

    main(channel, start)

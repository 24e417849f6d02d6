"""The machine: processes, signals, memory, caches and sources. Nothing here knows of sweeps."""

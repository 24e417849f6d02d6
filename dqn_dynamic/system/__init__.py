"""The machine: its processes, signals, memory and caches. Nothing here knows of sweeps."""

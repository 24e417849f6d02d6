"""An engine that misbehaves as its argument says, or answers every `genmove` with that."""

import sys
import time

fault = sys.argv[1]
print("A greeting, which is no answer")
print("my last words", file=sys.stderr, flush=True)
for line in sys.stdin:
    if not line.startswith("genmove"):
        print(
            "? no such move" if fault == "refuses" and line.startswith("play") else "=",
            end="\r\n\r\n",
            flush=True,
        )
    elif fault == "dies":
        sys.exit(3)
    elif fault == "hangs":
        time.sleep(600)
    elif fault == "babbles":
        while True:
            print("thinking", flush=True)
    else:
        print(f"= {fault}\n", flush=True)

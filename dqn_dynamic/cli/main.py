"""The entry point and its exit codes. A command's module loads only when that command runs."""

import gc
import importlib
import os
import sys

from dqn_dynamic.cli.arguments import parse
from dqn_dynamic.errors import Error
from dqn_dynamic.system.passwords import redact


def main() -> int:
    if sys.stdout is None or sys.stderr is None or not _is_utf8():
        _restart_in_order()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        args = parse(sys.argv[1:])
        module, function = args.handler.split(":")
        handler = getattr(importlib.import_module(f"dqn_dynamic.cli.{module}"), function)
        exit_code = int(handler(args) or 0)
        sys.stdout.flush()  # a closed pipe shows here, and not at exit
        return exit_code
    except Error as error:
        print(redact(f"{error.prefix}{error}"), file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    finally:
        gc.freeze()  # or Python spends half a second on Numba's and Matplotlib's cycles at exit


def _is_utf8() -> bool:
    return sys.getfilesystemencoding() == "utf-8" or sys.flags.utf8_mode == 1


def _restart_in_order() -> None:
    """With names and files in UTF-8 whatever the locale, and with somewhere to print to."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    command = [sys.executable, "-P", "-m", "dqn_dynamic", *sys.argv[1:]]
    os.execve(sys.executable, command, os.environ | {"PYTHONUTF8": "1"})

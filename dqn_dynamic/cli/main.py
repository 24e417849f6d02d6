"""The entry point and its exit codes. A command's module loads only when that command runs."""

import importlib
import os
import sys

from dqn_dynamic.cli.arguments import parse
from dqn_dynamic.errors import Error, redact
from dqn_dynamic.garbage import collect_garbage_rarely


def main() -> int:
    collect_garbage_rarely()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        args = parse(sys.argv[1:])
        module, function = args.handler.split(":")
        handler = getattr(importlib.import_module(f"dqn_dynamic.cli.{module}"), function)
        return int(handler(args) or 0)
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

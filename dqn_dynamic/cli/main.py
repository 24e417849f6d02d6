"""The entry point and its exit codes. A command's module loads only when that command runs."""

import importlib
import os
import sys

from dqn_dynamic.cli.arguments import parse
from dqn_dynamic.errors import Error
from dqn_dynamic.system.passwords import redact


def main(argv: list[str] | None = None) -> int:
    """Runs the command in `argv`, or else the one that was typed. Returns its exit code."""
    try:
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
        args = parse(sys.argv[1:] if argv is None else argv)
        module, function = args.handler.split(":")
        handler = getattr(importlib.import_module(f"dqn_dynamic.cli.{module}"), function)
        exit_code = int(handler(args) or 0)
        sys.stdout.flush()  # A closed pipe shows here, and not at exit.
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

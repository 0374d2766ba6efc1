"""How a command ends: with one message and no traceback, unless the fault is ours."""

import os
import sys
import warnings
from collections.abc import Callable

BAD_INPUT, INTERRUPTED = 2, 130


def run_program(name: str, work: Callable[[], None]) -> int:
    """Run `work` and return the exit status."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if hasattr(sys.stdout, "reconfigure"):  # a console that lacks an id's script must not end the command
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"{name}: warning: {message}", file=sys.stderr)
        try:
            work()
        except KeyboardInterrupt:
            print(f"{name}: interrupted.", file=sys.stderr)
            return INTERRUPTED
        except (ValueError, OSError, MemoryError) as error:
            named = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}."
            print(f"{name}: error: {named or str(error) or 'out of memory.'}", file=sys.stderr)
            return BAD_INPUT
    return 0

"""How a command ends: with one message and no traceback, unless the fault is ours."""

import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from el_keras._processes import quiet_tensorflow

BAD_INPUT, INTERRUPTED, TERMINATED = 2, 130, 143


class _Terminated(KeyboardInterrupt):
    """SIGTERM, raised like an interrupt so that workers are stopped and scratch files removed."""


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    def terminate(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a second one ends the process at once
        raise _Terminated

    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if ours:
        signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def run_program(name: str, work: Callable[[], None]) -> int:
    """Run `work` and return the exit status."""
    quiet_tensorflow()
    if hasattr(sys.stdout, "reconfigure"):  # a console that lacks an id's script must not end the command
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), _unwinding_on_sigterm():
        warnings.showwarning = lambda message, *_, **__: print(f"{name}: warning: {message}", file=sys.stderr)
        try:
            work()
        except KeyboardInterrupt as interrupt:
            print(f"{name}: interrupted.", file=sys.stderr)
            return TERMINATED if isinstance(interrupt, _Terminated) else INTERRUPTED
        except (ValueError, OSError, MemoryError) as error:
            named = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}."
            print(f"{name}: error: {named or str(error) or 'out of memory.'}", file=sys.stderr)
            return BAD_INPUT
    return 0

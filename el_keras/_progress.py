"""Says on standard error what a long fit is doing. A short one says nothing."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 5.0

Begin = Callable[[str], None]  # is told the name of each stage as it begins


@contextmanager
def stages(verbose: bool) -> Iterator[Begin]:
    """Once the work has taken `QUIET_SECONDS`, a line for the stage that it is in, and for each later one."""
    started, lock = time.monotonic(), threading.Lock()
    current, speaking = "", False

    def say(stage: str) -> None:
        print(f"[{time.monotonic() - started:4.0f} s] {stage}", file=sys.stderr, flush=True)

    def begin(stage: str) -> None:
        nonlocal current
        with lock:
            current = stage
            if speaking:
                say(stage)

    def speak_up() -> None:
        nonlocal speaking
        with lock:
            speaking = True
            if current:
                say(current)

    if not verbose:
        yield begin
        return
    timer = threading.Timer(QUIET_SECONDS, speak_up)
    timer.start()
    try:
        yield begin
    finally:
        timer.cancel()
        timer.join()
    if speaking:
        say("Fitted")

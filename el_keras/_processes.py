"""Lets workers end with the process that started them, even if that is killed without notice."""

import os
import threading
import time

import psutil

_POLL_SECONDS = 0.5


def is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def end_with(parent: int) -> None:
    """Call this in a worker as it starts. `parent` is the id of the process that it works for."""

    def watch() -> None:
        while is_running(parent):
            time.sleep(_POLL_SECONDS)
        os._exit(1)  # nobody is left to take a result, and the main thread may be deep in a computation

    threading.Thread(target=watch, name="end with parent", daemon=True).start()

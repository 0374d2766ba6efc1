"""What a command's process and its workers need: a quiet TensorFlow, and to end together."""

import logging
import os
import threading
import time

import psutil

_POLL_SECONDS = 0.5


def quiet_tensorflow() -> None:
    """Call this in each process, before TensorFlow loads.

    TensorFlow's real errors are exceptions, or fatal, and show at any log level. What it logs as an error is
    that a machine without a GPU has no CUDA. TF_CPP_MIN_LOG_LEVEL=0 brings the log back.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN announces itself while the libraries load, before the log level applies, unless it is off. It
    # also rounds differently, and on Table 3's small layers it is slower.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    # From Python it warns of retracing whenever a study builds several models in a row.
    logging.getLogger("tensorflow").setLevel(logging.ERROR)


def is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def end_with(parent: int) -> None:
    """Call this in a worker as it starts. It then ends with `parent`, even if that is killed outright."""

    def watch() -> None:
        while is_running(parent):
            time.sleep(_POLL_SECONDS)
        os._exit(1)  # nobody is left to take a result, and the main thread may be deep in a computation

    threading.Thread(target=watch, name="end with parent", daemon=True).start()

"""The peak memory of this process. It imports nothing that would add to it.

psutil gives the present size, but the peak only on Windows.
"""

import contextlib
import resource
import sys
from pathlib import Path


def peak_bytes() -> int:
    with contextlib.suppress(OSError):  # on Linux, getrusage would count the parent's peak too
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

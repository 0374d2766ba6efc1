"""Gives Numba a place for compiled code where neither the installation nor the home is writable."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any


def _writable(folder: Path) -> bool:
    """Whether the folder may be written to, or else be made."""
    nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if os.path.exists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def provide(numba: Any) -> None:
    """Numba refuses to define a cached function unless one of the folders that it tries is writable."""
    usual = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME", "~/.cache")
    folders: list[Any] = [
        Path(__file__).parent / "__pycache__",
        os.path.expanduser(f"{usual}/numba"),
        numba.config.CACHE_DIR,
    ]
    if not any(_writable(Path(folder)) for folder in folders if folder):
        # The cache holds pickles, so it must be a folder that no other user could have prepared.
        os.environ["NUMBA_CACHE_DIR"] = private = tempfile.mkdtemp(prefix="el-keras-")
        atexit.register(shutil.rmtree, private, ignore_errors=True)
        numba.config.reload_config()

"""Writing a file so that it is either the old one or the whole new one."""

import os
import platform
import re
import stat
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from el_keras._processes import is_running

PathLike = str | os.PathLike[str]

# A scratch file's name says which machine and process write it, so that a later run can tell a leftover.
_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"
_SCRATCH = re.compile(r"\.(?:([0-9a-f]{8})-(\d{1,9})-)?[0-9a-f]{12}\.partial")
_ABANDONED_SECONDS = 3600  # for the files of another machine, whose processes cannot be seen


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place and mode if the block raises no error."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {path}: it is not a regular file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    _tidy_once(target.parent)
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    scratch = target.with_name(f".{_MACHINE}-{os.getpid()}-{uuid.uuid4().hex[:12]}.partial")
    try:
        if mode is not None:
            scratch.touch(0o600)  # a private file's successor is private while it is written, too
        yield scratch
        with open(scratch, "rb+") as written:
            os.fsync(written.fileno())
        if mode is not None:
            with suppress(PermissionError):  # some file systems have no modes
                scratch.chmod(mode)
        os.replace(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def remove_leftovers(folder: Path) -> None:
    """Remove the scratch files that killed processes left anywhere in a folder."""
    _remove_abandoned(folder.rglob(".*.partial"))


@cache
def _tidy_once(folder: Path) -> None:
    _remove_abandoned(folder.glob(".*.partial"))


def _remove_abandoned(paths: Iterable[Path]) -> None:
    for path in paths:
        if name := _SCRATCH.fullmatch(path.name):
            with suppress(OSError):
                if name[1] == _MACHINE:
                    abandoned = not is_running(int(name[2]))
                else:
                    abandoned = not name[1] or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
                if abandoned:
                    path.unlink()

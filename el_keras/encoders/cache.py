"""Keeps each text's readings on disk, by the encoder and the text's content."""

from __future__ import annotations

import hashlib
import io
import os
import sqlite3
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from el_keras._checks import optional

VARIABLE = "EL_KERAS_CACHE"
_OFF = ("off", "0", "false", "no", "none")
_MOST_BYTES = 4 * 2**30  # beyond it, the oldest texts give way
_WAIT_SECONDS = 20  # for another process that is writing


def cache_folder(setting: bool | str | os.PathLike[str]) -> Path | None:
    """Where `TextEncoder(cache=setting)` keeps its vectors, if anywhere."""
    if not isinstance(setting, bool):
        return Path(setting)
    named = os.environ.get(VARIABLE, "").strip()
    if not setting or named.lower() in _OFF:
        return None
    if named:
        return Path(named).expanduser()
    return optional("platformdirs", "encoder").user_cache_path("el_keras", appauthor=False) / "vectors"


class VectorCache:
    """One encoder's part of the store. A store that fails costs only time, so it warns and is left alone."""

    def __init__(self, folder: Path | None, encoder: str) -> None:
        self.folder, self._encoder = folder, hashlib.sha256(encoder.encode()).digest()

    def get(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """The record of each of these texts that the store has."""
        found = {}
        with self._opened() as store:
            for text in texts if store is not None else ():
                with suppress(ValueError, EOFError):  # a damaged entry is encoded again
                    if isinstance(kept := store.get(self._key(text)), bytes):
                        found[text] = np.lib.format.read_array(io.BytesIO(kept), allow_pickle=False)
        return found

    def put(self, texts: Sequence[str], records: np.ndarray) -> None:
        with self._opened() as store:
            if store is None:
                return
            with store.transact():
                for row, text in enumerate(texts):
                    np.save(file := io.BytesIO(), records[row : row + 1], allow_pickle=False)
                    store.set(self._key(text), file.getvalue())

    def _key(self, text: str) -> bytes:
        return hashlib.sha256(self._encoder + text.encode()).digest()

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """A connection is never kept, so that an encoder can be copied, forked and shared by threads."""
        store = None
        if self.folder is not None:
            library = optional("diskcache", "encoder")
            with self._or_without():
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                store = library.Cache(self.folder, _WAIT_SECONDS, _bytes_only(), size_limit=_MOST_BYTES)
        try:
            with self._or_without():
                yield store
        finally:
            if store is not None:
                store.close()

    @contextmanager
    def _or_without(self) -> Iterator[None]:
        busy = () if self.folder is None else (optional("diskcache", "encoder").Timeout,)
        try:
            yield
        except (OSError, sqlite3.Error, *busy) as error:
            warnings.warn(
                f"The cache of vectors in {self.folder} cannot be used ({error!r}), so texts are encoded "
                f"without it. Delete that folder, or set {VARIABLE} to another one or to off.",
                stacklevel=2,
            )
            self.folder = None


@cache
def _bytes_only() -> type:
    """The library would unpickle an entry that says it is a pickle. Ours never are."""
    library = optional("diskcache", "encoder")

    def fetch(disk: Any, mode: int, *entry: Any) -> Any:
        return None if mode == library.core.MODE_PICKLE else library.Disk.fetch(disk, mode, *entry)

    return type("BytesOnly", (library.Disk,), {"fetch": fetch})

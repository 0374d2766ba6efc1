"""Streams word2vec and GloVe files, keeping only the words asked for.

gensim's reader holds every vector, which is 3.6 GB for GoogleNews.
"""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np

_MAX_LINE = 1 << 22
_MAX_DIMENSION = 100_000


@dataclass(frozen=True)
class WordVectors:
    found: dict[str, np.ndarray]
    dimension: int
    total: int  # vectors in the file

    def table(self, words: Collection[str]) -> np.ndarray:
        """One row a word; zeros for a word without a vector."""
        zero = np.zeros(self.dimension, dtype=np.float32)
        return np.array([self.found.get(word, zero) for word in words], dtype=np.float32).reshape(
            -1, self.dimension
        )


def read_vectors(
    path: str | PathLike[str], words: Collection[str] | None = None, first: int = 0
) -> WordVectors:
    """Read a word2vec file (text or binary) or a GloVe file, plain, gzipped or alone in a zip.

    Kept are `words`, or all, and the file's `first` words. A repeated word keeps its first vector.
    """
    try:
        with ExitStack() as stack:
            return _read(_open(path, stack), None if words is None else set(words), first)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise ValueError(f"{path}: the compressed file is truncated or damaged ({error}).") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _open(path: str | PathLike[str], stack: ExitStack) -> Any:
    file: Any = stack.enter_context(open(path, "rb"))  # noqa: SIM115
    if file.peek(4).startswith(b"PK\x03\x04"):
        archive = stack.enter_context(zipfile.ZipFile(file))
        members = [
            member for member in archive.infolist() if not member.is_dir() and "README" not in member.filename
        ]
        if len(members) != 1:
            raise ValueError(f"the archive holds {len(members)} files; unpack the one with the vectors.")
        file = io.BufferedReader(stack.enter_context(archive.open(members[0])), 1 << 20)
    elif file.peek(2).startswith(b"\x1f\x8b"):
        file = io.BufferedReader(stack.enter_context(gzip.GzipFile(fileobj=file)), 1 << 20)
    if file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return io.BufferedReader(io.BytesIO(file.read().decode("utf-16").encode()))
    return file


def _read(file: Any, wanted: set[str] | None, leading: int) -> WordVectors:
    skipped, first = 0, file.readline(_MAX_LINE).removeprefix(codecs.BOM_UTF8)
    while first and not first.strip():
        skipped, first = skipped + 1, file.readline(_MAX_LINE)
    fields = first.split()
    if len(fields) < 2:
        raise ValueError(
            "it does not begin like a word2vec or GloVe file: a word, then numbers, apart by spaces."
        )
    promised = int(fields[0]) if len(fields) == 2 and all(field.isdigit() for field in fields) else None
    dimension = len(fields) - 1 if promised is None else int(fields[1])
    if not 0 < dimension <= _MAX_DIMENSION:
        raise ValueError(f"it claims vectors of {dimension} dimensions.")
    if promised is None:
        entries = _text_entries(chain([first], file), dimension, skipped + 1)
    else:
        head = file.read(4 * dimension + 4096)
        if _is_text(head, dimension):
            entries = _text_entries(chain(io.BytesIO(head + file.readline()), file), dimension, skipped + 2)
        else:
            entries = _binary_entries(head, file, dimension)

    found, total = {}, 0
    for place, raw_word, numbers in entries:
        total += 1
        word = _decode(raw_word)
        if (wanted is None or word in wanted or total <= leading) and word not in found:
            try:
                vector = (
                    np.array(numbers, dtype=np.float32)
                    if isinstance(numbers, list)
                    else np.frombuffer(numbers, "<f4")
                )
            except ValueError as error:
                raise ValueError(f"{place}: the vector of {word!r} is not all numbers ({error}).") from None
            if not np.isfinite(vector).all():
                raise ValueError(f"{place}: the vector of {word!r} holds a NaN or an infinite value.")
            found[word] = vector
    if promised is not None and total != promised:
        fault = "it is truncated: " if total < promised else ""
        raise ValueError(f"{fault}its header promises {promised} vectors and it holds {total}.")
    return WordVectors(found, dimension, total)


def _decode(word: bytes) -> str:
    try:
        return word.decode()
    except UnicodeDecodeError:
        return word.decode("cp1252", errors="replace")


def _is_text(head: bytes, dimension: int) -> bool:
    """Whether numbers in print follow the first word. A binary float may begin with a digit and a newline."""
    parts = head.lstrip().split(None, 1)
    numbers = parts[1].split(b"\n")[0] if len(parts) == 2 else b""
    return len(numbers) >= min(2 * dimension - 1, 8) and not numbers.translate(
        None, b"0123456789+-.,eEnaNifI \t\r"
    )


def _text_entries(lines: Iterator[bytes], dimension: int, first: int) -> Iterator[tuple[str, bytes, Any]]:
    for number, line in enumerate(lines, first):
        if not (fields := line.split()):
            continue
        # A few of GloVe's words hold spaces; a number in that place means that the line is too long.
        extra = fields[1:-dimension]
        if len(fields) <= dimension or (extra and extra[-1].strip(b"+-").replace(b".", b"").isdigit()):
            raise ValueError(
                f"line {number} has {len(fields) - 1} numbers where {dimension} are expected; "
                "the file is truncated or damaged."
            )
        yield f"line {number}", b" ".join(fields[:-dimension]), fields[-dimension:]


def _binary_entries(buffer: bytes, file: Any, dimension: int) -> Iterator[tuple[str, bytes, Any]]:
    position, number = 0, 0
    while True:
        space = buffer.find(b" ", position)
        if space >= 0 and (end := space + 1 + 4 * dimension) <= len(buffer):
            number += 1
            yield f"vector {number}", buffer[position:space].lstrip(b"\n"), buffer[space + 1 : end]
            position = end
        elif len(buffer) - position < _MAX_LINE and (more := file.read(1 << 20)):
            buffer, position = buffer[position:] + more, 0
        elif buffer[position:].strip():
            raise ValueError(f"it is truncated or damaged within vector {number + 1}.")
        else:
            return

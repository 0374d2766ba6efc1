"""Streams word2vec and GloVe files, keeping only the words asked for.

gensim's reader holds every vector, which is 3.6 GB for GoogleNews.
"""

import codecs
import gzip
import io
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np

from el_keras._packing import ZIP, only_member

_MAX_LINE = 1 << 22
_MAX_DIMENSION = 100_000
_MAX_BLANK_LINES = 10_000
_MAX_UTF16 = 1 << 29
_FASTTEXT_MODEL = b"\xba\x16\x4f\x2f"


@dataclass(frozen=True)
class WordVectors:
    found: dict[str, np.ndarray]
    dimension: int
    total: int  # vectors in the file
    examples: tuple[str, ...] = ()  # its first words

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
    if file.peek(4).startswith(ZIP):
        archive = stack.enter_context(zipfile.ZipFile(file))
        file = io.BufferedReader(stack.enter_context(archive.open(only_member(archive))), 1 << 20)
    elif file.peek(2).startswith(b"\x1f\x8b"):
        file = io.BufferedReader(stack.enter_context(gzip.GzipFile(fileobj=file)), 1 << 20)
    if file.peek(4).startswith(_FASTTEXT_MODEL):
        raise ValueError(
            "it is a fastText .bin model, not a file of vectors; give the .vec file in its place."
        )
    if file.peek(8).startswith((b"\x93NUMPY", b"PAR1")) or file.peek(1).startswith(b"\x80"):
        raise ValueError(
            "it is no word2vec or GloVe file. Give an array or a table with --nodes; a pickle is never read."
        )
    if file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        if len(content := file.read(_MAX_UTF16 + 1)) > _MAX_UTF16:
            raise ValueError(f"it holds more than {_MAX_UTF16 >> 20} MB of UTF-16; save it as UTF-8.")
        return io.BufferedReader(io.BytesIO(content.decode("utf-16").encode()))
    return file


def _read(file: Any, wanted: set[str] | None, leading: int) -> WordVectors:
    skipped, first = 0, file.readline(_MAX_LINE).removeprefix(codecs.BOM_UTF8)
    while first and not first.strip() and skipped < _MAX_BLANK_LINES:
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
    lines = iter(partial(file.readline, _MAX_LINE), b"")
    if promised is None:
        entries = _text_entries(chain([first], lines), dimension, skipped + 1)
    else:
        head = file.read(4 * dimension + 4096)
        if _is_text(head, dimension):
            entries = _text_entries(chain(io.BytesIO(head + next(lines, b"")), lines), dimension, skipped + 2)
        else:
            entries = _binary_entries(head, file, dimension)

    found, total, examples = {}, 0, []
    for place, raw_word, numbers in entries:
        total += 1
        word = _decode(raw_word)
        if wanted is not None and word not in wanted:  # macOS may write an accent as a character of its own
            word = unicodedata.normalize("NFC", word)
        if total <= 3:
            examples.append(word)
        if word and (wanted is None or word in wanted or total <= leading) and word not in found:
            try:
                vector = (
                    np.array(numbers, dtype=np.float32)
                    if isinstance(numbers, list)
                    else np.frombuffer(numbers, "<f4")
                )
            except ValueError as error:
                raise ValueError(
                    f"{place}: the vector of {word[:40]!r} is not all numbers ({str(error)[:80]})."
                ) from None
            if not np.isfinite(vector).all():
                raise ValueError(f"{place}: the vector of {word[:40]!r} holds a NaN or an infinite value.")
            found[word] = vector
    if promised is not None and total != promised:
        fault = "it is truncated: " if total < promised else ""
        raise ValueError(f"{fault}its header promises {promised} vectors and it holds {total}.")
    return WordVectors(found, dimension, total, tuple(examples))


def _decode(word: bytes) -> str:
    try:
        return word.decode()
    except UnicodeDecodeError:
        return word.decode("cp1252", errors="replace")


def _is_text(head: bytes, dimension: int) -> bool:
    """Whether numbers in print follow the first word. A binary float may begin with a digit and a newline."""
    parts = head.lstrip().split(None, 1)
    numbers = parts[1].split(b"\n")[0] if len(parts) == 2 else b""
    if len(fields := numbers.split()) > dimension and numbers.isascii():  # the first word holds spaces
        numbers = b" ".join(fields[-dimension:])
    return len(numbers) >= min(2 * dimension - 1, 8) and not numbers.translate(
        None, b"0123456789+-.,eEnaNifI \t\r"
    )


def _text_entries(lines: Iterator[bytes], dimension: int, first: int) -> Iterator[tuple[str, bytes, Any]]:
    """A word may hold spaces, or be one."""
    blank = overlong = 0
    for number, line in enumerate(lines, first):
        if not (fields := line.split()):
            if (blank := blank + 1) > _MAX_BLANK_LINES + number // 2:
                raise ValueError("it is mostly blank lines.")
            continue
        word = fields[:-dimension]
        # A number that ends the word, as in "route 66", is one too many unless it looks unlike the others.
        ends_in_number = len(word) > 1 and word[-1].strip(b"+-").replace(b".", b"").isdigit()
        overlong += ends_in_number
        all_whole = ends_in_number and not any(b"." in field for field in fields)
        suspect = ends_in_number and (
            not word[-1].isdigit() or all_whole or overlong > 2 + (number - first) / 2
        )
        if suspect or len(line) >= _MAX_LINE or len(fields) < dimension + (not line[:1].isspace()):
            raise ValueError(
                f"line {number} has {len(fields) - 1} numbers where {dimension} are expected; "
                "the file is truncated or damaged."
            )
        yield f"line {number}", b" ".join(word), fields[-dimension:]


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

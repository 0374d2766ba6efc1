"""A user's file: what the user said of its layout, its bytes and its text."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from el_keras import _memory
from el_keras._atomic import PathLike
from el_keras._packing import ZIP, members_of
from el_keras.sources.roles import NONE

MAX_EXPANSION, FREE_EXPANSION = 200, 2**28  # a packed file may grow by this factor, and this many bytes more
MAX_DEPTH = 100  # of the elements in XML
_PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")


@dataclass
class InputFile:
    """The path `-` is standard input. The content is kept, so that a pipe can play several parts."""

    path: PathLike
    header: bool | None = None
    separator: str | None = None
    columns: Mapping[str, Sequence[str]] = field(
        default_factory=dict
    )  # by role: names or numbers to look for
    one_of_several: bool = False  # then `columns` may be meant for the others
    beside_others: bool = False  # whether other files describe its items too
    _inner_name: str = ""  # of the one file in a zip archive

    @classmethod
    def of(cls, file: InputFile | PathLike) -> InputFile:
        if not isinstance(file, InputFile | str | os.PathLike):
            raise ValueError(f"Expected a file's path; received {type(file).__name__}.")
        return file if isinstance(file, InputFile) else cls(file)

    @classmethod
    def with_arguments(
        cls, path: PathLike, header: bool | None, separator: str | None, **columns: object
    ) -> InputFile:
        """From the arguments of a public reader, which name one column for a role."""
        if header is not None and not isinstance(header, bool):
            raise ValueError(f"header says whether there is one, as True or False; received {header!r}.")
        asked = {role: [str(name)] for role, name in columns.items() if name is not None}
        return cls(cls.of(path).path, header, separator, asked)

    @property
    def asked_names(self) -> set[str]:
        """The names that the user expects in the header, without case."""
        names = (name.casefold() for each in self.columns.values() for name in each)
        return {name for name in names if not name.isdecimal() and name != NONE}

    def __str__(self) -> str:
        return str(self.path)

    @property
    def is_folder(self) -> bool:
        return str(self) != "-" and Path(self.path).is_dir()

    @property
    def suffix(self) -> str:
        """That of what the file holds once it is unpacked."""
        path = Path((self._inner_name or str(self)).lower())
        return Path(path.stem).suffix if path.suffix in _PACKED_SUFFIXES else path.suffix

    @cached_property
    def content(self) -> bytes:
        most = _memory.available() // 8  # parsing holds a file several times over
        with open(0 if str(self) == "-" else self.path, "rb", closefd=str(self) != "-") as stream:
            content = _at_most(stream, most, self)
        with parsing(self, "a packed file, for it is truncated or damaged"):
            stream = _unpacked(content)
            if content.startswith(ZIP) and stream is not None:
                self._inner_name = stream.name
            return content if stream is None else _at_most(stream, _room(content), self)

    def members(self) -> list[InputFile]:
        """The files of a zip archive that holds several."""
        found, room = [], _room(self.content)
        with parsing(self, "a zip archive"), zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            for name in members_of(archive):
                found.append(member := replace(self, path=f"{self}/{name}"))
                member.content = _at_most(archive.open(name), room, self)
                room -= len(member.content)
        return found

    @cached_property
    def decoded(self) -> tuple[str, str]:
        """The text, and the name of its encoding."""
        wide = self.content.count(0, 0, 4096) > min(len(self.content), 4096) / 4
        allowed = ["utf_32", "utf_16", *(["utf_16_le", "utf_16_be"] if wide else ["utf_8", "cp1252"])]
        # Ids need not look like language, so no reading is rejected as messy, and valid UTF-8 is UTF-8.
        found = from_bytes(self.content, 1, 256, 100.0, allowed, preemptive_behaviour=False)
        best = next((each for each in found if "utf_8" in each.could_be_from_charset), found.best())
        if best is None or "\0" in (text := str(best)):
            raise ValueError(f"{self} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV or .xlsx.")
        return text.replace("\ufeff", "").removesuffix("\x1a"), best.encoding

    @property
    def text(self) -> str:
        return self.decoded[0]


def _unpacked(content: bytes) -> Any:
    if content.startswith(b"\x1f\x8b"):
        return gzip.open(io.BytesIO(content))
    if content.startswith(b"BZh") and content[4:10] == b"1AY&SY":
        return bz2.open(io.BytesIO(content))
    if content.startswith(b"\xfd7zXZ"):
        return lzma.open(io.BytesIO(content))
    if content.startswith(ZIP) and b".npy" not in content[:200]:
        names = members_of(archive := zipfile.ZipFile(io.BytesIO(content)))
        if len(names) == 1:
            return archive.open(names[0])
    return None


def _room(packed: bytes) -> int:
    return min(_memory.available() // 8, MAX_EXPANSION * len(packed) + FREE_EXPANSION)


def _at_most(stream: Any, most: int, file: InputFile) -> bytes:
    content = io.BytesIO()
    while piece := stream.read(2**24):
        if content.write(piece) and content.tell() > most:
            raise MemoryError(f"{file} holds more than {most / 1e6:,.0f} MB, the limit for this file here.")
    return content.getvalue()


@contextmanager
def parsing(file: InputFile, form: str) -> Iterator[None]:
    """Libraries raise all kinds of error on a damaged file; this makes them one that names the file."""
    try:
        yield
    except MemoryError:
        raise
    except RecursionError:
        raise ValueError(f"{file} cannot be read as {form}: it is nested too deeply.") from None
    except Exception as error:
        raise ValueError(f"{file} cannot be read as {form}: {str(error)[:300].rstrip('.')}.") from None

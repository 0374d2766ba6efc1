"""Writes predictions and embeddings, each in the format that its file's name states."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from el_keras._atomic import PathLike, replacing
from el_keras.io.cells import shield

Columns = Mapping[str, Sequence[Any] | np.ndarray]

PACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb"),
}
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx")
EXPORT_SUFFIXES = {"word2vec": tuple(PACKERS), "tsv": (".tsv", ".tab", *PACKERS), "npz": (".npz",)}
_OTHER_FORMATS = (
    ".7z .arrow .avro .db .docx .dta .feather .h5 .hdf5 .htm .html .lz4 .mat .npy .npz .ods .orc .pdf "
    ".pickle .pkl .png .rar .rds .sav .sqlite .tar .tgz .xls .xlsb .xlsm .xml .yaml .yml .zip .zst"
)
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL = 1_048_575, 16_384, 32_767


def _suffixes(path: PathLike) -> tuple[str, str]:
    """The suffix of the format, and that of the compression."""
    name = Path(Path(path).name.lower())
    return (Path(name.stem).suffix, name.suffix) if name.suffix in PACKERS else (name.suffix, "")


def check_suffix(path: PathLike, written: Collection[str]) -> None:
    """Refuse a name that states a format other than those that can be `written`. Any other name is free."""
    for suffix in _suffixes(path):
        if suffix in (*TABLE_SUFFIXES, *PACKERS, *_OTHER_FORMATS.split()) and suffix not in written:
            raise ValueError(f"Cannot write {path} as {suffix}; end its name in {', '.join(written)}.")


def check_table(path: PathLike, ids: Collection[Any] = ()) -> None:
    """Refuse, before the work, a table that its format could not hold."""
    check_suffix(path, (*TABLE_SUFFIXES, *PACKERS))
    if _suffixes(path)[0] == ".xlsx":
        if len(ids) > _SHEET_ROWS:
            raise ValueError(
                f"Cannot write {len(ids):,} rows to {path}: a sheet holds {_SHEET_ROWS:,}. Use .csv."
            )
        for item in ids:
            _for_sheet(str(item))


@contextmanager
def _packed(scratch: Path, name: PathLike) -> Iterator[IO[bytes]]:
    with open(scratch, "wb") as file, PACKERS.get(_suffixes(name)[1], lambda same: same)(file) as packed:
        yield packed


def write_table(path: PathLike, columns: Columns, name: PathLike | None = None) -> None:
    """The format is that of `name`, by default the path's own; it is CSV where the name states none."""
    name = name or path
    check_table(name, next(iter(columns.values())))
    suffix = _suffixes(name)[0]
    typed = {
        key: column.tolist()
        if isinstance(column, np.ndarray) and column.dtype.kind in "fiu"
        else list(map(str, column))
        for key, column in columns.items()
    }
    with replacing(path) as scratch, _packed(scratch, name) as file:
        if suffix in (".parquet", ".pq"):
            import pyarrow.parquet

            pyarrow.parquet.write_table(pyarrow.table(typed), file)
        elif suffix == ".xlsx":
            file.write(_workbook(typed))
        else:
            with io.TextIOWrapper(file, "utf-8", newline="") as text:
                _write_text(text, typed, suffix)


def _write_text(file: IO[str], columns: dict[str, list[Any]], suffix: str) -> None:
    if suffix in (".json", ".jsonl", ".ndjson"):
        rows = zip(*columns.values(), strict=True)
        finite = ([None if cell != cell else cell for cell in row] for row in rows)
        records = (json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) for row in finite)
        file.write("[" + ",\n".join(records) + "]\n" if suffix == ".json" else "\n".join(records) + "\n")
        return
    style: dict[str, Any] = {"delimiter": "\t" if suffix in (".tsv", ".tab") else ",", "lineterminator": "\n"}
    plain, quoted = csv.writer(file, **style), csv.writer(file, **style, quoting=csv.QUOTE_ALL)
    shown = zip(*map(_shown, columns.values()), strict=True)
    for cells in chain([tuple(map(shield, columns))], shown):
        # Unquoted, such an id would read back as a comment, and a carriage return as the end of a line.
        risky = cells[0].startswith(("#", "%", "//")) or "\r" in "".join(cells)
        (quoted if risky else plain).writerow(cells)


def _shown(column: list[Any]) -> Iterator[str]:
    """The cells of a column, which all have one type, as text."""
    kind = type(column[0]) if column else str
    return map(shield if kind is str else "{:.9g}".format if kind is float else str, column)


def _for_sheet(text: str) -> str:
    if len(text) > _SHEET_CELL or re.search(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_x[\dA-Fa-f]{4}_", text):
        raise ValueError(f"A workbook cannot hold {text[:80]!r} unchanged; write .csv or .parquet.")
    return text


def _workbook(columns: dict[str, list[Any]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(columns) > _SHEET_COLUMNS:
        raise ValueError(
            f"A sheet holds {_SHEET_COLUMNS:,} columns, not {len(columns):,}; write .csv or .parquet."
        )
    book, content = Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet("el-keras")
    for row in (list(columns), *zip(*columns.values(), strict=True)):
        cells = [
            WriteOnlyCell(sheet, _for_sheet(value) if isinstance(value, str) else value) for value in row
        ]
        for cell, value in zip(cells, row, strict=True):
            if isinstance(value, str):
                cell.data_type = "s"  # never a formula or an error
        sheet.append(cells)
    book.save(content)
    return content.getvalue()


def export_paths(path: PathLike, form: str) -> list[Path]:
    """The TensorBoard projector takes the vectors and their names as two files."""
    path, packing = Path(path), _suffixes(path)[1]
    check_suffix(path, EXPORT_SUFFIXES[form])
    stem = Path(path.stem).stem if packing else path.stem
    return [path, path.with_name(f"{stem}.metadata.tsv{packing}")] if form == "tsv" else [path]


def export_embedding(ids: Sequence[Any], embedding: np.ndarray, path: PathLike, form: str) -> None:
    names = [str(item) for item in ids]
    with ExitStack() as scratches, ExitStack() as opened:  # all are closed before any takes its place
        files = [
            opened.enter_context(_packed(scratches.enter_context(replacing(each)), each))
            for each in export_paths(path, form)
        ]
        if form == "npz":
            np.savez_compressed(files[0], ids=np.array(names), embedding=embedding)
        elif form == "tsv":
            for name in filter(re.compile(r"[\t\r\n]|^\s*$").search, names):
                raise ValueError(
                    f"The projector's metadata has one id a line, and cannot hold {name!r}; export as npz."
                )
            if embedding.shape[1] == 1:  # the projector refuses a single dimension
                embedding = np.pad(embedding, ((0, 0), (0, 1)))
            np.savetxt(files[0], embedding, "%.9g", "\t")
            files[1].write("".join(name + "\n" for name in names).encode())
        else:
            _write_word2vec(names, embedding, files[0])


def _write_word2vec(names: list[str], embedding: np.ndarray, file: IO[bytes]) -> None:
    keys = [re.sub(r"[ \t-\r]", "_", name) for name in names]
    key, count = Counter(keys).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"The word2vec format has no spaces in ids, and {count} ids would become {key!r}; export as npz "
            "or tsv."
        )
    if changed := [(name, key) for name, key in zip(names, keys, strict=True) if name != key]:
        warnings.warn(
            f"The word2vec format has no spaces in ids, so {len(changed):,} were changed, such as "
            f"{changed[0][0]!r} to {changed[0][1]!r}. The formats npz and tsv keep them.",
            stacklevel=3,
        )
    file.write(f"{len(keys)} {embedding.shape[1]}\n".encode())
    for key, vector in zip(keys, embedding, strict=True):
        file.write(f"{key} {' '.join(f'{value:.9g}' for value in vector.tolist())}\n".encode())

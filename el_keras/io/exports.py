"""Writes predictions and embeddings."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from el_keras.io.cells import shield
from el_keras.storage.atomic import PathLike, replacing


def write_csv(path: PathLike, columns: Mapping[str, Sequence[Any] | np.ndarray]) -> None:
    def cells(column: Any) -> Any:
        if isinstance(column, np.ndarray) and column.dtype.kind == "f":
            return (f"{value:.9g}" for value in column.tolist())
        return (shield(str(value)) for value in column)

    with replacing(path) as scratch, open(scratch, "w", encoding="utf-8", newline="") as file:
        plain = csv.writer(file, lineterminator="\n")
        quoted = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        plain.writerow(map(shield, columns))
        for row in zip(*map(cells, columns.values()), strict=True):
            # Unquoted, such an id would read back as a comment.
            (quoted if row[0].startswith(("#", "%", "//")) else plain).writerow(row)


def export_paths(path: PathLike, form: str) -> list[Path]:
    """The TensorBoard projector takes the vectors and their names as two files."""
    path = Path(path)
    return [path, path.with_name(f"{path.stem}.metadata.tsv")] if form == "tsv" else [path]


def export_embedding(ids: Sequence[Any], embedding: np.ndarray, path: PathLike, form: str) -> None:
    names = [str(item) for item in ids]
    with ExitStack() as stack:
        scratches = [stack.enter_context(replacing(each)) for each in export_paths(path, form)]
        if form == "npz":
            with open(scratches[0], "wb") as file:
                np.savez_compressed(file, ids=np.array(names), embedding=embedding)
        elif form == "tsv":
            if embedding.shape[1] == 1:  # the projector refuses a single dimension
                embedding = np.pad(embedding, ((0, 0), (0, 1)))
            np.savetxt(scratches[0], embedding, "%.9g", "\t")
            lines = (shield(re.sub(r"[\t\r\n]", " ", name)) + "\n" for name in names)
            scratches[1].write_text("".join(lines), encoding="utf-8", newline="")
        else:
            _write_word2vec(names, embedding, scratches[0])


def _write_word2vec(names: list[str], embedding: np.ndarray, path: Path) -> None:
    keys = [re.sub(r"\s", "_", name) for name in names]
    key, count = Counter(keys).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"The word2vec format has no spaces in ids, and {count} ids would become {key!r}; export as npz "
            "or tsv."
        )
    with open(path, "w", encoding="utf-8", newline="") as file:
        file.write(f"{len(keys)} {embedding.shape[1]}\n")
        for key, vector in zip(keys, embedding, strict=True):
            file.write(f"{key} {' '.join(f'{value:.9g}' for value in vector.tolist())}\n")

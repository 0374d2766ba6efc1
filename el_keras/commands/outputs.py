"""Keeps a command's outputs off its inputs and anyone's labels, and refuses them before the work starts."""

import os
import re
import zipfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from el_keras.io.files import InputFile
from el_keras.io.tables import open_table

_OF_PREDICTIONS = re.compile(
    r"id|label|score|reachable|labelled|set|set_size|(low|high)(_.*)?|(p|value)_.*|reason_\d+(_.*)?",
    re.S,
)


def check_outputs(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse at once an output that would replace an input or another output, or cannot be written."""
    taken = [(path, "input") for path in inputs if path is not None]
    for output in filter(None, outputs):
        real = Path(os.path.realpath(output))
        for other, role in taken:
            same = real.exists() and other.exists() and real.samefile(other)
            if same or real.is_relative_to(os.path.realpath(other)):
                raise ValueError(
                    f"The output {output} would overwrite or lie within the {role} {other}; choose another "
                    "path."
                )
        if real.exists() and not real.is_file():
            raise ValueError(f"Cannot write {output}: it is a folder or a device, and a file is needed.")
        folder = next(parent for parent in real.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ValueError(f"Cannot write {output}: {folder} is not a folder that may be written to.")
        taken.append((output, "output"))


def check_no_labels(path: Path | None, is_ours: Callable[[], bool]) -> None:
    """An existing file is replaced only if it is plainly a command's own. Labels are work that nothing
    could bring back."""
    if path is None or not path.exists() or not path.stat().st_size:
        return
    try:
        ours = is_ours()
    except ValueError:
        ours = False
    if not ours:
        raise ValueError(f"{path} exists, and may hold your labels. Choose another name, or delete it first.")


def check_table_file(
    path: Path | None, is_ours: Callable[[dict[str, Callable[[], list[str]]]], bool]
) -> None:
    """`is_ours` is given the columns by name, each as a function that reads its cells."""

    def read() -> bool:
        assert path is not None
        if path.stat().st_size < 100 and len(path.read_bytes().splitlines()) < 2:
            return True
        table = open_table(InputFile(path, header=True), ("id", "label"))
        return is_ours({table.name(at): partial(table.cells.texts, at) for at in table.columns})

    check_no_labels(path, read)


def check_predictions_file(path: Path | None) -> None:
    def is_ours(columns: Iterable[str]) -> bool:
        names = list(columns)
        if "date" in names and names[names.index("date") + 1 :][:1] == ["label"]:
            names = names[names.index("date") + 1 :]  # before it, the key of what a question is about
        return {"score", "reachable"} <= set(names) and all(map(_OF_PREDICTIONS.fullmatch, names))

    check_table_file(path, is_ours)


def check_model_file(path: Path | None) -> None:
    check_no_labels(
        path, lambda: path is None or path.suffix == ".elk" or _members(path) >= {"manifest.json"}
    )


def check_export_file(path: Path) -> None:
    """Ours is an archive of the embedding, or begins with a line of numbers."""

    def is_ours() -> bool:
        if members := _members(path):
            return "embedding.npy" in members
        first = InputFile(path).content.split(b"\n", 1)[0]
        return bool(re.fullmatch(rb"\d+ \d+\s*|[-+\d.e\t]*\.[-+\d.e\t]*\s*|0(\t0)*\s*", first))

    check_no_labels(path, is_ours)


def _members(path: Path) -> set[str]:
    if not zipfile.is_zipfile(path):
        return set()
    with zipfile.ZipFile(path) as archive:
        return set(archive.namelist())

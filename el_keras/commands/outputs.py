"""Keeps a command's outputs off its inputs, and refuses them before the work starts."""

import os
from collections.abc import Iterable
from pathlib import Path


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

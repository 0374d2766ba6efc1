"""A result folder without a plot."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from el_keras._atomic import replacing
from el_keras.evaluation.report import Document

FILES = ("records.csv", "table.md", "run.json")


def write_plain_results(
    folder: Path, records: pd.DataFrame, document: Document, details: dict[str, Any]
) -> None:
    contents = [
        records.to_csv(index=False, float_format="%.10g", lineterminator="\n"),
        document.markdown(),
        json.dumps(details, indent=2) + "\n",
    ]
    with ExitStack() as stack:  # run.json is the last to replace an earlier file
        for name, text in reversed(list(zip(FILES, contents, strict=True))):
            stack.enter_context(replacing(folder / name)).write_text(text, encoding="utf-8", newline="")

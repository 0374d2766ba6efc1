"""Turns records into a result folder: CSV, Markdown and LaTeX."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from el_keras._atomic import replacing
from el_keras.evaluation.protocol import standard_error
from el_keras.evaluation.runner import Run

RESULT_FILES = ("records.csv", "summary.csv", "table.md", "table.tex", "table.png", "run.json")
_LEADING = ["task", "method", "p", "depth", "split", "error", "auc", "positive_rate"]
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
}


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Document:
    """Plain text throughout; each format escapes it."""

    title: str
    parts: Sequence[str | Table]

    def markdown(self) -> str:
        return self._lined(escape_markdown, "# {}", "**{}**", str)

    def text(self) -> str:
        """For a terminal."""
        return self._lined(str, "{}", "{}", lambda paragraph: textwrap.fill(paragraph, 100))

    def _lined(
        self, escape: Callable[[str], str], title: str, caption: str, wrap: Callable[[str], str]
    ) -> str:
        blocks = [title.format(escape(self.title))]
        for part in self.parts:
            if isinstance(part, str):
                blocks.append(wrap(escape(part)))
                continue
            cells = [[escape(cell) for cell in row] for row in [part.header, *part.rows]]
            widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
            cells.insert(1, ["-" * width for width in widths])
            lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells]
            blocks += [caption.format(escape(part.caption)), "\n".join(lines)]
        return "\n\n".join(blocks) + "\n"

    def latex(self) -> str:
        blocks = [rf"\section*{{{escape_latex(self.title)}}}"]
        for part in self.parts:
            if isinstance(part, str):
                blocks.append(escape_latex(part))
                continue
            lines = [" & ".join(map(escape_latex, row)) + r" \\" for row in [part.header, *part.rows]]
            # The box centres a table that is wider than the text, which would else run off the page.
            opening = (
                r"\begin{center}\makebox[\linewidth]{\tiny\begin{tabular}{" + "l" * len(part.header) + "}"
            )
            body = [
                opening,
                r"\hline",
                lines[0],
                r"\hline",
                *lines[1:],
                r"\hline",
                r"\end{tabular}}\end{center}",
            ]
            blocks += [rf"\noindent\textbf{{{escape_latex(part.caption)}}}", "\n".join(body)]
        return "\n\n".join(blocks) + "\n"


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&~$])", r"\\\1", " ".join(text.split()))


def escape_latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def summarize(records: pd.DataFrame) -> pd.DataFrame:
    keys = [key for key in _LEADING[:4] if key in records]
    return (
        records.groupby(keys, sort=False)
        .agg(
            splits=("split", "size"),
            error=("error", "mean"),
            se=("error", standard_error),
            auc=("auc", "mean"),
            positive_rate=("positive_rate", "mean"),
        )
        .reset_index()
        .assign(paper_error=float("nan"), paper_se=float("nan"))
    )


def paired_difference(first: pd.DataFrame, second: pd.DataFrame) -> tuple[float, float]:
    """The mean over splits of the first error minus the second, and its standard error."""
    differences = (first.set_index("split")["error"] - second.set_index("split")["error"]).dropna()
    return float(differences.mean()), standard_error(differences.to_numpy())


def extent(run: Run, full: int, apart: str = "") -> str:
    """Says over what the table ran, and that it is partial if it is. `apart` says how, unless at random."""
    splits = run.details["splits"]
    text = f"Mean over {splits} random split{'s' * (splits > 1)} (50% training, 20% validation, 30% test)."
    if apart:
        text = f"Splits: {splits}, of about 50% training, 20% validation and 30% test. {apart}"
    if splits < full:
        text += f" This is a partial table: {splits} of the {full} splits."
    return text + ("" if run.details["all_methods"] else " Only some of the methods were run.")


def write_results(folder: Path, run: Run, summary: pd.DataFrame, document: Document, figure: Any) -> None:
    """No file replaces an earlier one until all are written; run.json is the last to do so."""
    leading = [column for column in _LEADING if column in run.records]
    records = run.records[[*leading, *run.records.columns.drop([*leading, "seconds"]), "seconds"]]
    files = {
        "records.csv": records.to_csv(index=False, float_format="%.10g", lineterminator="\n"),
        "summary.csv": summary.to_csv(index=False, float_format="%.10g", lineterminator="\n"),
        "table.md": document.markdown(),
        "table.tex": document.latex(),
        "run.json": json.dumps(run.details, indent=2) + "\n",
    }
    with ExitStack() as stack:
        scratch = {name: stack.enter_context(replacing(folder / name)) for name in reversed(RESULT_FILES)}
        figure.savefig(scratch["table.png"], format="png", dpi=110)
        for name, text in files.items():
            scratch[name].write_text(text, encoding="utf-8", newline="")

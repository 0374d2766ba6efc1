"""Splits a score, the sum of w_m K_m[item, i] A_i, by the parts m of U and by the labelled items i."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from el_keras import _checks
from el_keras.data.labels import BINARY, MULTICLASS, REGRESSION
from el_keras.labelling.posterior import Posterior
from el_keras.losses import Mixture, QuadraticLoss

DESCRIPTIONS = "likeness to the classes"  # the prior mean, wherever it is shown
_NEGLIGIBLE = 1e-9
_ROUNDING = 1e-3  # as a share of the labels' spread


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Why an item has its score. In each table, `contribution` and `baseline` sum to `score`.

    The largest contributions come first. Rows in brackets, which are no source, item or word, come last.

    Attributes
    ----------
    label : hashable
        The class, or the column of y, that a larger score speaks for.
    score : float
        The item's score.
    baseline : float
        The score of an item of which nothing is known.
    sources : DataFrame
        The columns source and contribution.
    items : DataFrame
        The columns id, label and contribution, and for a text model text.
    words : DataFrame or None
        For a text model, the columns word and contribution.
    """

    label: Any
    score: float
    baseline: float
    sources: pd.DataFrame
    items: pd.DataFrame
    words: pd.DataFrame | None = None

    def summary(self, rows: int = 8) -> str:
        """The first rows of each table as text, with the sum of the others.

        Parameters
        ----------
        rows : int, default=8
            How many rows of each table to show.
        """
        lines = [f"Score for {self.label!r}: {self.score:.4g}, from a baseline of {self.baseline:.4g}"]
        for title, table in (("source", self.sources), ("labelled item", self.items), ("word", self.words)):
            if table is None:
                continue
            lines.append(f"\nBy {title}:")
            shown = table.loc[table["contribution"].abs().nlargest(rows).index]
            for row in shown.to_dict("records"):
                amount = row.pop("contribution")
                line = "  ".join(printable(cell, 80) for cell in row.values() if cell is not None)
                lines.append(f"  {amount:+10.4g}  {line}")
            if len(rest := table.drop(shown.index)):
                lines.append(f"  {rest['contribution'].sum():+10.4g}  the other {len(rest):,}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.summary()


@dataclass(frozen=True)
class Output:
    """One column of the scores. With two classes, the first class's score is minus the second's."""

    label: Any
    column: int
    sign: float = 1.0

    @classmethod
    def of(cls, posterior: Posterior, scores: np.ndarray, label: Any) -> Output:
        kind, names = posterior.samples.kind, posterior.names
        if label is not None:
            _checks.one_of("label", label, names)
        default = {BINARY: 1, REGRESSION: 0}.get(kind, int(scores.argmax()))
        code = default if label is None else names.index(label)
        return cls(names[code], 0, 2.0 * code - 1) if kind == BINARY else cls(names[code], code)

    def __call__(self, scores: np.ndarray) -> Any:
        return self.sign * scores[..., self.column]


def printable(value: Any, longest: int) -> str:
    """On one line, and without the control characters that a terminal would obey."""
    text = "".join(character if character.isprintable() else " " for character in str(value)[: longest + 1])
    return text if len(text) <= longest else text[:longest] + "..."


def parts_of(loss: Any) -> list[tuple[float, Any]]:
    """The weighted priors of a mixture, and of the mixtures within it. Another loss is its only part."""
    if not isinstance(loss, Mixture):
        return [(1.0, loss.prior if isinstance(loss, QuadraticLoss) else loss)]
    return [(weight * inner, prior) for weight, part in loss.terms for inner, prior in parts_of(part)]


def ridge_of(loss: Any) -> float:
    """What K has on its diagonal beyond `parts_of`."""
    if not isinstance(loss, Mixture):
        return 0.0
    return loss.ridge + sum(weight * ridge_of(part) for weight, part in loss.terms)


def explanation(
    posterior: Posterior,
    label: Any,
    score: float,
    baseline: float,
    rows: np.ndarray,
    dual: np.ndarray,
    lines: Sequence[tuple[str, np.ndarray]],
    head: float = 0.0,
    words: Mapping[str, float] | None = None,
    mean: float = 0.0,
) -> Explanation:
    """`dual` is A at `rows`, and `lines` has each part's title with w_m K_m[item, rows].

    `words` holds what the words of a text add directly, and `mean` is the prior mean.
    """
    samples, whole = posterior.samples, score - baseline
    scale = samples.units[1]
    by_source = [(title, float(line @ dual)) for title, line in lines]
    sources = _largest_first(pd.DataFrame(by_source, columns=["source", "contribution"]))

    # The duals sum to zero, so the likeness that all items share can be taken out, and a typical item adds
    # nothing.
    line = sum((line.astype(np.float64) for _, line in lines), np.zeros(len(rows)))
    by_row = (line - np.median(line)) * dual if len(rows) else line
    known, first = np.unique(samples.rows, return_index=True)
    labelled = np.isin(rows, known)
    given = posterior.labels(samples.targets[first[np.searchsorted(known, rows[labelled])]])
    if samples.kind in (BINARY, MULTICLASS):
        given = np.fromiter(given, object, len(given))  # type: ignore[assignment]
    items = _largest_first(posterior.table(rows[labelled], label=given, contribution=by_row[labelled]))
    guessed = float(by_row[~labelled].sum())

    by_word = None
    if words is not None:
        by_word = _largest_first(pd.DataFrame(list(words.items()), columns=["word", "contribution"]))
        by_word = _completed(by_word, whole, scale, {}, "(the text as a whole)")
    further = {"(head)": head, f"({DESCRIPTIONS})": mean}
    rest = "(approximation)" if words is None else "(words that no fitted text has)"
    return Explanation(
        label,
        float(score),
        float(baseline),
        _completed(sources, whole, scale, further, rest),
        _completed(items, whole, scale, {"(self-training)": guessed, **further}, rest),
        by_word,
    )


def _largest_first(table: pd.DataFrame) -> pd.DataFrame:
    table = table.astype({"contribution": float})
    return table.sort_values("contribution", key=np.abs, ascending=False, kind="stable", ignore_index=True)


def _completed(
    table: pd.DataFrame, whole: float, scale: float, further: Mapping[str, float], rest: str
) -> pd.DataFrame:
    """With the `further` rows, and one for what single precision and the solvers leave over."""
    left = whole - table["contribution"].sum() - sum(further.values())
    further = {**further, rest if abs(left) > _ROUNDING * scale else "(rounding)": left}
    added = {name: amount for name, amount in further.items() if abs(amount) > _NEGLIGIBLE * min(scale, 1)}
    columns = {name: [*table[name], *[None] * len(added)] for name in table}
    columns[table.columns[0]][len(table) :], columns["contribution"][len(table) :] = added, added.values()
    return pd.DataFrame(columns, dtype=object).astype({"contribution": float})

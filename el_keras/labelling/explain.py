"""Splits a score by its reasons and, as the sum of w_m K_m[item, i] A_i, by parts m and labelled items i."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from el_keras import _checks
from el_keras.data.labels import BINARY, REGRESSION
from el_keras.labelling.contributions import Contributions
from el_keras.labelling.reasons import no_reasons, reasons_at
from el_keras.labelling.tables import advice_table, shown
from el_keras.losses.mixture import parts_of, ridge_of
from el_keras.model.model import Model
from el_keras.model.out_of_sample import OutOfSample
from el_keras.priors.base import Prior, blocks_of
from el_keras.sources.batch import Batch

_NEGLIGIBLE = 1e-9
_ROUNDING = 1e-3  # as a share of the labels' spread


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Why an item has its score. In each table, `contribution` and `baseline` sum to `score`.

    The largest contributions come first. Rows in brackets, which are no source, item or word, come last.
    They are "(self-training)", "(head)" for the boosted trees, "(the average item)" for the way from the
    baseline to the intercept, "(rounding)", and "(approximation)" for what a solver's tolerance leaves.

    Contributions are measured against the average item, so a usual value may still have one. A labelled item
    has the reason "the item itself", for what it remembers of its label. A model file before version 5 gives
    one reason for all the columns of a table.

    Attributes
    ----------
    label : hashable
        The class, or the column of y, that a larger score speaks for.
    score : float
        The item's score.
    baseline : float
        The mean score of up to 256 of the fitted items.
    reasons : DataFrame
        The columns reason, value, usual and contribution. A reason is a column, an aggregate of related
        tables, or a source that has no columns, such as links. `usual` is the median or the commonest value.
    sources : DataFrame
        The columns source and contribution, for each kernel.
    items : DataFrame
        The columns id, label and contribution, and for a text model text. A labelled item contributes its
        similarity to this one, beyond the typical similarity, times how much its label surprised the model.
    words : DataFrame or None
        For a text model, the columns word and contribution. With an encoder, a word is also credited with
        what the score loses without it, in texts of up to 64 distinct words. "(the text as a whole)" has the
        rest.
    scale : str or None
        For a value y, the scale of all those figures: "y" itself, or such as "log(1 + y / 40)".
    prediction : float or None
        For a value, what the score comes to in the units of y.
    """

    label: Any
    score: float
    baseline: float
    reasons: pd.DataFrame
    sources: pd.DataFrame
    items: pd.DataFrame
    words: pd.DataFrame | None = None
    scale: str | None = None
    prediction: float | None = None

    def summary(self, rows: int = 8) -> str:
        """The first rows of each table as text, with the sum of the others.

        Parameters
        ----------
        rows : int, default=8
            How many rows of each table to show.
        """
        lines = [f"Score for {self.label!r}: {self.score:.4g}, from a baseline of {self.baseline:.4g}"]
        if self.prediction not in (None, self.score):
            lines.append(
                f"These figures are on the scale of {self.scale}. The prediction is {self.prediction:.4g}."
            )
        reasons = self.reasons[["contribution"]].assign(words=list(map(_in_words, self.reasons.to_numpy())))
        for title, table in (("reason", reasons), ("word", self.words), ("labelled item", self.items)):
            if table is None:
                continue
            lines.append(f"\nBy {title}:")
            table = table[table["contribution"] != 0]
            first = table.loc[table["contribution"].abs().nlargest(rows).index]
            for row in first.to_dict("records"):
                amount = row.pop("contribution")
                line = "  ".join(printable(cell, 100) for cell in row.values() if cell is not None)
                lines.append(f"  {amount:+10.4g}  {line}")
            if len(rest := table.drop(first.index)):
                lines.append(f"  {rest['contribution'].sum():+10.4g}  the other {len(rest):,}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.summary()


def _in_words(row: np.ndarray) -> str:
    reason, value, usual, _ = row
    if usual is None:
        return str(reason)
    return f"{reason}: {shown(value) or 'empty'}, usually {shown(usual)}"


@dataclass(frozen=True)
class Output:
    """One column of the scores. With two classes, the first class's score is minus the second's."""

    label: Any
    column: int
    sign: float = 1.0

    @classmethod
    def of(cls, model: Model, scores: np.ndarray, label: Any) -> Output:
        kind, names = model.labels.kind, model.labels.names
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


def explain(model: Model, row: int, label: Any, rest: str = "(approximation)") -> Explanation:
    """`rest` names what the parts of K and the named terms leave over."""
    at = np.array([row])
    scores, found = model.scores(at)[0], model.at(at)
    output, own = Output.of(model, scores, label), (model.fallbacks or {}).get(found.without[0], model)
    split, unit = Contributions(own, [output.column]), model.warp.labels(model.labels).units[1]
    scale, score = model.scale_of(own), float(output(scores))
    baseline, rows, by_part, further = score, at[:0], {}, {}
    by_row, reasons = np.zeros(0), no_reasons()
    if not found.unreachable[0]:
        factor = output.sign * scale[output.column]
        rows = np.union1d(own.labels.rows, np.flatnonzero(split.dual))
        baseline, dual = float(factor * split.baseline[0]), factor * split.dual[rows, 0]
        reasons = reasons_at(model, split, at, np.zeros(1, int))
        reasons["contribution"] *= output.sign
        reasons = _with_the_rest(reasons, score - baseline, unit, "the item itself" if row in rows else rest)
        lines, named = _lines(own, model.batch, row, rows)
        by_part = {title: float(line @ dual) for title, line in lines.items()}
        means = {term.name: term.at(split.usual).mean(axis=0) for term in own.predictor.named_terms}
        further = {f"({name})": output(scale * (added - means[name])) for name, added in named.items()}
        further["(the average item)"] = (
            output(scale * sum(means.values(), own.predictor.intercept)) - baseline
        )
        # The duals sum to zero, so the likeness that all items share can be taken out, and a typical item
        # adds nothing.
        line = np.sum([*lines.values()], axis=0)
        by_row = (line - np.median(line)) * dual
    labels, whole = model.labels, score - baseline
    known, first = np.unique(labels.rows, return_index=True)
    labelled = np.isin(rows, known)
    given: Any = labels.in_words(labels.targets[first[np.searchsorted(known, rows[labelled])]])
    if labels.has_one_class_each:
        given = np.fromiter(given, object, len(given))
    items = largest_first(advice_table(model, rows[labelled], label=given, contribution=by_row[labelled]))
    sources = largest_first(pd.DataFrame(by_part.items(), columns=["source", "contribution"]))
    guessed = {"(self-training)": float(by_row[~labelled].sum())}
    explanation = Explanation(
        output.label,
        score,
        baseline,
        reasons,
        completed(sources, whole, unit, further, rest),
        completed(items, whole, unit, guessed | further, rest),
    )
    if labels.kind != REGRESSION:
        return explanation
    prediction = float(output(model.warp.predictions(scores)))
    return replace(explanation, scale=model.warp.formula(output.column), prediction=prediction)


def _with_the_rest(reasons: pd.DataFrame, whole: float, scale: float, rest: str) -> pd.DataFrame:
    """Rounding is no reason, so the largest one takes it."""
    reasons, left = reasons.reset_index(drop=True), whole - reasons["contribution"].sum()
    if abs(left) > _ROUNDING * scale:
        reasons = pd.concat([reasons, pd.DataFrame([[rest, None, None, left]], columns=reasons.columns)])
    else:
        reasons.loc[0, "contribution"] += left
    return largest_first(reasons)


def _lines(
    model: Model, batch: Batch, row: int, rows: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """By title, each part's w K[row, rows]; and by name, what each other term adds to that row's scores."""
    loss, terms, at = model.predictor.loss, model.predictor.named_terms, np.array([row])
    weights, priors = zip(*parts_of(loss), strict=True)

    def fitted(at: np.ndarray, priors: Sequence[Prior] = priors) -> np.ndarray:
        blocks = np.array([block.T for block in blocks_of(priors, rows, at)], np.float64)
        own = ridge_of(loss) * (at[:, None] == rows)
        return np.concatenate([np.array(weights)[:, None] * blocks.swapaxes(0, 1), own[:, None]], axis=1)

    if row in batch.rows:
        later = OutOfSample.of(model, batch, at)
        lines = later.value(row, fitted, lambda new, at: fitted(at, [each.extended(new) for each in priors]))
        named = {term.name: later.values(term.at, term.at_new)[later.rows == row][0] for term in terms}
    else:
        lines, named = fitted(at)[0], {term.name: term.at(at)[0] for term in terms}
    titled = dict(zip(map(str, model.keys), lines[:-1], strict=True))
    return titled | ({"the item itself": lines[-1]} if lines[-1].any() else {}), named


def largest_first(table: pd.DataFrame) -> pd.DataFrame:
    table = table.astype({"contribution": float})
    return table.sort_values("contribution", key=np.abs, ascending=False, kind="stable", ignore_index=True)


def completed(
    table: pd.DataFrame, whole: float, scale: float, further: Mapping[str, float], rest: str
) -> pd.DataFrame:
    """With the `further` rows, and one for what single precision and the solvers leave over."""
    left = whole - table["contribution"].sum() - sum(further.values())
    further = {**further, rest if abs(left) > _ROUNDING * scale else "(rounding)": left}
    added = {name: amount for name, amount in further.items() if abs(amount) > _NEGLIGIBLE * min(scale, 1)}
    columns = {name: [*table[name], *[None] * len(added)] for name in table}
    columns[table.columns[0]][len(table) :], columns["contribution"][len(table) :] = added, added.values()
    return pd.DataFrame(columns, dtype=object).astype({"contribution": float})

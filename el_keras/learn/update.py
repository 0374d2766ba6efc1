"""The one route of an update: the labels follow their items, new ones join, and `learn` runs again."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from el_keras.data.items import Items, as_list
from el_keras.data.labels import Labels, as_labels, sample_weights
from el_keras.learn.folds import lists_folds
from el_keras.learn.learn import learn
from el_keras.learn.settings import Settings
from el_keras.learn.structure import are_dates, with_structure
from el_keras.model.model import Model
from el_keras.sources.source import Source

_MOST_GROWTH = 3  # times the labels, or the items, that U was learned from

# Checks y for these rows and weights, as the estimator does in a fit.
Encode = Callable[[np.ndarray, Any, np.ndarray], Labels]


def updated(
    model: Model,
    given: Sequence[Any],
    items: Items,
    moved: np.ndarray,
    labels: Labels,
    settings: Settings,
    full: bool,
) -> Model:
    """`moved` has each of the model's items' row among today's, or -1. A `full` fit keeps no weights."""
    if lists_folds(settings.cv) and len(labels.rows) != len(model.labels.rows):
        raise ValueError(
            "cv lists the folds of the earlier labels. Set it for all of today's, or to None, with "
            "set_params."
        )
    earlier = {} if full else {0: model, **(model.fallbacks or {})}
    kept = {key: each.selection.on_rows(moved) for key, each in earlier.items() if each.selection}
    if kept:
        settings = replace(settings, knee=model.warp.knee)
    later = learn(given, items, labels, settings, kept)
    if full:
        return later
    if later.selection is None or later.selection is not kept.get(0):
        cause = "Today's sources do not give the parts that U was learned from"
        if model.selection is None:
            unlabelled = model.validation.held_out is not None and not len(model.held_out.positions)
            cause = (
                "No U had been learned yet" if unlabelled else "This model was saved by an earlier release"
            )
        warnings.warn(f"{cause}, so the update was a full fit.", stacklevel=4)
        return later
    promised = model.validation.estimate.interval[0] if model.promised is None else model.promised
    reason = _why_a_full_fit(later, model, promised) or model.refit_due
    if reason:
        warnings.warn(
            f"A full fit is due: {reason}. Call refit, or run el-keras update --full.", stacklevel=4
        )
    return replace(later, promised=promised, refit_due=reason)


def _why_a_full_fit(later: Model, earlier: Model, promised: float) -> str | None:
    assert later.selection is not None
    found = later.validation.estimate
    if found.interval[1] < promised:
        return f"the score has fallen to {found.score:.3f}, from at least {promised:.3f}"
    if len(later.sources) > len(earlier.sources):
        return "U was learned from fewer sources"
    new = sorted(columns_of(later.sources) - columns_of(earlier.sources), key=str)
    if new:
        return f"U was learned without the columns {new[:8]}"
    for what, now, then in (
        ("labels", len(later.labels.rows), later.selection.labels),
        ("items", len(later.items), later.selection.items),
    ):
        if now > _MOST_GROWTH * then:
            return f"U was learned from {then:,} {what}, and there are now {now:,}"
    return None


def columns_of(sources: Iterable[Source]) -> set[Any]:
    return {name for each in sources if each._table is not None for name in each._table.columns}


def merged_labels(
    old: Labels,
    moved: np.ndarray,
    rows: np.ndarray,
    encode: Encode,
    y: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
) -> Labels:
    """The labels of the items that are still there, with those given for these `rows`.

    A label takes the place of its item's earlier one, or else follows. A weight of 0 removes it.
    """
    old = old.take(moved[old.rows] >= 0)
    table = pd.DataFrame(
        {"row": moved[old.rows], "weight": old.sample_weights, "y": np.arange(len(old.rows))}
    )
    table = table.assign(groups=old.groups, time=old.times).dropna(axis=1, how="all" if len(table) else "any")
    values = old.y
    if len(rows):
        new = _like(old, as_labels(y, len(rows)))
        alike = new.dtype.kind == values.dtype.kind or {new.dtype.kind, values.dtype.kind} < {*"iuf"}
        values = np.concatenate([values, new], dtype=None if alike else object)
        table = _with_new(table, rows, sample_weight, {"groups": groups, "time": time})
    table = table[table["weight"] > 0]
    if table.empty and len(old.rows):
        raise ValueError("No label is left: all have been taken away.")
    labels = encode(
        table["row"].to_numpy(np.intp), values[table["y"].to_numpy(np.intp)], table["weight"].to_numpy()
    )
    structure = (table[name] if name in table and len(table) else None for name in ("groups", "time"))
    dated = old.dated or (time is not None and are_dates(pd.Series(time)))
    return replace(with_structure(labels, *structure), output_names=old.output_names, dated=dated)


def _with_new(table: pd.DataFrame, rows: np.ndarray, weights: Any, given: dict[str, Any]) -> pd.DataFrame:
    """A corrected label keeps the earlier one's weight, group and time, unless it gets its own."""
    earlier = table.assign(place=np.arange(len(table))).drop_duplicates("row", keep="last").set_index("row")
    new = earlier.reindex(rows).reset_index().fillna({"weight": 1.0, "place": len(table)})
    new["y"] = len(table) + np.arange(len(rows))
    if weights is not None:
        new["weight"] = sample_weights(weights, len(rows), all_zero=True)
    checked = with_structure(Labels("", rows, new[["y"]].to_numpy(), np.ones(len(rows))), *given.values())
    rest = table.assign(place=np.arange(len(table)))[~table["row"].isin(rows)]
    for name, values in (("groups", checked.groups), ("time", checked.times)):
        if values is not None and name not in table and len(rest):
            raise ValueError(f"The model was fitted without {name}, so give {name} with all of its labels.")
        if values is not None:
            new[name] = values
        elif name in table and len(table) and new[name].hasnans:
            raise ValueError(f"The model was fitted with {name}, so give {name} for the new labels too.")
    return pd.concat([rest, new]).dropna(axis=1).sort_values("place", kind="stable")


def _like(known: Labels, y: np.ndarray) -> np.ndarray:
    """Refuses labels that cannot be meant as more of the known ones."""
    shape = known.y.shape
    y = y[:, 0] if y.shape[1:] == (1,) and len(shape) == 1 else y
    if y.shape[1:] != shape[1:]:
        raise ValueError(
            f"Expected y in the shape of the fit's, {shape}, but for its length; received {y.shape}."
        )
    if not known.has_one_class_each:
        return y
    spelled = {str(each).removesuffix(".0"): each for each in known.names}
    for label in as_list(y):
        other = spelled.get(str(label).removesuffix(".0"), label)
        if other is not label and other != label:
            raise ValueError(f"y has the label {label!r} and the model has {other!r}; write them alike.")
    return y.astype(known.y.dtype) if y.dtype.kind in "iufb" and set(y.tolist()) <= set(known.names) else y

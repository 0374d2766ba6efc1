"""Finds what sets the items to predict apart from the labelled ones: their time, or their group."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from el_keras.data.items import Items, as_list
from el_keras.data.labels import Labels
from el_keras.data.leaks import gives_away
from el_keras.learn.folds import Structure
from el_keras.priors.columns import as_numbers, kind_of
from el_keras.sources.source import Source, Times
from el_keras.sources.tables.names import mentions_time
from el_keras.sources.values import is_placeholder

COMPONENTS = "the graph's components"
_MOST_COLUMNS, _MOST_ITEMS = 500, 20_000
_FEWEST_UNLABELLED = 5  # with fewer, chance puts them all late or in new groups
# Labels in random order have a fifth of the other items after their 80th percentile.
_LATE, _LATER_SHARE = 0.8, 0.75


def with_structure(labels: Labels, groups: Any, time: Any) -> Labels:
    """With these arguments of `fit`."""
    if groups is not None and time is not None:
        raise ValueError("Give groups or time, not both: either one decides what is held out.")
    if groups is None and time is None:
        return labels
    name, values, size = (
        "groups" if time is None else "time",
        groups if time is None else time,
        len(labels.rows),
    )
    flat = np.iterable(values) and not isinstance(values, str) and getattr(values, "ndim", 1) == 1
    if not flat or len(values := as_list(values)) != size:
        raise ValueError(f"Expected a value of {name} for each of the {size} samples, in the order of X.")
    column = pd.Series(values, name=name)
    if column.hasnans:
        raise ValueError(f"{name} is missing for sample number {int(column.isna().argmax())}.")
    if time is None:
        return replace(labels, groups=np.fromiter(values, object, size))
    return replace(labels, times=checked_times(values), dated=are_dates(column))


def are_dates(times: pd.Series) -> bool:
    return kind_of(times) != "number"


def checked_times(values: Sequence[Any]) -> np.ndarray:
    times = _as_times(pd.Series(values), numbers=True)
    if times is None:
        raise ValueError(
            f"Expected numbers, dates or texts such as '2024-03-01' in time; received {values[0]!r}."
        )
    return times


def given_structure(labels: Labels) -> Structure | None:
    if labels.groups is not None:
        return Structure("group", pd.factorize(labels.groups)[0])
    return None if labels.times is None else Structure("time", labels.times)


def times_of(sources: Sequence[Source], items: Items, labels: Labels) -> Times | None:
    """Those that the sources give their items, if any labelled item has one."""
    values, horizon, dated = np.full(len(items), np.nan), 0.0, False
    for source in sources:
        if (own := source._times()) is not None:
            rows, horizon = source.item_set.positions_in(items), max(horizon, own.horizon)
            values[rows], dated = np.fmax(values[rows], own.values), own.dated
    return None if np.isnan(values[labels.rows[labels.weights > 0]]).all() else Times(values, horizon, dated)


def label_times(sources: Sequence[Source], items: Items, labels: Labels, column: Hashable) -> np.ndarray:
    """By which the labels were held out, as dates or as numbers. `column` showed them, if any did."""
    times, dated = labels.times, labels.dated
    if (own := times_of(sources, items, labels)) is not None:
        times, dated = own.values[labels.rows], own.dated
    elif times is None:
        cells = dict(_columns(sources, items, labels.rows))[column]
        times, dated = _as_times(cells, numbers=True), are_dates(cells)
    assert times is not None
    return times.astype("datetime64[s]") if dated else times


def timed_structure(times: Times, labels: Labels, given: Structure | None) -> Structure:
    """By the items' own times, unless all labels have the same. A label without one only ever trains."""
    own = times.values[labels.rows]
    used = own[labels.weights > 0]
    if np.nanmin(used) == np.nanmax(used):
        return given if given and given.by == "group" else Structure()
    if given and given.by == "group":
        raise ValueError("The items have times, by which their labels are held out; leave out groups.")
    return Structure("time", np.nan_to_num(own, nan=np.nanmin(used)), horizon=times.horizon)


def found_structure(
    sources: Sequence[Source], items: Items, labels: Labels
) -> tuple[Structure, Structure | None]:
    """By time or by group, if the unlabelled items show it; else by item.

    With no unlabelled item to tell, a date column comes second, as another way that is worth a score.
    """
    used, others = labels.weights > 0, np.setdiff1d(np.arange(len(items)), labels.rows)
    rows = np.concatenate([labels.rows, others[:: 1 + len(others) // _MOST_ITEMS]])
    size, columns = len(labels.rows), list(_columns(sources, items, rows))
    dated: list[tuple[float, Structure]] = []
    for name, column in columns:
        times = _as_times(column, numbers=mentions_time(str(name)))
        if times is None:
            continue
        known, later = times[:size][used], times[size:][~np.isnan(times[size:])]
        if np.isnan(known).mean() > 1 - _LATER_SHARE or np.nanmin(known) == np.nanmax(known):
            continue
        # A label without a time counts as the earliest, so that it only ever trains.
        structure = Structure("time", np.nan_to_num(times[:size], nan=np.nanmin(known)), name)
        if len(later) >= _FEWEST_UNLABELLED:
            late = np.nanquantile(known, _LATE)
            share = np.mean(later > late) if late < np.nanmax(known) else np.mean(later > np.nanmax(known))
            dated.append((float(share), structure))
        elif len(others) < _FEWEST_UNLABELLED and kind_of(column) != "number":
            return Structure(), structure
    if dated and (best := max(dated, key=lambda pair: pair[0]))[0] >= _LATER_SHARE:
        return best[1], None
    if len(others) >= _FEWEST_UNLABELLED and (components := _components(sources, items)) is not None:
        alone = np.bincount(components)[components[rows]] == 1
        columns.append((COMPONENTS, pd.Series(np.where(alone, np.nan, components[rows]))))
    grouped = []
    for name, column in columns:
        codes, values = pd.factorize(column)
        usual = np.bincount(codes[size:][codes[size:] >= 0], minlength=1)
        if 2 * usual.max() > len(codes[size:]) and (
            is_placeholder(values[usual.argmax()]) or gives_away(column[:size], labels)
        ):
            continue  # the unlabelled items only lack this column
        if _are_new_groups(codes[:size][used], labels.rows[used], codes[size:]):
            # A sample without a group is a group of its own.
            own = np.where(codes[:size] < 0, len(rows) + labels.rows, codes[:size])
            grouped.append(Structure("group", own, name))
    return min(grouped, key=lambda each: len(np.unique(np.asarray(each.codes))), default=Structure()), None


def _are_new_groups(labelled: np.ndarray, rows: np.ndarray, others: np.ndarray) -> bool:
    """Whether most unlabelled items that should share a value with a labelled one do not.

    In a random sample, the share of new values is about that of the values seen once (Good and Turing).
    """
    labelled = labelled[np.unique(rows, return_index=True)[1]]
    labelled, others = labelled[labelled >= 0], others[others >= 0]
    counts = np.unique(labelled, return_counts=True)[1]
    if len(others) < _FEWEST_UNLABELLED or np.sum(counts > 1) < 2:
        return False
    once, new = np.sum(counts == 1) / len(labelled), np.mean(~np.isin(others, labelled))
    chance = np.sqrt(once * (1 - once) * (2 / len(labelled) + 1 / len(others)))
    return bool(new - once > max((1 - once) / 2, 3 * chance))


def _components(sources: Sequence[Source], items: Items) -> np.ndarray | None:
    """Those of all the sources' links together."""
    joined = []
    for source in sources:
        if (labels := source._components()) is not None:
            rows = source.item_set.positions_in(items)
            firsts = rows[np.unique(labels, return_index=True)[1][labels]]
            joined.append(sparse.csr_array((np.ones(len(rows)), (rows, firsts)), (len(items),) * 2))
    return connected_components(sum(joined[1:], joined[0]), directed=False)[1] if joined else None


def _columns(
    sources: Sequence[Source], items: Items, rows: np.ndarray
) -> Iterator[tuple[Hashable, pd.Series]]:
    """The attributes of these items, with a gap where a table lacks one."""
    for source in sources:
        if (table := source._attributes()) is None:
            continue
        row_of = source.item_set.rows_for(items)
        if table.shape[1] > _MOST_COLUMNS:  # those of a vector are neither times nor groups
            table = table.loc[:, [dtype.kind not in "biuf" for dtype in table.dtypes]]
        yield from table.reindex(row_of[rows]).reset_index(drop=True).items()


def _as_times(column: pd.Series, numbers: bool) -> np.ndarray | None:
    """Dates, also as ISO texts, and with `numbers` those too. None for anything else."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if (kind := kind_of(column)) != "category":
        return as_numbers(column, kind) if kind == "date" or numbers else None
    filled = column.dropna()
    if filled.empty or not re.match(r"\d{4}-\d\d", str(filled.iloc[0])):
        return None
    try:
        return as_numbers(column.astype(object), "date")
    except ValueError:
        return None

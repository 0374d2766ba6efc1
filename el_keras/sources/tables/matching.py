"""Finds the row that a key names, however the two columns write it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from el_keras.priors.columns import as_categories
from el_keras.sources.tables.schema import Place

EMPTY, DANGLING = -1, -2


def implied_tables(
    frames: Mapping[str, pd.DataFrame], targets: Mapping[Place, Place]
) -> dict[str, pd.DataFrame]:
    """A table that is named and not given has a row for each value that names it."""
    values: dict[str, list[pd.DataFrame]] = {}
    for (table, columns), (target, _) in targets.items():
        if target not in frames:
            values.setdefault(target, []).append(frames[table][list(columns)].drop_duplicates().dropna())
    implied = {}
    for target, found in values.items():
        if len({each.shape[1] for each in found}) > 1:
            raise ValueError(f"The links to {target!r} differ in their number of columns.")
        joined = {
            name: pd.concat(_alike(*(each.iloc[:, at] for each in found)), ignore_index=True)
            for at, name in enumerate(found[0].columns)
        }
        implied[target] = pd.DataFrame(joined).drop_duplicates().sort_values(list(joined), ignore_index=True)
    return implied


def _alike(*columns: pd.Series) -> list[pd.Series]:
    """Columns without gaps, as they can be compared: 7, 7.0 and "7" are one key."""
    plain = [pd.Series(np.asarray(each)) for each in columns]
    plain = [
        each.astype(np.int64) if each.dtype.kind == "f" and not (each % 1).any() else each for each in plain
    ]
    if len({each.dtype.kind for each in plain}) == 1 and plain[0].dtype.kind != "O":
        return plain
    return [as_categories(each) for each in plain]


def matched(ours: pd.DataFrame, theirs: pd.DataFrame) -> np.ndarray:
    """For each of our rows, the one of theirs with the same values, or EMPTY or DANGLING."""
    sizes, empty = len(ours), np.zeros(len(ours), bool)
    joint, lacking = np.zeros(sizes + len(theirs), np.int64), np.zeros(len(theirs), bool)
    for (_, our), (_, their) in zip(ours.items(), theirs.items(), strict=True):
        (first, our_values), (second, their_values) = pd.factorize(our), pd.factorize(their)
        both = pd.concat(_alike(pd.Series(our_values), pd.Series(their_values)), ignore_index=True)
        if both.dtype.kind == "O" and not both[: len(our_values)].isin(both[len(our_values) :]).all():
            # A database may ignore case and trailing blanks. So do we, unless they tell two keys apart.
            folded = both.str.rstrip().str.casefold()
            both = folded if folded[len(our_values) :].is_unique else both
        shared = np.r_[pd.factorize(both)[0], 0]
        codes = np.r_[shared[first], shared[len(our_values) + second]]
        joint = pd.factorize(joint * len(shared) + codes)[0] if joint.any() else codes
        empty, lacking = empty | (first < 0), lacking | (second < 0)
    row_of = np.full(joint.max(initial=0) + 1, DANGLING, np.int32)
    row_of[joint[sizes:][~lacking]] = np.flatnonzero(~lacking)
    return np.where(empty, np.int32(EMPTY), row_of[joint[:sizes]])

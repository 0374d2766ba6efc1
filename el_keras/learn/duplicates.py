"""Finds copies among the labelled items, which must be held out together."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from el_keras.data.items import Items
from el_keras.sources.source import Source


def duplicates_among(sources: Sequence[Source], items: Items, rows: np.ndarray) -> np.ndarray:
    """A number for each of `rows`, shared by the samples of one item, and of items that are copies.

    Copies agree in every source, in a way that chance does not explain. Items that merely share their few
    categories, or hang on the same hub, are no copies: unlabelled items will have such company too.
    """
    keys, chance = np.zeros((len(items), 0), np.int64), np.full(len(items), float(len(items)))
    for source in sources:
        if (traits := source._traits()) is not None:
            column, where = np.full(len(items), -1), source.item_set.positions_in(items)
            column[where] = traits.codes
            chance[where] *= traits.chance
            keys = _numbered(np.column_stack([keys, column]))[:, None]
    own = np.where(chance[rows] < 0.5, -1, rows)
    return _numbered(np.column_stack([keys[rows], own]))


def _numbered(rows: np.ndarray) -> np.ndarray:
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(rows), index=False))[0]

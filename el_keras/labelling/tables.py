"""How advice names its items, and shows their values."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from el_keras.model.model import Model
from el_keras.sources.features import Features
from el_keras.sources.source import Source

_LONGEST_CELL = 240


def shown(value: Any) -> str:
    """A value as a person would write it in a cell. A gap is empty."""
    if isinstance(value, list):
        value = "; ".join(map(shown, value))
    elif pd.isna(value) is True:
        value = ""
    elif isinstance(value, pd.Timestamp):
        value = str(value).removesuffix(" 00:00:00")
    elif isinstance(value, float | np.floating):
        value = f"{value:.0f}" if 1e4 <= abs(float(value)) < 1e15 else f"{value:.4g}"
    text = str(value)
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"


def advice_table(model: Model, rows: np.ndarray, **columns: Any) -> pd.DataFrame:
    return pd.DataFrame({"id": pd.Series([model.items.ids[row] for row in rows]), **columns})


def captions(sources: Sequence[Source], ids: Sequence[Hashable], later: Sequence[Features] = ()) -> list[str]:
    """The titles or texts by which a person would know these items. `later` tables replace earlier rows."""
    found = []
    for source in sources:
        table = source._table and source._table.its_own(later)
        newer = table._captions(ids) if table else [""] * len(ids)
        found.append([new or old for new, old in zip(newer, source._captions(ids), strict=True)])
    return [" ".join(filter(None, each)) for each in zip([""] * len(ids), *found, strict=True)]

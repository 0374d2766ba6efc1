"""The reasons for scores in the data's own words, and what counted in a model as a whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from el_keras._memory import chunks
from el_keras.data.labels import REGRESSION
from el_keras.labelling.cells import cells_of
from el_keras.labelling.contributions import Contributions, Reason, is_additive
from el_keras.linalg import ratio
from el_keras.model.model import Model

_SCORES_AT_ONCE = 20_000


class Counted(NamedTuple):
    """Shares of the contributions' mean size, largest first. Without columns, the two are the same."""

    sources: pd.Series
    reasons: pd.Series


def counted(model: Model) -> Counted:
    """A network's scores are no sum, so its sources go by their shares of the prior's variance."""
    if not is_additive(model):
        shares = pd.Series(model.shares.values(), [key.origin for key in model.shares])
        shares = shares.groupby(level=0).sum().sort_values(ascending=False)
        return Counted(shares, shares)
    split = Contributions(model, list(range(model.labels.targets.shape[1])))
    reasons = split.reasons
    values = split.of_usual() if len(reasons) > 1 else np.ones((1, 1, 1))
    codes, sources = pd.factorize(np.array([reason.source for reason in reasons], object))
    by_source = np.stack([values[:, codes == code].sum(axis=1) for code in range(len(sources))], axis=1)
    return Counted(_shares(by_source, sources), _shares(values, _names(reasons)))


def _shares(values: np.ndarray, names: Any) -> pd.Series:
    """Outputs may have different units, so all count alike."""
    sizes = np.abs(values).mean(axis=0)
    shares = ratio(sizes, sizes.sum(axis=0)).mean(axis=1)
    return pd.Series(shares, list(map(str, names))).sort_values(ascending=False, kind="stable")


def _names(reasons: Sequence[Reason]) -> list[Hashable]:
    """Two tables may have a column of one name."""
    counts = Counter(reason.name for reason in reasons)
    return [f"{each.name} ({each.source})" if counts[each.name] > 1 else each.name for each in reasons]


def main_reasons(model: Model, rows: np.ndarray, count: int) -> pd.DataFrame:
    """For the largest of each row's scores, or its first value. The index has the place among `rows`."""
    placed, scores = model.at(rows), model.scores(rows)
    outputs = np.zeros(len(rows), int) if model.labels.kind == REGRESSION else scores.argmax(axis=1)
    found = [no_reasons()]
    for without in np.unique(placed.without[~placed.unreachable]).tolist():
        places = np.flatnonzero((placed.without == without) & ~placed.unreachable)
        wanted, own = np.unique(outputs[places], return_inverse=True)
        split = Contributions((model.fallbacks or {}).get(without, model), wanted.tolist())
        for part in chunks(len(places), len(wanted), _SCORES_AT_ONCE):
            table = reasons_at(model, split, rows[places[part]], own[part], count)
            found.append(table.set_axis(places[part][table.index]))
    return pd.concat(found)


def no_reasons() -> pd.DataFrame:
    table = pd.DataFrame(columns=["reason", "value", "usual", "contribution"], index=np.arange(0))
    return table.astype({"contribution": float})


def reasons_at(
    model: Model, split: Contributions, rows: np.ndarray, outputs: np.ndarray, count: int | None = None
) -> pd.DataFrame:
    """The largest for each row, at its place among `split.outputs`. The index has the row's place."""
    reasons, columns = split.reasons, np.array(split.outputs)[outputs]
    scale = model.scale_of(split.model)[columns, None]
    if len(reasons) > 1:
        values = scale * split.at(model.batch, rows)[np.arange(len(rows)), :, outputs]
    else:
        scores = np.take_along_axis(model.scores(rows), columns[:, None], axis=1)
        values = scores - scale * split.baseline[outputs, None]
    order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    places, chosen = np.repeat(np.arange(len(rows)), order.shape[1]), order.ravel()
    cells, usual = np.full(values.shape, None), np.full(len(reasons), None)
    for table in filter(None, {reasons[each].table for each in chosen.tolist()}):
        own = [each for each in np.unique(chosen).tolist() if reasons[each].table == table]
        cells[:, own], usual[own] = cells_of(model, table, [reasons[each].name for each in own], rows)
    names = np.fromiter(_names(reasons), object)
    found = {"reason": names[chosen], "value": cells[places, chosen], "usual": usual[chosen]}
    return pd.DataFrame(found, places, dtype=object).assign(contribution=values[places, chosen])

"""Gives ids to the texts of an update, which may come with none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator
from itertools import count
from typing import Any

import pandas as pd

from el_keras.data.items import Items, as_list, counts_rows
from el_keras.model.model import Model
from el_keras.model.words import text_source
from el_keras.sources.texts import as_texts


def has_ids(texts: Any) -> bool:
    return isinstance(texts, pd.Series) and texts.index.is_unique


def by_id(ids: Any, texts: Any) -> dict[Hashable, str]:
    return dict(zip(as_list(ids), as_texts(texts), strict=True))


def by_wording(model: Model, texts: list[str]) -> dict[Hashable, str]:
    """The labelled texts, then today's others. Each keeps the id of an earlier copy, while there is one."""
    own, copies = text_source(model), defaultdict(list)
    today = {own.ids[row]: own.texts[row] for row in model.labels.rows}
    labelled, fresh = set(today.values()), _fresh_ids(model.items, today)
    for item, text in zip(own.ids[::-1], own.texts[::-1], strict=True):
        copies[text].append(item)
    for text in (each for each in texts if each not in labelled):
        today[copies[text].pop() if copies[text] else next(fresh)] = text
    return today


def labelled_among(today: dict[Hashable, str], X: Any, known: Items) -> list[Hashable]:
    """The id of each text of X, under which it joins `today`. A mere row number never replaces a text."""
    texts, indexed = as_texts(X), known.named and has_ids(X)
    ids, named = as_list(X.index) if indexed else [None] * len(texts), indexed and not counts_rows(X.index)
    id_of, fresh = {text: item for item, text in reversed(today.items())}, _fresh_ids(known, today)
    for at, (item, text) in enumerate(zip(ids, texts, strict=True)):
        if not named and today.get(item) != text:
            if text not in id_of:
                id_of[text] = item if indexed and item not in today and item not in known else next(fresh)
            ids[at] = id_of[text]
        today[ids[at]] = text
    return ids


def _fresh_ids(known: Items, today: Container[Hashable]) -> Iterator[Hashable]:
    return (number for number in count(len(known)) if number not in known and number not in today)

"""A text for each item."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from el_keras.data.items import as_list, is_missing
from el_keras.priors.texts import texts_in
from el_keras.sources.features import Features
from el_keras.sources.parts import Parts
from el_keras.sources.text_parts import TextSettings, add_text_parts


class Texts(Features):
    """A text for each item, alone or beside other sources, for classes or for values.

    It is a `Features` with one column of texts, and with every setting of `TextEmbeddingClassifier`. New
    items bring a DataFrame with that column, or a `Texts` of the same name.

    A text's terms are its words and pairs of neighbouring words, weighted by their rarity. Scripts without
    spaces, such as Chinese, are split into characters. `shares_` names the kernels as follows:

    - "terms" and "common terms" are linear in the terms. The second favours the frequent ones.
    - "letters" ties together the words that share runs of 2 to 5 letters, so that unseen words count too.
    - "ratios" favours the terms that are unevenly spread over the classes. Each fold counts its own labels.
    - "vectors", "lexicon" and "word graph" tie together the words that those arguments relate.
    - "wording" and "spelling" are radial kernels on the words and on the letters of whole texts.
    - "meaning" compares an encoder's vectors. With several encoders there are "meaning 1", "meaning 2" and so
      on. Where most texts are unlabelled, "meaning of like texts" averages each vector over its ten nearest.
    - "middle layer" and "opening words" compare what the encoder computes at two thirds of its depth, over
      all tokens or over the first few. They help where the label depends on a text's form.

    "letters", "wording" and "spelling" are left out where texts average over 1,500 characters, and the last
    two beyond 15,000 labels. The kernels from "wording" on compare whole texts, so what they add is not in
    the `embedding_` of a `TextEmbeddingClassifier`.

    Parameters
    ----------
    texts : sequence of str, or pandas Series
        A gap is an empty text.
    ids : sequence of hashable, optional
        One distinct id a text. The default is a Series' index, or else the positions.
    name : str, optional
        Of the column. The default is a Series' name, or else "text".
    vectors, lexicon, encoder, descriptions, word_graphs : optional
        As for `TextEmbeddingClassifier`.
    count_ratios, pairs : bool, default=True
        The same.
    tilt : float or "auto", default="auto"
        The same.

    Examples
    --------
    >>> Texts(["a fine film", "a dull film"], ids=["p", "q"], lexicon={"fine": 1, "dull": -1})
    Texts(2 items)
    """

    def __init__(
        self,
        texts: Any,
        ids: Any = None,
        *,
        name: str | None = None,
        vectors: Any = None,
        lexicon: Any = None,
        encoder: Any = None,
        descriptions: Any = None,
        word_graphs: Any = None,
        count_ratios: bool = True,
        pairs: bool = True,
        tilt: float | str = "auto",
    ) -> None:
        listed = as_texts(texts, gaps=True)
        if isinstance(texts, pd.Series):
            ids = texts.index if ids is None else ids
            name = texts.name if name is None and isinstance(texts.name, str) else name
        name = "text" if name is None else name
        self._store(
            pd.DataFrame({name: np.array(listed, dtype=object)}), ids, [name], encoder, by_index=False
        )
        self.settings = TextSettings.of(listed, vectors, lexicon, word_graphs, pairs, tilt, count_ratios)
        self._describe(descriptions)

    def __repr__(self) -> str:
        return f"Texts({len(self)} items)"

    @cached_property
    def texts(self) -> list[str]:
        return texts_in(self.table[self.text[0]])

    @cached_property
    def row_of(self) -> dict[str, int]:
        """The last row that has each text."""
        return {text: row for row, text in enumerate(self.texts)}

    def add_parts(self, parts: Parts) -> None:
        (name,) = self.text
        add_text_parts(parts, self, name, f"{name}{parts.suffix}")


def as_texts(texts: Any, gaps: bool = False) -> list[str]:
    if isinstance(texts, str):
        raise ValueError("Expected a sequence of texts; received one string. Put it in a list.")
    listed = as_list(texts)
    for number, text in enumerate(listed):
        if not isinstance(text, str):
            if not (gaps and is_missing(text)):
                raise ValueError(f"Expected a string for each document; number {number} is {text!r}.")
            listed[number] = ""
    return listed

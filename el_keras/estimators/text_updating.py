"""Keeps a text model current, as `updating` does a model of ids."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from el_keras.data.items import Items
from el_keras.estimators.history import History, Taught
from el_keras.estimators.text_advice import AdviceOnTexts
from el_keras.estimators.updating import say_what_is_due, unfitted_like
from el_keras.learn.kept import Kept
from el_keras.sources.new_rows import with_table
from el_keras.sources.texts import as_texts


class UpdatingTexts(AdviceOnTexts):
    _kept: Kept | None = None
    _history: History | None = None
    _fit_texts: Callable[..., None]
    _source_of: Callable[[list[str]], Any]

    def update(
        self,
        sources: Any = None,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """A new model on today's texts and labels, under the U that this one has learned.

        It is as `EmbeddingClassifierCV.update`. If the model and these arguments name their texts by the
        index of a pandas Series, a text is known by that id. Otherwise it is known by its wording.

        Parameters
        ----------
        sources : sequence of str, optional
            Today's texts in full. By id, a labelled text that is not among them is gone; by wording, the
            labelled ones stay in any case. The default is the model's own texts.
        X : sequence of str, optional
            The texts with a new or a corrected label. All other labels stay.
        y : array, optional
            Their labels, as for `fit`.
        sample_weight : array of shape (samples,), optional
            As for `fit`. A weight of 0 takes a text's label away.
        groups, time : array of shape (samples,), optional
            As for `fit`. If the fit had either, new labels need it too.
        """
        later = self._on_today(sources, X, (y, sample_weight, groups, time), self._kept)
        say_what_is_due(later, self)
        return later

    def refit(self) -> Self:
        """A new model that learns U again, from all the texts and the labels that this one now has."""
        return self._on_today(None, None, (None,), None)

    def _on_today(self, sources: Any, X: Any, labels: tuple[Any, ...], kept: Kept | None) -> Self:
        self._evidence()
        if (X is None) != (labels[0] is None):
            raise ValueError("Give both X and y: the texts, and their labels.")
        given = [each for each in (sources, X) if each is not None]
        named = self._names.named and all(isinstance(s, pd.Series) and s.index.is_unique for s in given)

        def by_key(texts: Any) -> list[tuple[Any, str]]:
            listed = as_texts(texts)
            return list(zip(texts.index.tolist() if named else listed, listed, strict=True))

        keys = self._names.ids if named else self._source.texts
        own = list(zip(keys, self._source.texts, strict=True))
        taught = Taught.of(self._samples, keys, self._history, self.class_weight)  # type: ignore[attr-defined]
        today, new = own if sources is None else by_key(sources), [] if X is None else by_key(X)
        text_of = dict(today + new if named else own + today + new)
        if not len(still := np.flatnonzero([key in text_of for key in taught.ids])) and taught.ids:
            raise ValueError("None of the labelled texts is among today's; are the ids written alike?")
        taught = taught.take(still)
        if new:
            taught = taught.with_labels(self._samples.kind, [key for key, _ in new], *labels)
        labelled = set(taught.ids)
        ids = taught.ids + [key for key, _ in today if key not in labelled]
        texts = [text_of[key] for key in ids]
        if self._kept is None:
            source = self._source_of(texts)
        else:  # with the word vectors and the encoders that the model holds
            source = with_table(self._source, pd.DataFrame({self._source.text[0]: np.array(texts, object)}))
            source.item_set = Items(len(texts))
        if kept is not None:  # it names the labels by their places, which have moved
            places: dict[Any, list[int]] = {}
            for place, key in enumerate(ids):
                places.setdefault(key, []).append(place)
            moved = [
                replace(each, chosen_by=[at for row in each.chosen_by for at in places.get(keys[row], ())])  # type: ignore[call-overload]
                for each in kept.shares
            ]
            kept = replace(kept, shares=moved)
        later = unfitted_like(self, len(taught.ids))
        later._fit_texts(source, Items(len(ids), ids if named else None), taught.y, taught.history, kept)
        return later

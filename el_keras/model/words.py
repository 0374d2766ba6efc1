"""A model whose samples are texts. It holds its terms' embedding, which scores a text without the others."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.losses.mixture import Mixture, parts_of, ridge_of
from el_keras.model.model import Model
from el_keras.model.out_of_sample import with_new_rows
from el_keras.model.predictor import Process, Term
from el_keras.priors.kernels import Linear, Radial
from el_keras.priors.mixture import PriorSum
from el_keras.priors.new_items import NewItems
from el_keras.priors.terms import Spelled, Spelling, Terms
from el_keras.priors.texts import Words, texts_in
from el_keras.sources.features import Features
from el_keras.sources.text_parts import words_of
from el_keras.sources.texts import Texts
from el_keras.words.bags import Documents


@dataclass(frozen=True, eq=False)
class TermEmbedding:
    """A text's scores are its weighted bag of terms times `embedding`."""

    vocabulary: list[str]
    embedding: np.ndarray
    rarity: np.ndarray | None  # None in model files of versions 1 and 2, where all terms count alike
    tilt: float
    pairs: bool
    spelling: Spelling | None  # embeds the words that no fitted text has

    def at_new(self, new: NewItems) -> np.ndarray:
        (table,) = new.features
        _, bags, embedding = self.bags(texts_in(table.table[table.columns[0]]))
        return bags @ embedding

    def bags(self, texts: list[str]) -> tuple[list[str], sparse.csr_array, np.ndarray]:
        """The terms that these texts may have, the texts' weights on them, and their embedding."""
        documents, terms = Documents(texts, self.pairs), self.vocabulary
        known = documents.bags(terms, self.tilt, self.rarity)
        unseen = sorted(set(documents.terms()).difference(terms)) if self.spelling else []
        if not unseen or self.spelling is None or self.rarity is None:
            return terms, known, self.embedding
        rarity = np.pad(self.rarity, (0, len(unseen)), "maximum")
        others = documents.bags(terms + unseen, self.tilt, rarity)[:, len(terms) :]
        guessed = self.spelling.factor(unseen) @ self.spelling.embedding
        return terms + unseen, sparse.hstack([known, others], "csr"), np.vstack([self.embedding, guessed])


def text_source(model: Model) -> Texts:
    (source,) = model.sources
    assert isinstance(source, Texts)
    return source


def term_embedding(model: Model) -> TermEmbedding:
    return next(term for term in model.predictor.terms if isinstance(term, TermEmbedding))


def as_rows(model: Model, texts: list[str]) -> Features:
    (column,) = text_source(model).text
    return Features.unchecked(pd.DataFrame({column: np.array(texts, object)}), text=[column])


def with_texts(model: Model, texts: list[str]) -> tuple[Model, np.ndarray]:
    """The model with these texts among its items, and their rows. One that it has is not encoded again."""
    row_of = ChainMap({}, text_source(model).row_of)
    unseen = [text for text in dict.fromkeys(texts) if text not in row_of]
    if unseen:
        model = with_new_rows(model, as_rows(model, unseen))
        row_of.update(zip(unseen, model.batch.rows.tolist(), strict=True))
    return model, np.array([row_of[text] for text in texts], np.intp)


def with_term_embedding(model: Model) -> Model:
    """The same scores, where the parts that embed terms are added up. The others compare whole texts."""
    predictor, words = model.predictor, _words(model)
    assert predictor.dual is not None
    dual, parts = predictor.dual.toarray(), parts_of(predictor.loss)
    embedding, spelling, document_parts = np.zeros((len(words.vocabulary), dual.shape[1])), None, []
    for weight, prior in parts:
        if not (isinstance(prior, Linear) and isinstance(prior.view, Terms)):
            document_parts.append((weight, prior))
            continue
        embedding += prior.view.term_scores(weight * dual)
        if isinstance(prior.view, Spelled):
            of_runs = prior.view.factor_scores(weight * dual).astype(np.float32)
            spelling = replace(prior.view.spelling, embedding=of_runs)
    terms: list[Term] = [
        TermEmbedding(words.vocabulary, embedding, words.rarity, words.tilt, words.pairs, spelling)
    ]
    if document_parts:
        terms.append(Process(PriorSum(document_parts), predictor.dual))
    # A text is scored by its wording, so the ridge, by which an item remembers its own label, is taken out.
    values = predictor.values - ridge_of(predictor.loss) * dual
    wordless = np.diff(words.points.sparse.indptr) == 0
    values[~text_source(model)._is_informed if document_parts or predictor.named_terms else wordless] = 0
    predictor = replace(
        predictor,
        loss=Mixture(parts, 0.0),
        values=values,
        unreachable=~values.any(axis=1),
        terms=[*terms, *predictor.named_terms],
    )
    return replace(model, predictor=predictor, fallbacks=None)


def _words(model: Model) -> Words:
    """The view that the parts of terms share. It is made anew if none of them has a share."""
    for _, prior in parts_of(model.predictor.loss):
        if isinstance(prior, Linear | Radial) and isinstance(prior.view, Terms):
            return prior.view.view
    source = text_source(model)
    tilts = model.selection.variants if model.selection else source.settings.tilts
    return words_of(source, model.items, source.text[0]).tilted(cast(float, tilts[0]))

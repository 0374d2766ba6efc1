"""The parts of a text model's U that embed terms, and the tilt of the bags that they share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.losses import Mixture
from el_keras.priors import terms
from el_keras.priors.base import Prior
from el_keras.priors.terms import Spelling, TermPrior
from el_keras.priors.texts import MOST_TERMS
from el_keras.selection.candidates import Candidate
from el_keras.selection.parts import Part
from el_keras.selection.samples import Samples
from el_keras.selection.search import Search
from el_keras.sources.bags import Documents
from el_keras.sources.columns import rarity
from el_keras.sources.graph import Graph
from el_keras.sources.items import Items
from el_keras.sources.letters import are_short

TILTING_GAIN = 0.01  # the share of the deviance that a tilt must save
TILTING_LABELS = 2000


class TermParts:
    """The vocabulary of some texts, their bags, and a prior on the terms for each thing known of them."""

    def __init__(
        self,
        texts: Sequence[str],
        search: Search,
        pairs: bool,
        tilts: Sequence[float],
        vectors: Any,
        lexicon: Any,
        graphs: Sequence[Graph],
    ) -> None:
        documents, self.items = Documents(texts, pairs), Items(len(texts))
        if not (kept := documents.terms(MOST_TERMS)):
            raise ValueError("The texts hold no word at all.")
        words = (term for term in kept if " " not in term)
        tables = {
            "vectors": {} if vectors is None else terms.pretrained_words(vectors, words),
            "lexicon": {} if lexicon is None else terms.lexicon_entries(lexicon),
        }
        linked = (terms.as_term(word) for graph in graphs for word in graph.ids)
        self.vocabulary = list(dict.fromkeys(chain(kept, *tables.values(), linked)))
        frequency = (documents.bags(self.vocabulary) != 0).sum(axis=0)
        self.rarity = rarity(np.maximum(frequency, 1), len(texts))
        by_tilt = {tilt: documents.bags(self.vocabulary, tilt, self.rarity) for tilt in tilts}
        self.tilt = _best_tilt(by_tilt, search) if len(tilts) > 1 else tilts[0]
        self.bags = bags = by_tilt[self.tilt]

        self._priors = {
            "terms": TermPrior.of_scales(bags, self.items, np.ones(len(frequency))),
            "common terms": TermPrior.of_scales(
                bags, self.items, (frequency > 1) * frequency**0.25 / self.rarity
            ),
        }
        self._spelling = Spelling.of(self.vocabulary, bags) if are_short(texts) else None
        if self._spelling is not None:
            self._priors["letters"] = TermPrior(bags, self.items, self._spelling.factor(self.vocabulary))
        column_of = {term: column for column, term in enumerate(self.vocabulary)}
        for name, rows in tables.items():
            if rows:
                self._priors[name] = TermPrior.of_rows(
                    bags, self.items, rows, column_of, centre=name == "vectors"
                )
        for number, graph in enumerate(graphs, 1):
            self._priors[f"word graph {number}"] = TermPrior.of_graph(bags, self.items, graph, column_of)

    @property
    def parts(self) -> list[Part]:
        return [Part(name, each.prior) for name, each in self._priors.items()]

    def ratios(self, known: Samples) -> Prior:
        """A term may move the more, the more unevenly it occurs among the classes of these samples."""
        scales = terms.unevenness(self.bags[known.rows] != 0, known.targets, known.weights) ** 0.75
        self._priors["ratios"] = TermPrior.of_scales(self.bags, self.items, scales / self.rarity)
        return self._priors["ratios"].prior

    def embeds(self, name: str) -> bool:
        return name in self._priors

    def factor(self, name: str) -> Any:
        """A part's factor, as far as the terms that the texts use, which come first in the vocabulary."""
        return self._priors[name].factor(int(self.bags.indices.max()) + 1)

    def embedding(self, weights: dict[str, float], dual: np.ndarray) -> tuple[np.ndarray, Spelling | None]:
        """Each term's scores under these weights of the parts, and what gives those of other words."""
        embedding = np.zeros((len(self.vocabulary), dual.shape[1]))
        for name in filter(self.embeds, weights):
            embedding += self._priors[name].term_scores(weights[name] * dual)
        if self._spelling is None or "letters" not in weights:
            return embedding, None
        of_runs = self._priors["letters"].factor_scores(weights["letters"] * dual)
        return embedding, replace(self._spelling, embedding=of_runs.astype(np.float32))


def _best_tilt(bags: dict[float, sparse.csr_array], search: Search) -> float:
    """By the terms alone, on a sample of the labels. Another tilt than the first must be clearly better."""
    chosen = np.sort(np.random.default_rng(0).permutation(len(search.twins))[:TILTING_LABELS])
    samples, items, losses = search.samples.take(chosen), Items(len(chosen)), {}
    rows, samples = samples.rows, replace(samples, rows=np.arange(len(chosen)))
    trying = Search(samples, search.twins[chosen], None, "accuracy", search.surrogate, search.seed, [0.5])
    for tilt, each in bags.items():
        loss = Mixture([(1.0, TermPrior.of_scales(each[rows], items, np.ones(each.shape[1])).prior)])
        losses[tilt] = trying.judge.losses(trying.run([Candidate(loss, {}, 0.5)])[0].scores)
    plain, best = next(iter(losses)), min(losses, key=lambda tilt: losses[tilt].mean())
    gains = losses[plain] - losses[best]
    needed = max(TILTING_GAIN * losses[plain].mean(), gains.std() / np.sqrt(len(gains)), 2 / len(gains))
    return best if gains.mean() > needed else plain

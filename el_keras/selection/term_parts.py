"""The parts of a text model's U that embed terms, and the tilt of the bags that they share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.priors import terms
from el_keras.priors.base import Prior, symmetric_block
from el_keras.priors.terms import Spelling, TermPrior
from el_keras.priors.texts import MOST_TERMS
from el_keras.selection.calibration import calibrate, log_losses
from el_keras.selection.gain import gain, support
from el_keras.selection.labels import Labels
from el_keras.selection.parts import Part, Parts
from el_keras.selection.plan import Plan
from el_keras.selection.samples import Samples
from el_keras.solvers.gaussian import GaussianFit
from el_keras.sources.bags import Documents
from el_keras.sources.columns import rarity
from el_keras.sources.graph import Graph
from el_keras.sources.items import Items
from el_keras.sources.letters import are_short

# In standard errors. All folds share the tilt, so chance must seldom be enough to change it.
_TILT_EXPECTED = -2.0


class TermParts:
    """The vocabulary of some texts, their bags, and a prior on the terms for each thing known of them."""

    def __init__(
        self,
        texts: Sequence[str],
        labels: Labels,
        plan: Plan,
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
        self.tilt = _best_tilt(by_tilt, labels, plan) if len(tilts) > 1 else tilts[0]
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

    def parts(self, plan: Plan) -> TextParts:
        listed = [Part(name, each.prior) for name, each in self._priors.items()]
        return TextParts(self.items, plan, listed, of_terms=frozenset(self._priors))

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


@dataclass
class TextParts(Parts):
    """`of_terms` holds the titles of the parts that embed terms."""

    of_terms: frozenset[str] = frozenset()

    def trimmed(self, parts: Sequence[Part], shares: np.ndarray) -> np.ndarray:
        """Unless comparing whole texts counts beside the terms, the model only embeds terms."""
        titles = [part.title for part in parts]
        wording, of_terms = np.isin(titles, ("wording", "spelling")), np.isin(titles, list(self.of_terms))
        return shares if shares[wording].sum() >= shares[of_terms].sum() / 4 else np.where(wording, 0, shares)


def _best_tilt(bags: dict[float, sparse.csr_array], labels: Labels, plan: Plan) -> float:
    """By the terms alone, on a sample of the labels. The first tilt stays unless another is beyond doubt."""
    chosen = labels.choosers[0] if labels.excluded.any() else np.arange(len(labels.units))
    chosen = np.sort(np.random.default_rng(0).permutation(chosen)[: plan.defaults.most_nested])
    samples, units = labels.samples.take(chosen), labels.units[chosen]
    if not np.ptp(units):
        return next(iter(bags))
    rows, losses = np.arange(len(chosen)), {}
    for tilt, each in bags.items():
        prior = TermPrior.of_scales(each[samples.rows], Items(len(rows)), np.ones(each.shape[1])).prior
        block = symmetric_block(prior, rows, np.float32)
        scores = GaussianFit.of(block, labels.noise(0.5)[chosen], samples.targets).held_out(units)[0]
        logits = calibrate(samples, scores).logits(scores)
        losses[tilt] = samples.weights * log_losses(samples.kind, logits, samples.targets > 0)
    plain, best = next(iter(losses)), min(losses, key=lambda tilt: losses[tilt].mean())
    return best if support(gain(losses[plain], losses[best], units), _TILT_EXPECTED) else plain

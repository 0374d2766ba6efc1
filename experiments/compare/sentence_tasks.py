"""The tasks on texts where a sentence encoder may help: with few labels or many, and with links."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import el_keras as el
from el_keras.evaluation.comparison import Method, Outcome, Resources, constant, describe
from el_keras.evaluation.graph_methods import embedding_learner
from el_keras.evaluation.protocol import Known, Share, Splitter
from el_keras.evaluation.runner import fingerprint
from el_keras.selection.samples import class_samples

from ..cache import cached_arrays
from ..datasets import texts as collections
from ..extras import FromExtra
from ..rivals import texts as rivals
from ..rivals.texts import ENCODER, FEW_LABELS, MANY_CLASSES, REVISION, SETFIT_STEPS, texts_of
from ..splitters import FixedTest, PerClass
from .graph_tasks import graph_task
from .task import Data, Request, Task

_ENCODER_NOTE = (
    f"The encoder is {ENCODER}. It may have met some of these texts in its own training. Each collection "
    "is encoded once, and the seconds leave that out. encoder-logistic is logistic regression on its "
    "vectors. On these tasks tfidf-svm chooses between words with their pairs, runs of 2 to 5 letters, and "
    f"both. With up to {FEW_LABELS:,} labels, the rivals that read texts alone choose by five-fold "
    "cross-validation. With that few labels in two classes they keep their own thresholds, which did "
    f"better than chosen ones on other splits; with over {MANY_CLASSES} classes, all but the SVM do."
)
_TEXTS_NOTE = (
    "On Banking77, TREC and the customer reviews, el-auto has the encoder, and all the task's other texts, "
    "test texts included, as unlabelled ones. The rows named el-without lack one or both. fasttext-style is "
    "our implementation of fastText's classifier, without pretrained vectors, for at most 320 epochs."
)
_SETFIT_NOTE = (
    "setfit is the setfit package on the same encoder. It is slow, so it runs on one split, untuned, for at "
    f"most {SETFIT_STEPS} steps of 16 pairs. That is a whole epoch of 20 rounds of pairs on TREC and the "
    "customer reviews, but 8% of one on Banking77, where longer training may do better. Its seconds include "
    "encoding, since it changes the encoder."
)
_ABSTRACTS_NOTE = (
    "On the abstracts, el-auto has the links, the texts and the encoder. The graph rivals have the links "
    "and the encoder's vectors, and tfidf-svm and encoder-logistic have no links."
)


class Lookup:
    """An encoder that looks up the vectors of a task's texts."""

    def __init__(self, resources: Resources) -> None:
        self._vectors = dict(zip(texts_of(resources), resources.attributes, strict=True))

    def encode(self, texts: list[str]) -> np.ndarray:
        return np.array([self._vectors[text] for text in texts])


def text_learner(
    resources: Resources, known: Known, encoder: bool = True, unlabelled: bool = True
) -> Outcome:
    texts, rows = np.array(texts_of(resources), dtype=object), known.both.rows
    others = np.setdiff1d(np.arange(len(texts)), rows)
    model = el.TextEmbeddingClassifier(encoder=Lookup(resources) if encoder else None)
    model.fit(list(texts[rows]), known.both.codes, unlabelled=list(texts[others]) if unlabelled else None)
    scores = np.zeros((len(texts), known.both.targets.shape[1]))
    scores[others] = model.decision_function(list(texts[others])).reshape(len(others), -1)
    setting = describe({**model.shares_, "strength": model.strength_})
    return scores, {"setting": setting, "validation_error": 1 - model.best_score_}


def _links_and_texts(resources: Resources, encoder: bool = True) -> list[Any]:
    table = pd.DataFrame({"text": texts_of(resources)})
    return [resources.data, el.Features(table, text=["text"], encoder=Lookup(resources) if encoder else None)]


_TEXT_RIVALS: dict[str, Method] = {"tfidf-svm": rivals.tfidf_svm, "encoder-logistic": rivals.encoder_logistic}
METHODS: dict[str, Method] = {
    "el-auto": text_learner,
    "el-without-unlabelled": partial(text_learner, unlabelled=False),
    "el-without-encoder": partial(text_learner, encoder=False),
    "el-without-both": partial(text_learner, encoder=False, unlabelled=False),
    "constant": constant,
    "fasttext-style": rivals.fasttext_style,
    **_TEXT_RIVALS,
}
_VARIANT_SPLITS = {"el-without-unlabelled": 5, "el-without-encoder": 5}
_SETFIT = FromExtra("el_keras_experiments.rivals.few_shot", "setfit", "setfit", ("setfit", "torch"))

Read = Callable[[], collections.Collection]


def _encode(texts: list[str]) -> np.ndarray:
    return el.TextEncoder(ENCODER, revision=REVISION).encode(texts)


def _load(read: Read, known: Splitter, request: Request) -> Data:
    collection = read()
    texts, graph, encoder = collection.texts, collection.graph, f"{ENCODER}@{REVISION}"
    made = cached_arrays(request.cache, fingerprint(texts, encoder), {"encoded": partial(_encode, texts)}, 1)
    resources = Resources(graph or texts, {"texts": (texts, 0.0)}, attributes=made["encoded"][0])
    labels = np.array(collection.labels)
    rows = np.flatnonzero(labels != "")
    if isinstance(known, PerClass) and len(rows) < len(texts):
        known = replace(known, items=len(texts))
    if collection.training:
        known = FixedTest(collection.training, known)
    settings = {
        "data_fingerprint": fingerprint(texts, collection.labels, graph.weights if graph else None),
        "known": str(known),
        "encoder": encoder,
    }
    return Data(collection.title, resources, class_samples(rows, labels[rows]), settings, known)


def _few(read: Read, count: int, fasttext_splits: int = 10) -> Task:
    return Task(
        partial(_load, read, PerClass(count)),
        {**METHODS, "setfit": _SETFIT},
        fewer={"setfit": 1, "fasttext-style": fasttext_splits, **_VARIANT_SPLITS},
        notes=[_ENCODER_NOTE, _TEXTS_NOTE, _SETFIT_NOTE],
    )


def _many(read: Read, share: float) -> Task:
    splits, variants = 1 if share == 1 else 10, {name: 1 for name in METHODS if "without" in name}
    return Task(
        partial(_load, read, Share(share)),
        METHODS,
        splits,
        fewer=variants,
        notes=[_ENCODER_NOTE, _TEXTS_NOTE],
    )


def _abstracts() -> Task:
    task = graph_task(partial(_load, collections.abstracts, PerClass(20)), rival_splits=1)
    ours = {
        "el-auto": partial(embedding_learner, sources=_links_and_texts),
        "el-without-encoder": partial(embedding_learner, sources=partial(_links_and_texts, encoder=False)),
    }
    others = {name: method for name, method in task.methods.items() if name not in ours}
    notes = [*task.notes, _ENCODER_NOTE, _ABSTRACTS_NOTE]
    return replace(task, methods={**ours, **others, **_TEXT_RIVALS}, notes=notes)


TASKS = {
    "abstracts": _abstracts(),
    "banking77-few": _few(collections.banking77, 10, fasttext_splits=1),
    "banking77": _many(collections.banking77, 1),
    "trec-few": _few(collections.trec, 10),
    "trec": _many(collections.trec, 1),
    "customers-few": _few(collections.customers, 8),
    "customers": _many(collections.customers, 0.7),
}

"""The tasks on texts where a sentence encoder may help: with few labels or many, and with links."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import el_keras as el
from el_keras.data.labels import class_samples
from el_keras.encoders.checked import as_encoder
from el_keras.evaluation.comparison import Method, Outcome, Resources, constant, describe
from el_keras.evaluation.graph_methods import embedding_learner
from el_keras.evaluation.protocol import Known, Share, Splitter
from el_keras.evaluation.runner import fingerprint
from el_keras.learn.prior_mean import class_texts

from ..datasets import texts as collections
from ..extras import FromExtra
from ..rivals import texts as rivals
from ..rivals.texts import (
    ENCODER,
    FEW_LABELS,
    MANY_CLASSES,
    RECOMMENDED,
    REVISIONS,
    SETFIT_STEPS,
    encoder_of,
    names_of,
    texts_of,
)
from ..splitters import FixedTest, PerClass
from .graph_tasks import graph_task
from .task import Data, Request, Task

_ENCODER_NOTE = (
    f"Our rows have the encoder {RECOMMENDED}, without a prompt, except on the abstracts. It was chosen "
    "among "
    "four on a few hundred texts of each of these collections, none from a test file. e5-logistic is "
    "logistic "
    "regression on its vectors, which may also take each class's name as one more example. encoder-logistic "
    f"is logistic regression on the vectors of {ENCODER}. An encoder may have met some of these texts in its "
    "own training. Each collection is encoded once, and the seconds leave that out. On these tasks tfidf-svm "
    "chooses between words with their pairs, runs of 2 to 5 letters, and "
    f"both. With up to {FEW_LABELS:,} labels, the rivals that read texts alone choose by five-fold "
    "cross-validation. With that few labels in two classes they keep their own thresholds, which did "
    f"better than chosen ones on other splits; with over {MANY_CLASSES} classes, all but the SVM do."
)
_TEXTS_NOTE = (
    "On the tasks of texts alone with an encoder, el-auto has the classes' usual names, and no description "
    "beyond them. It has all the task's other texts, test texts included, as unlabelled ones. The rows named "
    "el-without lack those, the names, the encoder, or both the encoder and the unlabelled texts. "
    "The rows named el-on have the encoders that they name. "
    "fasttext-style is our implementation of fastText's classifier, without pretrained vectors, for at most "
    "320 epochs."
)
_SETFIT_NOTE = (
    f"setfit is the setfit package on {ENCODER}, a smaller encoder than ours. It is slow, so it runs on one "
    f"split, untuned, for at most {SETFIT_STEPS} steps of 16 pairs. That is a whole epoch of 20 rounds of "
    "pairs "
    "on TREC and the customer reviews, but 8% of one on Banking77, where longer training may do better. Its "
    "seconds include encoding, since it changes the encoder."
)
_PUBLISHED_NOTE = (
    "Others' figures, on their own splits and without our unlabelled texts. With 8 labels a class, the "
    "result "
    "files of SetFit (Tunstall and others 2022) have 88.5 on the customer reviews and 48.8 on Emotion, with "
    "paraphrase-mpnet-base-v2, and 83.1 on all of AG News's test file, with a MiniLM. With 10 a class, ICDA "
    "(Lin and others 2023) reports 89.8 on Banking77 and 87.4 on HWU64. Both fine-tune their encoders."
)
_ABSTRACTS_NOTE = (
    "On the abstracts, el-auto has the links, the texts and the encoder. The graph rivals have the links "
    f"and the encoder's vectors, and tfidf-svm and encoder-logistic have no links. All have {ENCODER}."
)


class Lookup:
    """An encoder that looks up the vectors of a task's texts."""

    def __init__(self, resources: Resources) -> None:
        self._vectors = dict(zip(texts_of(resources), resources.attributes, strict=True))

    def encode(self, texts: list[str]) -> np.ndarray:
        return np.array([self._vectors[text] for text in texts])


def text_learner(
    resources: Resources,
    known: Known,
    encoder: bool = True,
    unlabelled: bool = True,
    names: bool = True,
    encoders: Sequence[str] = (),
) -> Outcome:
    texts, rows = np.array(texts_of(resources), dtype=object), known.both.rows
    others = np.setdiff1d(np.arange(len(texts)), rows)
    model = el.TextEmbeddingClassifier(
        encoder=[resources.get(name, list) for name in encoders]
        or (encoder_of(resources) if encoder else None),
        descriptions=dict(enumerate(names_of(resources))) if encoder and names else False,
    )
    model.fit(list(texts[rows]), known.both.codes, unlabelled=list(texts[others]) if unlabelled else None)
    scores = np.zeros((len(texts), known.both.targets.shape[1]))
    scores[others] = model.decision_function(list(texts[others])).reshape(len(others), -1)
    setting = describe({**model.shares_, **model.additions_, "strength": model.strength_})
    return scores, {"setting": setting, "validation_error": 1 - model.best_score_}


def _links_and_texts(resources: Resources, encoder: bool = True) -> list[Any]:
    table = pd.DataFrame({"text": texts_of(resources)})
    return [
        resources.data,
        el.Features(table, text=["text"], encoder=encoder_of(resources) if encoder else None),
    ]


_TEXT_RIVALS: dict[str, Method] = {"tfidf-svm": rivals.tfidf_svm, "encoder-logistic": rivals.encoder_logistic}
METHODS: dict[str, Method] = {
    "el-auto": text_learner,
    "el-without-names": partial(text_learner, names=False),
    "el-without-unlabelled": partial(text_learner, unlabelled=False),
    "el-without-encoder": partial(text_learner, encoder=False),
    "el-without-both": partial(text_learner, encoder=False, unlabelled=False),
    "constant": constant,
    "fasttext-style": rivals.fasttext_style,
    **_TEXT_RIVALS,
    "e5-logistic": rivals.recommended_logistic,
}
_OTHER_ENCODERS: dict[str, Method] = {
    "el-on-minilm": partial(text_learner, encoders=["small"]),
    "el-on-e5-and-minilm": partial(text_learner, encoders=["encoder", "small"]),
}
_VARIANTS = [name for name in METHODS if "without" in name]
_SETFIT = FromExtra("el_keras_experiments.rivals.few_shot", "setfit", "setfit", ("setfit", "torch"))
_LEFT_OUT_LATER = ("encoder-logistic", "fasttext-style", "setfit")
_NOTES = [_ENCODER_NOTE, _TEXTS_NOTE]

Read = Callable[[], collections.Collection]


def _encoder(name: str, request: Request) -> Any:
    return el.TextEncoder(name, revision=REVISIONS[name], cache=request.cache / "vectors")


def _load(read: Read, known: Splitter, request: Request, small: bool = True) -> Data:
    """The texts are encoded here, so that no fit's seconds hold that. With `small`, also for the rivals on
    the small encoder."""
    collection, wanted = read(), request.methods or list(METHODS)
    texts, graph, labels = collection.texts, collection.graph, np.array(collection.labels)
    rows = np.flatnonzero(labels != "")
    samples, name = class_samples(rows, labels[rows]), ENCODER if graph else RECOMMENDED
    classes = np.asarray(samples.classes).tolist()
    names, encoder = class_texts(classes, collection.names), _encoder(name, request)
    if any(method.startswith(("el-", "e5-")) for method in wanted):
        as_encoder(encoder).encode([*texts, *names])
    vectors = None
    if small and (graph or {"encoder-logistic", *_OTHER_ENCODERS}.intersection(wanted)):
        vectors = as_encoder(_encoder(ENCODER, request)).encode(texts + names)[: len(texts)]
    made = {
        "texts": (texts, 0.0),
        "names": (names, 0.0),
        "encoder": (encoder, 0.0),
        "small": (_encoder(ENCODER, request), 0.0),
    }
    if isinstance(known, PerClass) and len(rows) < len(texts):
        known = replace(known, items=len(texts))
    if collection.training:
        known = FixedTest(collection.training, known)
    settings = {
        "data_fingerprint": fingerprint(texts, collection.labels, graph.weights if graph else None),
        "known": str(known),
        "encoder": f"{name}@{REVISIONS[name]}",
    }
    about = f"{collection.title}. Encoder: {name.partition('/')[2]}"
    if small and not graph:
        about += f", but {ENCODER.partition('/')[2]} for encoder-logistic and any setfit"
    return Data(about, Resources(graph or texts, made, attributes=vectors), samples, settings, known)


def _few(read: Read, count: int) -> Task:
    return Task(
        partial(_load, read, PerClass(count)),
        {**METHODS, "setfit": _SETFIT},
        fewer={
            "setfit": 1,
            "fasttext-style": 10,
            **dict.fromkeys(_VARIANTS, 3),
        },
        notes=[*_NOTES, _SETFIT_NOTE, _PUBLISHED_NOTE],
    )


def _banking() -> Task:
    """Its 77 classes make every fit slow. It is also where the small encoder does better than ours."""
    task = _few(collections.banking77, 10)
    ours = {"el-auto": text_learner, **_OTHER_ENCODERS}
    fewer = dict.fromkeys([*_OTHER_ENCODERS, *_VARIANTS, "e5-logistic", "fasttext-style", "setfit"], 1)
    return replace(task, methods={**ours, **task.methods}, fewer=fewer, on_request=_VARIANTS[1:])


def _later(read: Read, known: Splitter, splits: int = 10) -> Task:
    """With few labels, and only the rivals that need no second encoder and no long training."""
    methods = {name: method for name, method in METHODS.items() if name not in _LEFT_OUT_LATER}
    fewer = dict.fromkeys(_VARIANTS, min(splits, 3))
    load = partial(_load, read, known, small=False)
    return Task(load, methods, splits, fewer=fewer, notes=[*_NOTES, _PUBLISHED_NOTE])


def _many(read: Read, share: float) -> Task:
    kept = {name: method for name, method in METHODS.items() if name != "el-without-names"}
    splits = 1 if share == 1 else 10
    return Task(
        partial(_load, read, Share(share)),
        kept,
        splits,
        fewer=dict.fromkeys(_VARIANTS, 1),
        on_request=_VARIANTS[1:],
        notes=_NOTES,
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
    "banking77-few": _banking(),
    "banking77": _many(collections.banking77, 1),
    "trec-few": _few(collections.trec, 10),
    "trec": _many(collections.trec, 1),
    "customers-few": _few(collections.customers, 8),
    "customers": _many(collections.customers, 0.7),
    "emotion": _later(collections.emotion, PerClass(8)),
    "ag-news": _later(collections.ag_news, PerClass(8)),
    "hwu64": _later(collections.hwu64, Share(1), splits=1),
}

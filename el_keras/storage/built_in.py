"""The stored names of el_keras's own classes, and the fields of their `get_config`.

A name or key that has been released never changes. If the code renames a key, say so with `kept_as`; if it
adds one, give it `if_absent`. A constructor checks its own arguments, so `ANY` serves where it does.
"""

from el_keras.losses import (
    LLE,
    Context,
    EmbeddingLoss,
    Laplacian,
    MultiWord,
    Ordinal,
    QuadraticLoss,
    Transfer,
)
from el_keras.losses.covariance import Mixture, Similarity
from el_keras.losses.sums import QuadraticSum, Sum
from el_keras.sources.graph import Graph
from el_keras.storage.fields import (
    FLAG,
    NUMBER,
    POSITIVE,
    TEXT,
    WHOLE,
    Array,
    Each,
    Field,
    Pair,
    Section,
    Value,
)


def loss_on(size: str, kind: type = EmbeddingLoss) -> Field:
    return Value(kind, size, lambda loss: len(loss.ids))


def _terms(kind: type) -> Field:
    return Each(Pair(POSITIVE, loss_on("items", kind))).must(
        "be one or more losses with the same ids",
        lambda terms: terms and all(loss.ids == terms[0][1].ids for _, loss in terms),
    )


_IDS = Value(list, "items").or_none()
_COUNT = WHOLE.or_none()
_GRAPH: dict[str, Field] = {"graph": Value(Graph), "ridge": NUMBER}
_TUPLES = {
    "ids": Value(list | int, "items", lambda ids: ids if isinstance(ids, int) else len(ids)),
    "rows": Array("i", "tuples length", indexes="items"),
    "weights": Array("f", "tuples"),
}

CLASSES: dict[str, tuple[type, dict[str, Field]]] = {
    "LLE": (LLE, _GRAPH),
    "Laplacian": (Laplacian, {**_GRAPH, "normalized": FLAG}),
    "Context": (Context, {**_GRAPH, "sharpness": NUMBER, "steps": NUMBER, "degree": FLAG, "rank": _COUNT}),
    "Transfer": (Transfer, {"vectors": Array("f", "items width"), "ids": _IDS}),
    "Similarity": (Similarity, {"vectors": Value(Transfer), "ridge": NUMBER}),
    "Ordinal": (Ordinal, {**_TUPLES, "margin": NUMBER}),
    "MultiWord": (MultiWord, {**_TUPLES, "samples": _COUNT}),
    "Mixture": (Mixture, {"terms": _terms(QuadraticLoss)}),
    "Sum": (Sum, {"terms": _terms(EmbeddingLoss), "ids": _IDS}),
    "QuadraticSum": (QuadraticSum, {"terms": _terms(QuadraticLoss), "ids": _IDS}),
}

# An encoder of texts has a name, or else it was an object of the user's, which has a class.
ENCODER = Section(
    {
        "name": TEXT.or_none(),
        "revision": TEXT.or_none(),
        "prompt": TEXT.or_none(),
        "class": TEXT.or_none(),
        "width": _COUNT,
        "probe_texts": Each(TEXT, "probes"),
        "probe_vectors": Each(Each(NUMBER), "probes"),
    }
)

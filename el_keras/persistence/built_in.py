"""The stored names of el_keras's own classes, and the fields of their `get_config`.

A name or key that has been released never changes. If the code renames a key, say so with `kept_as`; if it
adds one, give it `if_absent`. A constructor checks its own arguments, so `ANY` serves where it does.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.data.items import Items
from el_keras.encoders.checked import CheckedEncoder
from el_keras.learn.matching import Written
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
from el_keras.losses.base import Sum
from el_keras.losses.mixture import Mixture
from el_keras.losses.quadratic import QuadraticSum, as_prior
from el_keras.persistence.column_groups import Attributes, Column
from el_keras.persistence.fields import (
    ANY,
    FLAG,
    NUMBER,
    POSITIVE,
    TEXT,
    WHOLE,
    Apart,
    Array,
    ArrayOr,
    ByName,
    Each,
    Field,
    Pair,
    Section,
    Value,
)
from el_keras.persistence.related_tables import TABLES, TABLES_OF_VERSION_4, TablesOfVersion4
from el_keras.persistence.similarity import Similarity
from el_keras.priors.attributes import Columns, Directions, Reduced
from el_keras.priors.base import Mapped, Prior
from el_keras.priors.column_kernel import ColumnKernel, NamedColumns, OneHot, Weighted
from el_keras.priors.diffusion import Diffusion, Walks
from el_keras.priors.kernels import Linear, Radial
from el_keras.priors.links import Links
from el_keras.priors.low_rank import LowRank
from el_keras.priors.meaning import Meaning
from el_keras.priors.mixture import PriorSum
from el_keras.priors.nearest import Nearest
from el_keras.priors.points import Given, View
from el_keras.priors.position import Position
from el_keras.priors.profiles import Profiles
from el_keras.priors.smoothed import Smoothed
from el_keras.priors.terms import Spelled, Terms
from el_keras.priors.texts import Letters, Words
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph
from el_keras.sources.tables.scales import Scales
from el_keras.sources.tables.source import Tables
from el_keras.sources.tables.views import Summarised
from el_keras.sources.text_parts import TextSettings
from el_keras.sources.texts import Texts
from el_keras.words.tables import WordTable


def loss_on(size: str, kind: Any = EmbeddingLoss) -> Field:
    return Value(kind, size, lambda loss: len(loss.ids))


class _HeldPrior(Value):
    """A prior within another. In a file, a quadratic loss stands for its own prior."""

    def restored(self, value: Any) -> Prior:
        return as_prior(value)


def prior_on(size: str) -> Field:
    return _HeldPrior(Prior | QuadraticLoss, size, lambda prior: len(prior.ids))


def _terms(part: Field) -> Field:
    return Each(Pair(POSITIVE, part)).must(
        "be one or more losses with the same ids",
        lambda terms: terms and all(loss.ids == terms[0][1].ids for _, loss in terms),
    )


_PRIOR = _HeldPrior(Prior | QuadraticLoss)
_PRIOR_TERM = prior_on("items")
_IDS = Value(list, "items").or_none()
SPARSE = Value(sparse.csr_array).must(
    "hold finite real numbers", lambda matrix: matrix.dtype.kind == "f" and np.isfinite(matrix.data).all()
)
_VIEW: dict[str, Field] = {"view": Value(View)}
_DESCRIBED: dict[str, Field] = {"features": Value(Features), "items": Value(Items)}
_WEIGHTED: dict[str, Field] = {"view": Value(NamedColumns), "weights": Array("f", "inputs")}
_COLUMN = {**_DESCRIBED, "column": ANY}
_COUNT = WHOLE.or_none()
_GRAPH: dict[str, Field] = {"graph": Value(Graph), "ridge": NUMBER}
_TUPLES = {
    "ids": Value(list | int, "items", lambda ids: ids if isinstance(ids, int) else len(ids)),
    "rows": Array("i", "tuples length", indexes="items"),
    "weights": Array("f", "tuples"),
}
_MATRIX = ArrayOr(Array("f", "words width"), SPARSE)
_WORD_TABLE = Apart({"words": Each(TEXT, "words"), "values": _MATRIX}, WordTable)
_TEXT_SETTINGS = {
    "tables": ByName(_WORD_TABLE),
    "pairs": FLAG,
    "tilts": Each(NUMBER),
    "count_ratios": FLAG,
    "descriptions": Value(dict | bool).if_absent(None),
}
_FEATURES = {
    "table": Value(pd.DataFrame | sparse.csr_array),
    "headed": FLAG,
    "ids": _IDS,
    "text": Value(list),
    "encoder": Value(CheckedEncoder | list).or_none(),
    "settings": Section(_TEXT_SETTINGS, TextSettings).if_absent(None),
    "habits": Value(dict).if_absent({}).kept_as("column_formats"),
    "numbered": FLAG.if_absent(False),
}
_GIVEN = {
    "items": Value(Items),
    "dense": Array("f", "items width"),
    "thin": SPARSE.kept_as("sparse"),
    "distance": NUMBER.if_absent(None),
}

CLASSES: dict[str, tuple[type, dict[str, Field]]] = {
    "LLE": (LLE, _GRAPH),
    "Laplacian": (Laplacian, {**_GRAPH, "normalized": FLAG}),
    "Context": (Context, {**_GRAPH, "sharpness": NUMBER, "steps": NUMBER, "degree": FLAG, "rank": _COUNT}),
    "Transfer": (Transfer, {"vectors": Array("f", "items width"), "ids": _IDS}),
    "Similarity": (Similarity, {"vectors": Value(Transfer), "ridge": NUMBER}),
    "Ordinal": (Ordinal, {**_TUPLES, "margin": NUMBER}),
    "MultiWord": (MultiWord, {**_TUPLES, "samples": _COUNT}),
    "Mixture": (Mixture, {"terms": _terms(_PRIOR_TERM), "ridge": NUMBER.if_absent(0.0)}),
    "Sum": (Sum, {"terms": _terms(loss_on("items")), "ids": _IDS}),
    "QuadraticSum": (QuadraticSum, {"terms": _terms(loss_on("items", QuadraticLoss)), "ids": _IDS}),
    # Sources.
    "Items": (Items, {"size": WHOLE, "ids": _IDS}),
    "Written": (Written, {"given": Value(EmbeddingLoss | Prior)}),
    "Features": (Features, _FEATURES),
    "Texts": (Texts, _FEATURES),
    "RelatedTables": (Tables, TABLES),
    "Tables": (TablesOfVersion4, TABLES_OF_VERSION_4),
    # Views of the items, and the links that they are averaged over.
    "Links": (Links, {"graph": Value(Graph), "direction": TEXT}),
    "Nearest": (Nearest, {**_VIEW, "graph": Value(Graph)}),
    "Attributes": (Attributes, {**_DESCRIBED, "group": TEXT}),
    "Column": (Column, _COLUMN),
    "Columns": (Columns, {**_DESCRIBED, "kind": TEXT, "names": Value(list)}),
    "Words": (
        Words,
        {
            **_COLUMN,
            "pairs": FLAG.if_absent(True),
            "tilt": NUMBER.if_absent(0.0),
            "extra": Each(TEXT).if_absent([]),
        },
    ),
    "Terms": (Terms, {"view": Value(Words), "placement": SPARSE, "values": _MATRIX.or_none()}),
    "Spelled": (Spelled, {"view": Value(Words)}),
    "Letters": (Letters, _COLUMN),
    "Meaning": (
        Meaning,
        {
            **_COLUMN,
            "encoder": Value(CheckedEncoder),
            "vectors": Array("f", "texts width"),
            "reading": TEXT.if_absent("vector"),
        },
    ),
    "Given": (Given, _GIVEN),
    "Summarised": (
        Summarised,
        {**_GIVEN, "table": TEXT, "scales": Value(Scales), "names": Each(Pair(TEXT, TEXT))},
    ),
    "Scales": (Scales, {"kept": Value(dict)}),
    "NamedColumns": (
        NamedColumns,
        {**_VIEW, "columns": Value(list), "aspects": Each(TEXT), "levels": Array("i", "categories")},
    ),
    "Weighted": (Weighted, _WEIGHTED),
    "OneHot": (OneHot, {"view": Value(NamedColumns), "kept": Array("i", "kept")}),
    "Directions": (Directions, _VIEW),
    "Reduced": (
        Reduced,
        {
            **_VIEW,
            "kept": Array("i", "kept"),
            "basis": Array("f", "columns width"),
            "centre": Array("f", "width"),
        },
    ),
    "Smoothed": (Smoothed, {**_VIEW, "links": Value(Links), "kind": TEXT}),
    "Position": (Position, {"links": Each(Value(Links))}),
    "Profiles": (
        Profiles,
        {"graph": Value(Graph), "steps": WHOLE, "degree": FLAG, "direction": TEXT, "hubs": WHOLE},
    ),
    # Priors.
    "Linear": (Linear, _VIEW),
    "Radial": (Radial, {**_VIEW, "sharpness": POSITIVE}),
    "ColumnKernel": (ColumnKernel, {**_WEIGHTED, "rates": Array("f", "rates"), "sizes": Array("f", "sizes")}),
    "Diffusion": (Diffusion, {"links": Value(Links), "alpha": NUMBER, "steps": WHOLE}),
    "Walks": (Walks, {"links": Value(Links), "alpha": NUMBER, "steps": WHOLE}),
    "LowRank": (LowRank, {"prior": _PRIOR, "rank": WHOLE, "among": Array("i", "among").if_absent(None)}),
    "Mapped": (Mapped, {"prior": _PRIOR, "mapping": SPARSE, "items": Value(Items)}),
    "PriorSum": (PriorSum, {"terms": _terms(_PRIOR_TERM)}),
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

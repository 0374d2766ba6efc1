"""What `suggest`, `audit` and `explain` share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from el_keras.estimators.advice import Tuned
from el_keras.estimators.tabular import TunedOnTable
from el_keras.io.by_text import excerpt
from el_keras.labelling.tables import captions
from el_keras.persistence.model_file import load
from el_keras.sources.features import Features
from el_keras.sources.source import Source


def load_on_ids(path: Path, encoder: list[str] | None = None) -> Any:
    """Files name their rows, so the model of a table's estimator is taken as one on ids."""
    model = load(path, encoder=encoder)
    return model._on_ids() if isinstance(model, TunedOnTable) else model


def load_tuned(path: Path, encoder: list[str] | None = None) -> Any:
    return check_tuned(load_on_ids(path, encoder), path)


def check_tuned(model: Any, path: Path) -> Any:
    if not isinstance(model, Tuned):
        raise ValueError(
            f"{path} holds an {type(model).__name__}, which has no held-out scores. Fit the model with "
            "el-keras fit, or with an estimator whose name ends in CV."
        )
    return model


def cells(values: Any) -> Any:
    """A column for a file: numbers stay numbers, and several labels are joined."""
    if isinstance(values, pd.Series) and values.dtype.kind == "f":
        return values.to_numpy()
    return [";".join(map(str, each)) if isinstance(each, list) else each for each in values]


def text_column(
    advice: pd.DataFrame, sources: Sequence[Source], later: Sequence[Features] = ()
) -> dict[str, list[str]]:
    """The items' titles or texts, if any, so that a person can judge them without looking them up."""
    texts = captions(sources, advice["id"].tolist(), later)
    return {"text": list(map(excerpt, texts))} if any(texts) else {}

"""What `suggest`, `audit` and `explain` share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from el_keras.estimators.advice import Advice
from el_keras.io.by_text import excerpt
from el_keras.persistence.model_file import load
from el_keras.priors.texts import texts_in
from el_keras.selection.matching import check_sources
from el_keras.sources.features import Features


def load_tuned(path: Path, encoder: list[str] | None = None) -> Any:
    return check_tuned(load(path, encoder=encoder), path)


def check_tuned(model: Any, path: Path) -> Any:
    if not isinstance(model, Advice):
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


def text_column(advice: pd.DataFrame, model: Any) -> dict[str, list[str]]:
    """The items' texts, if they have any, so that a person can judge them without looking them up."""
    texts = advice["text"].tolist() if "text" in advice else _texts(model, advice["id"].tolist())
    return {"text": list(map(excerpt, texts))} if any(texts) else {}


def _texts(model: Any, ids: Sequence[Any]) -> list[str]:
    found = np.full(len(ids), "", dtype=object)
    for source in check_sources(model.graph_or_losses):
        if isinstance(source, Features) and source.text:
            described = [at for at, item in enumerate(ids) if item in source.item_set]
            table = source.table.iloc[source.item_set.rows([ids[at] for at in described])]
            for name in source.text:
                found[described] += np.array([text + " " for text in texts_in(table[name])], dtype=object)
    return found.tolist()

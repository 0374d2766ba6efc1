"""Checks labels, values and weights, and turns them into the solvers' targets."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import KFold, StratifiedKFold, check_cv

from el_keras import _checks, _memory
from el_keras.data.items import as_list, is_missing

BINARY, MULTICLASS, MULTILABEL, REGRESSION = "binary", "multiclass", "multilabel", "regression"
_ONLY_LABELLED = (
    "Pass only the labelled samples; the table and text estimators take the others as unlabelled=."
)


@dataclass(frozen=True)
class Labels:
    """A class is -1 or +1 in `targets`, which has a column for each output. `rows` are among the items."""

    kind: str
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray  # with those of the classes in them
    classes: np.ndarray | None = None
    flat: bool = True  # whether y had one dimension
    groups: np.ndarray | None = None  # these two as the user gave them
    times: np.ndarray | None = None
    class_weights: np.ndarray | None = None
    output_names: list[Any] | None = None
    dated: bool = False  # whether `times` were dates, and are seconds since 1970

    @property
    def y(self) -> np.ndarray:
        """As the user gave it."""
        return np.asarray(self.classes)[self.codes] if self.has_one_class_each else self.codes

    @property
    def sample_weights(self) -> np.ndarray:
        """As the user gave them."""
        return self.weights if self.class_weights is None else self.weights / self.class_weights[self.codes]

    @property
    def names(self) -> list[Any]:
        """Of the classes, or else of the columns of y."""
        if self.has_one_class_each:
            return np.asarray(self.classes).tolist()
        return list(self.output_names or range(self.targets.shape[1]))

    def in_words(self, scores: np.ndarray) -> list[Any]:
        """What scores or targets say in the user's terms. Several outputs give a list for each row."""
        names = self.names
        if self.kind == REGRESSION:
            return (scores[:, 0] if scores.shape[1] == 1 else scores).tolist()
        if self.kind == MULTILABEL:
            return [[names[column] for column in np.flatnonzero(row > 0)] for row in scores]
        return [names[code] for code in decide(self.kind, scores).tolist()]

    @property
    def codes(self) -> np.ndarray:
        """Class numbers, a 0/1 matrix, or the values: y as scikit-learn's metrics take it."""
        if self.kind == REGRESSION:
            return self.targets[:, 0] if self.flat else self.targets
        return decide(self.kind, self.targets)

    @property
    def has_one_class_each(self) -> bool:
        return self.kind in (BINARY, MULTICLASS)

    @cached_property
    def mean(self) -> np.ndarray:
        """Of equal targets it is exactly their value. Without any, all classes count alike."""
        if not len(self.targets):
            return np.full(self.targets.shape[1], 2 / max(self.targets.shape[1], 2) - 1)
        mean = np.average(self.targets, axis=0, weights=self.weights)
        return np.where((self.targets == self.targets[0]).all(axis=0), self.targets[0], mean)

    @property
    def units(self) -> tuple[np.ndarray, float]:
        """The centre and the spread of the values, in which solvers work so that tolerances mean the same."""
        if self.kind != REGRESSION:
            return np.zeros(self.targets.shape[1]), 1.0
        largest = float(np.abs(self.targets - self.mean).max()) or 1.0  # keeps the squares finite
        squares = np.mean(((self.targets - self.mean) / largest) ** 2, axis=1)
        return self.mean, largest * (float(np.sqrt(np.average(squares, weights=self.weights))) or 1.0)

    def informativeness(self, units: np.ndarray) -> np.ndarray:
        """How much each sample's held-out score can tell. A class's only example cannot be predicted without
        itself, and tells nothing; samples with one number in `units` are one example."""
        if not self.has_one_class_each:
            return np.ones(len(self.rows))
        examples = np.unique(np.column_stack([self.codes, units]), axis=0)
        return 1 - 1 / np.bincount(examples[:, 0])[self.codes]

    def take(self, chosen: np.ndarray) -> Labels:
        fields = {name: getattr(self, name) for name in ("rows", "targets", "weights", "groups", "times")}
        return replace(self, **{name: each[chosen] for name, each in fields.items() if each is not None})

    def folds(self, cv: Any, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """(training, held-out) positions. A number of folds keeps class shares, and an item whole."""
        if not isinstance(cv, int | np.integer):
            splitter = check_cv(cv, self.codes, classifier=self.kind != REGRESSION)
            return [
                (np.asarray(train), np.asarray(held))
                for train, held in splitter.split(self.rows, self.codes, self.groups)
            ]
        _, first, item_of = np.unique(self.rows, return_index=True, return_inverse=True)
        if len(first) < 2:
            raise ValueError("Cross-validation needs at least 2 labelled items; received 1 sample.")
        number = min(_checks.count("cv", cv, 2), len(first))
        strata = self.codes[first] if self.has_one_class_each else np.zeros(len(first), dtype=int)
        splitter = (StratifiedKFold if np.bincount(strata).max() >= number else KFold)(
            number, shuffle=True, random_state=seed
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
            held_out = [np.isin(item_of, held) for _, held in splitter.split(first, strata)]
        return [(np.flatnonzero(~held), np.flatnonzero(held)) for held in held_out]


def decide(kind: str, scores: np.ndarray) -> np.ndarray:
    """Class numbers, or a 0/1 matrix, from scores with a column for each output."""
    if kind == MULTICLASS:
        return scores.argmax(axis=1)
    return (scores[:, 0] > 0).astype(int) if kind == BINARY else (scores > 0).astype(int)


def class_samples(
    rows: np.ndarray,
    y: Any,
    sample_weight: Any = None,
    class_weight: Any = None,
    described: Sequence[Any] = (),
    guess: bool = False,
) -> Labels:
    """The `described` classes need no label. With two of them, a model that can `guess` needs none."""
    guess = guess and len(described) > 1
    if guess and not len(rows) and not np.size(y):
        classes = _encode(as_labels(list(described), len(described)))[0]
        return _of_classes(rows.astype(np.intp), classes, np.zeros(0, np.intp), np.zeros(0))
    labels, weights = as_labels(y, len(rows)), sample_weights(sample_weight, len(rows))
    if labels.ndim == 2 and labels.shape[1] == 1:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected.", DataConversionWarning, stacklevel=3
        )
        labels = labels[:, 0]
    if labels.ndim == 2:
        if labels.dtype.kind in "US" or not np.isin(labels, (0, 1)).all():
            raise ValueError("A y with several columns is multi-label, and must hold only 0 and 1.")
        for label in described:
            _checks.one_of("With several labels, a key of descriptions", label, range(labels.shape[1]))
        if class_weight is not None:
            raise ValueError("class_weight does not apply to multi-label y; use sample_weight.")
        return Labels(
            MULTILABEL, rows, np.where(labels == 1, 1.0, -1.0), weights, np.arange(labels.shape[1]), False
        )
    classes, codes = _encode(labels)
    if unseen := _without_label(described, classes.tolist()):
        classes, codes = _encode(as_labels([*labels.tolist(), *unseen], len(rows) + len(unseen)))
        codes = codes[: len(rows)]
    if len(np.unique(codes[weights > 0])) < 2 and not guess:
        raise ValueError(
            f"The labels hold a single class, {classes.tolist()[codes[weights > 0][0]]!r}; one class is not "
            "enough to learn from."
        )
    of_classes = _class_weights(class_weight, classes, codes, weights)
    _memory.require(
        9 * len(codes) * len(classes),
        f"A table of {len(codes):,} labels by {len(classes):,} classes",
        "merge rare classes, or if the labels are amounts, fit a regressor",
    )
    return replace(_of_classes(rows, classes, codes, weights * of_classes[codes]), class_weights=of_classes)


def _without_label(described: Sequence[Any], classes: list[Any]) -> list[Any]:
    """A key that is a class misspelt would become a class of its own, and take its texts."""
    unseen = [label for label in described if label not in classes]
    plain = {str(label).strip().casefold(): label for label in classes if label not in described}
    for label in unseen:
        if (key := str(label).strip().casefold()) in plain:
            raise ValueError(
                f"The descriptions have {label!r} and the labels {plain[key]!r}; write them alike."
            )
    if unseen and len(unseen) == len(described) and len(classes) > 1:
        raise ValueError(f"The descriptions are of {unseen[:8]}, but the labels' classes are {classes[:8]}.")
    return unseen


def _of_classes(rows: np.ndarray, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> Labels:
    targets = np.where(codes[:, None] == np.arange(len(classes)), 1.0, -1.0)
    if len(classes) == 2:
        return Labels(BINARY, rows, targets[:, 1:], weights, classes)
    return Labels(MULTICLASS, rows, targets, weights, classes)


def value_samples(rows: np.ndarray, y: Any, sample_weight: Any = None) -> Labels:
    values = as_labels(y, len(rows))
    try:
        values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Regression needs numbers in y: {error}.") from None
    if not np.isfinite(values).all():
        raise ValueError(f"y holds a NaN or an infinite value. {_ONLY_LABELLED}")
    return Labels(
        REGRESSION,
        rows,
        values.reshape(len(rows), -1),
        sample_weights(sample_weight, len(rows)),
        None,
        values.ndim == 1,
    )


def in_order_of(ids: Any, values: Any) -> Any:
    """Refuses a Series or a DataFrame whose index has these very ids in another order."""
    index = values.index if isinstance(values, pd.Series | pd.DataFrame) else None
    if index is None:
        return values
    if isinstance(ids, pd.Series | pd.DataFrame) and ids.index.equals(index):  # two columns of one table
        return values
    own, wanted = index.tolist(), as_list(ids)
    if own != wanted and len(own) == len(wanted) and set(own) == set(wanted):
        raise ValueError(
            "The index of y, or of another argument, has the ids of X in another order. Match them by id "
            "with y.loc[X], or by position with y.to_numpy()."
        )
    return values


def as_labels(y: Any, size: int) -> np.ndarray:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        y = y.toarray()
    elif isinstance(y, list | tuple):
        kinds = set(map(type, y))
        # NumPy would turn [1, "a"] into text, and tuples into a matrix.
        mixed = len({issubclass(kind, str) for kind in kinds}) > 1 or tuple in kinds
        if mixed and not kinds & {list, np.ndarray}:
            y = np.fromiter(y, dtype=object, count=len(y))
    array = np.asarray(y)
    if array.ndim not in (1, 2) or len(array) != size or array.dtype.kind == "c":
        raise ValueError(
            f"Expected y with a real value or label for each of the {size} samples; received {array.dtype} "
            f"of shape {array.shape}."
        )
    if array.size == 0:
        raise ValueError("There is no labelled sample.")
    return array


def _encode(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = labels.tolist()
    if any(isinstance(value, set | list | dict) for value in values):
        raise ValueError("For several labels a sample, pass a 0/1 matrix, as MultiLabelBinarizer makes.")
    distinct = list(dict.fromkeys(values))
    if any(is_missing(value) or value in (np.inf, -np.inf) for value in distinct):
        raise ValueError(f"y holds a missing label (None, NaN or infinity). {_ONLY_LABELLED}")
    if labels.dtype.kind == "f" and len(distinct) > max(20, len(labels) / 2) and np.any(labels % 1):
        raise ValueError("Unknown label type: y looks continuous. Use EmbeddingRegressor.")
    try:
        distinct.sort()
    except TypeError:
        distinct.sort(key=str)
    code_of = {value: code for code, value in enumerate(distinct)}
    codes = np.array([code_of[value] for value in values])
    return labels[np.unique(codes, return_index=True)[1]], codes


def sample_weights(sample_weight: Any, size: int, all_zero: bool = False) -> np.ndarray:
    weights = np.ones(size) if sample_weight is None else np.array(sample_weight, dtype=np.float64)
    if weights.shape != (size,):
        raise ValueError(f"Expected {size} sample weights; received shape {weights.shape}.")
    if not np.all(np.isfinite(weights) & (weights >= 0)) or not (all_zero or weights.any()):
        raise ValueError("Sample weights must be finite, at least 0, and not all zero.")
    return weights


def _class_weights(
    class_weight: Any, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, dict):
        for label in class_weight:
            _checks.one_of("A key of class_weight", label, classes.tolist())
        return np.array(
            [_checks.positive("A class weight", class_weight.get(label, 1.0)) for label in classes.tolist()]
        )
    _checks.one_of("class_weight, unless it is a dict,", class_weight, (None, "balanced"))
    totals = np.bincount(codes, weights, len(classes))
    return totals.mean() / np.where(totals > 0, totals, 1)

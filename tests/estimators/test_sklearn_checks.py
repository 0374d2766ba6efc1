"""scikit-learn's checks feed feature matrices.

An adapter turns each row into an id, so that most still apply.
"""

import zlib

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

import el_keras as el

SIZE = 200
NOT_APPLICABLE = {
    **dict.fromkeys(
        ["check_n_features_in", "check_n_features_in_after_fitting", "check_estimators_empty_data_messages"],
        "ids have no features to count",
    ),
    **dict.fromkeys(["check_fit1d", "check_fit2d_predict1d"], "a flat list of ids is the normal input"),
    **dict.fromkeys(
        ["check_complex_data", "check_estimators_nan_inf"], "an id is looked up, not read as a number"
    ),
    **dict.fromkeys(
        [f"check_estimator_sparse_{kind}" for kind in ("tag", "array", "matrix")],
        "a sparse matrix holds no ids",
    ),
    "check_sample_weight_equivalence_on_sparse_data": "a sparse matrix holds no ids",
}
CLASSIFIERS_ONLY = {
    "check_classifiers_train": "near the boundary, calibrated probabilities may disagree with predict",
    "check_sample_weight_equivalence_on_dense_data": "repeats change predict_proba's folds",
}


class OnRows:
    """Reads a row of numbers as the id of a node on a path."""

    def ids(self, X):
        rows = np.asarray(X, dtype=np.float32)
        if rows.shape[1:] != self._row_shape:
            raise ValueError("These are not the rows of the fit.")
        return [zlib.crc32(row.tobytes()) % SIZE for row in rows]

    def fit(self, X, y, sample_weight=None):
        self._row_shape = np.asarray(X).shape[1:]
        return super().fit(self.ids(X), y, sample_weight)

    def _locate(self, X):
        check_is_fitted(self)
        return super()._locate(self.ids(X))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = tags.input_tags.categorical = False
        for kind in filter(None, (tags.classifier_tags, tags.regressor_tags)):
            kind.poor_score = True  # the adapter's ids carry no information
        return tags


class Classifier(OnRows, el.EmbeddingClassifier):
    pass


class Regressor(OnRows, el.EmbeddingRegressor):
    pass


class ClassifierCV(OnRows, el.EmbeddingClassifierCV):
    pass


LOSS = el.Laplacian(el.Graph(np.eye(SIZE, k=1)), ridge=1.0)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        Classifier(LOSS, surrogate="squared", budget=100.0),
        Regressor(LOSS, budget=100.0),
        ClassifierCV(LOSS, strengths=[1.0], cv=2),
    ],
    expected_failed_checks=lambda estimator: (
        NOT_APPLICABLE | ({} if isinstance(estimator, Regressor) else CLASSIFIERS_ONLY)
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)

"""Rows meet the right items, or the fit is refused."""

import numpy as np
import pandas as pd
import pytest

import el_keras as el

ORDER = np.random.default_rng(0).permutation(80).tolist()
HINT = np.arange(80)[:, None] // 40


def chain(spelled):
    return el.Graph.from_edges([(spelled(a), spelled(b)) for a, b in zip(ORDER, ORDER[1:], strict=False)])


@pytest.mark.parametrize("spelled", [int, str])
@pytest.mark.parametrize("rows", [el.Features(HINT), el.Transfer(2.0 * HINT - 1)])
def test_row_numbers_are_ids_also_as_text(spelled, rows):
    ids = list(map(spelled, ORDER))
    for sources in ([chain(spelled), rows], [rows, chain(spelled)]):
        model = el.EmbeddingClassifierCV(sources).fit(ids[:18], HINT[ORDER[:18], 0])
        assert model.score(ids[18:], HINT[ORDER[18:], 0]) == 1


@pytest.mark.parametrize(
    ("spelled", "table", "message"),
    [
        ("n{}".format, HINT, "Say which item each row is"),
        (lambda row: row + 1000, HINT, "Say which item each row is"),
        (lambda row: row + 1, HINT, "run from 1 to 80"),
        (lambda row: str(row + 1), HINT, "run from 1 to 80"),
        (lambda row: row + 1, pd.DataFrame(HINT), "run from 1 to 80"),
        (lambda row: row + 20, HINT, "by position or by number"),
    ],
)
def test_rows_are_never_matched_by_position(spelled, table, message):
    ids = list(map(spelled, ORDER[:18]))
    with pytest.raises(ValueError, match=message):
        el.EmbeddingClassifierCV([chain(spelled), el.Features(table)]).fit(ids, HINT[ORDER[:18], 0])


def test_a_sum_of_losses_matches_in_the_same_way():
    loss = el.Laplacian(chain(str)) + el.Transfer(np.arange(80.0)[:, None] + 1)
    assert loss.ids == list(map(str, range(80)))
    with pytest.raises(ValueError, match="ids=other.ids"):
        el.Laplacian(chain("n{}".format)) + el.Transfer(np.ones((80, 1)))

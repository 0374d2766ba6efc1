import datetime
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import el_keras as el
from el_keras.persistence import archive

DAYS = pd.to_datetime(["2020-01-02 03:04:05.000000006", None, "2021-07-01 00:00:00.0"])
TABLE = pd.DataFrame(
    {
        "float": [1.5, np.nan, np.inf],
        "int": np.array([1, 2, 3], np.int8),
        "bool": [True, False, True],
        "text": ["NA", None, "é"],
        "string": pd.array(["", None, "nan"], "string"),
        "mixed": np.array(["a", 1, None], object),
        "objects": pd.Series(["a", pd.NA, np.nan], dtype=object),
        "Int64": pd.array([2**62 + 1, None, 3], "Int64"),
        "boolean": pd.array([True, None, False], "boolean"),
        "category": pd.Categorical(["low", None, "high"], ["low", "unused", "high"], ordered=True),
        "bins": pd.cut([1, 5, 9], 2),
        "time": DAYS,
        "zoned": DAYS.tz_localize("Europe/Paris"),
        "duration": DAYS - DAYS[0],
        "month": DAYS.to_period("M"),
        "date": [datetime.date(2020, 1, 2), None, pd.NaT],
        7: [0.0, 0.0, 0.0],
    }
)


def stored(value):
    file = io.BytesIO()
    archive.dump(value, "test", file)
    return file


def again(value):
    return archive.load(stored(value), "test", lambda content: content)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE[:0],
        TABLE[[]],
        TABLE[["int", "int"]],
        TABLE.set_index(["int", "category"]),
        TABLE.set_index("zoned"),
        TABLE.set_axis(pd.Index([("a", 1), ("a", 1), ("b", 2)], tupleize_cols=False)),
    ],
)
def test_a_table_comes_back_the_same(table):
    pd.testing.assert_frame_equal(again(table), table, check_exact=True)
    for _, column in table.items():
        pd.testing.assert_series_equal(again(column), column, check_exact=True)


plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.dates() | st.text(), inner),
    max_leaves=8,
)


@given(plain)
def test_a_plain_value_comes_back_the_same(value):
    assert repr(again(value)) == repr(value)


def test_numpy_times_and_grids_of_objects_keep_their_meaning():
    for value in (np.datetime64("2020-01-02", "ns"), np.timedelta64(3, "D"), np.array([["a", 1]], object)):
        assert repr(again(value)) == repr(value)


def test_what_occurs_twice_is_stored_once_and_shared_again():
    graph = el.Graph(np.ones((2, 2)))
    values = [np.ones(2), np.array([None]), sparse.eye_array(2), graph, el.LLE(graph), TABLE, TABLE["int"]]
    first, second, equal = again([values, values[::-1], np.ones(2)])
    assert all(one is other for one, other in zip(first, second[::-1], strict=True))
    assert first[4].graph is first[3] and equal is not first[0]
    assert zipfile.ZipFile(stored(values * 2)).namelist() == zipfile.ZipFile(stored(values)).namelist()


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="contains itself"):
        stored(loop)

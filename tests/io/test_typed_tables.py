"""Parquet's types and parts, a workbook's formulas, lists in cells, and short years."""

import datetime
import json
import uuid
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import el_keras as el
from el_keras.io.files import InputFile
from el_keras.io.labels import read_labels
from el_keras.io.nodes import Meanings, read_node_file, read_times
from el_keras.io.texts import read_text_file

SIZES = pd.DataFrame({"size": [4, 9, 2, 7], "kind": ["01", "b", "01", "b"]})


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1, 5, name="id"),
        pd.RangeIndex(10, 50, 10, name="shop"),
        pd.RangeIndex(1, 5),
        pd.Index([8, 3, 5, 1]),
        pd.Index([8, 3, 5, 1], name="shop"),
        pd.Index(list("wxyz")),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("parts", [False, True])
def test_parquets_index_is_the_ids(index, parts, tmp_path):
    table, path = SIZES.set_axis(index), tmp_path / "shops.parquet"
    if parts:
        path.mkdir()
        (path / "_SUCCESS").touch()
        (path / ".part.2.parquet.crc").write_text("x")
        table[:1].to_parquet(path / "part.2.parquet")
        table[1:].to_parquet(path / "part.10.parquet")
    else:
        table.to_parquet(path)
    assert el.read_nodes(path).to_dict("split") == table.rename(index=str).to_dict("split")


def test_the_names_of_partitions_are_a_column_and_a_lost_index_is_refused(tmp_path):
    table = SIZES.set_axis(pd.RangeIndex(1, 5, name="id"))
    table.to_parquet(tmp_path / "kept", partition_cols=["kind"], index=True)
    assert el.read_nodes(tmp_path / "kept").to_dict() == table.rename(index=str).to_dict()
    table.to_parquet(tmp_path / "lost", partition_cols=["kind"])
    with pytest.raises(ValueError, match="index 'id' was lost"):
        el.read_nodes(tmp_path / "lost")
    pd.DataFrame({"text": ["so slow", "fine"], "kind": [1, 2]}).to_parquet(
        tmp_path / "t", partition_cols=["kind"]
    )
    assert read_text_file(InputFile(tmp_path / "t")).texts == {"0": "so slow", "1": "fine"}


KEYS, DAY = [uuid.UUID(int=2**127 + each) for each in (1, 2)], datetime.datetime(2021, 3, 1)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array([Decimal(0), Decimal(10**25)], pa.decimal128(38, 6)), ["0", str(10**25)]),
        (pa.array([each.bytes for each in KEYS], pa.binary(16)), list(map(str, KEYS))),
        (pa.array([b"ab", b"cd"]), ["ab", "cd"]),
        (pa.array([b"\xff\x01", b"\xff\x02"]), ["ff01", "ff02"]),
        (pa.array([2**63 + 1, 5], pa.uint64()), [str(2**63 + 1), "5"]),
        (pa.array([1e12, 2.0]), ["1000000000000", "2"]),
        (pa.array([DAY, DAY.replace(day=2)]), ["2021-03-01", "2021-03-02"]),
    ],
    ids=range(7),
)
def test_parquets_ids_of_each_type(ids, expected, tmp_path):
    parquet.write_table(pa.table({"id": ids, "size": [1.5, 2]}), tmp_path / "t")
    assert list(el.read_nodes(tmp_path / "t").index) == expected


def test_parquets_fractions_are_read_as_its_csv_is_whatever_part_they_play(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=["a", "b", "when", "price"])
    frame.insert(0, "id", [f"p{number}" for number in range(30)])
    frame.loc[[3, 29], ["a", "price"]] = np.nan
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv", index=False)
    for roles in ({}, {"label": "price"}, {"text": "b"}, {"label": 3}):
        typed, plain = (el.read_nodes(tmp_path / name, **roles) for name in ("t.parquet", "t.csv"))
        pd.testing.assert_frame_equal(typed, plain)
    table = read_node_file(InputFile(tmp_path / "t.parquet")).table
    assert set(table.cells.measures) == {1, 2, 3, 4} and len(table.cells.words) < 40
    assert read_times(table, 3) == frame["when"].tolist()


def test_parquets_columns_of_each_type(tmp_path):
    columns = {
        "id": ["a", "b"],
        "half": np.array([0.25, 3], np.float16),
        "price": pa.array([Decimal("1.250"), None]),
        "big": [2**53 + 2, None],
        "wait": [datetime.timedelta(minutes=2), None],
        "day": [DAY.date(), None],
        "shape": [b"\x00\xfe", b"\x00\xfd"],
        "void": [None, None],
        "place": [{"x": 1.5, "y": {"z": 2}}, None],
        "counts": pa.array([[("k", 3)], []], pa.map_(pa.string(), pa.int8())),
        "pair": pa.array([[1.0, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "visits": [[{"at": 1}], []],
    }
    parquet.write_table(pa.table(columns), tmp_path / "t")
    assert el.read_nodes(tmp_path / "t").loc["a"].to_dict() == {
        **{"half": 0.25, "price": 1.25, "big": 2**53 + 2, "wait": 120, "day": DAY},
        **{"place.x": 1.5, "place.y.z": 2, "counts.k": 3, "pair[0]": 1, "pair[1]": 2},
    }
    columns = {
        "id": ["a", "b"],
        "month": pd.period_range(DAY, periods=2, freq="M"),
        "band": pd.interval_range(0, 2),
        "grade": pd.Categorical([5, 6]),
        "at": pd.date_range(DAY, periods=2, tz="Asia/Tokyo"),
        "tags": [["x"], []],
    }
    pd.DataFrame(columns).to_parquet(tmp_path / "t")
    assert el.read_nodes(tmp_path / "t").loc["a"].tolist() == [
        *(DAY, "(0, 1]", 5, DAY - datetime.timedelta(hours=9), 1)
    ]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("><f>B2*2</f><v>6</v>", 6),
        (' t="str"><f>B2*2</f><v></v>', None),
        ("><f>B2*2</f><v/>", "no"),
        ("><f>B2*2</f><v>0</v>", "no"),
    ],
)
def test_a_formula_counts_by_its_stored_value(stored, expected, tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "size"], ["a", 3], ["b", 99]):
        book.active.append(row)
    book.save(tmp_path / "plain.xlsx")
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as old, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b' t="n"><v>99</v>', stored.encode()))
    if expected == "no":
        with pytest.raises(ValueError, match="formula in cell B3 has no stored value"):
            el.read_nodes(tmp_path / "t.xlsx")
    else:
        assert el.read_nodes(tmp_path / "t.xlsx")["size"].dropna().to_dict().get("b") == expected


VECTORS = np.random.default_rng(0).normal(size=(5, 12)).round(4)
WRITERS = {
    "parquet": lambda table, path: table.to_parquet(path),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "csv": lambda table, path: table.to_csv(path, index=False),
}


@pytest.mark.parametrize(
    ("form", "cell", "gap"),
    [
        ("parquet", list, None),
        ("parquet", list, []),
        ("jsonl", list, None),
        ("csv", np.ndarray.tolist, None),
        ("csv", list, "NA"),
        ("csv", np.array, "[]"),
        ("csv", lambda row: "{" + ",".join(map(str, row)) + "}", None),
        ("csv", lambda row: " ".join(map(str, row)), None),
    ],
)
def test_a_list_of_numbers_is_a_vector_and_a_missing_one_a_gap(form, cell, gap, tmp_path):
    WRITERS[form](pd.DataFrame({"v": [gap, *map(cell, VECTORS)], "id": list("abcdef")}), tmp_path / "t")
    found = el.read_nodes(tmp_path / "t")
    assert list(found.index) == list("abcdef")
    np.testing.assert_array_equal(found, np.vstack([np.full(12, np.nan), VECTORS]))


def test_a_missing_vector_in_an_object_of_lists(saved):
    found = el.read_nodes(saved('{"a": [0.5, 2], "b": null, "c": [1, 3]}', "t.json"))
    np.testing.assert_array_equal(found, [[0.5, 2], [np.nan, np.nan], [1, 3]])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[0.5]", "has 1 numbers, and the others 2"),
        ("[0.5 ... 1]", "cut short"),
        ("[0.5, 1", "cut off"),
        ("soon", "more than numbers"),
    ],
)
def test_a_broken_vector_gives_its_line(cell, message, saved):
    rows = "".join(f"k{row}\t[{row}.5, 1]\n" for row in range(12))
    with pytest.raises(ValueError, match=f"line 14: .*{message}"):
        el.read_nodes(saved(f"id\tv\n{rows}z\t{cell}\n", "t.tsv"))


def test_a_new_files_lists_get_the_columns_of_the_fit(saved):
    meanings = Meanings()
    first = "id\ttags\tv\na\t['x', 'y']\t[1, 2]\nb\t[]\t[3, 4]\n"
    assert list(read_node_file(InputFile(saved(first)), meanings=meanings).values) == [
        "tags=x",
        "tags=y",
        "v[0]",
        "v[1]",
    ]
    meanings.closed = True
    found = read_node_file(InputFile(saved("id\ttags\tv\nc\t['y', 'new']\t\n")), meanings=meanings).values
    np.testing.assert_array_equal(found, [[0, 1, np.nan, np.nan]])


@pytest.mark.parametrize("form", WRITERS)
def test_lists_of_labels_are_classes_or_several_and_an_empty_one_is_unlabelled(form, tmp_path):
    def read(lists, **options):
        WRITERS[form](pd.DataFrame({"id": list("abcd"), "tags": lists}), tmp_path / "t")
        found = read_labels(tmp_path / "t", "abcd", **options)
        return found.ids, found.names, found.y.tolist()

    assert read([["x"], [], ["y"], None]) == (["a", "c"], [], ["x", "y"])
    assert read([["y", "x"], [], ["y"], None]) == (["a", "c"], ["x", "y"], [[1, 1], [0, 1]])
    assert read([[7, 3], [3, 9], [], []]) == (["a", "b"], ["3", "7", "9"], [[1, 1, 0], [1, 0, 1]])
    assert read([[0, 0, 1], [1, 1, 0], [], []]) == (["a", "b"], ["0", "1", "2"], [[0, 0, 1], [1, 1, 0]])
    assert read([[0.5, 2], None, None, None], numeric=True) == (["a"], ["0", "1"], [[0.5, 2]])
    with pytest.raises(ValueError, match="--regression"):
        read([[0.5, 2], None, None, None])


def test_a_mark_joins_labels_only_where_they_also_stand_alone(saved):
    path = saved("id,label\na,C#\nb,C##Go\nc,Go\n")
    assert read_labels(path, "abc").y.tolist() == [[1, 0], [1, 1], [0, 1]]
    assert read_labels(path, "abc", classes=True).y.tolist() == ["C#", "C##Go", "Go"]
    assert read_labels(saved("id,label\na,food#price\nb,food#taste\n"), "ab").names == []
    spans = json.dumps([{"id": "a", "label": [[0, 4, "town"]]}])
    with pytest.raises(ValueError, match="no list of labels"):
        read_labels(saved(spans), "a")


DAYS = pd.to_datetime(["1961-02-27", "1999-12-31", "2004-07-05", "2024-01-13"])


@pytest.mark.parametrize("form", ["%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y", "%m/%d/%y %H:%M"])
def test_years_of_two_digits(form, saved):
    rows = "".join(f"k{row},{day}\n" for row, day in enumerate(DAYS.strftime(form)))
    assert el.read_nodes(saved("id,born\n" + rows))["born"].tolist() == DAYS.tolist()


def test_short_dates_with_two_readings_are_refused_and_codes_are_no_dates(saved):
    for cells, message in (
        (["01/02/23", "03/04/23"], "day or the month"),
        (["23/03/27", "23/11/05"], "first or last"),
    ):
        with pytest.raises(ValueError, match=message):
            el.read_nodes(saved("id,day\na,{}\nb,{}\n".format(*cells)))
    assert el.read_nodes(saved("id,bank,build\na,20-45-77,1.2.10\n")).loc["a"].tolist() == [
        "20-45-77",
        "1.2.10",
    ]

"""Each format that is read or written, against the library that usually writes or reads it."""

import bz2
import gzip
import json
import lzma
import os
import random
import stat
import zipfile

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import el_keras as el
from el_keras.io.exports import check_table, export_embedding, write_table
from el_keras.io.files import InputFile
from el_keras.io.ids import read_ids
from el_keras.io.labels import read_labels, read_lexicon
from el_keras.io.nodes import CATEGORIES, NUMBERS, Meanings, read_node_file
from el_keras.io.texts import read_text_file
from el_keras.words.vectors import read_vectors

EDGES = pd.DataFrame({"weight": [2.5, 1.0], "source": ["007", "é"], "target": ["é", "NA"]})
NETWORK = nx.from_pandas_edgelist(EDGES, edge_attr="weight")
WEIGHTS = [[0, 2.5, 0], [2.5, 0, 1], [0, 1, 0]]
PEOPLE = pd.DataFrame(
    {
        "height": [1.75, np.nan, -2.0],
        "member": pd.array([True, False, None], "boolean"),
        "joined": pd.to_datetime(["2024-01-31", None, "2023-02-01"]).as_unit("us"),
        "zip": np.array(["01234", "75001", None]),
    },
    pd.Index(["007", "7", "NA"], name="id"),
)


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    "write",
    [
        EDGES.to_parquet,
        EDGES.to_json,
        lambda path: EDGES.to_json(path, orient="split"),
        lambda path: EDGES.to_json(path, orient="records", lines=True),
        lambda path: EDGES.to_json(path, orient="records", indent=1),
        lambda path: path.write_text(json.dumps(nx.node_link_data(NETWORK, edges="links"))),
        lambda path: path.write_bytes(bz2.compress(EDGES.to_csv().encode())),
        lambda path: path.write_bytes(lzma.compress(EDGES.to_csv().encode())),
        lambda path: zipped(path, {"e.csv": EDGES.to_csv(), "__MACOSX/._e.csv": "x"}),
        lambda path: nx.write_graphml(NETWORK, path),
        lambda path: nx.write_gexf(NETWORK, path),
        lambda path: nx.write_edgelist(NETWORK, path),
        lambda path: nx.to_pandas_adjacency(NETWORK).to_csv(path),
        lambda path: nx.to_pandas_adjacency(NETWORK).to_parquet(path),
    ],
)
def test_a_graph_in_each_format(write, tmp_path):
    write(tmp_path / "file")
    graph = el.read_graph(tmp_path / "file")
    assert (graph.ids, graph.weights.toarray().tolist()) == (["007", "é", "NA"], WEIGHTS)


def test_arrays_of_edges_attributes_and_labels_in_one_file(tmp_path):
    path, x, stored = tmp_path / "all.npz", np.eye(4, 2), sparse.csr_array(np.pad(WEIGHTS, (0, 1)))
    parts = {f"adj_{part}": getattr(stored, part) for part in ("data", "indices", "indptr", "shape")}
    for graph in (
        {"edge_index": [[0, 1], [1, 2]], "edge_weight": [2.5, 1]},
        {"edges": [[0, 1], [1, 2], [1, 0]], "edge_weight": [2.5, 1, 2.5]},
        parts,
    ):
        np.savez(path, x=x, y=[0, 0, 1, np.nan], **graph)
        assert (el.read_graph(path).weights != stored).nnz == 0
    np.testing.assert_array_equal(el.read_nodes(path), x)
    assert read_labels(path, set("0123")).y.tolist() == ["0", "0", "1"]
    np.save(tmp_path / "x.npy", x)
    sparse.save_npz(tmp_path / "x.npz", sparse.coo_array(x))
    for name in ("x.npy", "x.npz"):
        assert el.read_nodes(tmp_path / name).loc["1"].tolist() == [0, 1]


@pytest.mark.parametrize(
    "write",
    [
        PEOPLE.to_csv,
        PEOPLE.to_parquet,
        lambda path: PEOPLE.to_csv(path, sep=";", decimal=",", date_format="%d/%m/%Y"),
        lambda path: PEOPLE.to_excel(path, engine="openpyxl"),
        lambda path: PEOPLE.reset_index().to_json(path, orient="records", lines=True, date_format="iso"),
        lambda path: PEOPLE.to_json(path, orient="index", date_format="iso"),
    ],
)
def test_attributes_keep_their_types_in_each_format(write, tmp_path):
    write(tmp_path / "file")
    pd.testing.assert_frame_equal(
        el.read_nodes(tmp_path / "file").astype({"zip": PEOPLE["zip"].dtype}), PEOPLE
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "n/a", "3"], [1, None, 3]),
        (["$1,200.50", "$3", "-$4"], [1200.5, 3, -4]),
        (["NA", "EU", ""], ["NA", "EU", None]),
        (["1", "A2", "B7"], ["1", "A2", "B7"]),
        (["1", "2", "3", "4", "5x"], [1, 2, 3, 4, None]),
        (["01/02/2024", "03/04/2024"], "line 2.*day or the month"),
        (["1,200", "3,400"], "line 2.*ambiguous"),
    ],
)
def test_a_column_is_typed_by_its_cells(cells, expected, tmp_path):
    (tmp_path / "n").write_text("id\tv\n" + "".join(f"k{row}\t{cell}\n" for row, cell in enumerate(cells)))
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            el.read_nodes(tmp_path / "n")
    else:
        assert [None if pd.isna(each) else each for each in el.read_nodes(tmp_path / "n")["v"]] == expected


def test_a_kind_that_is_given_overrules_the_cells(tmp_path):
    (tmp_path / "n").write_text("id,zip,size\na,75001,007\n")
    found = read_node_file(InputFile(tmp_path / "n"), meanings=Meanings({"zip": CATEGORIES, "size": NUMBERS}))
    assert found.values.loc["a"].tolist() == ["75001", 7]


def test_sentences_are_no_ids(tmp_path):
    (tmp_path / "n").write_text("wish,age\nto see the sea once,3\nto have a big dog,4\n")
    assert el.read_nodes(tmp_path / "n").loc["1"].tolist() == ["to have a big dog", 4]


def test_json_lists_are_vectors_or_sets(tmp_path):
    (tmp_path / "n.json").write_text('{"a": [0.5, 2], "b": [1, 0]}')
    assert el.read_nodes(tmp_path / "n.json").to_numpy().tolist() == [[0.5, 2], [1, 0]]
    (tmp_path / "n.json").write_text('{"a": [10, 2], "b": [2], "c": []}')
    assert el.read_nodes(tmp_path / "n.json").to_dict("list") == {"2": [1, 1, 0], "10": [1, 0, 0]}


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gexf])
def test_the_attributes_of_a_network_file(write, tmp_path):
    club = nx.karate_club_graph()
    write(club, tmp_path / "club")
    assert el.read_nodes(tmp_path / "club").to_dict() == {
        "club": {str(n): c for n, c in club.nodes(data="club")}
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'<?xml version="1.0"?><!DOCTYPE g [<!ENTITY e "x">]><graphml>&e;</graphml>', "EntitiesForbidden"),
        (b"<graphml>" + b"<a>" * 200 + b"</a>" * 200 + b"</graphml>", "nested more than 100"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (b'{"a": ["b"], "a": ["c"]}', "'a' is repeated"),
        (b"a," * 100_001 + b"a\n", "the limit is 100,000"),
    ],
    ids=range(5),
)
def test_limits_of_nesting_and_size(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        el.read_graph(tmp_path / "file")


def test_the_limit_of_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr("el_keras.io.files.FREE_EXPANSION", 1000)
    (tmp_path / "file").write_bytes(gzip.compress(b"a,b\n" * 500_000))
    with pytest.raises(MemoryError, match="the limit"):
        el.read_graph(tmp_path / "file")


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\x1a\ufeff")))
def test_any_text_is_decoded_as_it_was_encoded(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        file = InputFile("text")
        file.content = f"a{text}".encode(encoding)
        assert file.text == f"a{text}"


@pytest.mark.filterwarnings("ignore")
def test_damaged_files_are_read_or_refused_and_never_crash(tmp_path):
    """EL_KERAS_FUZZ sets the number of rounds."""
    seeds = [
        EDGES.to_csv(),
        PEOPLE.to_csv(),
        "a b 1\nb c 2\n",
        "a,x\nb,y\n",
        "1\n\n2\n",
        "a b {'weight': 1}\n",
    ]
    seeds += [
        'id\ttext\na\t"so\nslow"\n',
        ",a,b\na,0,1\nb,1,0\n",
        '{"a": [1, 2], "b": [2]}',
        "2 2\na 1 2\nb 3 4\n",
    ]
    seeds += [EDGES.to_json(orient="records", lines=True), '[["a", "b"], ["b", 1]]', "__label__a so slow\n"]
    pieces = [
        *",;|\t \n\r\"#%'{}[]:.-01ab",
        "",
        "id",
        "label",
        "text",
        "source",
        "null",
        "sep=",
        "1e999",
        "```",
    ]
    known, path, chance = dict.fromkeys(["a", "b", "0", "007"]), tmp_path / "file", random.Random(0)
    readers = [
        el.read_graph,
        el.read_nodes,
        lambda path: read_text_file(InputFile.of(path)),
        read_lexicon,
        read_vectors,
    ]
    readers += [lambda path: read_labels(path, known), lambda path: read_ids(path, known)]
    read = 0
    for _ in range(int(os.environ.get("EL_KERAS_FUZZ", 150))):
        text = chance.choice(seeds)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(pieces) + text[at + chance.choice([0, 0, 1, 5, 99]) :]
        path.write_text(text, encoding="utf-8", newline="")
        for reader in readers:
            try:
                reader(path)
                read += 1
            except ValueError as error:
                assert str(path) in str(error), text
    assert read > 100


def test_vectors_with_odd_words_or_in_odd_files(tmp_path):
    text = "3 2\nhighway 61 1.0 2.0\n  0.5 0.5\nb 3.0 4.0\n"
    zipped(tmp_path / "v", {"v.txt": text, "__MACOSX/._v.txt": "x"})
    found = read_vectors(tmp_path / "v").found
    assert {word: vector.tolist() for word, vector in found.items()} == {"highway 61": [1, 2], "b": [3, 4]}
    for content, message in (
        (b"a 1.0 2.0\nb 1.0 2.0 3.0\n", "line 2 has 3"),
        (b"\xba\x16\x4f\x2f\0", r"fastText.*\.vec"),
    ):
        (tmp_path / "v").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            read_vectors(tmp_path / "v")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("p.csv.gz", lambda path: pd.read_csv(path, compression="gzip")),
        ("p.tsv", lambda path: pd.read_csv(path, sep="\t")),
        ("p.PARQUET", pd.read_parquet),
        ("p.xlsx", pd.read_excel),
        ("p.jsonl.xz", lambda path: pd.read_json(path, lines=True, compression="xz")),
        ("p.json", pd.read_json),
    ],
)
def test_a_table_has_the_format_of_its_name_and_gives_its_ids_back(name, read, tmp_path):
    ids = ["007", "=1+1", "'=a", "a\tb", "# c", 'd"\ne', *["f\rg"] * (name != "p.xlsx")]
    write_table(tmp_path / name, {"id": ids, "score": np.arange(len(ids)) / 2})
    assert read(tmp_path / name)["score"].tolist() == [row / 2 for row in range(len(ids))]
    assert read_ids(tmp_path / name, ids) == ids


def test_a_workbook_holds_text_as_text_and_other_formats_are_refused(tmp_path):
    write_table(tmp_path / "p.xlsx", {"id": ["=1+1", "#N/A"]})
    assert [cell.data_type for cell in openpyxl.load_workbook(tmp_path / "p.xlsx").active["A"]] == ["s"] * 3
    for name, ids in (("p.xls", []), ("p.csv.zip", []), ("p.xlsx", ["a\x01"]), ("p.xlsx", range(2**20))):
        with pytest.raises(ValueError, match="[Cc]annot"):
            check_table(name, ids)


def test_exports_keep_ids_or_say_that_they_cannot(tmp_path):
    export_embedding(["=a", "b c"], np.eye(2), tmp_path / "v.tsv.gz", "tsv")
    assert gzip.decompress((tmp_path / "v.metadata.tsv.gz").read_bytes()) == b"=a\nb c\n"
    with pytest.warns(UserWarning, match="'b c' to 'b_c'"):
        export_embedding(["a", "b c"], np.eye(2), tmp_path / "v.txt.gz", "word2vec")
    assert gzip.decompress((tmp_path / "v.txt.gz").read_bytes()) == b"2 2\na 1 0\nb_c 0 1\n"
    for ids, name, message in ((["a\tb", "c"], "v.tsv", "one id a line"), (["a", "b"], "v.xlsx", "as .xlsx")):
        with pytest.raises(ValueError, match=message):
            export_embedding(ids, np.eye(2), tmp_path / name, "tsv")
        assert not (tmp_path / name).exists()


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_a_file_that_is_replaced_keeps_its_mode(mode, tmp_path):
    (tmp_path / "p.csv").touch()
    (tmp_path / "p.csv").chmod(mode)
    write_table(tmp_path / "p.csv", {"id": ["a"]})
    assert stat.S_IMODE((tmp_path / "p.csv").stat().st_mode) == mode

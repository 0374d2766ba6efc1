import gzip
import io

import numpy as np
import openpyxl
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import el_keras as el
from el_keras.io import delimited
from el_keras.io.exports import write_table
from el_keras.io.files import InputFile
from el_keras.io.labels import read_labels, read_lexicon
from el_keras.io.texts import read_text_file

IDS = ["007", "7", "NA", "café", "null"]
EDGES = "source,target,weight\n007,7,1.5\n7,NA,2\nNA,café,0.25\ncafé,null,1\n"
LABELS = "id,label\n007,-1\n7,\nNA,1\ncafé,nan\nnull,-1\n"


def workbook(text):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for line in text.splitlines():
        book.active.append(line.split(","))
    book.save(buffer)
    return buffer.getvalue()


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


FORMS = {
    "clean": lambda text: text,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "no header": lambda text: text.split("\n", 1)[1],
    "capitals": lambda text: text.replace("source", "SOURCE").replace("label", "Label"),
    "title": lambda text: "Export of 3 May, by the lab\n\n" + text,
    "comments": lambda text: "# made by hand, see notes\n# 5 nodes\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,\n"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "quotes": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "extra columns": each_line(lambda line: f"note,{line},more"),
    "loose accents": lambda text: text.replace("é", "e\u0301"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "xlsx": workbook,
}


def saved(folder, content):
    (folder / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / "file"


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(form, tmp_path):
    graph, upper = el.read_graph(saved(tmp_path, FORMS[form](EDGES))), np.diag([1.5, 2, 0.25, 1], k=1)
    assert graph.ids == IDS
    np.testing.assert_array_equal(graph.weights.toarray(), upper + upper.T)
    labels = read_labels(saved(tmp_path, FORMS[form](LABELS)), set(IDS))
    assert dict(zip(labels.ids, labels.y, strict=True)) == {
        "007": "-1",
        "NA": "1",
        "café": "nan",
        "null": "-1",
    }


def test_direction(tmp_path):
    path = saved(tmp_path, "a,b\nb,c\nb,a\n")
    assert el.read_graph(path).weights.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert el.read_graph(path, directed=True).weights.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    "write",
    [
        lambda file, matrix: scipy.io.savemat(file, {"network": matrix, "group": np.eye(3)}),
        lambda file, matrix: np.savez(file, weights=matrix.toarray()),
        sparse.save_npz,
        scipy.io.mmwrite,
    ],
)
def test_matrix_files_whole_and_truncated(write, tmp_path):
    matrix, buffer = sparse.csr_array([[0, 2.5, 0], [0, 0, 1], [3, 0, 0]]), io.BytesIO()
    write(buffer, matrix)
    assert (el.read_graph(saved(tmp_path, buffer.getvalue())).weights != matrix).nnz == 0
    with pytest.raises(ValueError, match="cannot be read as a matrix"):
        el.read_graph(saved(tmp_path, buffer.getvalue()[:-9]))


def test_a_pickled_array_is_never_loaded(tmp_path):
    np.savez(tmp_path / "objects.npz", weights=np.array([[{}]]))
    with pytest.raises(ValueError, match="pickled"):
        el.read_graph(tmp_path / "objects.npz")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (EDGES + "a,b,heavy\n", "file, line 6: the weight 'heavy'"),
        (EDGES + "a,b,-2\n", "line 6: the weight '-2' is negative"),
        (EDGES + "a,b,nan\n", "line 6: the weight 'nan'"),
        (EDGES + "a,,1\n", "line 6: an edge needs two ids"),
        (EDGES + 'a,"b,1\n', "line 6: a quote is not closed"),
        ("source;target;weight\na;b;1,234\n", "line 2: the weight '1,234' is ambiguous"),
        ("target,weight\na,1\n", "needs two columns, source and target"),
        ("", "is empty"),
        ("source,target\n", "no rows"),
        (gzip.compress(EDGES.encode(), mtime=0)[:-12], "truncated"),
    ],
)
def test_a_bad_edge_list_gives_the_line_and_the_value(content, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        el.read_graph(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LABELS + "NA,2\n", "line 7: conflicting labels: 'NA' is '2' here and '1' on line 4"),
        ("id,colour,size\n7,red,3\n", "which is the label"),
        ("id,label\n07,a\n", "labels none of the items"),
    ],
)
def test_bad_labels_are_named(content, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_labels(saved(tmp_path, content), set(IDS))


@given(
    st.lists(st.text("=+-@'\",;#%/ a1é\n", min_size=1).map(str.strip).filter(bool), min_size=1, unique=True)
)
def test_any_cell_is_written_as_text_and_reads_back_unchanged(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    write_table(path, {"id": cells, "label": cells})
    labels = read_labels(path, set(cells))
    assert labels.ids == labels.y.tolist() == cells


def test_a_formula_is_shielded_and_a_number_is_not(tmp_path):
    write_table(tmp_path / "cells.csv", {"id": ["=1+1", "@a", "-x", "-1"]})
    assert (tmp_path / "cells.csv").read_text().split() == ["id", "'=1+1", "'@a", "'-x", "-1"]


CELLS = st.sampled_from(
    ["a", "", " b ", "# c", '"a"', '""', '" d"', '"# e"', '"\'=1"', '"f,g"', '"h""i"', 'j"k']
)


@settings(max_examples=300)
@given(
    st.lists(st.lists(CELLS, min_size=1, max_size=3), min_size=1, max_size=3),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_quotes_that_only_wrap_cells_are_read_as_the_csv_module_reads_them(rows, end, prose):
    text = "".join(",".join(row) + end for row in rows)
    simple = not any(cell in text for cell in ('"f,g"', '"h""i"', 'j"k'))
    assert delimited._quotes_only_wrap(text, ",") == simple
    if simple:
        quick, slow = (
            delimited.split_lines(text, ",", prose=prose, unwrap=True),
            delimited._split_quoted(text, ",", prose),
        )
        assert [quick.row(row) for row in range(len(quick))] == [slow.row(row) for row in range(len(slow))]
        assert (quick.lines.tolist(), quick.notes) == (slow.lines.tolist(), slow.notes)


def test_texts_from_a_table_or_a_folder(tmp_path):
    def read_texts(path):
        return read_text_file(InputFile.of(path)).texts

    assert read_texts(saved(tmp_path, 'id,text\na,"one, ""two""\n# three"\nb,\n')) == {
        "a": 'one, "two"\n# three',
        "b": "",
    }
    (tmp_path / "texts" / "old").mkdir(parents=True)
    (tmp_path / "texts" / "old" / "a.txt").write_text("café", "utf-16")
    (tmp_path / "texts" / ".DS_Store").write_bytes(b"\0\0")
    assert read_texts(tmp_path / "texts") == {"old/a.txt": "café"}


def test_a_lexicon_holds_numbers_or_groups(tmp_path):
    assert read_lexicon(saved(tmp_path, "word;value\ngood;0,5\nbad;-1\n")) == {"good": 0.5, "bad": -1}
    assert read_lexicon(saved(tmp_path, "good,pos\nbad,neg\n")) == {"good": "pos", "bad": "neg"}
    with pytest.raises(ValueError, match="line 4: the value 'n/a'"):
        read_lexicon(saved(tmp_path, "word,label\ngood,1\nbad,-1\nodd,n/a\n"))

"""Which column plays which role: the right reading, or a refusal that names the way out."""

import zipfile

import numpy as np
import pytest

import el_keras as el
from el_keras.io.files import InputFile
from el_keras.io.graphs import read_graph_file
from el_keras.io.ids import read_ids
from el_keras.io.labels import read_labels
from el_keras.io.texts import read_text_file

SQUARE = {"ab": 1, "bc": 1, "cd": 1, "ad": 1}
NUMBERED = {"12": 1, "23": 1, "34": 1, "14": 1}
KNOWN = dict.fromkeys(["a", "b", "c", "Old Town", "0", "1", "2", "3"])
ROWS = dict.fromkeys("012")


def links(graph):
    found, ids = graph.weights.tocoo(), list(map(str, graph.ids))
    pairs = zip(found.row, found.col, found.data, strict=True)
    return {ids[row] + ids[column]: weight for row, column, weight in pairs if ids[row] < ids[column]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("nr,buyer,seller\n1,a,b\n2,b,c\n3,c,d\n4,d,a\n", SQUARE),
        (",buyer,seller\n0,a,b\n1,b,c\n2,c,d\n3,d,a\n", SQUARE),
        (",0,1\n0,a,b\n1,b,c\n2,c,d\n3,d,a\n", SQUARE),
        ("id,p,q\n1,1,2\n2,2,3\n3,3,4\n4,4,1\n", NUMBERED),
        ("a likes b\nb likes c\nc knows d\nd likes a\n", SQUARE),
        ("<a> <p> <b> .\n<c> <p> <d> .\n", {"<a><b>": 1, "<c><d>": 1}),
        ("#Made by hand\n%Four edges\n1 2\n2 3\n#the rest\n3 4\n4 1\n", NUMBERED),
        ("#x,#y\n#y,#z\n", {"#x#y": 1, "#y#z": 1}),
        ("#x,a\n#y,a\n", {"#xa": 1, "#ya": 1}),
        ("k|1,k|2\nk|2,k|3\nk|3,k|1\n", {"k|1k|2": 1, "k|2k|3": 1, "k|1k|3": 1}),
        ("k|1 k|2\nk|2 k|3\nk|3 k|1\n", {"k|1k|2": 1, "k|2k|3": 1, "k|1k|3": 1}),
        ("Li, A;Wu, B\nNg, C;Wu, B\n", {"Li, AWu, B": 1, "Ng, CWu, B": 1}),
        ("a b 0,5\nb c 1,5\n", {"ab": 0.5, "bc": 1.5}),
        ("a;b;0,5\nc;d;1,5\n", {"ab": 0.5, "cd": 1.5}),
        ("0 1 2\n1 2 1\n2 3 2\n3 4 1\n", {"01": 2, "12": 1, "23": 2, "34": 1}),
        ("source,target,year\na,b,1999\n", {"ab": 1}),
        ("user,friend,timestamp\na,b,1700000000\nb,c,1700000001\n", {"ab": 1, "bc": 1}),
        ("source,target,value\na,b,3\n", {"ab": 3}),
        ("a,b,3,1700000000\nb,c,2,1700000001\n", {"ab": 3, "bc": 2}),
        ("gene,partner\ng1,g2\ng2,g3\ng3,g4\n", {"g1g2": 1, "g2g3": 1, "g3g4": 1}),
        ("gene1,gene2\na,b\nb,c\n", {"ab": 1, "bc": 1}),
        ("source,target\na,b\nsource,target\nb,c\n", {"ab": 1, "bc": 1}),
        ("from,source,to\na,web,b\n", {"ab": 1}),
        ("0,1\na,b\nb,c\n", {"ab": 1, "bc": 1}),
        ("1: 2 4\n3: 2 4\n", NUMBERED),
        ('{"source": ["a", "b"], "target": ["b", "c"]}', {"ab": 1, "bc": 1}),
        ('{"a": {"b": {"weight": 2}}}', {"ab": 2}),
        ("sep=;\nsource;target\na;b\n", {"ab": 1}),
        ("```csv\nsource,target\na,b\n```\n", {"ab": 1}),
        ("1.0,1.1\n1.1,1\n", {"1.01.1": 1, "11.1": 1}),
        ("a b {'weight': 4, 'by': 'x, y'}\nb c {}\n", {"ab": 4, "bc": 1}),
        (",c,a,b\na,0,0,2\nb,1,2,0\nc,0,0,1\n", {"ab": 2, "bc": 1}),
        ("node,7,8,9\n7,0,1,\n8,1,0,1\n9,,1,0\n", {"78": 1, "89": 1}),
        ("a,b,c\n0,2,0\n2,0,1\n0,1,0\n", {"ab": 2, "bc": 1}),
        ("0 1 0\n1 0 1\n0 1 0\n", {"01": 1, "12": 1}),
        ("%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 2\n", {"01": 1, "12": 1}),
    ],
)
def test_edges_are_read_by_their_evidence(text, expected, saved):
    assert links(el.read_graph(saved(text))) == expected


@pytest.mark.parametrize(
    ("text", "message", "arguments", "expected"),
    [
        (
            "from,to\nto,go\ngo,from\n",
            "line 1.*--no-header",
            {"header": False},
            {"fromto": 1, "goto": 1, "fromgo": 1},
        ),
        ("ego,alter\na,b\nb,c\nc,d\nd,a\n", "line 1.*--header", {"header": True}, SQUARE),
        ("1 2 4\n2 3\n3 4\n", "line 1: 3 cells.*adjacency-list", {"form": "adjacency-list"}, NUMBERED),
        ("a,b,1700000000\nb,c,1700000005\n", "--weight-column none", {"weight": "none"}, {"ab": 1, "bc": 1}),
        ("a,b,2,7\nb,c,3,8\n", "--weight-column", {"weight": 4}, {"ab": 7, "bc": 8}),
        ("p,q,km\na,b,20\nb,c,30\n", "'km' may hold", {"weight": "km"}, {"ab": 20, "bc": 30}),
        ("source,target,w,h\na,b,2,3\n", "'w', 'h' may hold", {"weight": "none"}, {"ab": 1}),
        (
            "n,p,q\n10,1,2\n11,2,3\n12,3,4\n13,4,1\n",
            "--source-column",
            {"source": "p", "target": "q", "weight": "none"},
            NUMBERED,
        ),
        ("a|b,c\nd|e,f\n", "--separator", {"separator": ","}, {"a|bc": 1, "d|ef": 1}),
        ("a b c\nb c d\nc d a\nd a b\n", "adjacency-list", {"source": 1, "target": 2}, SQUARE),
        (
            "year,p,q\n1999,1,2\n1999,2,3\n",
            "--source-column",
            {"source": "p", "target": "q"},
            {"12": 1, "23": 1},
        ),
        ("stars,p,q\n5,a,x\n3,b,x\n", "--source-column", {"source": "p", "target": "q"}, {"ax": 1, "bx": 1}),
        (
            "source,target\na,b c\nb,a c\n",
            "lists of neighbours",
            {"target": "target"},
            {"ab c": 1, "a cb": 1},
        ),
        ("a:b\nb:c\n", "--separator", {"separator": ":"}, {"ab": 1, "bc": 1}),
    ],
)
def test_two_readings_are_refused_until_an_argument_settles_them(text, message, arguments, expected, saved):
    with pytest.raises(ValueError, match=message):
        el.read_graph(saved(text))
    assert links(el.read_graph(saved(text), **arguments)) == expected


def test_an_adjacency_list_is_known_by_its_suffix_and_keeps_lone_nodes(saved):
    graph = el.read_graph(saved("1 2 4\n3 2 4\n5\n", "g.adjlist"))
    assert (links(graph), len(graph)) == (NUMBERED, 5)


def test_ids_that_differ_only_by_a_decimal_zero_are_refused(saved):
    with pytest.raises(ValueError, match=r"'2\.0' and '2'"):
        el.read_graph(saved("source,target\n1,2.0\n2,3.0\n"))
    with pytest.raises(ValueError, match=r"'1\.0' and '1'"):
        read_labels(saved("id,label\n1.0,x\na,y\n"), KNOWN)


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        (",member,club\n0,3,x\n1,2,y\n", ["club"], {"3": "x", "2": "y"}),
        (",club\n3,x\n2,y\n", [], {"3": "x", "2": "y"}),
        ("club,member\nx,a\ny,b\n", [], {"a": "x", "b": "y"}),
        ("x,a\ny,b\n", [], {"a": "x", "b": "y"}),
        ("name,member,label\nAnn,a,x\nBo,b,y\n", [], {"a": "x", "b": "y"}),
        ("Place name,Class label\nOld Town,x\nb,y\n", [], {"Old Town": "x", "b": "y"}),
        ("a,x,note\nb,y,note\n", ["2"], {"a": "x", "b": "y"}),
        ("id,y\na,1\n", [], {"a": "1"}),
        ("id,reason,label\na,far,\nb,near,y\n", [], {"b": "y"}),
        ('{"a": "x", "b": 2}', [], {"a": "x", "b": "2"}),
    ],
)
def test_labels_are_read_by_their_evidence(text, columns, expected, saved):
    labels = read_labels(saved(text), KNOWN, columns)
    assert dict(zip(labels.ids, labels.y, strict=True)) == expected


@pytest.mark.parametrize("text", ["4\n\n5\n", "label\n4\n\n5\n"])
def test_labels_without_ids_go_by_line_and_a_blank_line_counts(text, saved):
    labels = read_labels(saved(text), ROWS)
    assert (labels.ids, list(labels.y)) == (["0", "2"], ["4", "5"])
    with pytest.raises(ValueError, match="numbered 0 to 2, do not cover the id '3'"):
        read_labels(saved(text), dict.fromkeys("123"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,Food, drink\nb,Toys\n", "line 1: .*'drink'"),
        ("id,x,y\na,1,2\n", "which is the label"),
        ("id,class,category\na,p,q\n", "which is the label"),
        ("id,text\na,some words\n", "needs a column of labels"),
        ("id,label\na,x\nb,#REF!\n", "line 3: .*#REF!"),
        ("id,label\nA1,x\n", "'A1', where the items' ids look like 'a'"),
        ("row,member,label\n0,3,x\n1,2,y\n", "which is the id"),
        ("animal\ncat\ncat\ndog\n", "may be a header"),
    ],
)
def test_doubtful_labels_are_refused(text, message, saved):
    with pytest.raises(ValueError, match=message):
        read_labels(saved(text), KNOWN)


def test_a_list_of_labels_is_several_outputs(saved):
    labels = read_labels(saved('{"id": "a", "labels": ["x", "y"]}\n{"id": "b", "labels": ["y"]}'), KNOWN)
    assert (labels.names, labels.y.tolist()) == (["x", "y"], [[1, 1], [0, 1]])


def test_the_summary_says_what_was_read_and_left_out(saved):
    said = " ".join(read_labels(saved("Survey\n# draft\nid,age,label\na,3,x\na,3,x\nb,4,\n"), KNOWN).notes)
    for part in (
        "labels from column 'label'",
        "ignored column 'age'",
        "title or comment: line 1",
        "1 comment",
    ):
        assert part in said
    assert "1 rows are unlabelled" in said and "1 rows repeat" in said


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ('id\ttext\na\t"So slow\nb\tfine\nc\ta 9"\n', "t.tsv", {"a": '"So slow', "b": "fine", "c": 'a 9"'}),
        ('id\ttext\na\t"So" slow\n', "t.tsv", {"a": '"So" slow'}),
        ('id\ttext\na\t"two\nlines"\nb\tone\n', "t.tsv", {"a": "two\nlines", "b": "one"}),
        ("text,label\nso slow,x\n# 1 for me,y\n", "t.csv", {"0": "so slow", "1": "# 1 for me"}),
        ('Well, so slow\n\nWell, "fine\n', "t.txt", {"0": "Well, so slow", "2": 'Well, "fine'}),
        ("text\nso slow, sadly\n", "t.txt", {"0": "so slow, sadly"}),
        ("so very slow,x\nit is fine,x\n", "t.csv", {"0": "so very slow", "1": "it is fine"}),
        ("k1 so slow , sadly\nk2 fine\n", "t.txt", {"k1": "so slow , sadly", "k2": "fine"}),
        ("ticket,complaint\n71,so slow\n75,fine\n", "t.csv", {"71": "so slow", "75": "fine"}),
    ],
)
def test_texts_are_read_whole(text, name, expected, saved):
    assert read_text_file(InputFile(saved(text, name))).texts == expected


@pytest.mark.parametrize("mark", ["", "__label__"])
def test_a_label_may_stand_before_each_text(mark, saved):
    found = read_text_file(
        InputFile(saved(f"{mark}1 so slow , sadly\n{mark}0 fine\n{mark}1 bad\n")), labels=[]
    )
    assert found.texts == {"0": "so slow , sadly", "1": "fine", "2": "bad"}
    np.testing.assert_array_equal(read_labels(found.table, found.texts).y, ["1", "0", "1"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("k1,Well, so slow\nk2,Well, fine\n", "line 1: .*'so slow'"),
        ("k1,fine\nk2,Well, so slow\nk3,good\n", "line 2: .*'so slow'"),
        ('id,text\nk1,"So slow\nk2,fine\nk3,a 9"\n', "line 2: a quote swallows"),
        ("__label__a __label__b so slow\n", "fastText"),
        ("id,title,summary\na,so slow,it is slow\n", "--text-column"),
    ],
)
def test_texts_are_never_cut(text, message, saved):
    with pytest.raises(ValueError, match=message):
        read_text_file(InputFile(saved(text, "t.csv")))


def test_a_list_of_ids_may_hold_spaces(saved):
    assert read_ids(saved("Old Town\n"), KNOWN) == ["Old Town"]
    assert read_ids(saved("score,member\n0.5,b\n0.1,a\n"), KNOWN) == ["b", "a"]


@pytest.mark.parametrize("name", ["staff.tsv", "staff.txt", "staff.tsv.zip"])
def test_spaces_in_a_header_do_not_split_a_table_of_tabs(name, saved):
    text = "Staff ID\tDesk\tHome town\n" + "".join(f"s{row}\t{row + 40}\tBath\n" for row in range(6))
    path = saved(text, name)
    if name.endswith("zip"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("staff.tsv", text)
    assert el.read_nodes(path).loc["s2"].to_dict() == {"Desk": 42, "Home town": "Bath"}


def test_a_tsv_is_split_at_tabs_whatever_else_its_cells_hold(saved):
    assert links(el.read_graph(saved("a,b\tb,c\nb,c\tc,d\nc,d\ta,b\n", "e.tsv"))) == {
        "a,bb,c": 1,
        "b,cc,d": 1,
        "a,bc,d": 1,
    }


@pytest.mark.parametrize(
    "text",
    [
        "a binds x\nb binds y\nc binds x\n",
        "1 binds 7\n2 binds 8\n3 binds 7\n",
        "1 binds 2\n2 cuts 3\n3 binds 1\n1 cuts 3\n",
        "kind,gene,protein\nb7,a1,x1\nb7,b1,y1\nb7,c1,x1\n",
        "source,author,target\nweb,a,b\nweb,b,c\nweb,c,a\n",
    ],
)
def test_a_column_with_one_value_is_no_end(text, saved):
    with pytest.raises(ValueError, match="--source-column and --target-column"):
        el.read_graph(saved(text))


@pytest.mark.parametrize(
    "text", ["h,a\nh,b\nh,c\n", "h,a,1.0\nh,b,1\nh,c,1\n", "source,target,kind\nh,a,p\nh,b,q\nh,c,p\n"]
)
def test_a_star_is_still_a_graph(text, saved):
    assert links(el.read_graph(saved(text))) == {"ah": 1, "bh": 1, "ch": 1}


def test_a_column_with_a_value_for_each_row_is_no_class(saved):
    known = dict.fromkeys("abcdefghij")
    path = saved("Id,Label,side\n" + "".join(f"{item},Mr {item},{item < 'e'}\n" for item in known))
    with pytest.raises(
        ValueError, match="different value in each row.*--label-column, among 'Label', 'side'"
    ):
        read_labels(path, known)
    assert set(read_labels(path, known, ["side"]).y) == {"True", "False"}
    assert len(set(read_labels(path, known, ["Label"]).y)) == 10


def test_stars_under_the_name_review_are_no_texts(saved):
    path = saved("id,review,remark\na,5,it came a day too early\nb,1,it never came to us at all\n")
    with pytest.raises(ValueError, match="'review', 'remark'.*--text-column"):
        read_text_file(InputFile(path))


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "Unnamed: 0.1", "index", "level_0"])
def test_the_index_of_shuffled_rows_is_no_attribute(name, saved):
    assert list(el.read_nodes(saved(f"{name},id,size\n17,a,1.5\n4,b,2\n9,c,3\n"))) == ["size"]


def test_an_empty_cell_in_the_key_is_a_fault(saved):
    with pytest.raises(ValueError, match="line 3: the id is empty"):
        el.read_nodes(saved("Staff ID,size\na,1\n,2\nc,3\n"))


def test_an_unnamed_index_with_no_rival_is_the_ids(saved):
    assert el.read_nodes(saved(",size\n17,1\n4,2\n"))["size"].to_dict() == {"17": 1, "4": 2}


def test_whole_decimals_beside_whole_numbers_are_refused(saved):
    with pytest.raises(ValueError, match=r"'1\.000' and '1'"):
        read_labels(saved("id,label\n1.000,x\na,y\n"), KNOWN)


LOANS = [(reader, book) for reader in range(1, 13) for book in (1 + reader % 4, 5)]


@pytest.mark.parametrize("header", ["reader_id,book_id", "readerId,bookId", "reader,book"])
def test_two_kinds_of_item_that_share_numbers(header, saved):
    path = saved(header + "\n" + "".join(f"{reader},{book}\n" for reader, book in LOANS))
    source, target = header.split(",")
    with pytest.raises(ValueError, match=f"{source} .* {target} .*--bipartite.*--no-bipartite"):
        el.read_graph(path)
    graph = el.read_graph(path, bipartite=True)
    assert links(graph) == {f"{reader}{target}:{book}": 1 for reader, book in LOANS}
    assert len(el.read_graph(path, bipartite=False)) == 12
    for column, expected in ((source, "3"), (target, f"{target}:3")):
        assert read_labels(saved(f"{column},label\n3,x\n", "labels"), graph.ids).ids == [expected]
    later = read_graph_file(saved(f"{header}\n13,2\n"), known=graph.ids)
    assert later.graph.ids == ["13", f"{target}:2"]


@pytest.mark.parametrize(
    "header", ["source,target", "user_id,friend_id", "paper_id,cited_paper_id", "id_1,id_2"]
)
def test_ends_that_are_named_as_one_kind_share_their_numbers(header, saved):
    assert len(el.read_graph(saved(header + "\n" + "".join(f"{a},{b}\n" for a, b in LOANS)))) == 12

"""Exports in the layouts of Label Studio, Prodigy and doccano. The texts and labels are invented."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from el_keras import read_nodes
from el_keras.cli import main, make_parser
from el_keras.commands.inputs import Inputs
from el_keras.commands.labels import labels_from
from el_keras.commands.sources import read_sources

TEXTS = [f"the {thing} in room {at} is out of order" for at, thing in enumerate(["tap", "lamp"] * 3)]
# What each annotator said of each text. None is a task that was skipped.
SAID = [["water"], ["power", "power"], ["water", "power"], ["power", "water", "power"], [None], []]
AGREED = {TEXTS[0]: "water", TEXTS[1]: "power", TEXTS[3]: "power"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(line):
    """The labels by their texts, several as a set, and all that the command would print."""
    inputs = Inputs(make_parser().parse_args(["fit", *line.split()]))
    texts = inputs.texts(inputs.options.texts).texts
    found = labels_from(inputs)
    labels = [
        {name for name, mark in zip(found.names, row, strict=True) if mark} if found.names else row
        for row in found.y
    ]
    return dict(zip(map(texts.get, found.ids), labels, strict=True)), "\n".join(inputs.said)


def save(records, name):
    if name.endswith(".csv"):
        cells = [
            {key: json.dumps(v) if isinstance(v, dict) else v for key, v in row.items()} for row in records
        ]
        pd.DataFrame(cells, dtype=object).sort_index(axis=1).to_csv(name, index=False)
    else:
        Path(name).write_text("\n".join(map(json.dumps, records)) if "jsonl" in name else json.dumps(records))
    return name


def annotation(*choices, question="trade", **more):
    result = {"from_name": question, "to_name": "text", "type": "choices", "value": {"choices": choices}}
    return {"result": [result], "was_cancelled": False, **more}


def studio_json(said=SAID):
    return [
        {
            "id": at + 1,
            "data": {"text": text, "label": "imported"},
            "annotations": [
                annotation(*(each or "water").split(), was_cancelled=not each) for each in answers
            ],
            "predictions": [annotation("guess")],
            "drafts": [annotation("draft")],
        }
        for at, (text, answers) in enumerate(zip(TEXTS, said, strict=False))
    ]


def studio_rows(said=SAID):
    rows = []
    for at, (text, answers) in enumerate(zip(TEXTS, said, strict=False)):
        for who, each in enumerate(answers or [None]):
            row = {"text": text, "floor": "top", "id": at + 1}
            row |= {"trade": {"choices": each.split()} if " " in each else each} if each else {}
            done = {
                "annotator": who,
                "annotation_id": len(rows),
                "created_at": "2025-01-02",
                "lead_time": 1.5,
            }
            rows.append(row | (done if answers else dict.fromkeys(done)))
    return rows


def prodigy_choices(said=SAID):
    return [
        {
            "text": text,
            "_input_hash": -at,
            "options": [{"id": name, "text": name} for name in ("water", "power")],
            "accept": (each or "water").split(),
            "answer": "accept" if each else "ignore",
            "_annotator_id": f"repairs-{who}",
        }
        for at, (text, answers) in enumerate(zip(TEXTS, said, strict=False))
        for who, each in enumerate(answers)
    ]


def doccano_archive(suffix, said=SAID):
    with zipfile.ZipFile("export.zip", "w") as archive:
        for who in range(3):
            lists = [(answers[who] or "").split() if answers[who:] else [] for answers in said]
            labels = lists if suffix == "jsonl" else map("#".join, lists)
            rows = [
                {"id": at + 1, "text": TEXTS[at], "label": each, "Comments": []}
                for at, each in enumerate(labels)
            ]
            archive.write(save(rows, f"user{who}.{suffix}"))
    return "export.zip"


EXPORTS = {
    "Label Studio's JSON": lambda said: save(studio_json(said), "export.json"),
    "Label Studio's JSON-MIN": lambda said: save(studio_rows(said), "export.json"),
    "Label Studio's CSV": lambda said: save(studio_rows(said), "export.csv"),
    "Prodigy": lambda said: save(prodigy_choices(said), "export.jsonl"),
    "doccano's JSONL": lambda said: doccano_archive("jsonl", said),
    "doccano's CSV": lambda said: doccano_archive("csv", said),
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_skipped_work_is_no_label_and_disagreement_is_reported(tool):
    name = EXPORTS[tool](SAID)
    # The pool is numbered otherwise than the tool's tasks, so only the texts can match the two.
    pd.DataFrame({"id": range(6), "text": TEXTS[::-1]}).to_csv("pool.csv", index=False)
    for texts in (name, "pool.csv"):
        labels, said = read(f"--texts {texts} --labels {name}")
        assert labels == AGREED
        assert "disagree on 2 items" in said and "1 stay unlabelled" in said


@pytest.mark.parametrize("tool", EXPORTS)
def test_several_choices_are_several_labels(tool):
    name = EXPORTS[tool]([["water power", "power water"], ["power"], [None]])
    assert read(f"--texts {name} --labels {name}")[0] == {TEXTS[0]: {"water", "power"}, TEXTS[1]: {"power"}}


def test_label_studios_reviews_ground_truth_and_several_questions():
    tasks = studio_json()[:3]
    tasks[0]["annotations"] = [annotation("power", last_action="rejected")]
    tasks[2]["annotations"][1]["ground_truth"] = True
    line = "--texts export.json --labels export.json"
    save(tasks, "export.json")
    assert read(line)[0] == {TEXTS[1]: "power", TEXTS[2]: "power"}
    tasks[0]["annotations"] = [annotation("soon", question="when")]
    save(tasks, "export.json")
    with pytest.raises(ValueError, match="'when', 'trade'.*--label-column"):
        read(line)
    assert read(f"{line} --label-column when")[0] == {TEXTS[0]: "soon"}
    save([task | {"annotations": []} for task in tasks], "export.json")
    with pytest.raises(ValueError, match="labels none"):
        read(line)


def test_prodigys_questions_about_one_label_at_a_time():
    def records(*rows):
        keys = ("label", "answer", "_annotator_id")
        save(
            [{"text": TEXTS[at], **dict(zip(keys, row.split(), strict=True))} for at, row in rows], "db.jsonl"
        )

    line = "--texts db.jsonl --labels db.jsonl"
    records(
        *[(0, "power reject p"), (0, "water accept p"), (1, "water reject p"), (2, "water ignore p")],
        *[(3, "power accept p"), (3, "power reject q"), (5, "power accept q")],
    )
    labels, said = read(line)
    assert labels == {TEXTS[0]: "water", TEXTS[5]: "power"}
    assert "3 rejected" in said and "disagree on 1 items" in said
    records((0, "water accept p"), (1, "water reject p"), (2, "water ignore p"))
    assert "--label-column answer" in read(line)[1]
    assert read(f"{line} --label-column answer")[0] == {TEXTS[0]: "accept", TEXTS[1]: "reject"}


def test_a_tasks_number_is_never_taken_for_an_id_of_other_texts():
    pd.DataFrame({"id": range(6), "text": [f"{text}!" for text in TEXTS]}).to_csv("pool.csv", index=False)
    tasks = studio_json()[:2]
    with pytest.raises(ValueError, match="labels none"):
        read(f"--texts pool.csv --labels {save(tasks, 'export.json')}")
    for at, task in enumerate(tasks):
        task["data"]["ticket_id"] = at
    labels, _ = read(f"--texts pool.csv --labels {save(tasks, 'export.json')}")
    assert labels == {f"{TEXTS[0]}!": "water", f"{TEXTS[1]}!": "power"}


def test_rounds_that_use_different_labels_add_up():
    pd.DataFrame({"id": list("abcdef"), "text": TEXTS}).to_csv("pool.csv", index=False)
    save([{"id": "a", "label": ["water", "wood"]}], "first.jsonl")
    save([{"id": 1, "text": TEXTS[1], "label": "power", "Comments": []}], "second.csv")
    labels, _ = read("--texts pool.csv --labels first.jsonl --labels second.csv")
    assert labels == {TEXTS[0]: {"water", "wood"}, TEXTS[1]: {"power"}}


@pytest.mark.parametrize("source", ["--texts pool.csv", "--edges edges.csv"])
@pytest.mark.parametrize("name", ["export.json", "export.csv"])
def test_suggested_tasks_come_back_as_labels(source, name, capsys):
    pd.DataFrame({"id": range(6), "text": TEXTS}).to_csv("pool.csv", index=False)
    pd.DataFrame({"source": range(5), "target": range(1, 6)}).to_csv("edges.csv", index=False)
    line = f"suggest {source} --count 3 --format label-studio --out tasks.json".split()
    assert main(line) == main(line) == 0
    data = [task["data"] for task in json.loads(Path("tasks.json").read_text())]
    assert all(
        each["text"] == (TEXTS[int(each["item_id"])] if "texts" in source else each["item_id"])
        for each in data
    )
    trades = ["water", "power", "wood"]
    if name.endswith("json"):
        save([{"id": at, "data": data[at], "annotations": [annotation(trades[at])]} for at in range(3)], name)
    else:
        done = {"annotator": 1, "annotation_id": 1, "lead_time": 2}
        save([{**data[at], "id": at, "trade": trades[at], **done} for at in range(3)], name)
    inputs = Inputs(make_parser().parse_args(f"fit {source} --labels {name}".split()))
    inputs.texts(Path("pool.csv")) if "texts" in source else inputs.graph(Path("edges.csv"))
    found = labels_from(inputs)
    assert (found.ids, list(found.y)) == ([each["item_id"] for each in data], trades)
    assert main([*line[:-1], "tasks.csv"]) == 2 and "in .json" in capsys.readouterr().err


def labels_on_graph(line):
    pd.DataFrame({"source": range(1, 12), "target": range(2, 13)}).to_csv("edges.csv", index=False)
    inputs = Inputs(make_parser().parse_args(f"fit --edges edges.csv {line}".split()))
    read_sources(inputs)
    found = labels_from(inputs)
    return dict(zip(found.ids, found.y, strict=True))


def numbered_tasks(form, column):
    """The tasks 1 to 3, which show the nodes 9, 7 and 11."""
    said = list(enumerate([(9, "water"), (7, "power"), (11, "water")], 1))
    if form == "export.json":
        tasks = [{"id": at, "data": {column: node}, "annotations": [annotation(y)]} for at, (node, y) in said]
    elif form == "export.csv":
        done = {"annotator": 1, "annotation_id": 1, "lead_time": 2}
        tasks = [{"id": at, column: node, "trade": {"choices": [y]}, **done} for at, (node, y) in said]
    else:
        tasks = [
            {"_input_hash": at, "meta": {column: node}, "accept": [y], "answer": "accept"}
            for at, (node, y) in said
        ]
    return save(tasks, form)


@pytest.mark.parametrize("form", ["export.json", "export.csv", "export.jsonl"])
def test_a_tasks_number_is_never_taken_for_a_node(form):
    right = {"9": "water", "7": "power", "11": "water"}
    assert labels_on_graph(f"--labels {numbered_tasks(form, 'node')}") == right
    assert labels_on_graph(f"--nodes {form} --labels {form}") == right
    numbered_tasks(form, "room")
    for line in (f"--labels {form}", f"--nodes {form} --labels {form}"):
        with pytest.raises(ValueError, match="'room'.*--id-column"):
            labels_on_graph(line)
    assert labels_on_graph(f"--labels {form} --id-column room") == right


def test_an_imported_column_is_not_taken_for_the_answers_by_its_name():
    rows = [
        {"id": at, "text": f"{TEXTS[at % 2]} again {at}", "label": "abb"[at % 3], "trade": "wp"[at % 2]}
        | {"annotator": 1, "annotation_id": at + 1, "lead_time": 2}
        for at in range(12)
    ]
    line = f"--texts {save(rows, 'export.csv')} --labels export.csv"
    with pytest.raises(ValueError, match="'label', 'trade'.*--label-column"):
        read(line)
    assert list(read(f"{line} --label-column trade")[0].values()) == list("wp" * 6)


@pytest.mark.parametrize("written", [json.dumps, str, lambda value: json.dumps([value])])
def test_an_object_in_a_cell_is_its_choices_or_an_error_and_never_a_class(written):
    def labels(value):
        cells = ["power", written(value), ""]
        pd.DataFrame({"text": TEXTS[:3], "label": cells}).to_csv("all.csv", index=False)
        return list(read("--texts all.csv --label-column label")[0].values())

    assert labels({"choices": ["water", "power"]}) == [{"power"}, {"water", "power"}]
    assert labels({"choices": ["water"]}) == ["power", "water"]
    with pytest.raises(ValueError, match="line 3: .* is no list of labels"):
        labels({"water": 0.9})


def test_nothing_ticked_is_an_answer_only_in_a_multiple_choice():
    def labels(style, *answers):
        records = [
            {"text": text, "config": {"choice_style": style}, "accept": ticked.split(), "answer": answer}
            for text, (ticked, answer) in zip(TEXTS, answers, strict=False)
        ]
        return list(read(f"--texts {save(records, 'db.jsonl')} --labels db.jsonl")[0].values())

    answers = [("water", "accept"), ("power", "accept"), ("", "accept"), ("", "ignore"), ("", "reject")]
    assert labels("multiple", *answers) == [{"water"}, {"power"}, set()]
    assert read_nodes("db.jsonl", label="label", id="none")["label"].tolist()[1:4] == [["power"], [], None]
    assert labels("single", *answers) == ["water", "power"]
    assert labels("multiple", *answers[:2]) == ["water", "power"]
    assert labels(None, ("water power", "accept"), ("", "accept")) == [{"water", "power"}, set()]


@pytest.mark.parametrize(
    "line",
    [
        "--edges from_1.csv --nodes x.npy --labels labels.csv",
        "--edges from_1.csv --labels y.npy",
        "--edges links.npy --labels labels.csv",
        "--nodes x.npy --labels labels.csv",
    ],
)
def test_ids_that_count_from_1_are_refused_beside_rows(line, capsys):
    pd.DataFrame({"source": range(1, 12), "target": range(2, 13)}).to_csv("from_1.csv", index=False)
    pd.DataFrame({"id": [1, 2, 11, 12], "label": list("aabb")}).to_csv("labels.csv", index=False)
    np.save("x.npy", np.arange(36.0).reshape(12, 3))
    np.save("links.npy", np.eye(12, k=1))
    np.save("y.npy", [np.nan, 0, 0, 1, 1, *[np.nan] * 7])
    assert main(f"fit {line} --predictions out.csv".split()) == 2
    assert "from 0 to 11, and another's ids run from 1 to 12" in capsys.readouterr().err


def test_labels_of_the_first_rows_must_show_where_they_start(capsys):
    y = np.random.default_rng(0).integers(2, size=40)
    np.save("x.npy", np.column_stack([y, -y]) + np.random.default_rng(1).normal(size=(40, 2)) / 9)
    line = ["fit", "--nodes", "x.npy", "--labels", "labels.csv", "--predictions", "out.csv"]
    pd.DataFrame({"id": range(1, 21), "label": y[:20]}).to_csv("labels.csv", index=False)
    assert main(line) == 2
    assert "run from 1 to 20, and the items count from 0" in capsys.readouterr().err
    pd.DataFrame({"id": range(21), "label": ["", *y[1:21]]}).to_csv("labels.csv", index=False)
    assert main(line) == 0
    assert pd.read_csv("out.csv")["label"].tolist() == y.tolist()

"""What a fit says while it runs."""

import re
import time

import pytest

import el_keras as el
from el_keras import _progress
from el_keras.cli import main


def said(capsys):
    return re.findall(r"^\[ *\d+ s\] (.*)$", capsys.readouterr().err, re.M)


def test_a_stage_that_outlasts_the_quiet_time_is_named_while_it_runs(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0.5)
    with _progress.stages(True) as begin:
        begin("short")
        begin("long")
        deadline = time.monotonic() + 60
        while not (lines := said(capsys)) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert lines == ["long"]
        begin("last")
    assert said(capsys) == ["last", "Fitted"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("verbose", "quiet", "speaks"), [(True, 0, True), (True, 600, False), (False, 0, False)]
)
def test_only_a_long_verbose_fit_speaks(communities, monkeypatch, capsys, verbose, quiet, speaks):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", quiet)
    graph, group = communities(40)
    el.EmbeddingClassifierCV(graph, verbose=verbose).fit(range(20), group[:20])
    el.TextEmbeddingClassifier(verbose=verbose).fit(["a fine film", "a dull film"] * 5, [0, 1] * 5)
    lines = said(capsys)
    assert lines.count("Fitting on all labels") == 2 if speaks else not lines


def test_the_command_shows_its_stages_on_standard_error(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edges.csv").write_text("source,target\na,b\nb,c\nc,d\n")
    (tmp_path / "labels.csv").write_text("id,label\na,left\nd,right\n")
    assert main(["fit", "--edges", "edges.csv", "--labels", "labels.csv", "--model", "model.elk"]) == 0
    assert "Fitting on all labels" in said(capsys)

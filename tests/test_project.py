"""The package as users install it, and the examples that they read."""

import ast
import configparser
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

import el_keras as el
from el_keras.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def test_installed_from_a_git_url_it_runs_the_readme_and_the_demo_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("el_keras", "experiments"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    (source / "data").mkdir()
    for name in ("setup.cfg", "pyproject.toml", "README.md", "data/__init__.py", "data/manifest.json"):
        shutil.copy(ROOT / name, source / name)
    for line in (
        "init -q",
        "add .",
        "-c user.name=test -c user.email=test@example.org -c commit.gpgsign=false commit -qm all",
    ):
        subprocess.run(["git", *line.split()], cwd=source, check=True)
    pip = [
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--no-compile",
        "--target",
    ]
    subprocess.run([sys.executable, *pip, site, f"git+{source.as_uri()}"], check=True)  # by way of a wheel
    for name, installed in (("el_keras", "el_keras"), ("experiments", "el_keras_experiments")):
        wanted = {path.relative_to(source / name) for path in (source / name).rglob("*.*")}
        assert wanted <= {path.relative_to(site / installed) for path in (site / installed).rglob("*.*")}
    assert not (site / "experiments").exists()
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    program = f"""
{"".join(blocks(ROOT / "README.md", "python"))}
assert el.__file__.startswith({str(site)!r})
from el_keras_experiments import cli
from el_keras_experiments.datasets.fetch import manifest
assert cli.__file__.startswith({str(site)!r}) and "POS.mat" in manifest()
raise SystemExit(cli.main("demo --splits 1 --jobs 1 --methods two-stage-lae,constant".split()))
"""
    environment = {**os.environ, "PYTHONPATH": str(site)}
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
    )
    *alone, together = map(float, re.findall(r"(?:Links|Attributes|Texts|All three) +\| ([\d.]+)", printed))
    assert "synthetic" in printed and len(alone) == 3 and together > max(alone) and min(alone) > 50
    assert pd.read_csv(tmp_path / "results/demo/summary.csv")["error"].min() < 0.05
    assert (site / "bin/el-keras").exists() and (site / "bin/el-keras-reproduce").exists()


def packages_imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_the_library_imports_only_what_an_install_without_extras_requires():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    required = {line.partition(">=")[0] for line in setup["options"]["install_requires"].split()}
    available = {"el_keras", *sys.stdlib_module_names} | {
        package
        for package, distributions in packages_distributions().items()
        if required & {name.lower() for name in distributions}
    }
    others = {
        (package, path.relative_to(ROOT / "el_keras").parts[0])
        for path in (ROOT / "el_keras").rglob("*.py")
        for package in set(packages_imported(path)) - available
    }
    # Keras's other backends are imported only when in use, and the cluster after a check for its extra.
    assert others == {("jax", "nn"), ("torch", "nn"), ("distributed", "evaluation")}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert "el" in names


def test_the_command_line_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", "").splitlines()
    ]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("el-keras ")]
    assert len(commands) > 3
    for command in commands:
        assert main(command) == 0, command


def test_links_lead_somewhere_and_the_api_page_is_whole():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in el.__all__ if getattr(el, name) and name not in text] == []


@pytest.mark.parametrize(
    "name", ["1-first-model", "2-wikipedia", "4-your-own-graph", "5-theory", "7-other-inputs", "8-churn"]
)
def test_the_notebooks_that_need_no_download_run(name, monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": ROOT / "notebooks"}}).execute()
    assert any(
        "image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    )

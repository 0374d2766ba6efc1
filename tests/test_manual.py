"""The reference is whole, and the site's build refuses a link that leads nowhere."""

import re
import shutil
import subprocess
import sys
from ast import literal_eval
from pathlib import Path

import griffe
import pytest

import el_keras as el

ROOT = Path(__file__).parents[1]
ENTRIES = {
    path: members.replace(",", " ").split() if options else None
    for page in (ROOT / "docs/reference").glob("*.md")
    for path, options, members in re.findall(
        r"^::: (\S+)(\s+options:\s+members: \[(.*)\])?", page.read_text(encoding="utf-8"), re.M
    )
}


def shown(entry, members=None):
    """An entry and the members that the reference shows: those named, or all without an underscore."""
    yield entry
    if entry.is_module:
        for name in entry.exports:
            yield from shown(entry[name])
    elif entry.is_class and members is not None:
        yield from (entry.all_members[name] for name in members)
    elif entry.is_class:
        for name, member in entry.all_members.items():
            if not name.startswith("_") and (member.is_function or "property" in member.labels):
                yield member


def gaps(entry):
    if not entry.docstring:
        return ["a docstring"]
    if entry.is_module or entry.is_attribute:
        return []
    kind = "attributes" if "dataclass" in entry.labels else "parameters"
    sections = [section for section in entry.docstring.parse("numpy") if section.kind.value == kind]
    listed = {each.name.lstrip("*"): each for section in sections for each in section.value}
    real = {each.name: each for each in entry.parameters if each.name not in ("self", "cls")}
    found = sorted({name for name, each in listed.items() if each.description.strip()} ^ set(real))
    for name in listed.keys() & real.keys():
        stated, actual = listed[name].value, real[name].default
        if actual and stated and literal_eval(str(stated)) != literal_eval(str(actual)):
            found.append(f"the default of {name}")
    return found


def test_the_reference_has_every_public_name():
    assert {f"el_keras.{name}" for name in el.__all__} - set(ENTRIES) == {"el_keras.__version__"}


def test_each_public_docstring_describes_exactly_its_parameters_and_their_defaults():
    package = griffe.load("el_keras", search_paths=[ROOT])
    entries = [
        entry
        for path, members in ENTRIES.items()
        for entry in shown(package[path.removeprefix("el_keras.")], members)
    ]
    assert {"fit", "predict_proba", "suggest", "bound", "rank_"} <= {entry.name for entry in entries}
    assert {entry.path: gaps(entry) for entry in entries if gaps(entry)} == {}


@pytest.fixture(scope="module")
def spoiled_site(tmp_path_factory):
    """The build of a copy of the manual that has one bad link and one bad anchor."""
    copy = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "docs", copy / "docs")
    for name in ("el_keras", "notebooks", "data", "CITATION.cff"):
        (copy / name).symlink_to(ROOT / name)
    spoiled = (ROOT / "README.md").read_text(encoding="utf-8") + "\n[a](docs/lost.md) [b](docs/api.md#lost)\n"
    (copy / "README.md").write_text(spoiled, encoding="utf-8")
    command = [sys.executable, "-m", "mkdocs", "build", "--config-file", copy / "docs/site/mkdocs.yml"]
    return subprocess.run(command, capture_output=True, text=True), copy / "build/site"


def test_the_build_fails_on_a_broken_link_or_anchor_and_on_nothing_else(spoiled_site):
    build, _ = spoiled_site
    link, anchor = [line for line in build.stderr.splitlines() if line.startswith(("WARNING", "ERROR"))]
    assert build.returncode != 0 and "docs/lost.md" in link and "docs/api.md#lost" in anchor


def test_the_site_has_the_parameters_and_flags_and_loads_nothing_from_a_network(spoiled_site):
    _, site = spoiled_site
    assert "graph_or_losses" in (site / "docs/reference/estimators.html").read_text(encoding="utf-8")
    assert "--label-column" in (site / "docs/reference/commands.html").read_text(encoding="utf-8")
    remote = r"""(?:\bsrc=|<link[^>]*\bhref=|url\(|@import )["']?(?:https?:)?//"""
    for file in [*site.rglob("*.html"), *site.rglob("*.css")]:
        assert not re.search(remote, file.read_text(encoding="utf-8")), file

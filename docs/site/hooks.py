"""Gives MkDocs the manual as it lies in the checkout, so that one link serves both."""

import argparse
from pathlib import Path

from el_keras_experiments import cli as reproduce
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from nbconvert import MarkdownExporter

from el_keras import cli

ROOT = Path(__file__).parents[2]
SOURCES = ("README.md", "CITATION.cff", "data/manifest.json", "docs/**/*.*", "notebooks/*.md")


class Notebook(File):
    """A notebook that is shown as a page, with the outputs that it was saved with."""

    def is_documentation_page(self) -> bool:
        return True


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for path in (path for pattern in SOURCES for path in sorted(ROOT.glob(pattern))):
        if Path(__file__).parent not in path.parents:
            files.append(File(str(path.relative_to(ROOT)), str(ROOT), config.site_dir, False))
    exporter = MarkdownExporter()
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        text, resources = exporter.from_filename(str(path), {"unique_key": path.stem})
        files.append(Notebook.generated(config, f"notebooks/{path.name}", content=text))
        for name, picture in resources["outputs"].items():
            files.append(File.generated(config, f"notebooks/{name}", content=picture))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    if "<!-- help -->" not in markdown:
        return markdown
    sections = [
        f"## {command.prog}\n\n```text\n{command.format_help()}```\n"
        for program in (cli, reproduce)
        for action in program.make_parser()._actions  # argparse has no public list of subcommands
        if isinstance(action, argparse._SubParsersAction)
        for command in action.choices.values()
    ]
    return markdown.replace("<!-- help -->", "\n".join(sections))

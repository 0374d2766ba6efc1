"""Copies complete results to where the docs show them."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from el_keras._atomic import replacing
from el_keras.evaluation.report import RESULT_FILES

from .labelling import SPLITS
from .plain_results import FILES
from .reliability import ABLATION_DRAWS, DRAWS
from .speed import DAILY_SPLITS, FULL_NODES
from .splitters import FULL_SPLITS, PLAIN_SPLITS

STUDIES = (
    "table2",
    "table2-label0",
    "table3",
    "compare",
    "compare-tables",
    "compare-plain",
    "tables",
    "replay",
    "labelling",
    "reliability",
    "ablations",
    "benchmark",
    "daily",
)
_FILES = {
    "benchmark": ("records.csv", "table.md", "table.png", "run.json"),
    **dict.fromkeys(("labelling", "reliability", "ablations", "daily"), FILES),
    **dict.fromkeys(("tables", "replay", "compare-plain"), FILES),
}
_SPLITS = {
    "labelling": SPLITS,
    "reliability": DRAWS,
    "ablations": ABLATION_DRAWS,
    "daily": DAILY_SPLITS,
    "compare-plain": PLAIN_SPLITS,
}


def publish(results: Path, docs: Path) -> Iterator[str]:
    """Yields a line on each folder. A partial result never replaces a published one.

    A benchmark need only have its full size, since its table names what was not measured.
    """
    copies = {}
    for name in (name for name in STUDIES if (results / name / "run.json").exists()):
        details = json.loads((results / name / "run.json").read_text(encoding="utf-8"))
        whole = details["nodes"] == FULL_NODES if name == "benchmark" else details["all_methods"]
        if whole and details.get("splits", FULL_SPLITS) >= _SPLITS.get(name, FULL_SPLITS):
            copies[docs / "results" / name] = [
                results / name / file for file in _FILES.get(name, RESULT_FILES)
            ]
        else:
            yield f"Left out {results / name}: it is partial."
    if figures := sorted(path for path in (results / "figures").glob("*") if path.suffix in (".png", ".csv")):
        copies[docs / "figures"] = [path for path in figures if not path.name.startswith("table")]
    if not copies:
        raise ValueError(f"{results} holds no complete result to publish.")
    for folder, files in copies.items():
        with ExitStack() as stack:
            for file in files:
                shutil.copyfile(file, stack.enter_context(replacing(folder / file.name)))
        yield f"Published {folder}"

"""The command `el-keras-reproduce`. It parses; each command imports what it runs."""

import argparse
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from el_keras._program import run_program
from el_keras.cli import add_running, names

from .labelling import SPLITS
from .reliability import ABLATION_DRAWS, DRAWS
from .speed import FULL_NODES

DEMO_SPLITS, DEMO_DIMENSIONS = 3, (5, 50)
_PAPER_LABEL = 8


def _running(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("splits", "jobs", "methods", "scheduler")}


def _show(document: Any, folder: Path) -> None:
    plot = folder / "table.png"
    print(f"{document.text()}\nWrote {folder}" + (f"; the plot is {plot}" if plot.exists() else ""))


def _run_table2(options: argparse.Namespace, study: Any) -> tuple[Any, Any, Path]:
    """The run, the document that it wrote, and its folder."""
    from el_keras.evaluation.runner import run_study

    from .table2.report import write_table2

    folder = options.out / study.name
    run = run_study(study, folder, **_running(options))
    return run, write_table2(folder, study, run), folder


def demo(options: argparse.Namespace) -> None:
    """Table 2's pipeline on digits, then a fit on invented links, attributes and texts. No download."""
    from .datasets.graphs import load_digits
    from .demo import learner_against_two_stages, sources_alone_and_together
    from .table2.study import Table2

    run, _, folder = _run_table2(options, Table2("demo", load_digits(), 0, DEMO_DIMENSIONS))
    print(learner_against_two_stages(run.records).text())
    print(f"Every solver's row is in {folder / 'table.md'}, and the plot is {folder / 'table.png'}.\n")
    print(sources_alone_and_together().text(), end="")


def table2(options: argparse.Namespace) -> None:
    """The paper's Table 2: the Wikipedia word network."""
    from .datasets.graphs import load_network
    from .table2.study import Table2

    name = "table2" if options.label == _PAPER_LABEL else f"table2-label{options.label}"
    _, document, folder = _run_table2(options, Table2(name, load_network("wikipedia"), options.label))
    _show(document, folder)


def table3(options: argparse.Namespace) -> None:
    """The paper's Table 3: movie reviews."""
    from el_keras.evaluation.runner import run_study

    from .datasets.reviews import load_reviews
    from .table3.inputs import prepare_reviews
    from .table3.report import write_table3
    from .table3.study import DIMENSIONS, Table3

    reviews, folder = load_reviews(), options.out / "table3"
    inputs = prepare_reviews(
        reviews, options.vectors, list(DIMENSIONS), folder / "cache", options.jobs, options.methods
    )
    run = run_study(Table3(inputs, reviews.targets), folder, **_running(options))
    _show(write_table3(folder, run, inputs.pretrained.shape[1]), folder)


def compare(options: argparse.Namespace) -> None:
    """The tuned estimators against their rivals."""
    from .compare.study import compare, folders_for
    from .compare.task import Request

    for name, tasks in folders_for(options.tasks, options.methods).items():
        folder = options.out / name
        request = Request(folder / "cache", options.vectors, options.jobs, options.methods)
        _show(compare(folder, request, options.splits, tasks, options.scheduler), folder)


def tables(options: argparse.Namespace) -> None:
    """The part of the benchmark that measures the time and memory of fits on related tables."""
    from .speed.tables import run_tables_benchmark

    folder = options.out / "tables"
    print(f"{run_tables_benchmark(folder, options.out / 'compare-tables' / 'cache').text()}\nWrote {folder}")


def replay(options: argparse.Namespace) -> None:
    """Churn and spending of the groceries, asked as of past dates, beside what came true."""
    from .replay import run_replay

    print(f"{run_replay(options.out / 'replay').text()}\nWrote {options.out / 'replay'}")


def labelling(options: argparse.Namespace) -> None:
    """Suggestions, audits, explanations and prediction sets, beside their rivals."""
    from .labelling.report import run_labelling

    document = run_labelling(options.out, options.splits, options.jobs, options.tasks, options.scheduler)
    print(f"{document.text()}\nWrote {options.out / 'labelling'}")


def reliability(options: argparse.Namespace) -> None:
    """What a fit says of itself, beside what is true of the unlabelled items."""
    from .reliability.report import run_reliability

    document = run_reliability(options.out, options.splits, options.jobs, options.scheduler)
    print(f"{document.text()}\nWrote {options.out / 'reliability'}")


def ablations(options: argparse.Namespace) -> None:
    """What each of the learner's defaults is worth."""
    from .reliability.ablations import run_ablations

    document = run_ablations(options.out, options.splits, options.jobs, options.scheduler)
    print(f"{document.text()}\nWrote {options.out / 'ablations'}")


def benchmark(options: argparse.Namespace) -> None:
    """Time and memory. Run it on an idle machine; it resumes."""
    from .speed.run import run_benchmark

    groups = options.groups and [name for name in options.groups if name != "daily"]
    if groups or not options.groups:
        chosen = groups, options.redo, options.release_python, options.limit
        _show(run_benchmark(options.out, options.nodes, *chosen), options.out / "benchmark")
    unmeasured = options.redo or not (options.out / "daily" / "run.json").exists()
    if "daily" in options.groups if options.groups else unmeasured:
        daily(options)
    if not options.groups and (options.redo or not (options.out / "layer" / "table.md").exists()):
        layer(options)


def daily(options: argparse.Namespace) -> None:
    """The benchmark's group for a model in daily use, which has a folder of its own."""
    from .speed.daily import run_daily_benchmark

    folder = options.out / "daily"
    print(f"{run_daily_benchmark(folder, options.nodes).text()}\nWrote {folder}")


def layer(options: argparse.Namespace) -> None:
    """The part of the benchmark that measures the Keras layer's accuracy and speed."""
    os.environ.pop("TF_ENABLE_ONEDNN_OPTS", None)  # it times TensorFlow as a user's own program gets it
    from .speed.layer import run_layer_benchmark

    folder = options.out / "layer"
    print(f"{run_layer_benchmark(folder, options.nodes).text()}\nWrote {folder}")


def figures(options: argparse.Namespace) -> None:
    """The paper's figures, the tables as plots, and the simulations of the theory."""
    from .figures.drawings import draw_all

    for line in draw_all(options.out, options.docs / "results"):
        print(line, flush=True)


def data(options: argparse.Namespace) -> None:
    """Fetch and check every data set."""
    from .datasets import fetch, graphs, reviews, texts

    for name in graphs.FILES:
        graphs.load_network(name)
    for read in texts.COLLECTIONS:
        read()
    reviews.load_reviews()
    reviews.load_vectors("sample", ())
    for name, entry in fetch.manifest().items():
        if "sha256" in entry:
            fetch.locate(name)
    print(f"All data is in {fetch.data_folder()}")


def publish(options: argparse.Namespace) -> None:
    """Copy complete results to the docs."""
    from .publish import publish

    for line in publish(options.out, options.docs):
        print(line)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "el-keras-reproduce",
        description=(
            "The experiments of 'Embedding Learning' (Dai, Shen and Wang 2022). An interrupted table resumes."
        ),
        epilog="Data is kept in the folder EL_KERAS_DATA, or else in ~/.cache/el_keras.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    sub = {}
    work: Callable[[argparse.Namespace], None]
    studies = {labelling: SPLITS, reliability: DRAWS, ablations: ABLATION_DRAWS}
    measures = benchmark, layer, tables, replay
    for work in (demo, table2, table3, compare, *studies, *measures, figures, data, publish):
        sub[work] = commands.add_parser(
            work.__name__, help=work.__doc__, description=work.__doc__, allow_abbrev=False
        )
        sub[work].set_defaults(work=work)
        if work is not data:
            sub[work].add_argument(
                "--out",
                type=Path,
                default=Path("results"),
                metavar="DIR",
                help="holds the result folders (default: results)",
            )
    for work in (demo, table2, table3, compare):
        add_running(sub[work], DEMO_SPLITS if work is demo else 50)
    for work in (table3, compare):
        sub[work].add_argument(
            "--vectors",
            default="sample",
            help="sample (NLTK's, the default), full (all of GoogleNews), or a word2vec or GloVe file",
        )
    for work in (benchmark, figures, publish):
        sub[work].add_argument(
            "--docs",
            type=Path,
            default=Path("docs"),
            metavar="DIR",
            help="holds the published results (default: docs)",
        )
    sub[table2].add_argument(
        "--label", type=int, default=_PAPER_LABEL, help="the label's column (default: 8, the authors')"
    )
    for work in (compare, labelling):
        sub[work].add_argument("--tasks", type=names, metavar="A,B", help="only these tasks")
    for work, splits in studies.items():
        add = sub[work].add_argument
        add("--splits", type=int, default=splits, metavar="N", help=f"random splits (default: {splits})")
        add("--jobs", type=int, metavar="N", help="processes (default: one for each core)")
        add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, such as tcp://host:8786")
    add = sub[benchmark].add_argument
    add(
        "--nodes",
        type=int,
        default=FULL_NODES,
        metavar="N",
        help=f"the large graph has 5 N nodes, and other random data is in proportion (default: {FULL_NODES})",
    )
    add("--groups", type=names, metavar="A,B", help="only these groups, in this order, and not the layer")
    add("--limit", type=float, metavar="SECONDS", help="stop a measurement that takes longer, and go on")
    add("--redo", action="store_true", help="measure again, in place of what is stored")
    add("--release-python", metavar="PATH", help="the Python of an earlier installation, to measure beside")
    sub[layer].add_argument(
        "--nodes", type=int, default=200_000, metavar="N", help="of the timed graph (default: 200000)"
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    return run_program("el-keras-reproduce", lambda: options.work(options))


if __name__ == "__main__":
    raise SystemExit(main())

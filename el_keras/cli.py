"""The command `el-keras`. It parses; `el_keras.commands` does the work, and is imported only to do it."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from el_keras._program import run_program
from el_keras._version import __version__

_EXAMPLE = """examples:
  el-keras fit --edges edges.csv --labels labels.csv --model model.elk --predictions predictions.csv
  el-keras fit --texts texts.csv --labels labels.csv --model model.elk --predictions predictions.csv

Tables may be CSV with any common separator, gzipped or not, or .xlsx."""


def _add_data(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--edges",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help=(
            "a table of source, target and optionally weight, or a .mat, .npz or .mtx matrix; repeat it "
            "for several graphs"
        ),
    )
    add("--directed", action="store_true", help="keep the direction of an edge list's edges")
    add(
        "--vectors",
        type=Path,
        metavar="FILE",
        help="pretrained vectors of the nodes or words: word2vec or GloVe",
    )
    add(
        "--labels",
        type=Path,
        required=True,
        metavar="FILE",
        help="a table of id and label; an empty label means unlabelled",
    )
    add("--label-column", action="append", default=[], metavar="NAME", help="the column that holds the label")


def add_running(command: argparse.ArgumentParser, splits: int = 50) -> None:
    """The options of everything that runs over many splits."""
    add = command.add_argument
    add("--splits", type=int, default=splits, metavar="N", help=f"random splits (default: {splits})")
    add("--jobs", type=int, metavar="N", help="processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, such as tcp://host:8786")
    add("--methods", type=names, metavar="A,B", help="only these rows")


def names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "el-keras",
        description="Predict labels from a graph or from texts, by embedding learning.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"el-keras {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    fit = command("fit", "Tune and fit a model, and predict every item.")
    _add_data(fit)
    add = fit.add_argument
    add(
        "--texts",
        type=Path,
        metavar="PATH",
        help="in place of --edges: a table of id and text, or a folder of files",
    )
    add(
        "--lexicon",
        type=Path,
        metavar="FILE",
        help="with --texts: a table of word and label, whose groups move together",
    )
    add("--model", type=Path, metavar="FILE", help="write the model here")
    add("--predictions", type=Path, metavar="FILE", help="write a CSV of id, label, score and more here")
    add("--regression", action="store_true", help="the labels are numbers to predict, not classes")
    add(
        "--scoring",
        metavar="METRIC",
        help="a scikit-learn scorer to tune for, such as f1_macro (default: accuracy, or r2)",
    )
    add(
        "--loss",
        choices=["laplacian", "lle", "context"],
        action="append",
        default=[],
        help="try only this loss; may be repeated",
    )
    add(
        "--hidden-layers",
        type=int,
        nargs="+",
        default=[],
        metavar="WIDTH",
        help="train a network with these ReLU layers",
    )
    add("--embedding-dim", type=int, metavar="P", help="the embedding's dimension (default: 10)")
    add("--seed", type=int, default=0, help="for the folds and a network's start (default: 0)")
    fit.epilog = (
        "Repeat --label-column for several outputs: columns of 0 and 1, or of numbers with --regression."
    )

    add = command("predict", "Predict with a saved model.").add_argument
    add("model", type=Path)
    add("--ids", type=Path, metavar="FILE", help="predict only the ids in this file (default: all)")
    add("--edges", type=Path, metavar="FILE", help="an edge list that joins new nodes to the model's")
    add(
        "--texts",
        type=Path,
        metavar="PATH",
        help="for a text model: a table of id and text, or a folder of files",
    )
    add("--predictions", type=Path, required=True, metavar="FILE", help="write the CSV here")

    evaluate = command("evaluate", "Compare the method with its rivals on random splits of your labels.")
    _add_data(evaluate)
    add_running(evaluate)
    evaluate.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="write the table, its plot and its records here",
    )

    add = command("export", "Write a saved model's embedding.").add_argument
    add("model", type=Path)
    add(
        "--format",
        choices=["word2vec", "tsv", "npz"],
        required=True,
        help="for gensim, for the TensorBoard projector (with a .metadata.tsv beside it), or for NumPy",
    )
    add("--out", type=Path, required=True, metavar="FILE")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    return run_program("el-keras", lambda: import_module(f"el_keras.commands.{options.command}").run(options))


if __name__ == "__main__":
    raise SystemExit(main())

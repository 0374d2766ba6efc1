"""The command `el-keras`. It parses; `el_keras.commands` does the work, and is imported only to do it."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from el_keras._program import run_program
from el_keras._version import __version__

_COLUMNS = {
    "source": "where an edge starts",
    "target": "where an edge ends",
    "weight": "an edge's weight; none gives every edge the weight 1",
    "id": "the items' ids, also as an attribute in a graph file; none numbers the rows from 0",
    "text": "free text",
    "category": "an attribute that holds categories, whatever its cells look like",
    "ignore": "a column of --nodes that is no attribute",
}
_MOVED = "where the model's encoder is, if it has moved; may be repeated"
_TEXTS = "a table of texts, a file with one a line, or a folder of files"
_NOW = "when the open questions of --ask are asked; later rows are hidden (default: the end of the data)"
_ALLOW_MISSING = "take the columns that the files lack as gaps"
_EXAMPLE = """examples:
  el-keras fit --edges edges.csv --labels labels.csv --model model.elk --predictions predictions.csv
  el-keras fit --edges edges.csv --nodes people.csv --label-column team --predictions predictions.csv
  el-keras fit --texts texts.csv --labels labels.csv --model model.elk --predictions predictions.csv
  el-keras fit --tables shop --items customers --label-column segment --predictions predictions.csv
  el-keras fit --tables shop.db --items customers --ask "count(*) = 0" --of orders --horizon "90 days" \\
      --predictions churn.csv

Tables may be CSV with any common separator, .xlsx, Parquet or JSON, also compressed; - is standard input."""


def _separator(text: str) -> tuple[Path | None, str]:
    path, equals, mark = text[:-1].rpartition("=")
    return (Path(path), mark + text[-1]) if equals else (None, text)


def _add_layout(command: argparse.ArgumentParser, *roles: str) -> None:
    """The options that settle what a file leaves in doubt."""
    group = command.add_argument_group(
        "how to read the files",
        "Seldom needed: an error names the one to use. C is a column's name, or its number from 1. Repeat an "
        "option for files that differ.",
    )
    add = partial(group.add_argument, action="append", default=[])
    for role in ("source", "target", "weight", "id", "text", *roles):
        add(f"--{role}-column", metavar="C", help=_COLUMNS[role])
    for flag, meaning in (("--header", "names the columns"), ("--no-header", "is data")):
        add(
            flag,
            type=Path,
            nargs="?",
            metavar="FILE",
            help=f"the first row of FILE, or of every table, {meaning}",
        )
    for flag, meaning in (
        ("--bipartite", "two kinds of item, with"),
        ("--no-bipartite", "one kind, without"),
    ):
        add(flag, type=Path, nargs="?", metavar="FILE", help=f"the edges' ends are {meaning} separate ids")
    add(
        "--separator",
        type=_separator,
        metavar="[FILE=]SEP",
        help="a character, tab, space, or none for whole lines",
    )
    add = partial(group.add_argument)
    add(
        "--edge-format",
        choices=["edge-list", "adjacency-list", "matrix"],
        help="what the rows of --edges are",
    )
    add("--directed", action="store_true", default=None, help="keep the direction of an edge list's edges")
    add(
        "--undirected",
        action="store_false",
        dest="directed",
        default=None,
        help="drop the direction that a matrix or a graph file has",
    )


def _add_data(command: argparse.ArgumentParser) -> None:
    add = partial(command.add_argument, type=Path, action="append", default=[], metavar="FILE")
    add(
        "--edges",
        help="a table of source, target and optionally weight, a matrix, GraphML, GEXF, GML, Pajek or SIF; "
        "may be repeated",
    )
    add("--nodes", help="the items' attributes: a table with a row for each id, or a matrix; may be repeated")
    add("--texts", action="store", default=None, metavar="PATH", help=_TEXTS)
    command.add_argument(
        "--encoder",
        action="append",
        metavar="NAME",
        help="a pretrained sentence encoder for the texts, such as intfloat/e5-base-v2: its name on Hugging "
        "Face, or a folder; may be repeated",
    )
    add("--labels", help="a table of id and label, where an empty label means unlabelled; may be repeated")
    add(
        "--label-column",
        type=str,
        metavar="C",
        help="the column that holds the label; without --labels, one of --nodes or --texts",
    )
    add(
        "--vectors",
        action="store",
        default=None,
        help="pretrained vectors of the items, or of the words of their texts: word2vec or GloVe",
    )
    command.add_argument(
        "--classification",
        action="store_true",
        help="the labels are classes, however much they look like amounts",
    )
    _add_layout(command, "category", "ignore")


def _add_group_and_time(add: Callable[..., object], group_help: str, time_help: str) -> None:
    add("--group-column", metavar="C", help=group_help)
    add("--time-column", action="append", default=[], dest="time_columns", metavar="C", help=time_help)


def _add_tables(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group(
        "related tables", "T is a table and C a column. Keys, links and times are inferred, and then shown."
    )
    add = group.add_argument
    add("--tables", metavar="FOLDER_OR_URL", help="a folder of tables, an SQLite file, or a database's URL")
    add("--items", metavar="T", help="the entity table, whose rows are predicted")
    add("--horizon", metavar="LENGTH", help="how long after an item's time its label is known: '90 days'")
    add("--zone", help="the time zone of the times that have none, if others have one: Europe/Oslo")
    several = partial(add, action="append", default=[])
    several("--key", metavar="T.C", help="a table's key; T.C1,C2 for two columns, T.none for no key")
    several("--link", metavar="T.C=T2", help="a foreign key to T2; T.C=none says that the column is not one")
    several("--outcome", metavar="C", help="a column of the items' table that arrives with the label")
    several("--ignore-table", metavar="T", help="leave this table out; --ignore-column takes T.C")


def _add_question(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group(
        "a question about the future", "With --tables, --items and --horizon, it gives the labels."
    ).add_argument
    add("--ask", metavar="SQL", help="an aggregate over an item's rows in the horizon: 'count(*) = 0'")
    add("--of", metavar="T", help="the timed table that has those rows")
    add(
        "--among",
        dest="asked_among",
        metavar="SQL",
        help="whom to ask, by the horizon before: 'count(*) > 0'",
    )
    add("--every", metavar="PERIOD", help="between the past dates, such as '1 month'; or DATE,DATE,...")
    add("--now", metavar="DATE", help=_NOW)


def _add_update(update: argparse.ArgumentParser) -> None:
    update.epilog = (
        "Give each source in full, as fit took it; one that no file gives stays as it was. Labels add to the "
        "model's, and correct them; without a flag they come from the column that gave the fit's."
    )
    add = update.add_argument
    add("earlier", type=Path, metavar="model")
    _add_data(update)
    _add_tables(update)
    add("--now", metavar="DATE", help=_NOW)
    add("--prior", action="append", default=[], metavar="MODULE:FUNCTION", help="as for fit")
    _add_group_and_time(
        add,
        "if the fit had it: the column of each new label's group",
        "if the fit had it: the column of each new label's time",
    )
    add("--allow-missing", action="store_true", help=_ALLOW_MISSING)
    add("--gone", choices=["drop", "keep"], help="what becomes of the items that today's files lack")
    add("--full", action="store_true", help="learn again how much each source counts, as fit does")
    add("--model", type=Path, metavar="FILE", help="write the new model here")
    add("--predictions", type=Path, metavar="FILE", help="write a table of predictions here, as fit does")
    add("--report", type=Path, metavar="FILE", help="write a page on the new model here: .html")


def _add_advice(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    suggest = command("suggest", "List the items to label next, in a table to fill in.")
    add = suggest.add_argument
    add("model", type=Path, nargs="?", help="before there is a model, give the sources in its place")
    add("--count", type=int, default=20, metavar="N", help="how many items (default: 20)")
    add("--out", type=Path, required=True, metavar="FILE", help="write the table here: .csv, .xlsx and more")
    add("--among", type=Path, metavar="FILE", help="a list or a table of the ids that can be labelled")
    add("--format", choices=["label-studio"], help="write tasks for Label Studio to import, as .json")
    _add_data(suggest)
    _add_tables(suggest)

    add = command("audit", "List the given labels, the most doubtful first.").add_argument
    add("model", type=Path)
    add("--out", type=Path, required=True, metavar="FILE", help="write the table here")

    add = command(
        "explain", "Say which sources, labelled items and words give an item its score."
    ).add_argument
    add("model", type=Path)
    add("id", nargs="?")
    add("--text", help="for a text model: a new text, in place of an id")
    add("--label", help="explain the score of this class or output (default: the predicted one)")
    add("--count", type=int, default=8, metavar="N", help="the rows of each list (default: 8)")
    add("--encoder", action="append", metavar="NAME", help=_MOVED)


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
        description="Predict labels from links, attributes and texts, by embedding learning.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"el-keras {__version__}")
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="before the command: a module that registers the classes of your own which a model holds",
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    fit = command("fit", "Tune and fit a model, and predict every item.")
    _add_data(fit)
    _add_tables(fit)
    _add_question(fit)
    add = fit.add_argument
    add(
        "--lexicon",
        type=Path,
        metavar="FILE",
        help="for the texts: a table of word and label, whose groups move together",
    )
    add(
        "--descriptions",
        type=Path,
        metavar="FILE",
        help="for --encoder: a table of label and description; with it, --texts alone need no labels",
    )
    add("--model", type=Path, metavar="FILE", help="write the model here")
    add(
        "--predictions",
        type=Path,
        metavar="FILE",
        help="write a table of id, label, score and more: .csv, .tsv, .xlsx, .parquet or .jsonl",
    )
    add("--report", type=Path, metavar="FILE", help="write a page on the model here, for a browser: .html")
    _add_group_and_time(
        add,
        "the column that holds each item's group; the score is then for items of new groups",
        "the column that holds each item's date or time; the score is then for later items. With "
        "--tables it is T.C, or T.none, and may be repeated",
    )
    add(
        "--test-labels",
        type=Path,
        metavar="FILE",
        help="a table of id and label that the fit never sees; the model is scored on it",
    )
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
        "--prior",
        action="append",
        default=[],
        metavar="MODULE:FUNCTION",
        help="add a source of your own: a function that takes the items' ids and returns a Prior",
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

    predict = command("predict", "Predict with a saved model.")
    _add_layout(predict)
    add = predict.add_argument
    add("model", type=Path)
    add(
        "--ids",
        type=Path,
        metavar="FILE",
        help="predict only these (default: all, or without --edges those of --nodes and --texts)",
    )
    several = partial(add, type=Path, action="append", default=[], metavar="FILE")
    several("--edges", help="more links, between any items")
    several(
        "--nodes",
        help="the attributes of new or changed items, under the columns that the model was fitted with",
    )
    add("--texts", type=Path, metavar="PATH", help=f"the texts of new or changed items: {_TEXTS}")
    add("--vectors", type=Path, metavar="FILE", help="the pretrained vectors of new nodes")
    add("--encoder", action="append", metavar="NAME", help=_MOVED)
    add("--tables", metavar="FOLDER_OR_URL", help="the model's related tables as they are today, in full")
    add("--now", metavar="DATE", help=_NOW)
    add("--allow-missing", action="store_true", help=_ALLOW_MISSING)
    add("--predictions", type=Path, required=True, metavar="FILE", help="write the table here")
    add(
        "--coverage",
        type=float,
        metavar="P",
        help="add a set of labels, or an interval, that holds the truth with this probability, such as 0.9",
    )
    add("--reasons", type=int, default=0, metavar="N", help="add the N main reasons for each item's score")
    _add_update(command("update", "Bring a saved model up to date with today's sources and more labels."))
    _add_advice(command)

    evaluate = command("evaluate", "Compare the method with its rivals on held-out labels of yours.")
    _add_data(evaluate)
    _add_tables(evaluate)
    _add_question(evaluate)
    _add_group_and_time(
        evaluate.add_argument,
        "the column that holds each item's group; whole groups are held out",
        "the column that holds each item's time; the latest are held out. With --tables it is T.C",
    )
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


def _run(options: argparse.Namespace) -> None:
    for name in options.imports:
        import_module("el_keras.commands.own_code").imported(name)
    import_module(f"el_keras.commands.{options.command}").run(options)


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    return run_program("el-keras", lambda: _run(options))


if __name__ == "__main__":
    raise SystemExit(main())

"""From a command's files to the graphs and features that an estimator takes."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from el_keras.commands.inputs import Inputs
from el_keras.commands.tables import related_tables
from el_keras.io.cells import some
from el_keras.io.ids import are_numbered
from el_keras.io.nodes import CATEGORIES, IGNORED, TEXTS, Meanings
from el_keras.priors.texts import texts_in
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph
from el_keras.sources.tables.source import Tables
from el_keras.words.tokens import tokenize


@dataclass(frozen=True)
class Described:
    """What some files say of their items."""

    paths: list[Path]
    ids: list[str]
    values: Any  # a DataFrame indexed by `ids`, an array or a sparse matrix
    numbered: bool = False  # whether the ids are only the numbers of the rows

    @property
    def columns(self) -> list[str]:
        return list(getattr(self.values, "columns", ()))


@dataclass(frozen=True)
class Sources:
    graphs: list[Graph]
    features: list[Features | Tables]
    paths: list[Path]
    meanings: Meanings
    legend: list[str]  # which file is which, where the model's parts go by numbers


def asked_kinds(options: Namespace) -> dict[str, str]:
    return {
        **dict.fromkeys(options.category_column, CATEGORIES),
        **dict.fromkeys(options.text_column, TEXTS),
        **dict.fromkeys(options.ignore_column, IGNORED),
    }


def read_sources(inputs: Inputs) -> Sources:
    options = inputs.options
    related = related_tables(inputs)
    if not (related or options.edges or options.nodes or options.texts or options.vectors):
        raise ValueError("There is nothing to learn from; give --edges, --nodes or --texts, or --tables.")
    graphs = [inputs.graph(path) for path in options.edges]
    asked = asked_kinds(options)
    # The labels' column is never an attribute, even where another file gives the labels.
    meanings = Meanings(asked | dict.fromkeys(options.label_column, IGNORED))
    described = [each for each in read_described(inputs, meanings, "text", False) if each.values.shape[1]]
    word_vectors = None
    if options.vectors:
        cells = (
            each.values[name] for each in described for name in each.columns if meanings.kinds[name] == TEXTS
        )
        words = {word for column in cells for text in texts_in(column) for word in tokenize(text)}
        word_vectors = inputs.word_vectors(options.vectors, words) if words else None
        described += [] if word_vectors else [_item_vectors(inputs, meanings)]
    for name in asked:
        if not any(table.find(name) is not None for table in inputs.tables.values()):
            raise ValueError(f"No table of --nodes or --texts has a column {name!r}.")
    if not (graphs or described or related):
        raise ValueError(
            f"{some(map(str, options.nodes))} has no column to learn from besides ids and labels."
        )
    texts = [[name for name in each.columns if meanings.kinds[name] == TEXTS] for each in described]
    lexicon = getattr(options, "lexicon", None)
    for flag, given in (("--encoder", options.encoder), ("--lexicon", lexicon)):
        if given and not any(texts):
            raise ValueError(
                f"{flag} needs texts: give --texts, or name a column of --nodes with --text-column."
            )
    of_words = {
        "encoder": options.encoder,
        "lexicon": lexicon and inputs.lexicon(lexicon),
        "vectors": word_vectors,
    }
    features = [_features(each, meanings, of_words) for each in described]
    legend = [
        f"{kind} {number}: {some(map(str, paths))}"
        for kind, files in (
            ("links", [[path] for path in options.edges]),
            ("table", [each.paths for each in described]),
        )
        for number, paths in enumerate(files, 1)
        if len(files) > 1
    ]
    paths = [*options.edges, *(path for each in described for path in each.paths)]
    return Sources(graphs, [*features, *related], list(dict.fromkeys(paths)), meanings, legend)


def _features(described: Described, meanings: Meanings, of_words: dict[str, Any]) -> Features:
    """The file's reader has settled what each column holds, so that categories must stay categories."""
    table, kinds = described.values, {name: meanings.kinds[name] for name in described.columns}
    text = [name for name, kind in kinds.items() if kind == TEXTS]
    if kinds:
        table = table.astype({name: "category" for name, kind in kinds.items() if kind == CATEGORIES})
    try:
        features = Features(table, described.ids, text, **(of_words if text else {}))
    except ValueError as error:
        raise ValueError(f"{some(map(str, described.paths))}: {error}") from None
    features._numbered = described.numbered
    return features


def read_described(
    inputs: Inputs, meanings: Meanings, text_name: str, vectors: bool = True
) -> list[Described]:
    """The --nodes, --texts and --vectors. Texts become the column `text_name`, unless --nodes has them."""
    options, found = inputs.options, []
    if options.texts:
        read = inputs.texts(options.texts)
        if read.table and options.texts in options.nodes:
            meanings.kinds.update(
                {read.table.name(at): TEXTS for at, role in read.table.roles.items() if role == "text"}
            )
        else:
            meanings.kinds[text_name] = TEXTS
            frame = pd.DataFrame({text_name: read.texts}, dtype=object)
            found.append(Described([options.texts], list(read.texts), frame, are_numbered(read.notes)))
    for path in dict.fromkeys(options.nodes):
        nodes = inputs.nodes(path, meanings)
        described = Described([path], nodes.ids, nodes.values, are_numbered(nodes.notes))
        for earlier in [each for each in found if set(each.columns) & set(described.columns)]:
            found = [each for each in found if each is not earlier]
            described = _joined(earlier, described)
        found.append(described)
    return [*found, _item_vectors(inputs, meanings)] if vectors and options.vectors else found


def _item_vectors(inputs: Inputs, meanings: Meanings) -> Described:
    path = inputs.options.vectors
    vectors = inputs.vectors(path, every=meanings.closed and not inputs.options.edges)
    return Described([path], list(vectors.found), vectors.table(vectors.found))


def _joined(first: Described, second: Described) -> Described:
    """Tables that share a column are parts of one, such as the rows of two years."""
    ours, theirs = first.values.align(second.values, join="inner")
    for name in ours.columns:
        both = ours[name].notna() & theirs[name].notna()
        if len(differing := ours.index[both][(ours[name][both] != theirs[name][both]).to_numpy(bool)]):
            raise ValueError(
                f"{first.paths[-1]} and {second.paths[0]} disagree on the {name!r} of {differing[0]!r}. "
                "Rename the column in one, or pass --ignore-column."
            )
    ids = list(dict.fromkeys(first.ids + second.ids))
    values = first.values.combine_first(second.values).reindex(ids)
    return Described(first.paths + second.paths, ids, values, first.numbered and second.numbered)

"""`el-keras evaluate`."""

from argparse import Namespace

from el_keras.commands.holding_out import structure_arguments
from el_keras.commands.inputs import Inputs, say
from el_keras.commands.labels import labels_from
from el_keras.commands.outputs import check_outputs
from el_keras.commands.sources import read_sources
from el_keras.evaluation.own_data import comparison
from el_keras.evaluation.protocol import Apart
from el_keras.evaluation.report import RESULT_FILES, Document, Table, extent, write_results
from el_keras.evaluation.runner import run_study
from el_keras.evaluation.standings import PROTOCOL, plot_standings, standings, standings_table


def run(options: Namespace) -> None:
    options.time_column = options.time_columns[-1] if options.time_columns and not options.tables else None
    inputs = Inputs(options)
    check_outputs(inputs.paths, [options.out / name for name in RESULT_FILES])
    sources = read_sources(inputs)
    labels = labels_from(inputs)
    if labels.names:
        raise ValueError("evaluate takes one label; choose it with --label-column.")
    structure = structure_arguments(inputs, labels)
    study = comparison([*sources.graphs, *sources.features], labels.ids, labels.y, **structure)
    splits, apart = options.splits, ""
    if isinstance(study.splitter, Apart):
        by, column = study.splitter.structure.by, study.splitter.structure.column
        column = column or options.group_column or options.time_column
        splits = min(splits, 1) if by == "time" else splits
        apart = f"Labels were held out by {by}{f': {column!r}' if column else ''}. {study.splitter}"

    done = run_study(study, options.out, splits, options.jobs, options.methods, options.scheduler)
    summary = standings(done.records)
    origin = ", ".join(path.name for path in options.labels or inputs.tables)
    caption = f"{origin}: {len(labels.ids):,} labels on {len(study.resources.data):,} nodes"
    parts: list[str | Table] = [standings_table(summary, caption), extent(done, 1, apart), PROTOCOL]
    names = [path.name for path in sources.paths] + ([options.items] if options.tables else [])
    document = Document(f"Embedding learning on {', '.join(names)}", parts)
    write_results(options.out, done, summary, document, plot_standings(summary))
    say(f"\n{document.text()}\nWrote {options.out}")

"""`el-keras evaluate`."""

from argparse import Namespace

from el_keras.commands.inputs import Inputs, say
from el_keras.commands.outputs import check_outputs
from el_keras.evaluation.own_data import comparison
from el_keras.evaluation.report import RESULT_FILES, Document, Table, extent, write_results
from el_keras.evaluation.runner import run_study
from el_keras.evaluation.standings import PROTOCOL, plot_standings, standings, standings_table
from el_keras.losses import Transfer


def run(options: Namespace) -> None:
    if not options.edges:
        raise ValueError("evaluate needs --edges.")
    inputs = Inputs(options)
    check_outputs(inputs.paths, [options.out / name for name in RESULT_FILES])
    graphs = list(map(inputs.graph, options.edges))
    vectors = options.vectors and Transfer(
        inputs.vectors(options.vectors).table(inputs.known), list(inputs.known)
    )
    labels = inputs.labels()
    if labels.names:
        raise ValueError("evaluate takes one label; choose it with --label-column.")
    study = comparison(graphs + [vectors] * bool(vectors), labels.ids, labels.y)

    done = run_study(study, options.out, options.splits, options.jobs, options.methods, options.scheduler)
    summary = standings(done.records)
    origin = ", ".join(path.name for path in options.labels)
    caption = f"{origin}: {len(labels.ids):,} labels on {len(study.resources.data):,} nodes"
    parts: list[str | Table] = [standings_table(summary, caption), extent(done, full=1), PROTOCOL]
    document = Document(f"Embedding learning on {', '.join(path.name for path in options.edges)}", parts)
    write_results(options.out, done, summary, document, plot_standings(summary))
    say(f"\n{document.text()}\nWrote {options.out}")

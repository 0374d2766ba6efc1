"""`el-keras evaluate`."""

from argparse import Namespace
from functools import partial, reduce

from el_keras.commands.inputs import check_outputs, labels_from, say, sources_from
from el_keras.evaluation import graph_methods
from el_keras.evaluation.comparison import Comparison, Method, Resources
from el_keras.evaluation.report import RESULT_FILES, Document, Table, extent, write_results
from el_keras.evaluation.runner import fingerprint, run_study
from el_keras.evaluation.standings import PROTOCOL, plot_standings, standings, standings_table
from el_keras.selection.samples import class_samples
from el_keras.sources.graph import Graph, widened
from el_keras.sources.items import Items


def run(options: Namespace) -> None:
    if not options.edges:
        raise ValueError("evaluate needs --edges.")
    check_outputs(
        [*options.edges, options.vectors, options.labels], [options.out / name for name in RESULT_FILES]
    )
    graphs, vectors, known = sources_from(options)
    labels = labels_from(options, known)
    if labels.names:
        raise ValueError("evaluate takes one label; choose it with --label-column.")
    items = reduce(Items.union, (graph.item_set for graph in graphs))
    graphs = [widened(graph, items) for graph in graphs]
    samples = class_samples(items.rows(labels.ids), labels.y)
    # Ours weighs its sources itself. The rivals take one graph, so they get the sum.
    joined = Graph(sum(graph.weights for graph in graphs), items.ids)
    ours = partial(
        graph_methods.embedding_learner, losses=graph_methods.Sources(graphs + [vectors] * bool(vectors))
    )
    content = [graph.weights for graph in graphs] + [
        samples.rows,
        samples.targets,
        vectors and vectors.vectors,
    ]
    settings = {"data_fingerprint": fingerprint(*content), "classes": sorted(set(labels.y))}
    table: dict[str, Method] = {**graph_methods.METHODS, "el-auto": ours}
    study = Comparison("evaluation", Resources(joined), samples, table, settings)

    done = run_study(study, options.out, options.splits, options.jobs, options.methods, options.scheduler)
    summary = standings(done.records)
    caption = f"{options.labels.name}: {len(labels.ids):,} labels on {len(joined):,} nodes"
    parts: list[str | Table] = [standings_table(summary, caption), extent(done, full=1), PROTOCOL]
    document = Document(f"Embedding learning on {', '.join(path.name for path in options.edges)}", parts)
    write_results(options.out, done, summary, document, plot_standings(summary))
    say(f"\n{document.text()}\nWrote {options.out}")

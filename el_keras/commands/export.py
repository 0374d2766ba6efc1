"""`el-keras export`."""

from argparse import Namespace

from el_keras.commands.advice import load_on_ids
from el_keras.commands.inputs import say
from el_keras.commands.outputs import check_export_file, check_outputs
from el_keras.io.exports import export_embedding, export_paths


def run(options: Namespace) -> None:
    paths = export_paths(options.out, options.format)
    check_outputs([options.model], paths)
    check_export_file(options.out)
    model = load_on_ids(options.model)
    export_embedding(model.ids_, model.embedding_, options.out, options.format)
    say(
        "Wrote {:,} vectors of {} dimensions to ".format(*model.embedding_.shape)
        + " and ".join(map(str, paths))
    )

"""`el-keras audit`."""

from argparse import Namespace

from el_keras.commands.advice import cells, load_tuned, text_column
from el_keras.commands.inputs import say
from el_keras.commands.outputs import check_outputs
from el_keras.io.exports import check_table, write_table


def run(options: Namespace) -> None:
    check_outputs([options.model], [options.out])
    check_table(options.out)
    model = load_tuned(options.model)
    found = model.audit()
    columns = {name: cells(found[name]) for name in ("label", "suggested", "doubt")}
    write_table(options.out, {"id": found["id"], **columns, **text_column(found, model)})
    say(f"Wrote {len(found):,} labels to {options.out}, the most doubtful first")

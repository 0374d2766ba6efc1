"""`el-keras audit`."""

from argparse import Namespace
from typing import Any

from el_keras.commands.advice import cells, load_tuned, text_column
from el_keras.commands.inputs import say
from el_keras.commands.outputs import check_outputs, check_table_file
from el_keras.io.exports import check_table, write_table


def run(options: Namespace) -> None:
    check_outputs([options.model], [options.out])
    check_table(options.out)
    model = load_tuned(options.model)
    found = model.audit()
    columns = {name: cells(found[name]) for name in ("label", "suggested", "doubt")}
    given = set(zip(map(str, found["id"]), map(_cell, columns["label"]), strict=True))

    def is_untouched(old: dict[str, Any]) -> bool:
        """An earlier audit may be replaced if it has no label that the model lacks."""
        if old.keys() - {"text"} != {"id", *columns}:
            return False
        return given >= set(zip(old["id"](), map(_cell, old["label"]()), strict=True))

    check_table_file(options.out, is_untouched)
    texts = text_column(found, model._model.sources, model._model.batch.tables)
    write_table(options.out, {"id": found["id"], **columns, **texts})
    say(f"Wrote {len(found):,} labels to {options.out}, the most doubtful first")


def _cell(label: Any) -> str:
    """A file rounds a value, and may write a whole number in two ways."""
    try:
        return f"{float(label):.5g}"
    except (TypeError, ValueError):
        return str(label)

import json
from pathlib import Path

import numpy as np
import pytest

import el_keras as el

HERE = Path(__file__).parent / "v4"


@pytest.mark.filterwarnings("ignore:The model does no better")
@pytest.mark.parametrize("name", ["tables", "timed_tables"])
def test_a_model_of_related_tables_predicts_as_it_did(name, tmp_path):
    expected, model = json.loads((HERE / "tables.json").read_text())[name], el.load(HERE / f"{name}.elk")
    el.save(model, tmp_path / "again.elk")
    for each in (model, el.load(tmp_path / "again.elk")):
        assert str(each.graph_or_losses) == expected["summary"]
        np.testing.assert_allclose(each.decision_function(each.ids_[-4:]), expected["scores"], atol=1e-4)
        # This takes the stored parts, and not only the stored scores.
        assert "(approximation)" not in set(each.explain(each.ids_[-1]).sources["source"])

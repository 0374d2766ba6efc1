import json
from pathlib import Path

import numpy as np
import pandas as pd

import el_keras as el

HERE = Path(__file__).parent / "v4"


def test_an_updated_and_extended_model_predicts_as_it_did_and_is_updated_again():
    """Its item 47 has no links, 34 has new values, and "p" and "q" came in a batch."""
    expected, model = json.loads((HERE / "daily.json").read_text()), el.load(HERE / "daily.elk")
    np.testing.assert_allclose(model.decision_function(expected["ids"]), expected["scores"], atol=1e-4)
    assert model.predict_set(expected["ids"]) == expected["sets"]
    assert "(approximation)" not in set(model.explain("p").sources["source"])
    later = model.update(X=["q"], y=[0])
    # Columns no longer have parts of their own. The others keep their proportions.
    kept = model.shares_.drop(["attributes: size alone", "attributes: town alone"])
    pd.testing.assert_series_equal(later.shares_, kept / kept.sum())
    assert len(later.audit()) == 27

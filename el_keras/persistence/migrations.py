"""Turns the content of a model file of one version into that of the next."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.losses import Mixture
from el_keras.persistence.schema import Content
from el_keras.persistence.version_4 import from_version_4
from el_keras.priors.kernels import Linear
from el_keras.priors.mixture import PriorSum
from el_keras.priors.terms import Terms
from el_keras.priors.texts import Words
from el_keras.sources.texts import Texts


def _from_version_1(content: Content) -> Content:
    """A text model had no tilt: all places in a text counted alike."""
    if content["estimator"] != "TextEmbeddingClassifier":
        return content
    parameters, attributes = {"tilt": 0.0} | content["parameters"], {"tilt_": 0.0} | content["attributes"]
    return content | {"parameters": parameters, "attributes": attributes}


def _from_version_2(content: Content) -> Content:
    """`loss_` was left out where it was the parameter `loss`, since no loss could be shared.

    A tuned model had no shares: its U was one loss, or a mixture of two.
    """
    if "graph_or_losses" in content["parameters"]:
        loss = content["attributes"]["loss_"]
        terms = loss.terms if isinstance(loss, Mixture) else [(1.0, loss)]
        weights = pd.Series([weight for weight, _ in terms], [repr(part) for _, part in terms], name="share")
        return content | {"attributes": {"shares_": weights / weights.sum()} | content["attributes"]}
    if "loss" not in content["parameters"]:
        return content
    return content | {"attributes": {"loss_": content["parameters"]["loss"]} | content["attributes"]}


def _from_version_3(content: Content) -> Content:
    """The dual gave the embedding, not the scores. Every held-out sample judged the model, and the score had
    a standard error in place of a range."""
    content, fitted, held_out = dict(content), content.get("fitted", {}), content.get("held_out")
    if fitted.get("dual") is not None:
        dual = sparse.csr_array(fitted["dual"] @ sparse.diags_array(fitted["head"][0].diagonal()))
        content["fitted"] = fitted | {"dual": dual}
    reach = np.nan
    if held_out is not None:
        content["held_out"] = held_out = held_out | {"judged": np.ones(len(held_out["positions"]), bool)}
        reach = 1.645 * held_out.pop("error")
    if (score := content["attributes"].get("best_score_")) is not None:
        content["attributes"] = {"score_interval_": (score - reach, score + reach)} | content["attributes"]
    return _with_texts_as_source(content) if content["estimator"] == "TextEmbeddingClassifier" else content


def _with_texts_as_source(content: Content) -> Content:
    """A text model held its texts and the factors of the terms' covariances, and not their priors."""
    corpus, attributes = content.pop("corpus", None), content["attributes"]
    if content.pop("texts", None) is None or corpus is None:
        return content
    source = Texts.unchecked(np.array(corpus["texts"], dtype=object)[:, None], text=[0])
    vocabulary, wholes = attributes["ids_"], getattr(content.get("of_wholes"), "terms", [])
    words = Words(source, source.item_set, 0, content["pairs"], attributes["tilt_"], vocabulary)
    terms = []
    for each in corpus["factors"]:
        placement = sparse.eye_array(len(vocabulary), each["factor"].shape[0], format="csr")
        terms.append((each["weight"], Linear(Terms(words, placement, each["factor"]))))
    return content | {
        "source": source,
        "names": corpus["items"],
        "prior": PriorSum([*terms, *wholes]),
        "titles": [each["title"] for each in corpus["factors"]] + content["titles"],
    }


MIGRATIONS = {1: _from_version_1, 2: _from_version_2, 3: _from_version_3, 4: from_version_4}

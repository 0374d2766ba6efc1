"""SetFit (Tunstall and others 2022). Needs the extra `setfit`."""

import contextlib
import io
import math
import tempfile

import torch
from setfit import SetFitModel, Trainer, TrainingArguments

from el_keras.evaluation.comparison import Outcome, Resources
from el_keras.evaluation.graph_methods import all_classes
from el_keras.evaluation.protocol import Known

from .texts import ENCODER, REVISION, SETFIT_STEPS, texts_of

_ROUNDS, _BATCH = 20, 16  # a round pairs each text with one of its class and one of another


def setfit(resources: Resources, known: Known) -> Outcome:
    """Train the encoder on pairs of labelled texts, then a logistic head on its vectors."""
    torch.set_num_threads(1)
    texts, codes = texts_of(resources), known.both.codes.tolist()
    labelled = [texts[row] for row in known.both.rows]
    steps = min(SETFIT_STEPS, math.ceil(2 * _ROUNDS * len(labelled) / _BATCH))
    model = SetFitModel.from_pretrained(ENCODER, revision=REVISION, device="cpu")
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        arguments = TrainingArguments(
            folder,
            batch_size=_BATCH,
            num_iterations=_ROUNDS,
            max_steps=steps,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        trainer = Trainer(model, arguments)
        trainer.train_embeddings(labelled, codes)
        trainer.train_classifier(labelled, codes)
    scores = model.model_head.decision_function(model.encode(texts, show_progress_bar=False))
    return all_classes(scores, model.model_head.classes_, known.both), {"setting": f"steps={steps}"}

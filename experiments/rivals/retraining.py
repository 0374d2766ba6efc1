"""One training of a rival at a setting that is known already, for measuring its speed."""

import numpy as np

from el_keras.evaluation.comparison import Outcome, timed
from el_keras.evaluation.protocol import Known
from el_keras.evaluation.search import Setting, Training, Trial, as_outputs, refit


def retrained(known: Known, training: Training, described: Setting) -> Outcome:
    """The refit alone, at a setting and a number of checkpoints as `tuned` describes them."""
    setting = {name: value for name, value in described.items() if name != "checkpoints"}
    trial = Trial(setting, described["checkpoints"] - 1, np.zeros(0), (), np.nan)
    scores, seconds = timed(refit, known, training, trial)
    return as_outputs(known.both, scores), {"training_seconds": round(seconds, 3)}

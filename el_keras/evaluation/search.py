"""Tunes a rival that is costly to train: early stopping, a coordinate search, and a refit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import log_softmax

from el_keras.data.labels import BINARY, REGRESSION, Labels
from el_keras.evaluation.comparison import Outcome, describe, joined, timed
from el_keras.evaluation.protocol import Known, score, standard_error

Setting = dict[str, Any]
Model = Callable[[Any], np.ndarray]  # from an index of items to a logit for each class, or to their values
Training = Callable[..., Iterator[Model]]  # from the samples and a setting to the model at each checkpoint

FEW_LABELS, FOLDS = 300, 3  # with fewer labels, one validation part is too small to choose on
PATIENCE = 5  # checkpoints without a gain
LONGER = 4  # the winner is trained once more with so many times the patience, to pass a plateau
TOLERANCE = 0.002  # a smaller relative fall of the loss is no gain
_SHARPENINGS = np.geomspace(1 / 8, 8, 25)


@dataclass(frozen=True)
class Trial:
    """A setting at its best checkpoint."""

    setting: Setting
    checkpoint: int
    losses: np.ndarray  # of each held-out sample
    models: Sequence[Model]  # one a fold
    error: float

    def beats(self, other: Trial) -> bool:
        """A gain within half a standard error may well be noise, and would cost a longer search."""
        gains = other.losses - self.losses
        return bool(gains.mean() > standard_error(gains) / 2)


def folds_of(known: Known) -> list[tuple[Labels, Labels]]:
    return known.folds(FOLDS if len(known.both.rows) < FEW_LABELS else 1)


def attempt(known: Known, training: Training, setting: Setting, patience: int = PATIENCE) -> Trial:
    """Train on all folds in step, until the held-out loss has stopped falling."""
    pairs, best = folds_of(known), None
    held = joined([part for _, part in pairs])
    for checkpoint, models in enumerate(zip(*(training(part, **setting) for part, _ in pairs), strict=True)):
        scores = np.vstack([model(part.rows) for model, (_, part) in zip(models, pairs, strict=True)])
        losses = _losses(held, scores)
        if best is None or losses.mean() < (1 - TOLERANCE) * best[1].mean():
            best = checkpoint, losses, models, scores
        elif checkpoint - best[0] >= patience:
            break
    assert best is not None
    everywhere = np.zeros((held.rows.max() + 1, scores.shape[1]))
    everywhere[held.rows] = best[3]
    return Trial(setting, *best[:3], score(held, as_outputs(held, everywhere), known.metric)["error"])


def _losses(held: Labels, scores: np.ndarray) -> np.ndarray:
    """Squared errors, or log losses at the best temperature: a steadier guide than a count."""
    scores = np.nan_to_num(scores.astype(np.float64))
    if held.kind == REGRESSION:
        return ((scores - held.targets) ** 2).sum(axis=1)
    logs = log_softmax(_SHARPENINGS[:, None, None] * scores, axis=2)[:, np.arange(len(scores)), held.codes]
    return -logs[logs.mean(axis=1).argmax()]


def as_outputs(samples: Labels, scores: np.ndarray) -> np.ndarray:
    return scores[:, 1:] - scores[:, :1] if samples.kind == BINARY else scores


def search(
    known: Known,
    training: Training,
    starts: Sequence[Setting],
    ladders: Mapping[str, Sequence[Any]],
    patience: int = PATIENCE,
) -> Trial:
    """From the best start, follow each ladder in turn, upwards or else downwards, for as long as it gains."""
    run = partial(attempt, known, training, patience=patience)
    best = min(map(run, starts), key=lambda trial: trial.losses.mean())
    for name, ladder in ladders.items():
        first = ladder.index(best.setting[name])
        for rungs in (ladder[first + 1 :], ladder[:first][::-1]):
            for value in rungs:
                trial = run({**best.setting, name: value})
                if not trial.beats(best):
                    break
                best = trial
            if best.setting[name] != ladder[first]:
                break
    return best


def refit(known: Known, training: Training, trial: Trial) -> np.ndarray:
    """The scores of all items, after as long a training on all known labels."""
    return next(islice(training(known.both, **trial.setting), trial.checkpoint, None))(slice(None))


def tuned(
    known: Known,
    training: Training,
    starts: Sequence[Setting],
    ladders: Mapping[str, Sequence[Any]],
    patience: int = PATIENCE,
    plateaus: bool = False,
) -> Outcome:
    """A method's whole work. `plateaus` says that the held-out loss may rest for long and then fall again."""
    best = search(known, training, starts, ladders, patience)
    if plateaus:
        best = attempt(known, training, best.setting, LONGER * patience)
    scores, seconds = timed(refit, known, training, best)
    return as_outputs(known.both, scores), {
        "setting": describe({**best.setting, "checkpoints": best.checkpoint + 1}),
        "at_end": " ".join(at_end(best.setting, ladders)),
        "validation_error": best.error,
        "training_seconds": round(seconds, 3),
    }


def at_end(setting: Setting, ladders: Mapping[str, Sequence[Any]]) -> list[str]:
    """The numeric ladders that a better setting may lie beyond. An end at 0 or 1 is a natural bound."""
    return [
        name
        for name, ladder in ladders.items()
        if not isinstance(ladder[0], str) and setting[name] in {ladder[0], ladder[-1]} - {0, 1}
    ]

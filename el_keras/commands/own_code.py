"""The user's own priors on the command line. Only a flag causes an import, never a model file."""

from pkgutil import resolve_name
from typing import Any

from el_keras.losses import EmbeddingLoss
from el_keras.priors.base import Prior


def imported(name: str) -> Any:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"Cannot import {name!r} ({error}). Name a module that is installed or on PYTHONPATH."
        ) from None


def own_prior(name: str, ids: list[str]) -> Any:
    build = imported(name)
    prior = build(ids) if callable(build) else None
    if not isinstance(prior, Prior | EmbeddingLoss):
        raise ValueError(
            f"--prior {name} must be MODULE:FUNCTION, a function of the ids that returns a Prior."
        )
    return prior

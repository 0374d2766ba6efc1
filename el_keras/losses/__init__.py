"""The embedding losses U, one a file."""

from el_keras.losses.base import EmbeddingLoss
from el_keras.losses.context import Context
from el_keras.losses.laplacian import Laplacian
from el_keras.losses.lle import LLE
from el_keras.losses.mixture import Mixture
from el_keras.losses.multiword import MultiWord
from el_keras.losses.ordinal import Ordinal
from el_keras.losses.quadratic import QuadraticLoss
from el_keras.losses.transfer import Transfer

__all__ = [
    "LLE",
    "Context",
    "EmbeddingLoss",
    "Laplacian",
    "Mixture",
    "MultiWord",
    "Ordinal",
    "QuadraticLoss",
    "Transfer",
]

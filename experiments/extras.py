"""Rivals that need libraries beyond el_keras's own."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version

from el_keras import _checks
from el_keras.evaluation.comparison import Method, Outcome, Resources
from el_keras.evaluation.protocol import Known


@dataclass(frozen=True)
class FromExtra:
    """A method in a module that needs an extra. It is imported only to be run, before the clock starts."""

    module: str
    function: str
    extra: str
    libraries: tuple[str, ...]

    def load(self) -> Method:
        for library in self.libraries:
            _checks.optional(library, self.extra)
        return getattr(import_module(self.module), self.function)

    def versions(self) -> dict[str, str]:
        try:
            return {library: version(library) for library in self.libraries}
        except PackageNotFoundError:
            self.load()  # names the extra
            raise

    def __call__(self, resources: Resources, known: Known) -> Outcome:
        return self.load()(resources, known)

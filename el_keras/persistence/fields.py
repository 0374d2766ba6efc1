"""The terms in which a stored format is written down: fields with a type, and a shape in named sizes.

The first field that names a size fixes it, and all later ones must agree.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np

Sizes = dict[str, int]
_REQUIRED = object()


@dataclass(frozen=True, kw_only=True)
class Field:
    """Any value at all. The subclasses ask for more."""

    attribute: str | None = None
    nullable: bool = False
    default: Any = _REQUIRED
    rules: tuple[tuple[str, Callable[[Any], Any]], ...] = ()

    def kept_as(self, attribute: str) -> Self:
        """For a field whose name in the code is not its name in the file."""
        return replace(self, attribute=attribute)

    def or_none(self) -> Self:
        return replace(self, nullable=True)

    def if_absent(self, default: Any) -> Self:
        """For a field that earlier files lack."""
        return replace(self, default=default, nullable=self.nullable or default is None)

    def must(self, demand: str, holds: Callable[[Any], Any]) -> Self:
        """Adds a rule. `demand` completes the sentence "The field must ..."."""
        return replace(self, rules=(*self.rules, (demand, holds)))

    def check(self, value: Any, where: str, sizes: Sizes) -> None:
        if value is None and self.nullable:
            return
        self._check(value, where, sizes)
        for demand, holds in self.rules:
            _require(holds(value), where, demand)

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        pass

    def stored(self, value: Any) -> Any:
        """The plain form of the code's value."""
        return value

    def restored(self, value: Any) -> Any:
        """The code's form of a plain value that has been checked."""
        return value


@dataclass(frozen=True)
class Value(Field):
    """An instance of `kind`. `size` names what `count` gives for it."""

    kind: Any
    size: str | None = None
    count: Callable[[Any], int] = len

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        if not isinstance(value, self.kind):
            name = getattr(self.kind, "__name__", self.kind)
            raise ValueError(f"{where} must be of type {name}, not {type(value).__name__}")
        if self.size:
            _agree(self.size, self.count(value), where, sizes)


@dataclass(frozen=True)
class Array(Field):
    """`kinds` holds NumPy's letters for the dtypes allowed, and `shape` the sizes' names, between spaces.

    With `indexes`, the entries are positions among that size.
    """

    kinds: str
    shape: str
    indexes: str | None = None
    finite: bool = True

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        names = self.shape.split()
        _require(
            isinstance(value, np.ndarray) and value.dtype.kind in self.kinds and value.ndim == len(names),
            where,
            f"be an array of dtype kind {self.kinds!r} and shape ({', '.join(names)})",
        )
        for name, length in zip(names, value.shape, strict=True):
            _agree(name, length, where, sizes)
        if self.finite and value.dtype.kind == "f":
            _require(np.isfinite(value).all(), where, "be finite")
        if self.indexes and value.size:
            limit = sizes[self.indexes]
            _require(value.min() >= 0 and value.max() < limit, where, f"lie between 0 and {limit - 1}")


@dataclass(frozen=True)
class Each(Field):
    """A list whose entries all suit one field. `size` names its length."""

    entry: Field
    size: str | None = None

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        Value(list, self.size).check(value, where, sizes)
        for entry in value:
            self.entry.check(entry, f"an entry of {where}", sizes)

    def stored(self, value: Any) -> Any:
        return None if value is None else [self.entry.stored(entry) for entry in value]

    def restored(self, value: Any) -> Any:
        return None if value is None else [self.entry.restored(entry) for entry in value]


@dataclass(frozen=True)
class ByName(Field):
    """A dict from texts to entries that all suit one field."""

    entry: Field

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        Value(dict).check(value, where, sizes)
        Each(Pair(TEXT, self.entry)).check(list(value.items()), where, sizes)

    def stored(self, value: Any) -> Any:
        return {name: self.entry.stored(entry) for name, entry in value.items()}

    def restored(self, value: Any) -> Any:
        return {name: self.entry.restored(entry) for name, entry in value.items()}


@dataclass(frozen=True)
class Pair(Field):
    first: Field
    second: Field

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        _require(isinstance(value, tuple | list) and len(value) == 2, where, "be a pair")
        self.first.check(value[0], where, sizes)
        self.second.check(value[1], where, sizes)

    def stored(self, value: Any) -> Any:
        return self.first.stored(value[0]), self.second.stored(value[1])

    def restored(self, value: Any) -> Any:
        return self.first.restored(value[0]), self.second.restored(value[1])


class Keyed(Each):
    """A dict whose keys need a field of their own. The file has its pairs."""

    def stored(self, value: Any) -> Any:
        return None if value is None else super().stored(value.items())

    def restored(self, value: Any) -> Any:
        return None if value is None else dict(super().restored(value))


@dataclass(frozen=True)
class ArrayOr(Field):
    """An array, or else some other value."""

    array: Array
    other: Field

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        (self.array if isinstance(value, np.ndarray) else self.other).check(value, where, sizes)


@dataclass(frozen=True)
class Layers(Field):
    """A network's kernels and biases in turn, which lead from one named size to another."""

    inputs: str
    outputs: str

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        _require(isinstance(value, list) and value and len(value) % 2 == 0, where, "hold kernels and biases")
        widths = [self.inputs, *(f"{where}.units{n}" for n in range(1, len(value) // 2)), self.outputs]
        for layer, (kernel, bias) in enumerate(zip(value[::2], value[1::2], strict=True)):
            Array("f", " ".join(widths[layer : layer + 2])).check(kernel, f"a kernel of {where}", sizes)
            Array("f", widths[layer + 1]).check(bias, f"a bias of {where}", sizes)


@dataclass(frozen=True)
class Section(Field):
    """Named fields, checked in their order. The code holds them in a dict, or as a `kind`'s attributes."""

    fields: Mapping[str, Field] = field(default_factory=dict)
    kind: Callable[..., Any] = dict

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        Value(dict).check(value, where, sizes)
        unknown = value.keys() - self.fields.keys()
        _require(not unknown, where, f"not have the fields {sorted(map(str, unknown))}")
        for name, part in self.fields.items():
            if name in value:
                part.check(value[name], f"{where}.{name}", sizes)
            else:
                _require(part.default is not _REQUIRED, where, f"have the field {name!r}")

    def stored(self, value: Any) -> Any:
        if value is None:
            return None
        names = {part.attribute or name: name for name, part in self.fields.items()}
        held = value if isinstance(value, dict) else {name: getattr(value, name) for name in names}
        renamed = {names.get(name, name): each for name, each in held.items()}
        return {name: self.fields.get(name, ANY).stored(each) for name, each in renamed.items()}

    def restored(self, value: Any) -> Any:
        if value is None:
            return None
        held = {}
        for name, part in self.fields.items():
            held[part.attribute or name] = part.restored(value.get(name, part.default))
        return self.kind(**held)


@dataclass(frozen=True)
class Apart(Section):
    """A section whose sizes are its own, but for the `shared` ones, so that several may differ in them."""

    shared: tuple[str, ...] = ()

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        super()._check(value, where, {name: sizes[name] for name in self.shared})


@dataclass(frozen=True)
class OneOf(Field):
    """A value of one of several classes. The file has its stored name and its section."""

    sections: Mapping[str, Section]

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        Pair(one_of(*self.sections), ANY).check(value, where, sizes)
        self.sections[value[0]].check(value[1], f"{where}.{value[0]}", sizes)

    def stored(self, value: Any) -> Any:
        name = next(name for name, section in self.sections.items() if section.kind is type(value))
        return name, self.sections[name].stored(value)

    def restored(self, value: Any) -> Any:
        return self.sections[value[0]].restored(value[1])


@dataclass(frozen=True)
class Shaped(Field):
    """A sparse matrix that suits a field, with the names of its two sizes between a space."""

    matrix: Field
    shape: str

    def _check(self, value: Any, where: str, sizes: Sizes) -> None:
        self.matrix.check(value, where, sizes)
        for name, length in zip(self.shape.split(), value.shape, strict=True):
            _agree(name, length, where, sizes)


def one_of(*options: str) -> Field:
    return TEXT.must(f"be one of {', '.join(options)}", lambda value: value in options)


def _require(holds: Any, where: str, demand: str) -> None:
    if not holds:
        raise ValueError(f"{where} must {demand}")


def _agree(name: str, length: int, where: str, sizes: Sizes) -> None:
    if sizes.setdefault(name, length) != length:
        raise ValueError(f"{where} has {length} for the size {name!r}, which is {sizes[name]} elsewhere")


ANY = Field()
TEXT = Value(str)
FLAG = Value(bool)
WHOLE = Value(int | np.integer)
MEASURE = Value(Real)  # NaN where nothing was measured
NUMBER = MEASURE.must("be finite", lambda value: abs(value) < np.inf)
POSITIVE = NUMBER.must("be above 0", lambda value: value > 0)

"""What the objects of other libraries have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from typednn._rules.op import Rule, bind, run_rule
from typednn._rules.sizes import UNKNOWN
from typednn._rules.structs import dataclass
from typednn._rules.values import BOOL, FLOAT64, INT64, DeviceValue, DTypeValue

# From positional and keyword arguments, the result.
Function: TypeAlias = Callable[[Sequence[object], Mapping[str, object]], object]


def function(signature: str, rule: Rule) -> Function:
    """A library's function, whose result is unknown where the arguments do not suit the signature or the rule."""

    def call(positional: Sequence[object], keywords: Mapping[str, object]) -> object:
        arguments = bind(signature, positional, keywords)
        result = None if arguments is None else run_rule(rule, arguments)
        return UNKNOWN if result is None else result

    return call


class LibraryValue:
    """An array, a distribution, a transform or the like. It never changes."""

    def methods(self) -> Mapping[str, Function]:
        """Operators included. Each takes the object as its first argument."""
        return {}

    def attribute(self, name: str) -> object:
        return UNKNOWN

    def has_method(self, name: str) -> bool:
        return name in self.methods()

    def call(self, method: str, positional: Sequence[object], keywords: Mapping[str, object]) -> object:
        rule = self.methods().get(method)
        return rule([self, *positional], keywords) if rule else UNKNOWN

    def shared(self, other: object) -> object:
        """What is true of both."""
        return self if self == other else UNKNOWN

    def is_a(self, class_name: str) -> bool | None:
        return False if class_name == "torch.Tensor" else None


@dataclass(frozen=True)
class PythonType:
    """`float`, `int` or `bool`, given as an element type."""

    name: str

    @property
    def dtype(self) -> DTypeValue:
        return {"float": FLOAT64, "int": INT64, "bool": BOOL}[self.name]


@dataclass(frozen=True)
class Generator(LibraryValue):
    """A `torch.Generator`."""

    device: DeviceValue | None

    def methods(self) -> Mapping[str, Function]:
        return {"manual_seed": lambda positional, keywords: self}

    def attribute(self, name: str) -> object:
        return self.device or UNKNOWN if name == "device" else UNKNOWN

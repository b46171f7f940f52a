"""einops and `torch.distributions`, typed by their rules. A distribution keeps its arguments as notes."""

from functools import partial
from typing import Final

from mypy.nodes import TypeInfo
from mypy.types import Instance, Type, get_proper_type

from typednn._rules import libraries
from typednn._rules.libraries.objects import Generator
from typednn._rules.op import ANY_KEYWORD
from typednn._rules.values import Run, TensorValue
from typednn.mypy._features import stock
from typednn.mypy._features.devices import default_device
from typednn.mypy._site import Call, Hook
from typednn.mypy._types import names, notes, write
from typednn.mypy._types.widening import forgotten

_DISTRIBUTIONS: Final = "torch.distributions."
_METHODS: Final = ("sample", "rsample", "log_prob", "entropy")


def function_hook(fullname: str) -> Hook | None:
    if fullname == names.GENERATOR:
        return _generator
    is_known = fullname.startswith(("einops.einops.", _DISTRIBUTIONS)) and libraries.knows(fullname)
    return partial(_call, fullname) if is_known else None


def method_hook(info: TypeInfo, method: str) -> Hook | None:
    if info.fullname == names.GENERATOR and method == "manual_seed":
        return lambda call: call.owner
    return _method if method in _METHODS and info.fullname.startswith(_DISTRIBUTIONS) else None


def _generator(call: Call) -> Type:
    made = get_proper_type(call.default)
    found = libraries.call("torch.Generator", *call.values()) if call.is_active else None
    if not isinstance(found, Generator) or not isinstance(made, Instance):
        return made
    return notes.replaced(made, {notes.PLACE: write.tensor_type(TensorValue(found.device))})


def _values(call: Call) -> tuple[list[object], dict[str, object]]:
    return call.values(lambda argument: _distribution(argument.type) or call.value(argument))


def _call(fullname: str, call: Call) -> Type:
    if not call.is_active:
        return forgotten(call.default)
    result = call.attempt(lambda: libraries.call(fullname, *_values(call), default_device(call)))
    if isinstance(result, TensorValue):
        return write.tensor_type(result)
    if not isinstance(result, libraries.LibraryValue):
        return forgotten(call.default)
    positional, keywords = _values(call)
    if ANY_KEYWORD in keywords or any(isinstance(value, (Run, libraries.LibraryValue)) for value in positional):
        return call.default
    found = {notes.SETTING + name: stock.as_note(value) for name, value in keywords.items()}
    return stock.noted(call, {**found, notes.PARTS: stock.as_note(tuple(positional))})


def _distribution(typ: Type) -> libraries.LibraryValue | None:
    fullname, positional = names.class_name(typ), stock.from_note(notes.of(typ).get(notes.PARTS, names.ANY))
    if not fullname.startswith(_DISTRIBUTIONS) or not isinstance(positional, tuple):
        return None
    made = libraries.call(fullname, positional, stock.settings_of(typ))
    return made if isinstance(made, libraries.LibraryValue) else None


def _method(call: Call) -> Type:
    def compute() -> object:
        distribution = _distribution(call.owner)
        return distribution and distribution.call(call.method, *call.values())

    result = call.attempt(compute) if call.is_active else None
    return write.tensor_type(result) if isinstance(result, TensorValue) else call.default

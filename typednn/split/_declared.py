"""Compares the type that one party declares for a batch or a private module with what the other has."""

from dataclasses import replace
from typing import Any, get_args, get_origin

import torch

from typednn import ShapeError
from typednn._checked.matchers import bindings
from typednn._types.annotations import paired
from typednn._types.hint_parts import TensorParts, values_of
from typednn._types.hints import parts_of
from typednn._types.matching import matcher_of, misfit
from typednn._types.on_device import without_alias
from typednn.split._arguments import class_name
from typednn.split._errors import PeerError
from typednn.split._values import shown


def require_declared(what: str, hint: object, outline: torch.Tensor | None) -> None:
    if hint is None or hint is torch.Tensor:
        return
    parts = parts_of(without_alias(hint))
    if not isinstance(parts, TensorParts):
        raise TypeError(f"{what} need a tensor type such as Float[Remote, Any, Literal[784]], got {hint!r}")
    if outline is None:
        raise PeerError(f"{what} do not exist: the owner gave none")
    if parts.shape and values_of(parts.shape[0]) is not None:
        raise ShapeError(f"{what} come in batches of any size; write Any for the first axis")
    if error := misfit(matcher_of(replace(parts, device=Any)), outline, "that"):
        raise (error.kind or TypeError)(f"{what} are {shown(outline.dtype, outline.shape)} on the peer: {error}")


def declared_module(hint: Any) -> dict[str, Any] | None:
    """A module's type as its class, the sizes that it states by position, and the types of its parts in order."""
    hint = without_alias(hint)
    if hint is None or hint is Any:
        return None
    kind = get_origin(hint) or hint
    if not _is_module_class(kind):
        raise TypeError(f"a private module needs a module's type, such as Front[Remote], got {hint!r}")
    arguments = list(paired(kind, get_args(hint)).values())
    sizes = [values[0] if (values := values_of(argument)) and len(values) == 1 else None for argument in arguments]
    parts = [part for argument in arguments if get_origin(argument) is tuple for part in get_args(argument)]
    is_listed = parts and all(_is_module_class(get_origin(part) or part) or part is Any for part in parts)
    return {
        "class": class_name(kind),
        "sizes": sizes,
        "parts": list(map(declared_module, parts)) if is_listed else None,
    }


def _is_module_class(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, torch.nn.Module)


def require_module_fits(name: str, declared: dict[str, Any] | None, module: torch.nn.Module) -> None:
    if declared is None:
        return
    kind = next((base for base in type(module).__mro__ if class_name(base) == declared["class"]), None)
    if kind is None:
        raise PeerError(f"the private module {name!r} is a {class_name(type(module))}, not a {declared['class']}")
    found = bindings(module, kind, name)
    for parameter, size in zip(getattr(kind, "__parameters__", ()), declared["sizes"], strict=False):
        if size is not None and parameter in found and found[parameter][0] != size:
            raise ShapeError(
                f"the private module {name!r} has {parameter.__name__} = {found[parameter][0]}, not {size}"
            )
    if declared["parts"] is not None:
        if len(module._modules) != len(declared["parts"]):
            raise PeerError(
                f"the private module {name!r} has {len(module._modules)} parts, not {len(declared['parts'])}"
            )
        for (member, part), declared_part in zip(module._modules.items(), declared["parts"], strict=True):
            if part is not None:
                require_module_fits(f"{name}.{member}", declared_part, part)

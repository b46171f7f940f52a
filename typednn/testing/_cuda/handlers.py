"""torch takes the disguise off to serve a call, and may then call the program back. This puts it on again there."""

import functools
import pkgutil
from collections.abc import Callable
from typing import Any

import torch

from typednn import _torch_private as private
from typednn.testing._cuda import disguise
from typednn.testing._names import as_shown
from typednn.testing._patching import once_imported, wrap

Call = Callable[..., Any]

# torch's tracers stay behind the disguise, since autograd takes a tensor that says "cuda" to C++ at its word.
_BEHIND = ("torch._", "torch.fx.", "torch.export.", "typednn.")


def install() -> None:
    for base in (torch.Tensor, private.TorchDispatchMode):
        _disguise_family(base)
        _disguise_later_subclasses(base)
    wrap(private.RUN_HIGHER_ORDER_OP, disguise.as_program)
    once_imported(private.DTENSOR_DISPATCH[0], _disguise_dtensor)


def _disguise_family(base: Any) -> None:
    for cls in base.__subclasses__():
        _disguise(cls)
        _disguise_family(cls)


def _disguise_later_subclasses(base: Any) -> None:
    own = vars(base).get("__init_subclass__")

    def on_subclass(cls: type, /, **options: Any) -> None:
        _disguise(cls)
        (own.__get__(None, cls) if own else super(base, cls).__init_subclass__)(**options)

    base.__init_subclass__ = classmethod(on_subclass)


def _disguise(cls: Any) -> None:
    given = vars(cls).get("__torch_dispatch__")
    handler: Any = getattr(given, "__func__", given)
    if hasattr(handler, "__code__") and not cls.__module__.startswith(_BEHIND):
        disguised = _disguised(handler)
        cls.__torch_dispatch__ = disguised if handler is given else type(given)(disguised)


def _disguised(handler: Call) -> Call:
    @functools.wraps(handler)
    def handle(*args: Any, **options: Any) -> Any:
        if args and isinstance(args[-1], dict) and isinstance(args[-1].get("device"), torch.device):
            args = (*args[:-1], args[-1] | {"device": as_shown(args[-1]["device"])})
        with disguise.worn():
            return handler(*args, **options)

    return handle


def _disguise_dtensor() -> None:
    """Its ops are dispatched in C++, which calls these in place of `__torch_dispatch__`."""
    module, dispatcher = private.DTENSOR_DISPATCH
    for name in vars(pkgutil.resolve_name(f"{module}.{dispatcher}")):
        if "dispatch" in name:
            wrap(f"{module}.{dispatcher}.{name}", disguise.as_program)

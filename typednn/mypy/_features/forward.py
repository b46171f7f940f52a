"""Finds a module's `forward`."""

from __future__ import annotations

from mypy.types import CallableType, Instance, ProperType, Type, get_proper_type

from typednn.mypy import _internals as internals
from typednn.mypy._site import Site


def forward_of(site: Site, module: Type) -> ProperType:
    checker, proper = site.checker, get_proper_type(module)
    if isinstance(proper, Instance):
        internals.depend_on(checker, f"{proper.type.fullname}.forward")
    # Between two functions, the daemon may have changed the class.
    found, key = site.index.cache[forward_of], (internals.function_run(checker), proper)
    if not isinstance(forward := found.get(key), CallableType):
        forward = found[key] = get_proper_type(internals.member_type(checker, module, "forward", site.node))
    return forward

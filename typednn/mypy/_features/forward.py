"""Finds a module's `forward`."""

from __future__ import annotations

from mypy.server.trigger import make_trigger
from mypy.types import CallableType, Instance, ProperType, Type, get_proper_type

from typednn.mypy._flow.source import Source
from typednn.mypy._site import Site


def _found(source: Source) -> dict[object, ProperType]:
    return {}


def forward_of(site: Site, module: Type) -> ProperType:
    checker, proper = site.checker, get_proper_type(module)
    if isinstance(proper, Instance) and checker.options.fine_grained_incremental:
        # The daemon must recheck this code when `forward` changes, though the code never names it.
        trigger = make_trigger(f"{proper.type.fullname}.forward")
        checker.tree.plugin_deps.setdefault(trigger, set()).add(checker.tscope.current_target())
    # Each function has a binder of its own. Between two, the daemon may have changed the class.
    found, key = site.source.derived(_found), (checker.binder, proper)
    if not isinstance(forward := found.get(key), CallableType):
        with checker.msg.filter_errors():
            member = checker.expr_checker.analyze_external_member_access("forward", module, site.node)
        forward = found[key] = get_proper_type(member)
    return forward

"""Finds a module's `forward`."""

from __future__ import annotations

from mypy.server.trigger import make_trigger
from mypy.types import Instance, ProperType, Type, get_proper_type

from typednn.mypy._site import Site


def forward_of(site: Site, module: Type) -> ProperType:
    checker, proper = site.checker, get_proper_type(module)
    if isinstance(proper, Instance) and checker.options.fine_grained_incremental:
        # The daemon must recheck this code when `forward` changes, though the code never names it.
        trigger = make_trigger(f"{proper.type.fullname}.forward")
        checker.tree.plugin_deps.setdefault(trigger, set()).add(checker.tscope.current_target())
    with checker.msg.filter_errors():
        return get_proper_type(checker.expr_checker.analyze_external_member_access("forward", module, site.node))

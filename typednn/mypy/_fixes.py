"""A fix is offered as code only if it can be pasted, which a quote with its details left out cannot."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Final

from mypy.checker import TypeChecker
from mypy.nodes import Context, Expression, MemberExpr, NameExpr
from mypy.server.subexpr import get_subexpressions

from typednn.mypy import _read as read
from typednn.mypy._expressions import source_text
from typednn.mypy._unify import module_device

_LEFT_OUT: Final = "..."
_DEVICE_OF: Final = re.compile(r"(?:.*\.to(?:_device)?\(|pass device=|pass )(?P<owner>.+)\.device(?:\)| to \S+)?")
_CONVERSION: Final = re.compile(r"pass .+(\.\w+\((?:[\w.\[\]]|\"[\w:]+\")*\))")


def pasteable(message: str, checker: TypeChecker, node: Context) -> str:
    problem, _, fix = message.rpartition("; ")
    if _LEFT_OUT not in fix or not fix.startswith("pass "):
        return message
    if (target := _DEVICE_OF.fullmatch(fix)) and _LEFT_OUT in target["owner"]:
        name = next(_names_on_device_of(target["owner"], checker, node), None)
        if name is None:
            return problem
        fix = fix[: target.start("owner")] + name + fix[target.end("owner") :]
    if _LEFT_OUT in fix and (conversion := _CONVERSION.fullmatch(fix)):
        fix = f"add {conversion[1]} to it"
    return problem if _LEFT_OUT in fix else f"{problem}; {fix}"


def _names_on_device_of(quote: str, checker: TypeChecker, node: Context) -> Iterator[str]:
    """The variables inside the quoted expression that are on the device that it is on."""

    def device(expr: Expression) -> object:
        typ = checker.lookup_type_or_none(expr)
        tensor = read.tensor_of(typ) if typ else None
        return tensor.device if tensor else typ and (module_device(typ) or read.device_of(typ))

    wholes = get_subexpressions(node) if isinstance(node, Expression) else []
    for whole in (expr for expr in wholes if source_text(expr).lstrip("~-+") == quote):
        for part in get_subexpressions(whole):
            typ = checker.lookup_type_or_none(part)
            placed = typ is not None and (read.tensor_of(typ) or module_device(typ))
            if placed and isinstance(part, NameExpr | MemberExpr) and device(part) == device(whole):
                if _LEFT_OUT not in source_text(part):
                    yield source_text(part)

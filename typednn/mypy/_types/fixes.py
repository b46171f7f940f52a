"""A fix is offered as code only if it can be pasted, which a quote with its details left out cannot."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Final

from mypy.checker import TypeChecker
from mypy.nodes import Context, Expression, MemberExpr, NameExpr
from mypy.server.subexpr import get_subexpressions

from typednn._rules.values import DeviceValue, parse_device
from typednn.mypy._expressions import source_text
from typednn.mypy._types import read
from typednn.mypy._types.names import ANY
from typednn.mypy._types.unify import module_device

_LEFT_OUT: Final = "..."
_TARGET: Final = re.compile(r"(?:pass device=|.*?\.to(?:_device)?\((?!\.)|pass )(?P<device>.+\.device)(?:\)| to \S+)?")
_CONVERSION: Final = re.compile(r'pass .+(\.\w+\((?:\w[\w.\[\]]*|"[\w:]+")?\))')


def pasteable(message: str, checker: TypeChecker, node: Context) -> str:
    problem, _, fix = message.rpartition("; ")
    if _LEFT_OUT not in fix or not fix.startswith("pass "):
        return message
    if (target := _TARGET.fullmatch(fix)) and _LEFT_OUT in target["device"]:
        spellings = _spellings(target["device"].removesuffix(".device"), checker, node)
        spelling = next((text for text in spellings if _LEFT_OUT not in text), None)
        if spelling is None:
            return problem
        fix = fix[: target.start("device")] + spelling + fix[target.end("device") :]
    if any(_LEFT_OUT in quote and quote in fix for quote in re.findall(r'"([^"]*)"', problem)):
        conversion = _CONVERSION.fullmatch(fix)
        return f"{problem}; add {conversion[1]} to it" if conversion else problem
    return f"{problem}; {fix}"


def _spellings(quote: str, checker: TypeChecker, node: Context) -> Iterator[str]:
    """Other ways to name the device of the quoted expression."""

    def home(expr: Expression) -> DeviceValue | None:
        typ = checker.lookup_type_or_none(expr) or ANY
        return tensor.device if (tensor := read.tensor_of(typ)) else module_device(typ)

    for whole in get_subexpressions(node) if isinstance(node, Expression) else []:
        if source_text(whole).lstrip("~-+") == quote and (device := home(whole)) is not None:
            for part in get_subexpressions(whole):
                if isinstance(part, NameExpr | MemberExpr) and home(part) == device:
                    yield f"{source_text(part)}.device"
                elif read.device_of(checker.lookup_type_or_none(part) or ANY) == device:
                    yield source_text(part)
            if device.origin is None and parse_device(str(device)):
                yield f'"{device}"'

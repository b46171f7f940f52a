"""A fix is offered as code only if it can be pasted, which a quote with its details left out cannot."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Final

from mypy.checker import TypeChecker
from mypy.nodes import Context, Expression, MemberExpr, NameExpr
from mypy.server.subexpr import get_subexpressions

from typednn._rules.fixes import Append, Move, Replace
from typednn._rules.values import Mismatch, parse_device
from typednn.mypy._expressions import source_text
from typednn.mypy._flow.lookup import type_of
from typednn.mypy._types import read
from typednn.mypy._types.unify import home_of

_LEFT_OUT: Final = "..."


def pasteable(mismatch: Mismatch, checker: TypeChecker, node: Context) -> str:
    fix = mismatch.fix
    # A call is not worth making twice just to ask where its result is.
    if isinstance(fix, Move | Replace) and ("(" in fix.beside or _LEFT_OUT in fix.beside):
        spellings = (text for text in _spellings(fix.beside, checker, node) if _LEFT_OUT not in text)
        fix = replace(fix, device=next(spellings, fix.device))
        if _LEFT_OUT in fix.device:
            return mismatch.problem
    if isinstance(fix, Append | Move) and _LEFT_OUT in str(fix):
        fix = f"add {fix.calls} to it"
    return f"{mismatch.problem}; {fix}" if fix else mismatch.problem


def _spellings(quote: str, checker: TypeChecker, node: Context) -> Iterator[str]:
    """Other ways to name the device of the quoted expression."""
    for whole in get_subexpressions(node) if isinstance(node, Expression) else []:
        if source_text(whole).lstrip("~-+") == quote and (device := home_of(type_of(checker, whole))) is not None:
            for part in get_subexpressions(whole):
                if isinstance(part, NameExpr | MemberExpr) and home_of(type_of(checker, part)) == device:
                    yield f"{source_text(part)}.device"
                elif read.device_of(type_of(checker, part)) == device:
                    yield source_text(part)
            if device.origin is None and parse_device(str(device)):
                yield f'"{device}"'

"""Where a config field that the file assigns still holds one value, as `args.batch_size` does once it is set."""

from __future__ import annotations

from mypy.nodes import Context, FuncDef, FuncItem, MemberExpr, NameExpr
from mypy.server.subexpr import get_subexpressions

from typednn.mypy._flow.rounds import Loop
from typednn.mypy._flow.source import Source, statement_lists


def _holds(outer: Context, line: int) -> bool:
    return outer.line <= line <= (outer.end_line or outer.line)


def _names_by_function(source: Source) -> dict[FuncDef, set[str]]:
    functions = {scope for _, scope in statement_lists(source.body, source.tree) if isinstance(scope, FuncDef)}
    return {
        function: {part.name for part in get_subexpressions(function.body) if isinstance(part, NameExpr | MemberExpr)}
        for function in functions
    }


def _writers(source: Source, name: str) -> set[FuncDef]:
    """The functions that assign an attribute of this name, or mention one that does."""
    mentions = source.derived(_names_by_function)
    lines = [value.line for value in source.assigned[name]]
    found = {f for f in mentions if any(_holds(f, line) for line in lines)}
    while more := {f for f in mentions.keys() - found if mentions[f] & {writer.name for writer in found}}:
        found |= more
    return found


def _writers_by_name(source: Source) -> dict[str, set[FuncDef]]:
    return {}


def is_settled(source: Source, field: MemberExpr, function: FuncItem | None) -> bool:
    """Whether the field keeps its value through one call of the function, or else through the rest of the file."""
    known = source.derived(_writers_by_name)
    if field.name not in known:
        known[field.name] = _writers(source, field.name)
    writers = known[field.name]
    if function is None:
        last = max(value.end_line or value.line for value in source.assigned[field.name])
        loops = (s for body, _ in statement_lists(source.body, source.tree) for s in body if isinstance(s, Loop))
        return not writers and field.line > last and not any(_holds(loop, last) for loop in loops)
    # These run without being named.
    is_hidden = any(writer.name in ("forward", "__init__", "__call__") or writer.is_property for writer in writers)
    return isinstance(function, FuncDef) and not function.is_generator and function not in writers and not is_hidden

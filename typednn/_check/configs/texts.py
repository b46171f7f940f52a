"""`eval` and `exec`, by which programs turn settings into code. That code is followed like any other, and not run."""

from __future__ import annotations

import ast
from functools import lru_cache
from pathlib import Path

from typednn._check.machine import Frame, Machine
from typednn._check.project.nodes import walk
from typednn._check.project.sources import syntax_tree
from typednn._check.python.assignment import STARRED
from typednn._check.python.namespaces import forget_tensors
from typednn._check.search.limits import MAX_CALL_DEPTH
from typednn._check.values.joining import forget, forget_placement
from typednn._check.values.objects import MISSING, Instance, Items, Map, Opaque, Scope, Seq, new_names


def of_file(m: Machine, path: Path) -> Opaque:
    text = m.lasting(("text", path), Opaque("str", free=True, harmless=True))
    m.externals[text] = path
    return text


def file_of(m: Machine, text: object) -> Path | None:
    path = m.externals.get(text) if type(text) is Opaque else None
    return path if isinstance(path, Path) else None


@lru_cache(maxsize=1024)
def _statements(text: str, call: ast.AST) -> list[ast.stmt] | None:
    """They stand where the call does, and are the same nodes on every path."""
    try:
        tree = syntax_tree(text.strip())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for node in walk(tree):
        if isinstance(node, ast.Yield | ast.YieldFrom | ast.Await | ast.Return | ast.Break | ast.Continue):
            return None
        ast.copy_location(node, call)
    return tree.body


def _within(m: Machine, scope: Scope, body: list[ast.stmt], is_expression: bool) -> object:
    m.enter(Frame(scope, body[0], m.frame.is_users, statement=m.frame.statement))
    try:
        return m.evaluate(body[0].value) if is_expression and type(body[0]) is ast.Expr else m.execute(body)
    finally:
        m.leave()


def _is_undefined(m: Machine, name: str) -> bool:
    scope: Scope | None = m.frame.scope
    while scope:
        if name in scope.names:
            return False
        scope = scope.parent
    return m.external(f"builtins.{name}") is MISSING and STARRED not in m.frame.scope.top.names


def _containers_named(m: Machine, prefix: str) -> Items:
    """The lists and dicts that a name which starts like `blocks` or `self.blocks` may be."""
    owner, _, start = prefix.rpartition(".")
    names = m.frame.scope.names
    if owner:
        names = holder.attributes if type(holder := names.get(owner)) is Instance else {}
    held = [value for name, value in names.items() if start and str(name).startswith(start)]
    return tuple(value for value in held if isinstance(value, Seq | Map))


def evaluate(m: Machine, text: object, *namespaces: object) -> object:
    body = _statements(text, m.frame.node) if type(text) is str and not namespaces else None
    if not body or len(body) > 1 or type(body[0]) is not ast.Expr or len(m.run.frames) >= MAX_CALL_DEPTH:
        forget(m, namespaces)
        result = m.lasting("eval", Opaque()).derive("any", text)
        result.aliases = _containers_named(m, text.prefix) if type(text) is Opaque else ()
        return result
    if type(name := body[0].value) is ast.Name and _is_undefined(m, name.id):
        return m.fail("NameError")
    return _within(m, m.frame.scope, body, is_expression=True)


def execute(m: Machine, text: object, *namespaces: object) -> None:
    scope, body = m.frame.scope, None
    # In a function, what it assigns is lost.
    if scope.parent:
        scope = Scope(new_names(), scope, scope.source)
    if (path := file_of(m, text)) and path.suffix == ".py" and (source := m.project.load(path)):
        scope, body = Scope(scope.names, scope.parent, source), source.tree.body
    elif type(text) is str:
        body = _statements(text, m.frame.node)
    if body and not namespaces and len(m.run.frames) < MAX_CALL_DEPTH:
        _within(m, scope, body, is_expression=False)
    else:
        forget(m, [namespace for namespace in namespaces if type(namespace) is Map])
        if not (namespaces or path):
            forget_tensors(m, scope)
            forget_placement(m, m.frame.scope.names.values())

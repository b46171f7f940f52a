"""Going through a syntax tree."""

import ast
from collections.abc import Sequence
from functools import lru_cache

_LEAVES = frozenset({ast.Name, ast.Constant})


def walk(top: ast.AST) -> Sequence[ast.AST]:
    """The nodes that `ast.walk` gives, but for a name's `ctx`. The functions inside come last."""
    return _of_function(top) if type(top) is ast.FunctionDef else _listed(top)


# Many questions are asked of each function, and of the class and the file around it.
@lru_cache(maxsize=1024)
def _of_function(top: ast.FunctionDef) -> Sequence[ast.AST]:
    return _listed(top)


def _listed(top: ast.AST) -> Sequence[ast.AST]:
    nodes, inner = [top], list[ast.AST]()
    for node in nodes:
        if type(node) in _LEAVES:
            continue
        for name in node._fields:
            child = getattr(node, name, None)
            if type(child) is list:
                for item in child:
                    if type(item) is ast.FunctionDef:
                        inner += _of_function(item)
                    elif isinstance(item, ast.AST):
                        nodes.append(item)
            elif isinstance(child, ast.AST) and name != "ctx":
                nodes.append(child)
    return nodes + inner

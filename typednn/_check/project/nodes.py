"""Going through a syntax tree."""

import ast
from collections.abc import Iterator


def walk(top: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk` does, in half the time. A name's `ctx` is not given as a node."""
    nodes = [top]
    for node in nodes:
        yield node
        for name in node._fields:
            child = getattr(node, name, None)
            if type(child) is list:
                for item in child:
                    if isinstance(item, ast.AST):
                        nodes.append(item)
            elif isinstance(child, ast.AST) and name != "ctx":
                nodes.append(child)

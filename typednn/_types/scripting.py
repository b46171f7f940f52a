"""Lets TorchScript read a tensor's annotation as `torch.Tensor`, and a `Dim` as `int`.

It reads annotations from the source, and asks a resolver what the text of each means. torch's own knows no `L[4]`.
"""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any, Union

import torch

from typednn._torch_private import wrap_script_resolvers
from typednn._types.hint_parts import DimParts
from typednn._types.hints import parts_of


def teach_torchscript() -> None:
    wrap_script_resolvers(_reading_hints)


def _reading_hints(resolve: Callable[[str], Any]) -> Callable[[str], Any]:
    def named(name: str) -> Any:
        """The resolver for a class's methods follows no dots."""
        first, *rest = name.split(".")
        return reduce(lambda owner, part: getattr(owner, part, None), rest, resolve(first))

    def plain(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Tuple(items):
                return tuple(map(plain, items))
            case ast.BinOp(left, ast.BitOr(), right):
                return Union[plain(left), plain(right)]  # noqa: UP007
        head = named(ast.unparse(node.value if isinstance(node, ast.Subscript) else node))
        if parts := parts_of(head):
            return int if isinstance(parts, DimParts) else torch.Tensor
        return head[plain(node.slice)] if isinstance(node, ast.Subscript) else head

    def resolve_with_hints(text: str) -> Any:
        if not any(parts_of(named(name)) for name in re.findall(r"[^\W\d][\w.]*", text)):
            return resolve(text)
        with suppress(SyntaxError, TypeError):  # With no answer, TorchScript says that it cannot read the annotation.
            # The text of a union comes with the character that follows it.
            return plain(ast.parse(f"({text.rstrip(',:=)')})", mode="eval").body)

    return resolve_with_hints

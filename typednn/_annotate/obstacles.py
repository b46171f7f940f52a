"""Why a class would act differently as a `Module`, which has a `device` and moves the tensors in plain attributes."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Final

from typednn._annotate.hints import Definition
from typednn._annotate.observing import Observed
from typednn._check.project.sources import Source

_MEMBERS_OF_MODULE: Final = ("device", "to_device", "to_dtype")
# These give the same wherever the tensor is.
_ANYWHERE: Final = ("cuda", "cpu", "type_as", "item", "tolist", "shape", "size", "dim", "ndim", "numel", "dtype")


def obstacles_in(project: Sequence[Source], observed: Observed) -> Iterator[tuple[Definition, str]]:
    """The classes that would act differently, or have a subclass that would."""
    for source in project:
        for node in ast.walk(source.tree):
            if isinstance(node, ast.ClassDef):
                cls = Definition(source.path, node.lineno)
                placed = [name for name in sorted(observed.plain_tensors.get(cls, ())) if _place_matters(name, project)]
                if name := _member_of_module(node):
                    reason = f"{node.name} has a `{name}` of its own, and so has a Module"
                elif placed:
                    reason = f"a Module would move the tensor in {node.name}'s `{placed[0]}`, which is no buffer"
                else:
                    continue
                yield from ((each, reason) for each in (cls, *observed.ancestors.get(cls, ())))


def _member_of_module(cls: ast.ClassDef) -> str | None:
    """A member that `Module` has too. Its `device` is where the weights are, whatever was assigned."""
    for node in cls.body:
        targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", node)]
        for target in targets:
            if (name := getattr(target, "id", None) or getattr(target, "name", None)) in _MEMBERS_OF_MODULE:
                return str(name)
    for part in ast.walk(cls):
        if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store) and part.attr in _MEMBERS_OF_MODULE:
            return part.attr
    return None


def _place_matters(name: str, project: Sequence[Source]) -> bool:
    """Whether any attribute of that name is read other than to be moved at once, as in `self.mean.to(x.device)`."""
    for source in (source for source in project if name in source.text):
        reads, harmless = set(), set()
        for node in ast.walk(source.tree):
            match node:
                case ast.Attribute(attr=attribute, ctx=ast.Load()) | ast.Constant(attribute) if attribute == name:
                    reads.add(node)
                case ast.Attribute(value, attribute) if attribute in _ANYWHERE:
                    harmless.add(value)
                case ast.Call(ast.Attribute(value, "to"), [ast.Attribute(attr="device"), *_]):
                    harmless.add(value)
                case ast.Call(ast.Attribute(value, "to"), [], keywords) if any(x.arg == "device" for x in keywords):
                    harmless.add(value)
        if not harmless.issuperset(reads):
            return True
    return False

"""gymnasium's vector environments. mypy takes their observations for `Any`, which might be a tensor on any device."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final

from typednn._annotate.hints import Definition
from typednn._annotate.outline import Outline
from typednn._annotate.variables import Variables

_VECTORS: Final = ("gymnasium.vector.SyncVectorEnv", "gymnasium.vector.AsyncVectorEnv")
_TAKING_ARRAYS: Final = ("torch.Tensor", "torch.FloatTensor", "torch.tensor", "torch.as_tensor", "torch.from_numpy")


def giving_arrays(outline: Outline, variables: Variables) -> Iterator[Definition]:
    """Where those are made whose observations go straight into a tensor. They are then arrays, and no dicts of them."""
    if "VectorEnv" not in outline.source.text:
        return
    converted, observed = set(), []
    for node in ast.walk(outline.source.tree):
        match node:
            case ast.Call(factory, [ast.Name(name), *_]) if outline.meaning(factory) in _TAKING_ARRAYS:
                converted.add((name, outline.function_around(node.lineno)))
            case ast.Assign([ast.Tuple([ast.Name(name), *_])], ast.Call(ast.Attribute(owner, "reset" | "step"))):
                environment = variables.named(ast.unparse(owner), node.lineno)
                observed.append((environment, (name, outline.function_around(node.lineno))))
    for environment, observation in observed:
        if environment and len(environment.values) == 1 and observation in converted:
            if isinstance(made := environment.values[0], ast.Call) and outline.meaning(made) in _VECTORS:
                yield environment.first

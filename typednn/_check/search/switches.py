"""Tests of a setting that says whether to use a GPU, such as `if self.use_gpu: x = x.cuda()`.

Whoever puts a library's module on a GPU also sets these, wherever they are kept and whatever their defaults.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache

from typednn._check.project.nodes import walk
from typednn._check.report.coverage import tensor_methods


@lru_cache(maxsize=256)
def gpu_sides(function: ast.AST) -> dict[ast.expr, bool]:
    """For each such test in the function, the answer that leads to the GPU."""
    sides: dict[ast.expr, bool] = {}
    for test, first, second in _choices(function):
        if _names_gpu(first) != _names_gpu(second) and _reads_only_settings(test):
            sides[test] = _names_gpu(first)
    if not sides:
        return sides
    # The same test elsewhere in it may choose between two ways of working, and name no GPU.
    by_text = {ast.dump(test): side for test, side in sides.items()}
    tests = (test for test, _, _ in _choices(function) if ast.dump(test) in by_text)
    return {test: by_text[ast.dump(test)] for test in tests} | sides


def _choices(function: ast.AST) -> Iterator[tuple[ast.expr, Sequence[ast.AST], Sequence[ast.AST]]]:
    for node in walk(function):
        if type(node) is ast.IfExp:
            yield node.test, [node.body], [node.orelse]
        for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
            for at, part in enumerate(block if isinstance(block, list) else ()):
                if type(part) is ast.If:
                    rest = block[at + 1 :] if isinstance(block, list) and type(part.body[-1]) is ast.Return else []
                    yield part.test, part.body, part.orelse or rest


def _names_gpu(arm: Sequence[ast.AST]) -> bool:
    for node in (node for part in arm for node in walk(part)):
        text = node.attr if type(node) is ast.Attribute else node.value if type(node) is ast.Constant else ""
        if type(text) is str and text.partition(":")[0] in ("cuda", "torch.cuda"):
            return True
    return False


def _reads_only_settings(test: ast.expr) -> bool:
    for node in walk(test):
        match node:
            case ast.Attribute(attr=name) if name == "training" or (name in tensor_methods() and "cuda" not in name):
                return False
            case ast.Call(ast.Name("len" | "bool" | "getattr") | ast.Attribute(attr="get" | "is_available")):
                pass
            case ast.Call():
                return False
    return True


@lru_cache(maxsize=64)
def refuses_other_setups(top: ast.Module, failure: ast.AST) -> bool:
    """Whether it is the `raise` that ends a chain of tests whose other arms move something."""
    chains: dict[ast.AST, ast.AST] = {
        node.orelse[0]: node for node in walk(top) if type(node) is ast.If and node.orelse
    }
    while type(failure := chains.get(failure, top)) is ast.If:
        if any(getattr(node, "attr", "") in ("cuda", "to") for part in failure.body for node in walk(part)):
            return True
    return False


def asks_for_device(function: ast.AST, failure: ast.AST) -> bool:
    """Whether an `assert` or a `raise` of the function comes of a test of where a tensor is."""
    tests = [failure.test] if type(failure) is ast.Assert else []
    tests += [node.test for node in walk(function) if type(node) is ast.If and failure in node.body + node.orelse]
    parts = (node for test in tests for node in walk(test))
    return any(type(node) is ast.Attribute and node.attr in ("device", "is_cuda", "is_cpu") for node in parts)

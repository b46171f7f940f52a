"""The files whose code TorchScript may compile. It acts on annotations, and takes `Any` for no tensor."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from pathlib import Path

from typednn._annotate.imports import Imports
from typednn._annotate.outline import Outline
from typednn._check.project.sources import Source


def scripted(imports: Imports, sources: Iterable[Source]) -> set[Path]:
    """Those that use `torch.jit` for more than tracing or loading, and all that they import."""
    found: set[Path] = set()
    for source in sources:
        if "jit" in source.text and source.path not in found:
            outline = Outline(source)
            used = (outline.meaning(x) for x in ast.walk(source.tree) if isinstance(x, ast.Name | ast.Attribute))
            if any(x.startswith("torch.jit.") and not x.endswith((".trace", ".is_tracing", ".load")) for x in used):
                found.update(imports.reached_from(source.path))
    return found

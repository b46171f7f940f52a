"""The functions that a project installs as commands, as with `train = "tool.cli:main"`."""

from __future__ import annotations

import ast
import re
from typing import Final

from typednn._check.project.sources import Project, Source

_DECLARING: Final = ("pyproject.toml", "setup.py", "setup.cfg")
# All three spell it alike, and `setup.py` cannot be run.
_COMMAND: Final = r"""= *["']?([\w.]+) *: *(\w+)"""


def commands_in(project: Project, source: Source) -> list[ast.FunctionDef]:
    functions = {node.name: node for node in source.tree.body if type(node) is ast.FunctionDef}
    path = source.path.parent if source.path.stem == "__init__" else source.path.with_suffix("")
    found = []
    for name in _DECLARING if functions else ():
        for module, function in re.findall(_COMMAND, project.read_text(project.top(source) / name) or ""):
            if function in functions and path.as_posix().endswith("/" + module.replace(".", "/")):
                found.append(functions.pop(function))
    return found

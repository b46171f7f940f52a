"""Reads the installed source of a model library. What goes wrong inside it is reported at the user's call."""

from __future__ import annotations

import re

from typednn._check.machine import Machine
from typednn._check.project import imports
from typednn._check.project.loading import loaded
from typednn._check.project.sources import Source
from typednn._check.values.objects import MISSING, Imported, Opaque


def module_named(m: Machine, name: str) -> Source | None:
    top, *parts = name.split(".")
    paths = (root / top / "__init__.py" for root in (*m.project.roots, *m.project.installed))
    module = next((m.project.load(path) for path in paths if m.project.is_file(path)), None)
    for part in parts:
        module = module and m.project.submodule(module, part)
    if module:
        m.installed[module] = name
    return module


def _definer(m: Machine, package: Source, name: str) -> str | None:
    """The package's module that defines a name. Searching their text is far quicker than running each of them."""
    definition = re.compile(rf"^((def|class) {re.escape(name)}\b|{re.escape(name)} =)", re.MULTILINE)
    folder = package.folder
    files = [file for file in m.project.names_in(folder) if file.endswith(".py")] if folder else []
    for file in sorted(files, key=lambda file: not name.lower().startswith(file[:3])):
        if folder and definition.search(m.project.read_text(folder / file) or ""):
            return file.removesuffix(".py")
    return None


def member(m: Machine, home: str, name: str) -> object:
    """What an installed module holds under that name. `MISSING` for a module, and for what is unknown."""
    if not (module := module_named(m, home)):
        return MISSING
    if name not in loaded(m, module).names and module_named(m, f"{home}.{name}"):
        return MISSING
    if "import *" in module.text and name not in loaded(m, module).names and (definer := _definer(m, module, name)):
        return m.external(f"{home}.{definer}.{name}")
    found = imports.member(m, module, name)
    return MISSING if type(found) in (Imported, Opaque) else found

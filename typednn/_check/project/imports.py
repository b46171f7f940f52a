"""Imports. What one binds is looked up only when it is used."""

from __future__ import annotations

import ast
import os
import re
import sys
from functools import lru_cache, partial
from pathlib import Path
from typing import Final

from typednn._check.libraries import index
from typednn._check.machine import Frame, Machine, Run
from typednn._check.project.listing import folders_holding
from typednn._check.project.loading import has_room, loaded
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Project, Source
from typednn._check.python.assignment import STARRED, from_starred, held, scope_for
from typednn._check.values.objects import MISSING, Deferred, External, Function, Imported, Opaque, Scope

_MANY_STARS: Final = 16


def module_named(m: Machine, name: str, importer: Source, level: int = 0) -> object:
    if f"{name}.".startswith("typednn._check.") and importer not in m.models:
        # The primitives there are for stand-ins alone.
        return Opaque()
    is_librarys = not level and index.nearest_file(name)
    if importer not in m.models and not is_librarys and not has_room(m):
        return Opaque()
    if package := m.installed.get(importer):
        # By its full name, so that a stand-in can replace a part of the package.
        above = package.split(".")[: -level + (importer.folder is not None) or None]
        return m.external(".".join(filter(None, [*above, name])) if level else name)
    source = None if importer in m.models else m.project.find(name, importer, level, m.script)
    if not source and not level and importer not in m.models and (folders := added_folders(m)):
        source = m.project.find_in(folders, name)
    if not source and not level and importer not in m.models and not is_librarys:
        source = _elsewhere(m.project, name, importer)
    if source and not level and index.replaces(name, source, importer):
        source = None
    # A folder with no code of its own, such as `data` or `wandb`, does not hide an installed package.
    if source and (level or source.folder != source.path or _holds_code(m, source.path, not is_librarys)):
        return Imported(source)
    if level:
        return Opaque()
    # A module may share its name with a function of its package, as `torch.nn.parallel.data_parallel` does.
    return External(name) if type(found := m.external(name)) is Function else found


def _elsewhere(project: Project, name: str, importer: Source) -> Source | None:
    """The nearest module of that name, for a project that sets `PYTHONPATH` or is started from another folder."""
    first, top = name.partition(".")[0], project.top_above(importer.path.parent)
    if not top or first in sys.stdlib_module_names or project.is_installed(importer.path):
        return None
    if any(project.is_dir(folder / first) or project.is_file(folder / f"{first}.py") for folder in project.installed):
        return None
    by_nearness: dict[int, list[Source]] = {}
    for folder in folders_holding(project, top, first):
        # A package's own module is often named after the library that it wraps.
        if name == first and project.is_file(folder / "__init__.py"):
            continue
        if (source := project.find_in([folder], name)) and source is not importer:
            by_nearness.setdefault(len(os.path.commonpath((folder, importer.path))), []).append(source)
    nearest = by_nearness[max(by_nearness)] if by_nearness else []
    return nearest[0] if len(nearest) == 1 else None


def added_folders(m: Machine) -> list[Path]:
    """Those of the project that the script has added to `sys.path`."""
    folders = m.externals.setdefault("added to sys.path", [])
    assert isinstance(folders, list)
    return folders


def _holds_code(m: Machine, folder: Path, or_below: bool = False) -> bool:
    names = m.project.names_in(folder)
    if any(name.endswith(".py") for name in names):
        return True
    return or_below and any(_holds_code(m, folder / name) for name in names[:32] if name.isidentifier())


def import_modules(m: Machine, node: ast.Import) -> None:
    for alias in node.names:
        name = alias.name if alias.asname else alias.name.partition(".")[0]
        bound = alias.asname or name
        m.write(
            scope_for(m, bound).names, bound, Deferred(partial(module_named, m, name, m.frame.scope.source), m.lookups)
        )
        if m.frame.is_users and m.script and bound not in _before_dots(m.frame.scope.source):
            # It is imported for what it does.
            if type(module := module_named(m, alias.name, m.frame.scope.source)) is Imported:
                loaded(m, module.source)


@lru_cache(maxsize=64)
def _before_dots(source: Source) -> frozenset[str]:
    return frozenset(re.findall(r"(?<!import )\b(\w+)\.", source.text))


def import_names(m: Machine, node: ast.ImportFrom) -> None:
    scope = m.frame.scope
    module = Deferred(partial(module_named, m, node.module or "", scope.source, node.level), m.lookups)
    for alias in node.names:
        if alias.name == STARRED:
            earlier = scope.names.get(STARRED, ())
            assert isinstance(earlier, tuple)
            m.write(scope.names, STARRED, (*earlier, partial(_starred_name, m, scope, node, module)))
        else:
            name = alias.asname or alias.name
            m.write(scope_for(m, name).names, name, Deferred(partial(_imported_name, m, module, alias.name), m.lookups))


def _imported_name(m: Machine, module: Deferred, name: str) -> object:
    return m.attribute(module.get(), name)


def _starred_name(m: Machine, scope: Scope, node: ast.ImportFrom, module: Deferred, name: str) -> object:
    """A package that gathers hundreds of modules would have them all parsed and run for one name."""
    stars, folders = scope.names.get(STARRED), scope.source.path.parents
    if isinstance(stars, tuple) and len(stars) > _MANY_STARS and node.module and 0 < node.level <= len(folders):
        if not m.project.may_offer(folders[node.level - 1], node.module, name):
            return MISSING
    if type(owner := module.get()) is Imported:
        return _defined(m, owner.source, name)
    # Nothing says that a module which is not read has the name.
    return MISSING if type(value := m.attribute(owner, name)) is Opaque else value


def member(m: Machine, source: Source, name: str) -> object:
    value = _defined(m, source, name)
    return m.lasting((loaded(m, source), name), Opaque()) if value is MISSING else value


def _defined(m: Machine, source: Source, name: str) -> object:
    scope = loaded(m, source)
    value = held(scope, name)
    if value is MISSING and source.folder and not has_room(m):
        return MISSING
    if value is MISSING and (submodule := m.project.submodule(source, name)):
        return Imported(submodule)
    if value is MISSING:
        value = from_starred(m, scope, name)
    if value is MISSING and (declared := _for_type_checkers(m, source)):
        value = held(declared, name)
        value = from_starred(m, declared, name) if value is MISSING else value
    return value


def _for_type_checkers(m: Machine, source: Source) -> Scope | None:
    """The imports under `if TYPE_CHECKING`, which say what a package that loads its members lazily holds."""
    key = ("TYPE_CHECKING", source)
    if key not in m.externals:
        scope = m.externals[key] = Scope({}, None, source)
        for block in source.tree.body:
            if type(block) is ast.If and "TYPE_CHECKING" in ast.unparse(block.test):
                with m.running(Run(), Frame(scope, block, True)):
                    m.execute([node for node in walk(block) if type(node) is ast.ImportFrom])
    found = m.externals[key]
    return found if type(found) is Scope else None

"""What the stand-ins for settings and command lines cannot say in Python."""

from __future__ import annotations

import ast
import importlib.util
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from typednn._check.configs import (
    files,
    formats,
    interpolation,
    samples,
    signatures,
    texts,
    trees,
)
from typednn._check.libraries.primitives import primitive, varied
from typednn._check.machine import Machine
from typednn._check.project import imports, registries
from typednn._check.python.classes import library_bases
from typednn._check.python.conditions import truth
from typednn._check.python.constants import NotPlain, compute, plain
from typednn._check.python.namespaces import namespace_of
from typednn._check.values.hidden import Hidden
from typednn._check.values.joining import open_up
from typednn._check.values.objects import (
    MISSING,
    Class,
    Function,
    Imported,
    Instance,
    Map,
    Native,
    Opaque,
    Seq,
    has_gap,
)

# Files.


def _fspath(m: Machine, path: object) -> object:
    if type(path) is Instance and path.cls.find("__fspath__") is not MISSING:
        return m.call_method(path, "__fspath__")
    return path


fspath = primitive(_fspath)


@primitive
def on_paths(m: Machine, function: object) -> object:
    """The function of strings, made to take path objects too."""
    return Native(lambda m, /, *paths: m.call(function, [_fspath(m, path) for path in paths]))


@primitive
def is_readable(m: Machine, name: object) -> bool:
    """Whether the path is known, and is that of a file of settings or code which may be read."""
    return type(name) is str and files.readable(m, name) is not None


@primitive
def text_of(m: Machine, name: object) -> object:
    """An unknown string, which `parsed` and `exec` know for that file's text."""
    return texts.of_file(m, path) if type(name) is str and (path := files.readable(m, name)) else trees.unknown()


@primitive
def parsed(m: Machine, text: object, form: formats.Format) -> object:
    if path := texts.file_of(m, text):
        return formats.from_file(m, path, form)
    if type(text) is str:
        return formats.from_text(text, form)
    settings = _worked_out(m, text, "load")
    settings.free, settings.why = (
        True,
        "these settings were not read; name their file after -- or in [[tool.typednn.runs]]",
    )
    samples.note_unread(m, settings, form)
    return settings


@primitive
def without_comments(m: Machine, name: object) -> object:
    """What a JSON file that has `//` comments holds. Unknown for any other."""
    path = files.readable(m, name) if type(name) is str and name.endswith(".json") else None
    return formats.from_commented_json((path and m.project.read_text(path)) or "")


@primitive
def options_in(m: Machine, name: object) -> object:
    """What a file of ConfigArgParse holds, whatever its name ends in."""
    path = files.locate(m, name) if type(name) is str else None
    return formats.from_file(m, path, "options") if path else Opaque()


def _worked_out(m: Machine, source: object, *how: object) -> Opaque:
    """An unknown that is seen to come from that one."""
    result = source.derive("any", *how) if type(source) is Opaque else Opaque()
    result.harmless = True
    return result


worked_out = primitive(_worked_out)
is_missing = primitive(files.is_missing)
required_word = primitive(samples.required_word)
may_have_others = primitive(lambda m, entries: open_up(m, entries) if type(entries) is Map else None)


@primitive
def working_folder(m: Machine) -> object:
    """Known for a script at the top of its project."""
    folders = files.working_folders(m)
    return str(folders[0]) if len(folders) == 1 and m.script else m.lasting("working folder", Opaque("str"))


@primitive
def absolute(m: Machine, name: object) -> object:
    if type(name) is str and os.path.isabs(name):
        return os.path.normpath(name)
    path = files.locate(m, name) if type(name) is str else None
    return str(path) if path else Opaque("str")


@primitive
def add_import_folder(m: Machine, name: object) -> None:
    folder = files.locate(m, name) if type(name) is str and m.script else None
    if folder and folder not in imports.added_folders(m):
        imports.added_folders(m).append(folder)


@primitive
def folder_of(m: Machine, function: object = None) -> object:
    """That of the file which defines the function, or else of the user's code that is running."""
    while type(function) is Function and type(inner := function.attributes.get("__wrapped__")) is Function:
        m.step()
        function = inner
    return str((function.scope.source if type(function) is Function else m.place.source).path.parent)


note = primitive(lambda m, message: formats.note(m, message) if type(message) is str else None)
evaluate = primitive(texts.evaluate)
execute = primitive(texts.execute)


# Modules.


@primitive
def module_named(m: Machine, name: object, package: object = None) -> object:
    """`importlib.import_module`, called by the user's code that is running."""
    if type(name) is str and name.startswith(".") and package is not None:
        name = compute(m, importlib.util.resolve_name, (name, package)) if _is_inside(name, package) else Opaque()
    if type(name) is str and name == "__main__":
        return m.call_method(m.external("sys.modules"), "__getitem__", name)
    if type(name) is str and not name:
        return m.fail("ValueError")
    if type(name) is not str or not all(part.isprintable() and "/" not in part for part in name.split(".")):
        return Opaque()
    importer, level = m.place.source, len(name) - len(name.lstrip("."))
    found = imports.module_named(m, name[level:], importer, level)
    if type(found) is not Imported and not level and "." in name:
        if type(imports.module_named(m, name.partition(".")[0], importer)) is Imported:
            # Programs find where a dotted name's module ends by trying to import it.
            return m.fail("ModuleNotFoundError")
    return found


def _is_inside(name: str, package: object) -> bool:
    return type(package) is str and bool(package) and len(name) - len(name.lstrip(".")) <= len(package.split("."))


@primitive
def fill_registry(m: Machine, table: object, name: object) -> None:
    """Runs the modules that may add the name to a stand-in's table, if it is not there."""
    if type(table) is Map and type(name) is str and name not in table:
        registries.run_definitions(m, name, lambda: name in table)


@primitive
def module_at(m: Machine, name: object) -> object:
    path = files.readable(m, name) if type(name) is str and name.endswith(".py") else None
    return Imported(source) if path and (source := m.project.load(path)) else Opaque()


@primitive
def member_names(m: Machine, owner: object) -> object:
    """The public functions that a module of the project or a class defines itself."""
    place = owner.cls.place if type(owner) is Instance else owner.place if type(owner) is Class else None
    node = place.node if place else owner.source.tree if type(owner) is Imported else m.place.source.tree
    names = [part.name for part in getattr(node, "body", ()) if type(part) is ast.FunctionDef]
    return Seq(tuple(name for name in names if not name.startswith("_")))


@primitive
def callers_names(m: Machine) -> object:
    """`globals()` of the user's code that is running."""
    return namespace_of(next((frame for frame in reversed(m.run.frames) if frame.is_users), m.frame).scope.top)


@primitive
def any_one(m: Machine, names: object) -> object:
    """One of the commands that a user may name. Each is a guess of its own."""
    *others, last = m.items(names) or (Opaque(),)
    for name in others:
        if type(name) is str:
            is_it = m.lasting(("command", name), Opaque("bool", free=True))
            if truth(m, is_it, _site_for(m.frame.node, name)):
                return name
    return last if type(last) is str else Opaque("str")


@cache
def _site_for(node: ast.AST, name: str) -> ast.AST:
    return ast.copy_location(ast.Constant(name), node)


# Signatures.


@primitive
def parameters_of(m: Machine, callee: object, record: Any) -> object:
    """A list with an object of that class for each parameter, or an unknown."""
    if (found := signatures.parameters(m, callee)) is None:
        return Opaque(harmless=True)
    records = []
    for name, hint, default, factory, by_keyword in found:
        default = default if factory is MISSING else m.call(factory)
        described = {"name": name, "by_keyword": by_keyword, "has_default": default is not MISSING} | vars(hint)
        records.append(
            Instance(record, Map([*described.items(), ("default", None if default is MISSING else default)]))
        )
    return Seq(tuple(records))


@primitive
def counts_as(m: Machine, cls: Any, *abstract: str) -> None:
    """Registers a stand-in's class with classes of `collections.abc`."""
    names = {f"{home}.{name}" for home in ("collections.abc", "collections", "typing") for name in abstract}
    cls.attributes[Hidden.LIBRARY_BASES] = library_bases(cls) | names


# Trees and nodes, which `trees.py` explains.


def _on_node(run: Callable[..., object]) -> Any:
    """A primitive whose first argument is a node. As a method, it may be called with anything."""

    def checked(m: Machine, node: object, /, *arguments: object, **keywords: object) -> object:
        return m.call(Native(run), (node, *arguments), keywords) if type(node) is Instance else Opaque()

    return primitive(checked)


def _classes(m: Machine, node: Instance) -> tuple[Class, Class | None]:
    if "_parent" in node.attributes:
        return m.library_class("omegaconf.DictConfig"), m.library_class("omegaconf.ListConfig")
    return node.cls, None


def _as_tree(m: Machine, node: Instance, value: object) -> object:
    """Only OmegaConf looks into dataclasses and tuples."""
    return trees.tree_of(m, value, None if "_parent" in node.attributes else lambda node, key, raw: raw)


@_on_node
def fill(m: Machine, node: Instance, value: object) -> object:
    trees.fill(m, node, _as_tree(m, node, value), *_classes(m, node))
    return node


@_on_node
def adopted(m: Machine, node: Instance, value: object) -> object:
    """The value as a branch of that node."""
    if "_parent" not in node.attributes and (trees.is_node(value) or type(value) is not Map):
        return value
    return trees.node_for(m, _as_tree(m, node, value), node, *_classes(m, node))


@_on_node
def merge_into(m: Machine, node: Instance, other: object) -> None:
    """In place, so that the branches which the program holds are changed too."""
    _merge_into(m, node, _as_tree(m, node, other), 0)


def _merge_into(m: Machine, node: Instance, new: object, depth: int) -> None:
    held = trees.level(m, node)
    is_list = type(held) is Seq or type(new) is Seq
    new = new if type(new) is Map or is_list else Map([formats.open_entry()])
    branches = {key: x for key, x in trees.entries(held) if trees.is_node(x)} if type(held) is Map else {}
    trees.fill(m, node, trees.merged(m, _as_tree(m, node, node), new), *_classes(m, node))
    if type(now_held := trees.level(m, node)) is Map and type(new) is Map and depth < formats.MAX_DEPTH:
        for key, branch in branches.items():
            if type(branch) is Instance and type(fresh := now_held.get(key)) is Instance and fresh.cls is branch.cls:
                if key in new or new.is_open:
                    _merge_into(m, branch, new.get(key) if type(new.get(key)) is Map else fresh, depth + 1)
                m.write(now_held, key, branch)


@_on_node
def set_at(m: Machine, node: Instance, path: object, value: object) -> None:
    """Merges a value in at a path such as `layers[0].width`."""
    from typednn._check.configs import overrides

    if type(path) is not str:
        _merge_into(m, node, trees.unknown(), 0)
        return
    keys = list(trees.keys_in(path))
    while len(keys) > 1 and type(inner := trees.raw_child(m, node, keys[0])) is Instance and trees.is_node(inner):
        node, keys = inner, keys[1:]
    tree = overrides.updated(m, _as_tree(m, node, node), keys, _as_tree(m, node, value))
    if type(held := trees.level(m, node)) is Map and type(tree) is Map and keys and keys[0] in tree:
        m.write(held, keys[0], trees.node_for(m, tree[keys[0]], node, *_classes(m, node)))
    else:
        trees.fill(m, node, tree, *_classes(m, node))


@_on_node
def attribute(m: Machine, node: Instance, key: object) -> object:
    """For `__getattr__`: there is no such attribute if there is no such key."""
    is_private = type(key) is str and key.startswith("_") and not key.endswith("_")
    if is_private and type(trees.raw_child(m, node, key)) is Opaque:
        return Opaque(harmless=True)
    return interpolation.child(m, node, key)


@_on_node
def item(m: Machine, node: Instance, key: object) -> object:
    return m.fail("KeyError") if (value := interpolation.child(m, node, key)) is MISSING else value


@_on_node
def item_or(m: Machine, node: Instance, key: object, default: object = None, default_value: object = None) -> object:
    value = interpolation.child(m, node, key)
    return value if value is not MISSING else default if default_value is None else default_value


@primitive
def select(m: Machine, node: object, path: object, default: object) -> object:
    if type(node) is not Instance or type(path) is not str:
        return trees.unknown()
    return default if (value := interpolation.selected(m, node, path)) is MISSING else value


@_on_node
def children(m: Machine, node: Instance) -> object:
    """A dict or list of one level, with its interpolations worked out."""
    held = trees.level(m, node)
    if type(held) is Map:
        known = [(key, interpolation.child(m, node, key)) for key, _ in trees.entries(held)]
        return Map([*known, formats.open_entry()] if held.is_open else known)
    if type(held) is Seq and not has_gap(held.items):
        return Seq(tuple(interpolation.child(m, node, at) for at in range(len(held.items))))
    return trees.input_at(node, ...)


@primitive
def container(m: Machine, value: object, resolve: object = False) -> object:
    """Plain dicts and lists, at every depth."""

    def child(node: object, key: object, raw: object) -> object:
        if resolve is False or type(node) is not Instance or not trees.is_deferred(raw):
            return raw
        return interpolation.child(m, node, key) if resolve is True else trees.unknown()

    return trees.tree_of(m, value, child)


@_on_node
def schema_of(m: Machine, node: Instance) -> object:
    return held.get(trees.SCHEMA) if type(held := trees.level(m, node)) is Map else None


@primitive
def compose(m: Machine, folder: object, name: object, words: object, stored: object, base: object = None) -> object:
    """Hydra's tree. With `base`, the words are a whole command line, and the folder is relative to that one."""
    from typednn._check.configs import composing

    try:
        folder, name, words = plain(folder), plain(name), [str(word) for word in plain(words)]
        if type(folder) is not str or type(stored) is not Map or not (name is None or type(name) is str):
            return trees.unknown()
        if type(base) is str:
            tree = composing.from_command_line(m, Path(base), folder, name, words, stored)
            _offer_switches(m, tree, "", {word.lstrip("+").partition("=")[0].rpartition(".")[2] for word in words})
            return tree
        return composing.composed(m, Path(folder), name, words, stored)
    except (NotPlain, TypeError):
        return trees.unknown()
    except composing.NotFollowed as error:
        formats.note(m, f"Hydra's configuration is unknown, since {error} is not followed")
        return trees.unknown()


def _offer_switches(m: Machine, tree: object, path: str, taken: set[str]) -> None:
    """Lets the search try each flag the other way, and a GPU where the CPU is named. It knows them by their keys."""
    if type(tree) is not Map:
        return
    for key, value in trees.entries(tree):
        if type(key) is str and key not in taken and (type(value) is bool or value == "cpu"):
            taken.add(key)
            other = "cuda" if value == "cpu" else not value
            tree[key] = m.call(varied, (key, f"{path}{key}={other}", value, (other,)))
    for key, value in trees.entries(tree):
        _offer_switches(m, value, f"{path}{key}.", taken)

"""What a stand-in offers exists in its library, and takes its arguments in the same order. `cases/` tests the rest."""

import ast
import importlib
import inspect
import pkgutil
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from tests.check.judging import faults_of_the_check
from tests.check.markdown import OPENING, Program
from typednn._check.libraries import index

SETTINGS = {"MODULES", "READS_SOURCE", "IS_NEVER_THE_PROJECTS", "call_other"}


def definitions(file):
    """The public functions and classes. The docstring of one that the library lacks starts with "Ours"."""
    nodes = [index.definition(file, name) for name in index.definitions(file)]
    nodes = [node for node in nodes if not (ast.get_docstring(node) or "").startswith("Ours")]
    return [node for node in nodes if node.name not in SETTINGS and not node.name.startswith("_")]


def real_modules(file):
    modules = []
    for pattern in index.claimed(file):
        with suppress(ImportError, AttributeError, RuntimeError):
            modules.append(pkgutil.resolve_name(pattern.removesuffix(".*")))
    return modules


def real_thing(modules, name):
    """From one of the modules, or else from the module below them that defines it."""
    for module in modules:
        if hasattr(module, name):
            return getattr(module, name)
    for module in modules:
        for folder in map(Path, getattr(module, "__path__", ())):
            for path in sorted(folder.rglob("*.py"), key=lambda path: len(path.parts)):
                if re.search(rf"(?m)^(def|class) {name}\b", path.read_text(encoding="utf-8")):
                    below = ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
                    return getattr(importlib.import_module(f"{module.__name__}.{below}"), name)


def misplaced(function, real):
    """The parameters that the library has too, but in another place."""
    try:
        parameters = inspect.signature(real).parameters.values()
    except (TypeError, ValueError):
        return []
    theirs = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD and each.name != "self"]
    ours = [each.arg for each in function.args.posonlyargs + function.args.args if each.arg not in ("self", "cls")]
    return [name for at, name in enumerate(ours) if name in theirs and theirs.index(name) != at]


@pytest.mark.parametrize("file", [file for file in sorted(index.texts()) if definitions(file)])
def test_it_agrees_with_its_library(file):
    if not (modules := real_modules(file)):
        pytest.skip("its library is not installed")
    faults = []
    for node in definitions(file):
        real = real_thing(modules, node.name)
        if real is None:
            faults.append(f"no {node.name}")
        elif isinstance(node, ast.FunctionDef):
            faults += [f"{node.name}({name})" for name in misplaced(node, real)]
        for method in node.body if real and isinstance(node, ast.ClassDef) else ():
            if isinstance(method, ast.FunctionDef) and (method.name == "__init__" or method.name[0] != "_"):
                if not hasattr(real, method.name) and not method.decorator_list:
                    faults.append(f"no {node.name}.{method.name}")
                own = getattr(real, method.name, None)
                faults += [f"{node.name}.{method.name}({name})" for name in misplaced(method, own)]
    assert not faults, ", ".join(faults)


def test_every_stand_in_loads(tmp_path):
    names = [(pattern.removesuffix(".*"), file) for pattern, file in index.stand_ins().items()]
    lines = [f"from {module} import {name}; {name}" for module, file in names for name in index.offered_names(file)]
    text = OPENING + "\n".join([*lines, "import torch", "torch.ones(1)"])
    assert faults_of_the_check(Program("all", {"main.py": text}, [], False), tmp_path) == []


@pytest.mark.parametrize("file", sorted(index.texts()))
def test_its_parts_add_up_to_the_file(file):
    parts = [*index.source_of(file).tree.body, *(index.definition(file, name) for name in index.definitions(file))]
    whole = ast.parse(index.texts()[file]).body
    spelt_out = partial(ast.dump, include_attributes=True)
    assert list(map(spelt_out, sorted(parts, key=lambda node: node.lineno))) == list(map(spelt_out, whole))


def test_no_two_stand_ins_claim_one_module():
    claims = [index.claimed(file) for file in index.texts()]
    assert sum(map(len, claims)) == len(index.stand_ins())

"""Tries a script's options away from their defaults, where that leads to tensor code which the defaults leave out.

Each try changes one option, and keeps any that was needed to reach a GPU at all. It is a run that a user can start, so
its findings need no guess, and each has a note that says how to start it.
"""

from __future__ import annotations

import ast
import builtins
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from typednn._check.configs import samples
from typednn._check.machine import Machine, Option, span_of
from typednn._check.report.coverage import tensor_methods
from typednn._check.report.findings import BY_SCRIPT_ON_GPU, Note
from typednn._check.search.exploration import explore
from typednn._check.search.following import Entry
from typednn._check.search.limits import MAX_OPTIONS_TRIED
from typednn._check.values.objects import Opaque

# What it is worth to reach code that names a GPU, where none has been used yet.
_FIRST_GPU = 1_000
_EARLY_RETURN = 5


def try_options(m: Machine, entry: Entry, steps: int) -> None:
    """`steps` is what one path through the script takes."""
    budget = entry.budget._replace(detours=entry.budget.options // 8, paths=-1)
    if files := samples.chosen_files(m) if entry.budget.options else {}:
        steps = _explore_with(m, entry._replace(budget=budget), files)
    kept = m.chosen
    tried: set[tuple[str, int]] = set()
    spent = 0
    while len(tried) < MAX_OPTIONS_TRIED and (best := next(_untried(m, tried, files), None)):
        worth, name, at = best
        if spent + steps > entry.budget.options and (worth < _FIRST_GPU or not entry.budget.options):
            break
        tried.add((name, at))
        had_gpu = _has_gpu(m)
        spent += _explore_with(m, entry._replace(budget=budget), {**kept, name: m.options[name].others[at]})
        if not files and (files := samples.chosen_files(m)):
            # The option that was just tried is the one that names the settings.
            steps = _explore_with(m, entry._replace(budget=budget), kept := {**kept, **files})
        elif _has_gpu(m) and not had_gpu:
            kept = m.chosen
    m.chosen = {}


def _explore_with(m: Machine, entry: Entry, chosen: dict[str, object]) -> int:
    found, held_back = len(m.report.findings), len(m.report.held_back)
    m.chosen = chosen
    steps = explore(m, entry)
    notes = tuple(_note(m.options[name], value) for name, value in chosen.items())
    m.report.findings[found:] = [replace(x, notes=(*x.notes, *notes)) for x in m.report.findings[found:]]
    del m.report.held_back[held_back:]
    return steps


def _note(option: Option, value: object) -> Note:
    words = option.flag if isinstance(value, bool | Opaque) or "=" in option.flag else f"{option.flag} {value}"
    return Note(span_of(option.place), f"this happens when the script is given {words}")


def _has_gpu(m: Machine) -> bool:
    return any(bits & BY_SCRIPT_ON_GPU for bits in m.ops.values())


def _untried(m: Machine, tried: set[tuple[str, int]], files: Collection[str]) -> Iterator[tuple[int, str, int]]:
    """The other values of the options that tests name, by the calls in the arms that no path has taken."""
    worth: Counter[str] = Counter()
    wants_gpu, named = not _has_gpu(m), set[tuple[str, object]]()
    for test, sides in m.sides.items():
        names = _names_in(test.test) & m.options.keys() if sides != (True, True) else ()
        if names:
            arm = test.orelse if sides[True] else test.body
            nodes = [node for part in (arm if isinstance(arm, list) else [arm]) for node in ast.walk(part)]
            calls = sum(map(_may_do_tensor_work, nodes))
            # An arm that returns leaves out the rest of its function.
            calls += _EARLY_RETURN * (sides[True] and type(test) is ast.If and type(test.body[-1]) is ast.Return)
            worth.update(dict.fromkeys(sorted(names), calls + _FIRST_GPU * (wants_gpu and any(map(_names_gpu, nodes)))))
            named |= {(name, x.value) for name in names for x in ast.walk(test.test) if type(x) is ast.Constant}
    asked = _asked_with_gpu(m) if wants_gpu and m.options else set()
    for name, option in m.options.items():
        if len(option.others) > 1 or any(type(other) is str for other in option.others):
            worth[name] += 1  # A choice may pick its code from a table.
        elif name in asked:
            worth[name] += _FIRST_GPU
    for name, value in worth.most_common():
        others = () if name in files else m.options[name].others
        for at in sorted(range(len(others)), key=lambda at: (name, others[at]) not in named):
            if value and (name, at) not in tried and not (value == 1 and (name, at - 2) in tried):
                yield value, name, at


def _names_in(test: ast.expr) -> set[str]:
    return {node.attr if type(node) is ast.Attribute else getattr(node, "id", "") for node in ast.walk(test)}


def _may_do_tensor_work(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name(name)):
            return not hasattr(builtins, name)
        case ast.Call(ast.Attribute(owner, method)):
            return method in tensor_methods() or method[0].isupper() or getattr(owner, "id", "") in ("self", "torch")
    return False


def _names_gpu(node: ast.AST) -> bool:
    text = node.attr if type(node) is ast.Attribute else node.value if type(node) is ast.Constant else ""
    return type(text) is str and text.startswith("cuda")


def _asked_with_gpu(m: Machine) -> set[str]:
    """The names in the script's expressions such as `args.gpu and torch.cuda.is_available()`."""
    nodes = ast.walk(m.script.tree) if m.script and "cuda" in m.script.text else ()
    tests = [node for node in nodes if type(node) is ast.BoolOp and any(map(_names_gpu, ast.walk(node)))]
    return {name for test in tests for name in _names_in(test)}

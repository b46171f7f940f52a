"""Tries a script's options away from their defaults, where that leads to tensor code which the defaults leave out.

Each try changes one option, and keeps any that was needed to reach a GPU at all. It is a run that a user can start, so
its findings need no guess, and each has a note that says how to start it. A last try has all the options that added
tensor code. They may not be meant to go together, so only a mistake about devices counts there.
"""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from typednn._check.configs import samples
from typednn._check.machine import SECOND_PROCESS, Machine, Option, span_of
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Source
from typednn._check.report.coverage import tensor_methods
from typednn._check.report.findings import BY_SCRIPT_ON_GPU, Note
from typednn._check.search.exploration import explore
from typednn._check.search.following import Entry
from typednn._check.search.limits import MAX_OPTIONS_TRIED
from typednn._check.search.openings import users_sources, worth_of
from typednn._check.values.objects import Opaque
from typednn._rules.structs import replace

# What it is worth to reach code that names a GPU, where none has been used yet.
_FIRST_GPU = 1_000
_EARLY_RETURN = 5
_STARTING = frozenset({"torch.distributed.init_process_group", "torch.multiprocessing.spawn"})


def try_options(m: Machine, entry: Entry, steps: int) -> None:
    """`steps` is what one path through the script takes."""
    room = entry.budget.options
    entry = entry._replace(budget=entry.budget._replace(detours=room // 8, paths=-1))
    if files := samples.chosen_files(m) if room else {}:
        steps = _explore_with(m, entry, files)
    kept, adding = m.chosen, dict[str, object]()
    tried, briefest = set[tuple[str, int]](), steps
    while len(tried) < MAX_OPTIONS_TRIED and (best := next(_untried(m, tried, files), None)):
        worth, name, at, arms = best
        if steps > room and (worth < _FIRST_GPU or not entry.budget.options):
            break
        tried.add((name, at))
        had_gpu, ops, value = has_gpu(m), len(m.ops), m.options[name].others[at]
        budget = entry.budget._replace(paths=steps if 2 * steps <= room else -1)
        spent = _explore_with(m, entry._replace(budget=budget, within=arms), {**kept, name: value})
        if not files and (files := samples.chosen_files(m)):
            # The option that was just tried is the one that names the settings.
            steps = _explore_with(m, entry, kept := {**kept, **files})
        elif has_gpu(m) and not had_gpu:
            kept = m.chosen
            continue
        elif len(m.ops) > ops and 2 * spent > steps and isinstance(value, bool | Opaque):
            adding[name] = value
        room -= spent
        briefest = min(briefest, spent)
    # A try takes fewer rounds of each loop than the first path did.
    steps = briefest
    if 2 * steps <= room and (compared := _compared(m)):
        # Other options may have to change with it, so only a mistake about devices counts.
        room -= _explore_with(m, entry, {**kept, **compared}, only="device-mismatch")
    if len(adding) > 1 and steps <= room:
        _explore_with(m, entry, {**kept, **adding}, only="device-mismatch")
    if entry.budget.options and (second := _second_gpu(m)):
        _explore_with(m, entry, {**kept, **second}, only="device-mismatch")
    m.chosen = {}


def _compared(m: Machine) -> dict[str, object]:
    """An option as a test such as `args.classes == 1` wants it, for the untaken arm that has most tensor operations."""
    found: list[tuple[int, str, object]] = []
    for test, sides in m.sides.items() if m.plain_options else ():
        match test:
            case ast.If(ast.Compare(ast.Attribute(attr=name) | ast.Name(name), [ast.Eq()], [ast.Constant(value)])):
                if not sides[True] and (count := sum(map(_is_operation, (x for y in test.body for x in walk(y))))) > 1:
                    found.append((count, name, value))
    meanings = _meanings(m, m.plain_options, m.plain_options) if found else {}
    for _, name, value in sorted(found, key=lambda each: -each[0]):
        if (option := m.plain_options.get(meanings.get(name, ""))) and type(option.others[0]) is type(value):
            m.options[meanings[name]] = option._replace(others=(value,))
            return {meanings[name]: value}
    return {}


def _is_operation(node: ast.AST) -> bool:
    if type(node) is not ast.Call or type(node.func) is not ast.Attribute:
        return False
    return node.func.attr in tensor_methods()


def _second_gpu(m: Machine) -> dict[str, object]:
    """What puts the work on a second GPU, if the script also spells out the first."""
    choice = m.gpu_choice
    if choice.by_framework and choice.has_several and choice.names_first:
        m.options[SECOND_PROCESS] = Option("", (), choice.by_framework)
        return {SECOND_PROCESS: True}
    if not choice.is_spelt_out:
        return {}
    # A package that starts the processes may also make each one's GPU the current one.
    starts_them = not _STARTING.isdisjoint(m.externals)
    if choice.by_rank and starts_them:
        m.options[SECOND_PROCESS] = Option("", (), choice.by_rank)
        return {SECOND_PROCESS: True}
    indices = [name for name in sorted(choice.options) if m.options[name].others[0] != "cuda:1"]
    # torch's launcher gives this option.
    return dict.fromkeys([name for name in indices if starts_them or name != "local_rank"][:1], 1)


def _explore_with(m: Machine, entry: Entry, chosen: dict[str, object], only: str = "") -> int:
    found, held_back = len(m.report.findings), len(m.report.held_back)
    m.chosen = chosen
    steps = explore(m, entry)
    notes = tuple(_note(m.options[name], value) for name, value in chosen.items())
    new = [finding for finding in m.report.findings[found:] if only in finding.code]
    m.report.findings[found:] = [replace(finding, notes=(*finding.notes, *notes)) for finding in new]
    del m.report.held_back[held_back:]
    return steps


def _note(option: Option, value: object) -> Note:
    if not option.flag:
        return Note(span_of(option.place), "this happens in the second of several processes")
    words = option.flag if isinstance(value, bool | Opaque) or "=" in option.flag else f"{option.flag} {value}"
    return Note(span_of(option.place), f"this happens when the script is given {words}")


def has_gpu(m: Machine) -> bool:
    """A few operations on a GPU may come only from a guess, such as one about `x.is_cuda`."""
    return 10 * sum(bits & BY_SCRIPT_ON_GPU > 0 for bits in m.ops.values()) > len(m.ops)


class _Try(NamedTuple):
    worth: int
    name: str
    at: int
    # The nodes of the arms that it may open.
    arms: set[ast.AST]


def _untried(m: Machine, tried: set[tuple[str, int]], files: Collection[str]) -> Iterator[_Try]:
    """The other values of the options that tests name, by the calls in the arms that no path has taken."""
    worth: Counter[str] = Counter()
    arms: dict[str, set[ast.AST]] = defaultdict(set)
    flags = [name for name, option in m.options.items() if type(option.others[0]) is bool]
    wants_gpu, named, meanings = not has_gpu(m), set[tuple[str, object]](), _meanings(m, m.options, flags)
    sources = users_sources(m)
    for test, sides in m.sides.items():
        if not isinstance(test, ast.If | ast.IfExp) or sides == (True, True):
            continue
        if names := {meanings[name] for name in _names_in(test.test) if name in meanings}:
            arm = test.orelse if sides[True] else test.body
            nodes = [node for part in (arm if isinstance(arm, list) else [arm]) for node in walk(part)]
            calls = sum(worth_of(node, sources) for node in nodes)
            # An arm that returns leaves out the rest of its function.
            calls += _EARLY_RETURN * (sides[True] and type(test) is ast.If and type(test.body[-1]) is ast.Return)
            for name in sorted(names):
                worth[name] += calls + _FIRST_GPU * (wants_gpu and any(map(_names_gpu, nodes)))
                arms[name].update(nodes)
            named |= {(name, x.value) for name in names for x in walk(test.test) if type(x) is ast.Constant}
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
                yield _Try(value, name, at, arms[name])


def _meanings(m: Machine, options: Collection[str], flags: Collection[str]) -> dict[str, str]:
    """The option that each name may stand for. A flag is often handed on under another, as in `Net(deep=args.big)`."""
    meanings = {name: name for name in options}
    if flags and m.script:
        for code in (m.script.tree, *(node for node, source in m.reached.items() if _names_any(m, source, flags))):
            for new, old in _renamings(code):
                if old in flags:
                    meanings.setdefault(new, old)
    return meanings


def _names_any(m: Machine, source: Source, names: Collection[str]) -> bool:
    is_users = source not in m.models and source not in m.installed
    return is_users and source is not m.script and any(f".{name}" in source.text for name in names)


@lru_cache(maxsize=256)
def _renamings(code: ast.AST) -> list[tuple[str, str]]:
    pairs: list[tuple[object, ast.expr]] = []
    for node in walk(code):
        if type(node) is ast.keyword:
            pairs.append((node.arg, node.value))
        elif type(node) is ast.Dict:
            pairs += [(getattr(key, "value", None), value) for key, value in zip(node.keys, node.values, strict=True)]
        elif type(node) is ast.Assign:
            pairs += [(name, node.value) for name in _names_in(node.targets[0]) if name != "self"]
    return [(new, old.attr) for new, old in pairs if type(new) is str and new and type(old) is ast.Attribute]


def _names_in(test: ast.expr) -> set[str]:
    return {node.attr if type(node) is ast.Attribute else getattr(node, "id", "") for node in walk(test)}


def _names_gpu(node: ast.AST) -> bool:
    text = node.attr if type(node) is ast.Attribute else node.value if type(node) is ast.Constant else ""
    return type(text) is str and text.startswith("cuda")


def _asked_with_gpu(m: Machine) -> set[str]:
    """The names in the script's expressions such as `args.gpu and torch.cuda.is_available()`."""
    nodes = walk(m.script.tree) if m.script and "cuda" in m.script.text else ()
    tests = [node for node in nodes if type(node) is ast.BoolOp and any(map(_names_gpu, walk(node)))]
    return {name for test in tests for name in _names_in(test)}

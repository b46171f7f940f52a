"""Runs a module's top level when a name of it is first used. The module then serves every path of the task.

Library tasks of one project share a machine, and with it each module that an earlier task has run. The result must be
what running it again would give, so a module is kept with its *record*: the modules that it needed, what it wrote to
them (as to a registry), the files that it read and what it added to the report. A task starts with all such writes
undone. It uses a record only if torch's settings are the same, the needed modules are the same objects, and the written
slots hold what they held.
"""

from __future__ import annotations

import ast
import re
from functools import partial
from typing import Final

from typednn._check.libraries import index
from typednn._check.machine import Frame, Machine, OutOfSteps, Raised, Run
from typednn._check.project.disk import Reads
from typednn._check.project.sources import Source
from typednn._check.report.findings import Report
from typednn._check.search.following import made_once
from typednn._check.search.limits import LIBRARY_IMPORT_LOOP, MAX_IMPORTED, MAX_STEPS, SCRIPT
from typednn._check.search.paths import Path
from typednn._check.values.joining import open_up, reachable
from typednn._check.values.journal import Change, changes_since, older_than, undo_all
from typednn._check.values.objects import (
    CONSTANTS,
    MISSING,
    Deferred,
    Map,
    Opaque,
    Place,
    Scope,
    Seq,
    new_names,
    now,
    unknown_items,
)
from typednn._rules.structs import dataclass, field
from typednn._rules.values import FLOATING, DeviceValue, DTypeValue

_LONG_TABLE: Final = 20


@dataclass
class Record:
    scope: Scope
    needed: dict[Source, Scope] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    reads: Reads = field(default_factory=dict)
    report: Report = field(default_factory=Report)
    ops: dict[Place, int] = field(default_factory=dict)
    reached: dict[ast.AST, Source] = field(default_factory=dict)
    # What earlier imports had made of torch's settings, and what holds after this one.
    settings: dict[str, object] = field(default_factory=dict)
    assumed: Path = field(default_factory=Path)
    # What a module in a cycle sees depends on which of them was needed first.
    is_in_cycle: bool = False


def new_scope(source: Source, name: str) -> Scope:
    package = name if source.folder else name.rpartition(".")[0] or Opaque("str")
    return Scope(new_names({"__name__": name, "__package__": package, "__file__": str(source.path)}), None, source)


def _dotted_name(m: Machine, source: Source) -> str:
    """As far as folders with `__init__.py` tell."""
    path = source.folder or source.path
    parts = [path.stem]
    for folder in path.parents:
        if source in m.models or not m.project.is_file(folder / "__init__.py"):
            break
        parts.append(folder.name)
    return ".".join(reversed(parts))


def loaded(m: Machine, source: Source) -> Scope:
    if (scope := m.modules.get(source)) is None:
        # It is set aside meanwhile, since the records of two tasks may each need the other's module.
        record = m.records.pop(source, None)
        m.imported += 0 if source in m.models else len(source.text)
        if record is not None and _is_reused(m, record):
            m.records[source] = record
            _take_over(m, record)
        elif source not in m.modules:
            _take_over(m, _run(m, source))
        scope = m.modules[source]
    if m.loading and source not in m.models and (needing := m.loading[-1]).scope is not scope:
        needing.needed[source] = scope
        needing.is_in_cycle |= any(each.scope is scope for each in m.loading)
    return scope


def has_room(m: Machine) -> bool:
    """Whether another module may be read. A loop over a library's table of models would import them all."""
    if m.imported <= MAX_IMPORTED:
        return True
    message = f"what this imports is more than {MAX_IMPORTED // 1_000_000} MB of code; the rest of it is unknown"
    if all(notice.message != message for notice in m.report.limits):
        m.note_limit(message)
    return False


def start_afresh(m: Machine) -> None:
    """Makes the machine what it was before the last task, but for the stand-ins and the records."""
    undo_all(m.import_journal)
    _forget_lookups(m)
    m.modules = {source: scope for source, scope in m.modules.items() if source in m.models}
    m.loading, m.import_times, m.settled, m.run = [], [], Path(), Run()
    m.report, m.ops, m.reached, m.options = Report(), {}, {}, {}
    m.costs, m.dear, m.made_once, m.imported = {}, set(), {}, 0
    m.spent, m.has_suspect = 0, False
    m.sides, m.chores, m.followed, m.vague_texts = {}, {}, {}, set()


def _forget_lookups(m: Machine) -> None:
    """An imported name that was looked up is deferred again, so that the next to use it is seen to need its module."""
    for store, name, deferred, found in reversed(m.lookups):
        if store.get(name) is found:
            store.pop(name) if deferred is MISSING else store.__setitem__(name, deferred)
    m.lookups.clear()


def _is_reused(m: Machine, record: Record) -> bool:
    if record.settings != m.settled.settings:
        return False
    m.loading.append(Record(record.scope))
    try:
        if any(loaded(m, source) is not scope or m.imported > MAX_IMPORTED for source, scope in record.needed.items()):
            return False
    finally:
        m.loading.pop()
    held = [store.get(key, MISSING) for store, key, _, _ in record.changes]
    is_changed = any(
        x is not change.old and x is not change.new for x, change in zip(held, record.changes, strict=True)
    )
    if is_changed or record.scope.source in m.modules:
        return False
    for old, (store, key, _, new) in zip(held, record.changes, strict=True):
        m.import_journal.append((store, key, old))
        store.pop(key, None) if new is MISSING else store.__setitem__(key, new)
    m.modules[record.scope.source] = record.scope
    m.project.replay(record.reads)
    return True


def _run(m: Machine, source: Source) -> Record:
    began, written = now(), len(m.import_journal)
    with m.project.recording() as reads:
        record = Record(new_scope(source, _dotted_name(m, source)), reads=reads, settings=dict(m.settled.settings))
    m.modules[source] = record.scope
    if not source.tree.body:
        m.records[source] = record
        return record
    is_users = source not in m.models
    if is_users:
        _forget_lookups(m)
    else:
        for name in index.definitions(source.path.stem):
            record.scope.names[name] = Deferred(partial(_define, m, record.scope, name), [])
    outer = m.report, m.ops, m.reached
    m.report, m.ops, m.reached = record.report, record.ops, record.reached
    record.report.values, record.report.unknowns = outer[0].values, outer[0].unknowns
    run = Run(journal=m.import_journal, loop_steps=SCRIPT.loop if m.script or not is_users else LIBRARY_IMPORT_LOOP)
    frame = Frame(record.scope, source.tree.body[0], is_users and source not in m.installed)
    m.loading.append(record)
    try:
        with m.project.recording() as record.reads, m.running(run, frame):
            _execute(m, record.scope, is_users)
            record.changes = [x for x in changes_since(m, written, began) if x.store is not run.path.settings]
            record.assumed = run.path.about(reachable(m, record.scope.names.values()))
            # A module may set torch's defaults for the whole program.
            record.assumed.settings.update({key: x for key, x in run.path.settings.items() if key != "autocast"})
    finally:
        m.loading.pop()
        m.report, m.ops, m.reached = outer
    record.reads |= reads
    # What it wrote to its own objects is part of it. A stand-in stays as it is for good.
    is_older = older_than(m, began)
    m.import_journal[written:] = [entry for entry in m.import_journal[written:] if is_users and is_older(entry[0])]
    m.import_times.append(range(began, now()))
    record.report.findings += [x.finding for x in run.suspects if not (x.candidates or x.is_made_up)]
    if is_users and not record.is_in_cycle and m.imported <= MAX_IMPORTED:
        m.records[source] = record
    return record


def _define(m: Machine, scope: Scope, name: str) -> object:
    """A stand-in's class or function, which then stays for good as if its import had made it."""
    began, node = now(), index.definition(scope.source.path.stem, name)
    m.loading.append(Record(scope))
    try:
        with m.running(Run(), Frame(scope, node, is_users=False)):
            m.execute((node,))
    finally:
        m.loading.pop()
    m.import_times.append(range(began, now()))
    return scope.names[name]


def _execute(m: Machine, scope: Scope, is_users: bool) -> None:
    try:
        for node in scope.source.tree.body:
            if m.run.loop_steps == LIBRARY_IMPORT_LOOP and m.run.steps > 10 * LIBRARY_IMPORT_LOOP:
                m.run.loop_steps //= 10
            if is_users and not m.script and type(node) is ast.Assign and (name := _unread_table(scope.source, node)):
                work_out = partial(made_once, m, node, partial(m.evaluate_in, scope, node.value))
                scope.names[name] = Deferred(work_out, m.lookups)
                continue
            try:
                m.execute((node,))
            except Raised:
                continue
    except OutOfSteps:
        m.note_limit(f"importing this takes more than {MAX_STEPS:,} steps; the rest of it is unknown")
        m.run.most_steps += MAX_STEPS
    # Modules that were not needed yet may add to a registry.
    for value in scope.names.values() if is_users else ():
        if type(value) is Map and not value:
            open_up(m, value)
        elif type(value) is Seq and not value.items:
            value.items = unknown_items()
    if is_users and not m.script and "global " in scope.source.text:
        # A library's callers choose these, as with a `set_device(name)`.
        for name in _settings(scope.source) & scope.names.keys():
            if type(scope.names[name]) in CONSTANTS or isinstance(scope.names[name], DeviceValue | DTypeValue):
                scope.names[name] = Opaque(harmless=True, name=name)


def _unread_table(source: Source, node: ast.Assign) -> str:
    """The name of a long table without tensors that its own file never reads, such as one of addresses of weights."""
    target, lines = node.targets[0], source.lines[node.lineno - 1 : node.end_lineno]
    if len(lines) < _LONG_TABLE or len(node.targets) > 1 or type(target) is not ast.Name:
        return ""
    words = [word for line in source.lines if target.id in line for word in re.findall(r"\w+", line)]
    return "" if words.count(target.id) > 1 or re.search(r"[^\w/]torch\.", "\n".join(lines)) else target.id


def _settings(source: Source) -> set[str]:
    """The module's variables that a function sets without looking at them, which one that fills a cache does."""
    names: set[str] = set()
    for function in source.tree.body:
        if type(function) is ast.FunctionDef and any(type(node) is ast.Global for node in function.body):
            tests = [node.test for node in ast.walk(function) if type(node) is ast.If]
            tested = {node.id for test in tests for node in ast.walk(test) if type(node) is ast.Name}
            names |= {name for node in function.body if type(node) is ast.Global for name in node.names} - tested
    return names


def _take_over(m: Machine, record: Record) -> None:
    m.settled.learn(record.assumed)
    if m.run.frames:
        run = m.run
        device, dtype = run.default_device, run.default_dtype
        run.path.learn(record.assumed)
        # Python has run this module earlier, so what was made since is not as it seems.
        is_late = (run.modules_built or run.operations) and type(m.frame.statement) is not ast.Import
        if is_late and run.default_device != device:
            run.default_device = None
        if is_late and run.default_dtype != dtype:
            run.default_dtype = FLOATING
    m.report.findings += record.report.findings
    m.report.limits += record.report.limits
    m.report.refused += record.report.refused
    m.reached |= record.reached
    for place, bits in record.ops.items():
        m.ops[place] = m.ops.get(place, 0) | bits

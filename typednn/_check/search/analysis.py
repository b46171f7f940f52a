"""The tasks of a check: each script from its top, and then each file as a library.

A task starts from a clean machine, so its report depends only on the files that it read.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Final, TypeAlias

from typednn._check.configs import samples
from typednn._check.configs.documented import Command, commands_for
from typednn._check.libraries import registry
from typednn._check.machine import Frame, Machine, OutOfSteps, Raised, Refused, Run, Stop
from typednn._check.project import loading, roles
from typednn._check.project.commands import commands_in
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Project, Source
from typednn._check.python import attributes, calls, containers, expressions, statements
from typednn._check.report.coverage import STEPS, Written
from typednn._check.report.findings import (
    EXACT,
    NO_OP,
    WRITTEN,
    Finding,
    Note,
    Notice,
    Position,
    Report,
    Span,
    merged,
    position_of,
    reached_in,
)
from typednn._check.search import entries, launched, stops
from typednn._check.search.exploration import explore
from typednn._check.search.following import Entry
from typednn._check.search.limits import DOCUMENTED, LIBRARY, MAX_COMMANDS_TRIED, MAX_STEPS, SCRIPT, Budget
from typednn._check.search.options import has_gpu, try_options
from typednn._check.values.joining import forget
from typednn._check.values.objects import Opaque, Place, Scope
from typednn._rules.structs import replace

MakeMachine: TypeAlias = Callable[[Project, Sequence[str]], Machine]
# The share of the operations that a script reaches with its defaults which a documented command may miss.
_MOST_LEFT_OUT: Final = 0.1


class Interpreter(Machine):
    evaluate = expressions.evaluate
    execute = statements.execute
    call = calls.call
    attribute = attributes.get_attribute
    set_attribute = attributes.set_attribute
    items = containers.items_of
    external = registry.resolve
    expects_error = stops.is_expected


def analyse(project: Project, files: Sequence[Path], arguments: Sequence[str]) -> Report:
    sources = [source for path in files if (source := project.load(path))]
    scripts = [check_script(project, source, arguments) for source in sources if roles.is_script(project, source)]
    return merged([*scripts, *(check_library(project, source, reached_in(source.path, scripts)) for source in sources)])


def check_script(
    project: Project,
    source: Source,
    arguments: Sequence[str],
    budget: Budget | None = None,
    machine: MakeMachine = Interpreter,
) -> Report:
    m = _machine(project, arguments, machine)
    entry, documented = _entry_of(m, source, budget), list[Report]()
    _guarded(m, entry.place, partial(_with_deep_stack, _explore_script, m, entry, documented))
    _add_notes(m, entry)
    return merged([_report(m), *documented]) if documented else _report(m)


def _entry_of(m: Machine, source: Source, budget: Budget | None) -> Entry:
    m.script = source
    has_main = roles.has_main_guard(source)
    commands = [] if has_main else commands_in(m.project, source)
    budget = budget or (LIBRARY if roles.imports_siblings(source) and not (has_main or commands) else SCRIPT)
    body = [*source.tree.body, *map(_call_of, commands)]
    return Entry(Place(source, source.tree.body[0]), partial(_run_script, m, source, body), budget)


def _explore_script(m: Machine, entry: Entry, documented: list[Report]) -> None:
    """A script that its defaults do not take far is also started as the project's documents say."""
    steps = explore(m, entry)
    is_hindered = m.report.stopped or samples.lacks_words(m) or not has_gpu(m)
    wants_words = "sys.argv" in m.externals and not m.arguments
    if is_hindered and wants_words and type(m) is Interpreter and entry.budget.options:
        if other := _explore_documented(m, entry):
            documented.append(_documented_report(*other))
            if len(m.ops.keys() - other[0].ops.keys()) <= _MOST_LEFT_OUT * len(m.ops):
                return  # The options have been tried from there.
    try_options(m, entry, steps)


def _explore_documented(m: Machine, entry: Entry) -> tuple[Machine, Command] | None:
    """The first command that the script's parser takes."""
    for command in commands_for(m, entry.place.source)[:MAX_COMMANDS_TRIED]:
        other = _machine(m.project, command.words, Interpreter)
        other.is_documented = True
        start = _entry_of(other, entry.place.source, DOCUMENTED)
        with suppress(Refused):
            try_options(other, start, explore(other, start))
            _add_notes(other, start)
            return other, command
    return None


def _documented_report(m: Machine, command: Command) -> Report:
    """What it found and reached. A document may be out of date, so where it stopped is no fault of the script's."""
    report = _report(m)
    note = Note(Span(command.path, command.line, 0, command.line, 0), "this happens when the script is started so")
    # The options that were left out may have to go with the others.
    findings = [x for x in report.findings if command.is_whole or x.code not in EXACT]
    findings = [replace(finding, notes=(*finding.notes, note)) for finding in findings]
    return replace(report, findings=findings, limits=[], unfinished=[], stopped=[], untried=[], held_back=[])


def _add_notes(m: Machine, entry: Entry) -> None:
    if m.report.findings:
        from typednn._check.configs import notes

        _guarded(m, entry.place, partial(notes.add_notes, m.report, m.project, partial(_replays, m, entry)))


def _replays(m: Machine, entry: Entry, project: Project) -> Callable[[Finding], Run]:
    """Follows the paths to the script's findings again, in a project whose files of settings differ."""
    from typednn._check.search.judging import replay

    other = _machine(project, m.arguments, Interpreter)
    other.is_documented = m.is_documented
    start = _entry_of(other, entry.place.source, entry.budget)

    def again(finding: Finding) -> Run:
        suspect, search, other.chosen = m.witnesses[finding.span]
        return replay(other, start, search, suspect)

    return again


def check_library(
    project: Project, source: Source, reached: Collection[tuple[Position, bool]], machine: MakeMachine = Interpreter
) -> Report:
    """Tries the file's modules and functions, and counts its ops. `reached` is what `reached_in` gives for it."""
    m = _shared_machine(project, machine)
    m.library = source
    m.report.counted.add(source.path)
    if not source.tree.body:
        return m.report
    top = Place(source, source.tree.body[0])
    _guarded(m, top, partial(_with_deep_stack, _check_library, m, source, reached))
    return _report(m)


def _check_library(m: Machine, source: Source, reached: Collection[tuple[Position, bool]]) -> None:
    written = Written(source)
    m.written = frozenset(written.ops)
    m.report.ops[source.path] = dict.fromkeys(map(position_of, written.ops), WRITTEN)
    for owner, step in written.steps:
        m.report.unreached.append(Notice(source.path, step.lineno, f"{owner}.{step.name} was never entered"))
    # A package is there to be called in other ways than its scripts show. A file that works as soon as it is
    # imported is no library, so what it has done on the CPU is not tried again on a GPU.
    is_whole = not roles.has_main_guard(source) and any(roles.runs_at_import(x, reached) for x in source.tree.body)
    # Nor is one that trains its own models and has no thought of a GPU.
    is_whole |= roles.trains(source) and not any(on_gpu for _, on_gpu in reached)
    seen = {position for position, _ in reached}
    settled = {position for position, on_gpu in reached if on_gpu or is_whole}
    if roles.is_in_package(m.project, source):
        settled = set()
    left = [position for position in m.report.ops[source.path] if position not in settled]
    # A step that only calls its parts may hold nothing that looks like an operation.
    left += [position_of(step) for _, step in written.steps if not entries.holds(step, settled)]
    with m.running(Run(), Frame(Scope({}, None, source), source.tree.body[0], True)):
        trials = entries.entries(m, source, left if settled else None)
        for entry in chain(trials, entries.unreached(m, source, seen)):
            _guarded(m, entry.place, partial(explore, m, entry))
    m.report.findings = [x for x in m.report.findings if x.span.path != source.path or x.span[1:] not in settled]


def _machine(project: Project, arguments: Sequence[str], machine: MakeMachine) -> Machine:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 6_000))
    return machine(project, arguments)


def _shared_machine(project: Project, machine: MakeMachine) -> Machine:
    """Scripts change more than an import's record tells, and values are shown only as they are worked out."""
    m = project.shared.get(machine)
    if project.shown or not isinstance(m, Machine):
        m = project.shared[machine] = _machine(project, (), machine)
    loading.start_afresh(m)
    return m


def _report(m: Machine) -> Report:
    for node, source in m.reached.items():
        if type(node) is ast.FunctionDef and node.name in STEPS and source not in m.models:
            m.report.entered.add((source.path, node.lineno))
    for call, source in m.followed.items():
        if type(call) is ast.Call and type(call.func) is ast.Attribute:
            ops, position = m.report.ops.setdefault(source.path, {}), position_of(call)
            ops[position] = ops.get(position, 0) | NO_OP
    for (source, node), bits in m.ops.items():
        if source not in m.models:
            ops, position = m.report.ops.setdefault(source.path, {}), position_of(node)
            ops[position] = ops.get(position, 0) | bits
    return m.report


def _call_of(command: ast.FunctionDef) -> ast.stmt:
    call = ast.Expr(ast.Call(ast.Name(command.name, ast.Load()), [], []))
    return ast.fix_missing_locations(ast.copy_location(call, command))


def _run_script(m: Machine, source: Source, body: Sequence[ast.stmt]) -> None:
    m.frame.scope = loading.new_scope(source, "__main__")
    for node in body:
        m.run.is_ending = node is body[-1]
        try:
            m.execute((node,))
            if m.run.is_ending:
                launched.follow(m)
        except OutOfSteps as stop:
            if m.run.most_steps != MAX_STEPS:
                raise
            # Once, the rest of the script gets steps of its own. What the statement was to do is then unknown.
            m.note_limit(f"this takes more than {MAX_STEPS:,} steps, and is not checked to its end", *stop.args)
            if not (m.chosen or m.run.watched):
                m.report.unfinished.append(Notice(source.path, node.lineno, "this is not checked to its end"))
            m.run.most_steps += MAX_STEPS // 2
            forget(m, list(m.frame.scope.names.values()))
            for part in walk(node):
                if type(part) is ast.Name and type(part.ctx) is ast.Store:
                    m.write(m.frame.scope.names, part.id, Opaque())
        except Raised:
            place = Place(source, node)
            m.run.stops.append(Stop(place, "an error that nothing catches ends this statement", 0, is_exit=False))
    if "atexit.register" in m.externals:
        m.call(m.external("atexit._run_exitfuncs"))


def _with_deep_stack(work: Callable[..., None], *arguments: object) -> None:
    work(*arguments)


# CPython keeps frames in blocks of 16 KiB, and maps and unmaps one each time that a call crosses into it. A frame this
# large gets a block of 1 MiB, the rest of which holds all the frames of the interpreter.
_with_deep_stack.__code__ = _with_deep_stack.__code__.replace(co_stacksize=2**16)


def _guarded(m: Machine, place: Place, work: Callable[[], object]) -> None:
    """A fault of the checker's own is reported as that, and the other entry points are still checked."""
    try:
        work()
    except Exception as error:
        import traceback

        where = traceback.extract_tb(error.__traceback__)[-1]
        message = f"{type(error).__name__}: {error} ({Path(where.filename).name}:{where.lineno})"
        m.report.internal_errors.append(Notice(place.source.path, place.node.lineno, message))

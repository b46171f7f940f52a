"""Tells an error that follows from the dry run itself from a bug in the program.

An error follows from a stand-in if the statement that failed was given one, or uses a name that was assigned from
one, or runs only because of a test that does. Errors about devices and types never do, as no value decides those.
"""

import ast
import functools
import linecache
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from types import CodeType, TracebackType
from typing import Any

from typednn.testing._dry.loaders import GIVEN, shortened
from typednn.testing._dry.stand_ins import uses
from typednn.testing._origins import Line, is_machinery, is_users
from typednn.testing._patching import wrap

_ABOUT_DEVICES_OR_TYPES = re.compile(r"\b(device|cuda|cpu|dtype|scalar type|not implemented for|out of memory)", re.I)
# The sizes that disagree, in messages that name others too.
_DISAGREEING = re.compile(r"\(\d+x(\d+) and (\d+)x\d+\)|tensor \w \((\d+)\) must match the size of tensor \w \((\d+)\)")
_NEVER = (NameError, AttributeError, TypeError, ImportError, OSError, SyntaxError)

# The line that was given a stand-in, and the integers that it was given.
Source = tuple[int, set[int]]


class _Verdict:
    cause: str | None = None


verdict = _Verdict()


def cause_of(error: BaseException) -> str | None:
    """Why the error need not happen in a real run, if there is such a reason."""
    text = str(error)
    if (isinstance(error, PermissionError) or "Permission denied" in text) and not isinstance(error, _NEVER[:4]):
        return "a dry run lets nothing write outside its scratch folder, and this write could not be redirected there"
    if line := _stand_in_behind(error):
        return f"it follows from a stand-in, for a value that a dry run does not know, at {line}"
    if _may_follow_from_loader(error):
        return f"it may follow from a DataLoader that was cut short: a dry run takes {GIVEN} batches of each"
    return None


def _may_follow_from_loader(error: BaseException) -> bool:
    if not shortened.has_happened:
        return False
    if isinstance(error, ZeroDivisionError | StopIteration) or re.search(rf"batches \({GIVEN}\)", str(error)):
        return True
    if isinstance(error, AssertionError):
        source = traceback.extract_tb(error.__traceback__)[-1].line or ""
        if re.search(r"len\([\w.]*data", source):
            return True
    # Results that were gathered from a loader meet the whole of its dataset.
    sizes = {int(size) for size in re.findall(r"\d+", str(error))}
    return any({given, whole} <= sizes for given, whole in shortened.samples)


def _stand_in_behind(error: BaseException) -> Line | None:
    text = str(error)
    if isinstance(error, _NEVER) or _ABOUT_DEVICES_OR_TYPES.search(text.split("\n")[0]):
        return None
    steps = [step for step in traceback.walk_tb(error.__traceback__) if not is_machinery(step[0])][::-1]
    is_about_sizes = bool(re.search(r"shape|size|dimension", text)) and not isinstance(error, AssertionError)
    if not is_about_sizes:
        # A function that checks a value is often handed it, but further out a call has too many reasons to fail.
        own = [step for step in steps if is_users(step[0])][:1] if isinstance(error, ValueError) else []
        steps = steps[:2] + own
    for frame, line in steps:
        for source, integers in _sources(frame.f_code, line):
            if is_about_sizes and not _names_one_of(text, integers):
                continue
            # Only an integer can be a wrong index, key or size.
            if integers or not isinstance(error, LookupError):
                return Line(frame.f_code.co_filename, source)
    return None


def _names_one_of(text: str, numbers: set[int]) -> bool:
    if found := _DISAGREEING.search(text):
        return any(int(size) in numbers for size in found.groups() if size)
    sizes = [int(size) for size in re.findall(r"(?<!dimension )\b\d+", text)]
    is_of_whole = "invalid for input of size" in text
    return any(size in numbers for size in sizes) or any(is_of_whole and n > 1 and sizes[-1] % n == 0 for n in numbers)


def _sources(code: CodeType, line: int) -> Iterator[Source]:
    direct, through_calls = uses.lines.get(code, {}), uses.callers.get(code, {})
    if not direct and not through_calls:
        return
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return
    parts = list(_parts(tree, ()))
    assigned: dict[str, list[Source]] = {}

    def behind(nodes: list[ast.AST], lines: dict[int, set[int]]) -> list[Source]:
        found = [(at, lines[at]) for node in nodes for at in _lines_of(node) if at in lines]
        return found + [source for node in nodes for name in _names(node) for source in assigned.get(name, ())]

    own_lines = {number for _, _, number in code.co_lines()}
    for targets, inputs, _ in parts * 2:  # The second round follows names around a loop.
        if any(at in own_lines for node in inputs for at in _lines_of(node)):
            sources = behind(inputs, through_calls | direct)
            for name in (name for target in targets for name in _names(target, is_target=True)):
                assigned[name] = list({at: (at, numbers) for at, numbers in sources}.values())
    for _, inputs, tests in parts:
        if any(line in _lines_of(node) for node in inputs):
            yield from behind(inputs, direct)
            if isinstance(inputs[0], ast.Raise | ast.Assert):
                yield from behind([*inputs, *tests[-2:]], through_calls | direct)


def _parts(node: Any, tests: tuple[ast.AST, ...]) -> Iterator[tuple[list[ast.AST], list[ast.AST], tuple[ast.AST, ...]]]:
    """For each simple statement and each head of a compound one: what it assigns, what it reads, and its tests."""
    if isinstance(node, ast.Assign):
        yield list(node.targets), [node.value, *(t for t in node.targets if isinstance(t, ast.Subscript))], tests
    elif isinstance(node, ast.AugAssign | ast.AnnAssign):
        yield [node.target], [node], tests
    elif isinstance(node, ast.For):
        yield [node.target], [node.iter], tests
    elif isinstance(node, ast.If | ast.While):
        yield [], [node.test], tests
        tests = (*tests, node.test)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        function = node.value.func
        is_collecting = isinstance(function, ast.Attribute) and function.attr in ("append", "extend", "add", "update")
        yield [function.value] if is_collecting else [], [node], tests  # type: ignore[attr-defined]
    elif isinstance(node, ast.stmt) and not hasattr(node, "body"):
        yield [], [node], tests
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield from _parts(child, tests)


def _lines_of(node: Any) -> range:
    return range(node.lineno, node.end_lineno + 1)


def _names(node: ast.AST, *, is_target: bool = False) -> Iterator[str]:
    """Variables, and chains of attributes such as `self.best`."""
    if is_target and isinstance(node, ast.Subscript):
        yield from _names(node.value, is_target=True)
    elif is_target and isinstance(node, ast.Name | ast.Attribute):
        yield ast.unparse(node)
    else:
        if isinstance(node, ast.Name | ast.Attribute):
            yield ast.unparse(node)
        for child in ast.iter_child_nodes(node):
            yield from _names(child, is_target=is_target)


def explain(error: BaseException) -> None:
    """Adds the cause to an error that is about to end the process."""
    if verdict.cause is None and (cause := cause_of(error)):
        verdict.cause = cause
        error.add_note(f"This error comes of the dry run, and is no evidence of a bug in the program: {cause}")


def _explaining(work: Callable[..., object], /, *args: object) -> None:
    try:
        work(*args)
    except Exception as error:
        explain(error)
        raise


def _run_spawned(run: Callable[..., None], work: Callable[..., object], /, *args: object) -> None:
    """A rank that torch spawned hands its error to its parent as text."""
    run(functools.partial(_explaining, work), *args)


def install() -> None:
    wrap("torch.multiprocessing.spawn._wrap", _run_spawned)
    show: Callable[..., object] = sys.excepthook

    def explain_and_show(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        explain(error)
        show(kind, error, trace)

    sys.excepthook = explain_and_show

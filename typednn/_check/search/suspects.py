"""Notes a mismatch as a suspect, with all that `judging` will need once the path has been undone."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Final

from typednn._check.machine import Machine, Suspect
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Source
from typednn._check.report.findings import EXACT, Finding, Notice
from typednn._check.search.dependence import MADE_UP
from typednn._check.search.paths import Guess
from typednn._check.search.questions import tests_a_class
from typednn._check.search.switches import asks_for_device, refuses_other_setups
from typednn._check.tensors.modules import table
from typednn._check.values.hidden import Hidden
from typednn._check.values.joining import reachable
from typednn._check.values.objects import Function, FunctionNode, Instance, Names, Place, Tensor
from typednn._rules.patterns import pattern
from typednn._rules.values import ANY_RUN, BFLOAT16, CPU, FLOAT16, DeviceValue

_HOLDING_TENSORS: Final = pattern(r"(?i)(tensor|parameter|list|tuple|dict|mapping|sequence|iterable)$")


def note(
    m: Machine,
    finding: Finding,
    origin: Place | None,
    operands: Sequence[Tensor],
    weights: Sequence[Tensor],
    is_about_rank: bool,
) -> None:
    if origin and m.script and _came_through_decorator(m, origin):
        m.report.held_back.append(Notice(*finding.span[:2], finding.message))
        return
    run = m.run
    opened = sum(guess.bit for guess in run.open)
    guesses, needed = dict(run.path.guesses), run.rests | run.steering | opened
    candidates = [guess for guess in guesses.values() if guess.bit & needed and not guess.forced]
    sizes = frozenset(size for x in (*operands, *weights) for size in x.value.shape)
    called = run.called if m.script is None and finding.code == "device-mismatch" else ()
    is_building = any(frame.function and frame.function.name.endswith(".__init__") for frame in run.frames)
    suspect = Suspect(
        finding,
        guesses,
        run.rests,
        opened,
        candidates,
        run.steps,
        is_building=is_building or any(x.is_building and x.finding.code == finding.code for x in run.suspects),
        is_made_up=_is_made_up(m, finding, origin, operands, weights, candidates),
        has_default_size=bool(candidates or m.chosen) and not _option_values(m).isdisjoint(sizes),
        sizes=sizes.union(finding.numbers),
        functions=frozenset(node for node in called if m.reached.get(node) not in m.models),
        placed_arguments=frozenset(x.cause.place.node for x in operands if x.cause.place and x.value.device != CPU),
        around=_around(m) if any(x.answer and (x.is_tied or tests_a_class(x)) for x in candidates) else frozenset(),
        guards=_guards(m, operands),
        is_about_rank=is_about_rank,
        follows_failure=any(stop.reason and not stop.is_exit for stop in run.stops),
        faults=tuple(node for node in run.faults if node.lineno != finding.span.line),
    )
    run.suspects.append(suspect)


def _is_made_up(
    m: Machine,
    finding: Finding,
    origin: Place | None,
    operands: Sequence[Tensor],
    weights: Sequence[Tensor],
    candidates: Sequence[Guess],
) -> bool:
    """Whether it rests on a value that the program was never given."""
    run, code = m.run, finding.code
    if code in EXACT and run.stops and not m.script:
        return True  # A library that has refused the arguments that it was tried with was not written for their sizes.
    if code in EXACT and candidates and any(stop.reason and stop.place.source is not m.script for stop in run.stops):
        return True  # Code that other files rely on seldom fails, so something was lost on the way to it.
    if (code in EXACT and run.rests & MADE_UP) or any(_denies_a_tensor(m, guess) for guess in candidates):
        return True
    if code == "shape-mismatch":
        if not m.script and any(0 in x.value.shape and _is_made_beforehand(m, x) for x in operands):
            return True  # An empty tensor is a placeholder for one that callers give.
        # Axes that an earlier mistake has left unknown have been broadcast with known ones.
        is_later = any(x.finding.code == code and x.finding.span != finding.span for x in run.suspects)
        return is_later and any(ANY_RUN in x.value.shape and len(x.value.shape) > 3 for x in operands)
    if code == "dtype-mismatch" and not m.script and any(x.value.dtype in (FLOAT16, BFLOAT16) for x in operands):
        # Whoever runs code that makes 16 bits, or turns on a switch for them, converts the module or uses autocast.
        return bool(weights) or any(
            guess.subject.free and guess.bit & run.rests and guess.answer for guess in candidates
        )
    if code != "device-mismatch":
        return False
    if m.script:
        return any(refuses_other_setups(source.tree, node) for (source, node), *_ in run.stops)
    if origin and _keeps_books_on_cpu(m, origin, operands):
        return True
    if (origin and _is_configured_cpu(m, origin)) or (m.library and _is_host_work(m, m.library)):
        return True
    if any(asks_for_device(function, stop.place.node) for stop in run.stops for function in run.called):
        return True
    if any(
        type(stop.place.node) is ast.Raise and stop.place.node in walk(x) for stop in run.stops for x in run.running
    ):
        return True  # A function that is still running has refused what it was tried with.
    return any(_finds_an_object(guess) for guess in candidates if guess in run.open or guess.bit & run.rests)


def _keeps_books_on_cpu(m: Machine, origin: Place, operands: Sequence[Tensor]) -> bool:
    """Whether a method other than `forward` calls `cpu` to meet state that is on the GPU only by the trial's move."""
    match origin.node:
        case ast.Call(ast.Attribute(attr="cpu")) if all(getattr(x, "name", "") != "forward" for x in m.run.running):
            places = [x.cause.place for x in operands if x.value.device != CPU]
            return all(place and isinstance(place.node, ast.FunctionDef | ast.ClassDef) for place in places)
    return False


def _is_made_beforehand(m: Machine, x: Tensor) -> bool:
    """Whether it is a default, or a constructor has made it, and not the body of a function that is running."""
    bodies = [frame.function.node.body for frame in m.run.frames if frame.function]
    lines = [part for body in bodies for part in (body if isinstance(body, list) else [body])]
    return x.made is not None and not any(x.made.node in walk(line) for line in lines)


def _is_host_work(m: Machine, library: Source) -> bool:
    """Whether what is tried was written for the CPU: for export, as a test's prop or as a step of a data pipeline."""
    ignores_gpus = not re.search(r"\bcuda\b", library.text)
    if ignores_gpus and "onnx.export(" in library.text:
        return True
    frame = next((frame for frame in m.run.frames if frame.function and frame.is_users), None)
    if not (frame and frame.function and type(module := frame.receiver) is Instance):
        return False
    if not module.cls.is_module:
        return type(step := module.cls.find("__call__")) is Function and _fills_its_input(step.node)
    if ignores_gpus and library.holds_tests:
        return True
    # Such a step has no weights, and gives back the sample that it has added to.
    has_weights = any(table(module, name) for name in ("_parameters", "_buffers", "_modules"))
    return not has_weights and _fills_its_input(frame.function.node)


def _fills_its_input(method: FunctionNode) -> bool:
    sample = [parameter.arg for parameter in method.args.args[1:]]
    filled, returned = [], []
    for node in walk(method):
        match node:
            case ast.Subscript(ast.Name(name), ast.Constant(str()) | ast.Attribute(), ast.Store()):
                filled.append(name)
            case ast.Return(value):
                returned.append(getattr(value, "id", ""))
    return len(sample) == 1 and sample[0] in filled and set(returned) == set(sample)


def _around(m: Machine) -> frozenset[ast.AST]:
    """The parts of the tests whose first arms are running. One may have been answered by an earlier guess."""
    parts: list[ast.AST] = []
    for frame in (frame for frame in m.run.frames if frame.is_users):
        for node in walk(frame.function.node if frame.function else frame.scope.source.tree):
            if isinstance(node, ast.If | ast.IfExp) and _is_in_first_arm(frame.node, node):
                parts += walk(node.test)
    return frozenset(parts)


def _is_in_first_arm(node: ast.expr | ast.stmt | ast.arg, test: ast.If | ast.IfExp) -> bool:
    if isinstance(test, ast.IfExp):
        return node in walk(test.body)
    return test.body[0].lineno <= node.lineno <= (test.body[-1].end_lineno or 0)


def _guards(m: Machine, operands: Sequence[Tensor]) -> int:
    """The bits of this call's open guesses whose tests name an operand, or a flag that was worked out from one."""
    own = [guess for guess in m.run.open if guess.site[1] is m.caller]
    if not own:
        return 0
    names = {name for name, value in m.frame.scope.names.items() if any(value is operand for operand in operands)}
    for node in walk(m.frame.function.node) if m.frame.function else ():
        match node:
            case ast.Assign([ast.Name(flag)], ast.Compare() as test):
                if any(getattr(part, "id", "") in names for part in walk(test)):
                    names.add(flag)
    return sum(x.bit for x in own if any(getattr(node, "id", "") in names for node in walk(x.site[0])))


def _denies_a_tensor(m: Machine, guess: Guess) -> bool:
    """Whether it says that something is no tensor, which the path has since taken for one."""
    match guess.about.test:
        case ("isinstance", subject, list(names)) if not guess.answer and "torch.Tensor" in names:
            return type(m.run.path.values.get(subject)) is Tensor
    return False


def _finds_an_object(guess: Guess) -> bool:
    """Whether it says that an argument which a trial has put on the GPU is an object such as a loader."""
    match guess.about.test:
        case ("isinstance", subject, list(names)) if guess.answer and subject.on_gpu:
            return not any(type(name) is str and _HOLDING_TENSORS.search(name) for name in names)
    return False


def _came_through_decorator(m: Machine, origin: Place) -> bool:
    """Whether what was made there is an argument of a function whose unread decorator may have moved or cast it."""
    for frame in m.run.frames:
        if frame.function and Hidden.WRAPPED in frame.function.attributes:
            names = frame.scope.names
            born = names.born if type(names) is Names else 0
            given = [names.get(parameter.arg) for parameter in frame.function.node.args.args]
            tensors = [x for x in reachable(m, given, into_objects=False) if type(x) is Tensor and x.born < born]
            if any(origin in (x.made, x.cause.place) for x in tensors):
                return True
    return False


def _is_configured_cpu(m: Machine, origin: Place) -> bool:
    """Whether a tensor was put where a variable of its file says, which whoever wants a GPU would change."""
    scope = m.modules.get(origin.source)
    calls = [x for x in _calls_on_line(origin.source, origin.node.lineno) if origin.node in (x, *walk(x.func))]
    for node in [part for call in calls for part in (*call.args, *(keyword.value for keyword in call.keywords))]:
        root = node.value if type(node) is ast.Attribute else node
        if scope and type(root) is ast.Name and not _is_local(m, origin, root.id):
            value = m.evaluate_in(scope, node)
            if type(value) in (str, DeviceValue) and str(value) == "cpu":
                return True
    return False


def _is_local(m: Machine, origin: Place, name: str) -> bool:
    functions = [
        x for x in m.run.called if getattr(x, "lineno", 0) <= origin.node.lineno <= getattr(x, "end_lineno", 0)
    ]
    for node in (part for function in functions if m.reached[function] is origin.source for part in walk(function)):
        match node:
            case ast.arg(bound) | ast.Name(bound, ast.Store()) if bound == name:
                return True
    return False


@lru_cache(maxsize=64)
def _calls_on_line(source: Source, line: int) -> list[ast.Call]:
    tops = [node for node in source.tree.body if node.lineno <= line <= (node.end_lineno or 0)]
    return [x for top in tops for x in walk(top) if type(x) is ast.Call and x.lineno <= line <= (x.end_lineno or 0)]


def _option_values(m: Machine) -> set[object]:
    """The whole numbers among the options of a script that the running functions hold."""
    namespace = m.external("argparse.Namespace")
    held = [value for frame in m.run.frames for value in frame.scope.names.values()]
    options = [value.attributes for value in held if type(value) is Instance and value.cls is namespace]
    return {value for option in options for value in option.values() if type(value) is int and value > 1}

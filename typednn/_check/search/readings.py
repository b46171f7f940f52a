"""Other ways in which callers may be meant to use what a trial has used in one way.

A trial makes up where its arguments are and what its settings say. A finding stands only if it also comes in each of
these replays, which `judging` makes.

    def forward(self, x, lengths):
        mask = torch.arange(9) < lengths[:, None]       # A suspect, since the trial has put `lengths` on the GPU.
        return x * mask.to(x.device)                    # With it on the CPU, all ends well on the GPU.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Final, TypeAlias

from typednn._check.machine import Machine, Suspect
from typednn._check.project import registries
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Source
from typednn._check.report.coverage import STEPS, receiver_of
from typednn._check.report.findings import EXACT
from typednn._check.search.switches import gpu_sides
from typednn._check.search.trial_arguments import Options, device_uses, with_defaults
from typednn._check.tensors.ops import is_on_gpu
from typednn._check.values.joining import reachable
from typednn._check.values.objects import FunctionNode, Opaque, Tensor
from typednn._rules.libraries import ArrayValue
from typednn._rules.values import CUDA

# It gives the result of the call that it makes.
Trial: TypeAlias = Callable[[Options], object]
_MOST_ARGUMENTS: Final = 6
_MOST_CALLERS: Final = 12


def other_readings(
    m: Machine, trial: Trial, nodes: Sequence[FunctionNode], options: Options, suspect: Suspect
) -> Iterator[Callable[[], object]]:
    """`nodes` are the constructor, if there is one, and the function that is tried."""
    pairs = [pair for node in nodes for pair in with_defaults(node)]
    code = suspect.finding.code
    vaguer = options._replace(empties=True, placeholders=code in EXACT)
    if code == "shape-mismatch" and (options.kinds or (nodes and _has_unused_default(m, nodes[0], suspect))):
        # An option need not go with the default sizes, nor one of those with another.
        vaguer = vaguer._replace(numbers=suspect.sizes - {1})
    if code == "shape-mismatch" and suspect.is_building:
        # Nobody builds it with default sizes that it cannot be built with.
        vaguer = vaguer._replace(numbers=suspect.sizes)
    if code in EXACT:
        # Sizes and flags go with the optional arguments that callers give, and some of those they always give.
        vaguer = vaguer._replace(kinds=(*options.kinds, type(None)))
    has_more = vaguer.placeholders and any(node.args.vararg or node.args.kwarg for node in nodes)
    if has_more or any(vaguer.opens(default) and not options.opens(default) for _, default in pairs):
        yield partial(trial, vaguer)
    if code in EXACT and options.is_placed:
        yield partial(_unbatched, m, trial, options)
    if code != "device-mismatch":
        return
    for parameter, default in pairs:
        is_open = type(default) is ast.Constant and default.value is None and not parameter.annotation
        if is_open and not any(_holds_data(node, parameter) for node in nodes):
            yield partial(trial, options._replace(device=parameter))
    if switches := {(test, test): side for function in suspect.functions for test, side in gpu_sides(function).items()}:
        yield partial(_switched, m, trial, options, switches)
    if any(registries.is_mentioned(m, f"set_default_tensor_type({quote}torch.cuda") for quote in ("", "'", '"')):
        yield partial(_with_gpu_as_default, m, trial, options)
    for parameter in nodes[-1].args.args[:_MOST_ARGUMENTS] if nodes and options.is_placed else ():
        if parameter in suspect.placed_arguments:
            # Only the arguments whose device a function reads are sure to be meant for a GPU.
            asked = device_uses(nodes[-1]).asked
            is_aside = bool(asked) and parameter.arg not in asked and getattr(nodes[-1], "name", "") not in STEPS
            yield partial(_with_argument_on_cpu, m, trial, options._replace(on_cpu=parameter), is_aside)


def _holds_data(function: FunctionNode, parameter: ast.arg) -> bool:
    """Whether it is taken apart, or replaced by what is no device, as a first state is when none was given."""
    for node in walk(function) if parameter in walk(function.args) else ():
        match node:
            case ast.Assign([ast.Name(name)], value) if name == parameter.arg:
                if not re.search("device|cuda|cpu", ast.unparse(value)):
                    return True
            case ast.Assign([ast.Tuple()], ast.Name(name)) | ast.BinOp(right=ast.Name(name)) if name == parameter.arg:
                return True
    return False


def _unbatched(m: Machine, trial: Trial, options: Options) -> None:
    """A module may be written for single samples. If it fails on them in any way, the finding stands."""
    trial(options._replace(is_batched=False))
    if m.run.suspects or m.run.stops:
        m.run.confirmed = m.run.watched


def _switched(m: Machine, trial: Trial, options: Options, switches: dict[tuple[ast.expr, ast.expr], bool]) -> None:
    """It is how a caller with a GPU sets them, so the finding has to come again whatever else becomes unknown."""
    m.run.watched_passed = True
    plan = dict(m.run.path.plan)
    for site, side in switches.items():
        plan[site] = side
    m.run.path.plan = plan
    trial(options)


def _with_gpu_as_default(m: Machine, trial: Trial, options: Options) -> None:
    """What the old constructors make is then unknown, so the finding has to come again."""
    m.run.default_device, m.run.watched_passed = CUDA, True
    trial(options)


def _with_argument_on_cpu(m: Machine, trial: Trial, options: Options, is_aside: bool) -> None:
    """It is meant to be there if nothing then fails, and the work still ends on the GPU or gives only arrays."""
    run, is_meant = m.run, False
    try:
        parts = list(reachable(m, (trial(options),), into_objects=False))
        places = [is_on_gpu(x) for x in parts if type(x) is Tensor and x.value.device]
        places += [True for x in parts if type(x) is Opaque and x.on_gpu]
        ends_well = any(places) if places else is_aside or ArrayValue in map(type, parts)
        is_meant = ends_well and not run.suspects and not run.stops
    finally:
        # An argument that was only supposed to be on the GPU may as well hold what is then unknown, as a loader does.
        run.watched_passed = is_meant and (run.watched_passed or is_aside)


def _has_unused_default(m: Machine, constructor: FunctionNode, suspect: Suspect) -> bool:
    """Whether the project builds the class, and each time replaces a default that is one of the sizes."""
    source = m.reached.get(constructor)
    calls = _calls_of(m, source, constructor) if source else []
    for at, (parameter, default) in enumerate(with_defaults(constructor)[1:] if calls else ()):
        if type(default) is ast.Constant and default.value in suspect.sizes:
            if all(len(call.args) > at or parameter.arg in [x.arg for x in call.keywords] for call in calls):
                return True
    return False


def _calls_of(m: Machine, source: Source, constructor: FunctionNode) -> list[ast.Call]:
    """Those in its own file, or else those in the first few files that have any."""
    classes = [node for node in source.tree.body if type(node) is ast.ClassDef and constructor in node.body]

    def calls_in(file: Source) -> list[ast.Call]:
        calls = (x for x in walk(file.tree) if type(x) is ast.Call)
        return [x for x in calls if getattr(x.func, "id", getattr(x.func, "attr", "")) == classes[0].name]

    if not classes:
        return []
    if own := calls_in(source):
        return own
    others = islice(registries.files_mentioning(m, f"{classes[0].name}("), _MOST_CALLERS)
    return [call for path in others if (file := m.project.load(path)) for call in calls_in(file)]


@lru_cache(maxsize=8)
def set_from_outside(source: Source) -> frozenset[str]:
    """The attributes that the file sets on other objects than those whose methods do it."""
    own = set()
    for cls in (node for node in source.tree.body if type(node) is ast.ClassDef):
        for method in (part for part in cls.body if type(part) is ast.FunctionDef):
            receiver = receiver_of(method)
            own |= {x for x in walk(method) if type(x) is ast.Name and x.id == receiver}
    targets = (x for x in walk(source.tree) if type(x) is ast.Attribute and type(x.ctx) is not ast.Load)
    return frozenset(x.attr for x in targets if x.value not in own or type(x.ctx) is ast.Del)

"""Follows the project as `check` does, and has each new kind of call of its functions rehearsed."""

from __future__ import annotations

import ast
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Final

from typednn._annotate import hints
from typednn._annotate.equations import is_free_axis, number_of
from typednn._annotate.hints import Definition
from typednn._annotate.outline import Outline, returns_a_value
from typednn._annotate.rehearsing import (
    ANY_RANK,
    Call,
    Rehearsal,
    Sketch,
    definition_of,
    hint_of,
    is_unknown,
    own_parameters,
)
from typednn._check.machine import Frame
from typednn._check.project import roles
from typednn._check.project.sources import Project
from typednn._check.report.findings import Report, merged, reached_in
from typednn._check.search import analysis
from typednn._check.search.exploration import explore
from typednn._check.search.following import Entry
from typednn._check.search.limits import LIBRARY
from typednn._check.values.hidden import visible
from typednn._check.values.objects import (
    Class,
    Function,
    Instance,
    Keywords,
    Map,
    Opaque,
    Tensor,
    has_gap,
    is_module,
    kind_of,
)
from typednn._rules.sizes import ANY_SIZE

_MOST_KINDS: Final = 12
_MOST_GUESSES: Final = 2
_RANKS: Final = range(1, 6)
_REGISTERED: Final = ("_parameters", "_buffers", "_modules")


@dataclass
class Observed:
    sketches: defaultdict[Definition, list[Sketch]] = field(default_factory=lambda: defaultdict(list))
    # The functions that were called with other shapes than were rehearsed.
    too_varied: set[Definition] = field(default_factory=set)
    # For each line, the functions that were called from it.
    callees: defaultdict[Definition, set[Definition]] = field(default_factory=lambda: defaultdict(set))
    # For each module class that was built, the project's classes among its ancestors, nearest first.
    ancestors: dict[Definition, list[Definition]] = field(default_factory=dict)
    # For each module class, the plain attributes in which its constructor has left a tensor.
    plain_tensors: defaultdict[Definition, set[str]] = field(default_factory=lambda: defaultdict(set))
    # For each parameter of each function, the kinds of value that it was given.
    given: defaultdict[Definition, dict[str, set[str]]] = field(default_factory=lambda: defaultdict(dict))
    # For each line that has made a `DataLoader`, the items of its data set where those were known.
    items: defaultdict[Definition, list[hints.Hint]] = field(default_factory=lambda: defaultdict(list))
    # What `check` would say.
    report: Report = field(default_factory=Report)
    shapes: defaultdict[Definition, set[tuple[int, object]]] = field(default_factory=lambda: defaultdict(set))
    # How often the rank of each function's first argument was guessed.
    guessed: Counter[Definition] = field(default_factory=Counter)
    kinds: defaultdict[Definition, set[object]] = field(default_factory=lambda: defaultdict(set))


def observe(
    project: Project, scripts: Mapping[Path, Sequence[Sequence[str]]], edited: Mapping[Path, Outline]
) -> Observed:
    """`scripts` has each file that may start something, with the arguments of each of its runs."""
    observed = Observed()
    observer = partial(_Observer, observed=observed, edited=edited)
    reports = []
    for path, runs in scripts.items():
        if (source := project.load(path)) and roles.is_script(project, source):
            reports += [analysis.check_script(project, source, arguments, machine=observer) for arguments in runs]
    libraries = [
        analysis.check_library(project, source, reached_in(source.path, reports), machine=observer)
        for source in map(project.load, edited)
        if source
    ]
    observed.report = merged([*reports, *libraries])
    return observed


class _Observer(analysis.Interpreter):
    def __init__(
        self, project: Project, arguments: Sequence[str], observed: Observed, edited: Mapping[Path, Outline]
    ) -> None:
        super().__init__(project, arguments)
        self.observed, self.edited = observed, edited
        self.spare_steps = math.inf  # A type must hold with every option.
        # By the identity of a module, which is kept with them, the calls of its constructors.
        self._constructors: dict[int, tuple[Instance, dict[Class, Call]]] = {}
        self._rehearsals: list[Rehearsal] = []

    def call(self, callee: object, arguments: Sequence[object] = (), keywords: Keywords | None = None) -> object:
        result = super().call(callee, arguments, keywords)
        if type(result) is Tensor and self._rehearsals:
            self._rehearsals[-1].note(result)
        elif type(callee) is Class and type(result) is Instance and self.frame.is_users:
            if callee.name == "DataLoader" and callee is self.external("torch.utils.data.DataLoader"):
                self._note_items(result)
        return result

    def _note_items(self, loader: Instance) -> None:
        place, settings = self.place, loader.attributes
        if place.source.path not in self.edited:
            return
        items = self.observed.items[definition_of(place)]

        def fetch() -> None:
            if item := _item_hint(self.call_method(settings["dataset"], "__getitem__", Opaque("int"))):
                items.append(item)
            self.run.suspects.clear()

        is_collated = settings.get("collate_fn") is self.external("torch.utils.data.default_collate")
        if is_collated and settings.get("batch_size") is not None and len(items) < _MOST_KINDS:
            explore(self, Entry(place, fetch, LIBRARY))

    def leave(self) -> None:
        function, module = self.frame.function, self.frame.receiver
        if function and is_module(module) and module.cls.place and self.frame.is_users:
            if function is module.cls.find("__init__"):
                members = visible(module.attributes)
                held = {str(name) for name, value in members if name not in _REGISTERED and _holds_tensor(value)}
                self.observed.plain_tensors[definition_of(module.cls.place)] |= held
        super().leave()

    def enter(self, frame: Frame) -> None:
        function = frame.function
        if function and frame.is_users and type(function.node) is ast.FunctionDef and self.run.frames:
            self._called(function, dict(frame.scope.names), frame.receiver)
        super().enter(frame)

    def _called(self, function: Function, values: dict[object, object], receiver: object) -> None:
        definition = Definition(function.scope.source.path, function.node.lineno)
        caller, node = self.place
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1):
            self.observed.callees[Definition(caller.path, line)].add(definition)
        if not self._rehearsals:
            for name, value in values.items():
                kind = "unknown" if is_unknown(value) else kind_of(value)
                self.observed.given[definition].setdefault(str(name), set()).add(kind)
        call, owner = Call(function, values), function.owner
        if type(receiver) is Instance and owner and receiver.cls.inherits(owner) and receiver.cls.is_module:
            constructors = self._constructors.setdefault(id(receiver), (receiver, {}))[1]
            if function is owner.attributes.get("__init__"):
                constructors[owner] = call._replace(cls=owner)
                self._note_ancestors(receiver.cls)
                return
            # A method is typed for the class that it is written in, where that can be built by itself.
            cls = owner if owner in constructors else receiver.cls
            call = Call(function, values, constructors.get(owner) or next(iter(constructors.values()), None), cls)
        outline = self.edited.get(definition.path)
        if outline and function.scope.parent is None and definition not in outline.typed:
            self._rehearse_if_new(definition, call)

    def _note_ancestors(self, cls: Class) -> None:
        family = [each for each in (cls, *cls.ancestors) if each.place and each.place.source not in self.models]
        for each in family:
            assert each.place is not None
            ancestors = [definition_of(x.place) for x in each.ancestors if x in family and x.place]
            self.observed.ancestors[definition_of(each.place)] = ancestors

    def _rehearse_if_new(self, definition: Definition, call: Call) -> None:
        if any(each.is_a_guess or each.call.function.node is call.function.node for each in self._rehearsals):
            return
        given = [hint_of(call.values[name]) for name in own_parameters(call)]
        unknowns = sum(map(is_unknown, call.constructor.values.values())) if call.constructor else 0
        has_tried_rank = any(each.rank is not None for each in self._rehearsals)
        kind = (call.cls and call.cls.name, unknowns, has_tried_rank, *map(_kind_of, given))
        kinds = self.observed.kinds[definition]
        if kind in kinds:
            return
        tensors = [(at, tensor) for at, hint in enumerate(given) for tensor in hints.tensors_in(_kind_of(hint))]
        shapes = {(at, tensor.shape) for at, tensor in tensors if tensor.shape is not None}
        if len(kinds) >= _MOST_KINDS:
            if not shapes <= self.observed.shapes[definition]:
                self.observed.too_varied.add(definition)
            return
        self.observed.shapes[definition] |= shapes
        kinds.add(kind)
        if any(map(hints.tensors_in, given)) or returns_a_value(call.function.node):
            self.observed.sketches[definition] += self._sketches(definition, call, given)

    def _sketches(self, definition: Definition, call: Call, given: Sequence[hints.Hint]) -> list[Sketch]:
        tensors = [tensor for hint in given for tensor in hints.tensors_in(hint)]
        if any(tensor.device == "cpu" for tensor in tensors) and self._meets_a_gpu(call, tensors):
            # Either it moves its input, or the caller has forgotten to, which the annotation must then show.
            sketch = self._rehearsed(Rehearsal(self, call, keeps_cpu=True))
            if "device-mismatch" not in sketch.faults:
                return [sketch]
        first = given[0] if given else hints.NoneHint()
        may_be_tensor = first is None and call.function.name.endswith(".forward")
        is_rankless = isinstance(first, hints.TensorHint) and first.shape is None
        has_shape = any(sketch.first_shape() for sketch in self.observed.sketches[definition])
        if (may_be_tensor or is_rankless) and not has_shape and self.observed.guessed[definition] < _MOST_GUESSES:
            self.observed.guessed[definition] += 1
            guesses = {rank: Rehearsal(self, call, rank) for rank in (*_RANKS, ANY_RANK)}
            if ranks := _ranks_taken({rank: self._rehearsed(guesses[rank], is_a_guess=True) for rank in _RANKS}):
                return [self._rehearsed(guesses[rank]) for rank in ranks]
        return [self._rehearsed(Rehearsal(self, call))]

    def _meets_a_gpu(self, call: Call, tensors: Sequence[hints.TensorHint]) -> bool:
        weights: Sequence[object] = ()
        if call.cls is not None:
            receiver = next(iter(call.values.values()))
            weights = self.items(self.call(self.library_class("torch.nn.Module").find("parameters"), (receiver,)))[:1]
        known = [*tensors, *(tensor for weight in weights for tensor in hints.tensors_in(hint_of(weight)))]
        return any(tensor.device == "own" for tensor in known)

    def _rehearsed(self, rehearsal: Rehearsal, *, is_a_guess: bool = False) -> Sketch:
        self._rehearsals.append(rehearsal)
        try:
            sketch = rehearsal.run(is_a_guess=is_a_guess)
            sketch.has_tried_rank = any(each.rank is not None for each in self._rehearsals)
            return sketch
        finally:
            self._rehearsals.pop()


def _ranks_taken(tries: Mapping[int, Sketch]) -> list[int]:
    """What the body shows of its first argument: one rank, any with a certain last axis, or just a tensor."""
    working = [rank for rank, sketch in tries.items() if sketch.results and not sketch.faults]
    if len(working) == 1:
        return working
    lasts = [shape[-1] for rank in working if (shape := tries[rank].first_shape())]
    results = [x.shape for result in tries[3].results for x in hints.tensors_in(result)]
    changes_last_axis = any(shape and shape != tries[3].first_shape() for shape in results)
    if len(working) == len(_RANKS) and lasts and (changes_last_axis or not any(map(is_free_axis, lasts))):
        return [2, 3]
    return [ANY_RANK] if 0 < len(working) < len(_RANKS) else []


def _holds_tensor(value: object) -> bool:
    held = value.values() if type(value) is Map else (value,)
    return any(hints.tensors_in(hint_of(each)) for each in held)


def _item_hint(value: object) -> hints.Hint:
    if type(value) is tuple and not has_gap(value):
        return hints.TupleHint(tuple(map(_item_hint, value)))
    if kind_of(value) == "int":
        return hints.IntHint(ANY_SIZE)
    return hint_of(value) if type(value) is Tensor else None


def _kind_of(hint: hints.Hint) -> hints.Hint:
    """All that can change a signature: what is a tensor, its rank, and which of its axes could broadcast."""
    hint = hints.mapped(hint, lambda part: None if isinstance(part, hints.IntHint) else part)
    return hints.with_shapes(hint, lambda shape: tuple(int(number_of(size) == 1) for size in shape))

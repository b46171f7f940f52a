"""Follows one call again, with a symbol for each size that comes from outside, to learn the function's signature.

    class Block(nn.Module):
        def __init__(self, width): ...          # Built again with the symbol `width`, and moved to a GPU.
        def forward(self, x):                   # The program passed (8, 64), so x is now (x0, x1).
            return self.up(x)                   # The layer compares x1 with `width`, so the next try has (x0, width).

Flags and strings are left open too, so that what is learnt holds for other callers than this one.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, Literal, NamedTuple

from typednn._annotate import hints
from typednn._annotate.equations import Equations, Origin, Role, origin_of
from typednn._annotate.hints import Definition, Hint
from typednn._annotate.outline import fields_of
from typednn._check.machine import Machine
from typednn._check.search.exploration import explore
from typednn._check.search.following import Entry
from typednn._check.search.limits import LIBRARY, Budget
from typednn._check.search.trial_arguments import SCALAR_KINDS
from typednn._check.values.objects import (
    Cause,
    Class,
    Function,
    Instance,
    Keywords,
    Map,
    Opaque,
    Place,
    Record,
    Seq,
    Tensor,
    has_gap,
    kind_of,
    samples,
)
from typednn._rules.sizes import ANY_SIZE, Formula, Quotient, comparison, symbols_in
from typednn._rules.values import CPU, CUDA, FLOAT32, FLOATING, Run, Shape, TensorValue, has_rank

ANY_RANK: Final = -1
_MOST_TRIES: Final = 4
_DEEPEST: Final = 3
_ORDERINGS: Final = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_ALL_PATHS: Final = LIBRARY._replace(paths=10_000, patience=4, is_thorough=True)
_FIRST_PATH: Final = LIBRARY._replace(paths=-1)


class Call(NamedTuple):
    """A function with the value of each parameter, and for a module's method the call of its constructor."""

    function: Function
    values: Mapping[object, object]
    constructor: Call | None = None
    cls: Class | None = None


@dataclass
class Sketch:
    """What one rehearsal has shown."""

    parameters: dict[str, Hint] = field(default_factory=dict)
    constructor: dict[str, Hint] = field(default_factory=dict)
    results: list[Hint] = field(default_factory=list)
    # The `int`s from outside that were seen to make up an axis by themselves, which a stride never does.
    sizes: set[Origin] = field(default_factory=set)
    faults: set[str] = field(default_factory=set)
    # Whether the rank of its first argument was only tried, by this call or one around it.
    has_tried_rank: bool = False

    def first_shape(self) -> Shape | None:
        first = next(iter(self.parameters.values()), None)
        return first.shape if isinstance(first, hints.TensorHint) else None


def definition_of(place: Place) -> Definition:
    return Definition(place.source.path, place.node.lineno)


def own_parameters(call: Call) -> list[str]:
    spec = call.function.node.args
    return [parameter.arg for parameter in (*spec.posonlyargs, *spec.args, *spec.kwonlyargs)][call.cls is not None :]


def hint_of(value: object, depth: int = 0) -> Hint:
    if depth > _DEEPEST:
        return None
    match value:
        case None:
            return hints.NoneHint()
        case Tensor(TensorValue(device, dtype, shape)):
            side: Literal["own", "cpu"] | None = None if device is None else "cpu" if device == CPU else "own"
            # Autocast and `half()` change a float32 without changing the code.
            return hints.TensorHint(side, FLOATING if dtype == FLOAT32 else dtype, shape if has_rank(shape) else None)
        case Formula():
            return hints.IntHint(value)
        case Record(cls=Class(place=Place() as place)):
            fields = zip(value.fields, value, strict=True)
            return hints.RecordHint(definition_of(place), tuple((name, hint_of(x, depth + 1)) for name, x in fields))
        case Instance(Class(place=Place() as place, fields=dict(names), is_module=False), attributes):
            held = tuple((name, hint_of(attributes.get(name, Opaque()), depth + 1)) for name in names)
            return hints.RecordHint(definition_of(place), held)
        case tuple() if type(value) is tuple and not has_gap(value):
            return hints.TupleHint(tuple(hint_of(item, depth + 1) for item in value))
        case Seq(items, "list") if found := [hint_of(item, depth + 1) for item in samples(items)]:
            for other in found:
                found[0] = hints.joined(found[0], other)
            return hints.ListHint(found[0])
    return None


class Rehearsal:
    """With a `rank`, the first argument is taken for a tensor of that rank.

    With `keeps_cpu`, tensors that came on the CPU stay there.
    """

    def __init__(self, m: Machine, call: Call, rank: int | None = None, *, keeps_cpu: bool = False) -> None:
        self.m, self.call, self.rank, self.keeps_cpu = m, call, rank, keeps_cpu
        self.place = Place(call.function.scope.source, call.function.node)
        self.equations = Equations(lambda: frozenset((x.site, x.answer) for x in m.run.open if x.subject.free))
        self.sketch = Sketch()
        # While it is a guess, the calls inside it are not worth learning from.
        self.is_a_guess = True
        self._is_solved = False
        self._configs: set[Class] = set()
        self._axes_seen: set[object] = set()

    def run(self, *, is_a_guess: bool) -> Sketch:
        """A guess follows the first path alone, and may be run again in full."""
        token = comparison.set(self.equations.differ)
        try:
            if not self._is_solved:
                self._solve(_FIRST_PATH)
            self._is_solved, self.is_a_guess = True, is_a_guess
            if not is_a_guess:
                self._solve(_ALL_PATHS)
        finally:
            comparison.reset(token)
        return self._finished()

    def _solve(self, budget: Budget) -> None:
        for _ in range(_MOST_TRIES):
            self.sketch = Sketch()
            explore(self.m, Entry(self.place, self._follow, budget))
            is_pinned = "shape-mismatch" in self.sketch.faults and self.equations.pin_stretched()
            if not self.equations.solve() and not is_pinned and not self._pins_a_flattened_batch():
                return

    def note(self, tensor: Tensor) -> None:
        self._axes_seen.update(tensor.value.shape)

    def _follow(self) -> None:
        m, call, sketch = self.m, self.call, self.sketch
        self._open_globals(call.function)
        receiver = None
        if call.cls is not None:
            given = {}
            if call.constructor:
                self._open_globals(call.constructor.function)
                given = self._opened_parameters(call.constructor, Role.CONSTRUCTOR)
                sketch.constructor = {name: hint_of(given[name]) for name in own_parameters(call.constructor)}
            receiver = m.call(call.cls, *(_arguments(call.constructor, given) if call.constructor else ((), {})))
            if type(receiver) is not Instance:
                return
            m.call(m.library_class("torch.nn.Module").find("to"), (receiver, CUDA))
            m.write(receiver.attributes, "training", Opaque("bool", free=True))
        given = self._opened_parameters(call, Role.PARAMETER)
        sketch.parameters = {name: hint_of(given[name]) for name in own_parameters(call)}
        for hint in sketch.parameters.values():
            self._axes_seen.update(size for tensor in hints.tensors_in(hint) for size in tensor.shape or ())
        arguments, keywords = _arguments(call, given)
        before = len(m.run.suspects)
        result = m.call(call.function, arguments if receiver is None else (receiver, *arguments), keywords)
        sketch.faults |= {suspect.finding.code for suspect in m.run.suspects[before:]}
        m.run.suspects.clear()  # They are about our symbols, and no findings.
        m.run.felt |= m.run.live  # The result depends on every guess, also one that no operation has met.
        sketch.results.append(hint_of(result))

    def _open_globals(self, function: Function) -> None:
        names = function.scope.top.names
        for name, value in list(names.items()):
            if isinstance(name, str) and (_is_size(value) or (type(value) is Instance and not value.cls.is_module)):
                self.m.write(names, name, self._opened(value, Origin(Role.OUTSIDE, f"global {name}"), _DEEPEST - 1))

    def _opened_parameters(self, call: Call, role: Role) -> dict[object, object]:
        spec = call.function.node.args
        names = [*own_parameters(call), *(extra.arg for extra in (spec.vararg, spec.kwarg) if extra)]
        values = {name: self.m.resolved(call.values[name]) for name in names}
        if role is Role.PARAMETER and self.rank is not None:
            first = values[names[0]]
            shape = (Run(),) if self.rank == ANY_RANK else (ANY_SIZE,) * self.rank
            ranked = replace(first.value, shape=shape) if type(first) is Tensor else TensorValue(shape=shape)
            values[names[0]] = Tensor(ranked, self.place, Cause(self.place))
        for parameter in (node for node in ast.walk(spec) if isinstance(node, ast.arg) and node.arg in values):
            value = values[parameter.arg] = _as_declared(values[parameter.arg], parameter.annotation)
            if is_unknown(value) and role is Role.CONSTRUCTOR and _is_used_as_number(parameter, call.function.node):
                values[parameter.arg] = Opaque("int")
        self._configs.clear()
        return {name: self._opened(value, Origin(role, name)) for name, value in values.items()}

    def _opened(self, value: object, origin: Origin, depth: int = 0) -> object:
        """The value with a symbol for each size, and unknowns for what another caller may choose otherwise."""

        def part(item: object, name: object) -> object:
            return self._opened(item, Origin(Role.OUTSIDE, f"{origin.name}.{name}"), depth + 1)

        value = self.m.resolved(value)
        if _is_size(value) or (type(value) is Opaque and value.kind == "int"):
            return self.equations.size(origin, value)
        if kind_of(value) in ("bool", "str", "float", "device", "dtype"):
            return Opaque(kind_of(value), free=True)
        if type(value) is Tensor:
            return self._opened_tensor(value, origin.name)
        if depth > _DEEPEST:
            return Opaque() if isinstance(value, tuple | Seq | Map | Instance) else value
        match value:
            case Record():
                return Record(map(part, value, value.fields), value.fields, value.cls)
            case tuple():
                return tuple(part(item, at) for at, item in enumerate(value))
            case Seq(items, "list"):
                return Seq(tuple(part(item, at) for at, item in enumerate(items)))
            case Map():
                return Map([(key, part(item, key)) for key, item in value.items()], value.factory)
            case Instance(Class(is_module=True)):
                return Opaque(harmless=True)
            case Instance(cls, attributes):
                opened = Map(attributes.items())
                is_config = origin.role is Role.CONSTRUCTOR and cls.fields is not None and cls not in self._configs
                self._configs.add(cls)
                for name, item in attributes.items():
                    if is_config and cls.place and name in (cls.fields or ()):
                        item = _as_declared(item, _annotation_of_field(cls.place.node, name))
                        opened[name] = self._opened(item, Origin(Role.FIELD, str(name), definition_of(cls.place)), 1)
                    else:
                        opened[name] = part(item, name)
                return Instance(cls, opened, value.made)
        return value

    def _opened_tensor(self, tensor: Tensor, name: str) -> Tensor:
        value = tensor.value
        given = value.shape if has_rank(value.shape) else ()
        sizes = [
            self.equations.size(Origin(Role.AXIS, name, axis=(at, len(given))), size) for at, size in enumerate(given)
        ]
        shape = tuple(sizes) if has_rank(value.shape) else (Run(),)
        device = CPU if self.keeps_cpu and value.device == CPU else CUDA
        opened = replace(value, device=device, shape=shape)
        return Tensor(opened, self.place, Cause(self.place), has_axes=bool(sizes))

    def _pins_a_flattened_batch(self) -> bool:
        """After `x.view(-1, 320)` the first axis is the batch only for some sizes of an image."""
        shapes = [tensor.shape for result in self.sketch.results for tensor in hints.tensors_in(result) if tensor.shape]
        firsts = [shape[0] for shape in shapes if isinstance(shape[0], Formula)]
        tangled = [size for size in firsts if any(isinstance(factor, Quotient) for factor in size.factors())]
        return any(self.equations.pin(size) for size in tangled if len(symbols_in(size)) > 2)

    def _finished(self) -> Sketch:
        def outside(hint: Hint) -> Hint:
            return hints.with_sizes(hint, self.equations.outside)

        sketch = self.sketch
        sketch.parameters = {name: outside(hint) for name, hint in sketch.parameters.items()}
        for name in filter(self.equations.is_stretched, sketch.parameters):
            # Another caller may give the full size where this one gave 1.
            sketch.parameters[name] = hints.with_sizes(sketch.parameters[name], lambda x: ANY_SIZE if x == 1 else x)
        sketch.constructor = {name: outside(hint) for name, hint in sketch.constructor.items()}
        sketch.results = list(map(outside, sketch.results))
        for size in self._axes_seen:
            if isinstance(size, Formula):
                origins = set(map(origin_of, symbols_in(self.equations.outside(size))))
                if all(origin.role is not Role.AXIS for origin in origins):
                    sketch.sizes |= origins
        return sketch


def _is_size(value: object) -> bool:
    """Zero and negative numbers are flags and axes far more often than sizes."""
    return isinstance(value, Formula) or (type(value) is int and value > 0)


def is_unknown(value: object) -> bool:
    return type(value) is Opaque and value.kind == "any"


def _as_declared(value: object, annotation: ast.expr | None) -> object:
    kind = SCALAR_KINDS.get(annotation.id) if isinstance(annotation, ast.Name) else None
    return Opaque(kind) if kind and is_unknown(value) else value


def _annotation_of_field(cls: ast.AST, name: object) -> ast.expr | None:
    field = fields_of(cls).get(str(name)) if isinstance(cls, ast.ClassDef) else None
    return field.annotation if field else None


def _is_used_as_number(parameter: ast.arg, function: ast.AST) -> bool:
    """Whether it has no annotation, and is only ever passed on, kept, computed with or compared by size."""
    if parameter.annotation:
        return False
    for parent in ast.walk(function):
        for child in ast.iter_child_nodes(parent):
            if isinstance(child, ast.Name) and child.id == parameter.arg:
                is_passed = isinstance(parent, ast.Call) and child is not parent.func
                is_ordered = isinstance(parent, ast.Compare) and isinstance(parent.ops[0], _ORDERINGS)
                if not (
                    is_passed or is_ordered or isinstance(parent, ast.keyword | ast.BinOp | ast.Assign | ast.Tuple)
                ):
                    return False
    return True


def _arguments(call: Call, given: Mapping[object, object]) -> tuple[Sequence[object], Keywords]:
    spec: ast.arguments = call.function.node.args
    by_keyword = [parameter.arg for parameter in spec.kwonlyargs]
    arguments = [given[name] for name in own_parameters(call) if name not in by_keyword]
    keywords = {name: given[name] for name in by_keyword}
    if spec.vararg and isinstance(more := given[spec.vararg.arg], tuple):
        arguments += more
    if spec.kwarg and isinstance(others := given[spec.kwarg.arg], Map):
        keywords |= {name: value for name, value in others.items() if isinstance(name, str)}
    return arguments, keywords

"""The arguments that a library's function is tried with, going by its annotations and by what it does with them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Final, NamedTuple

from typednn._check.configs.signatures import hint_of
from typednn._check.machine import Machine
from typednn._check.project.nodes import walk
from typednn._check.python.dataclasses import fields_in
from typednn._check.search.following import made_once
from typednn._check.tensors.hints import described
from typednn._check.tensors.ops import if_surely_tensor
from typednn._check.values.hidden import Hidden
from typednn._check.values.objects import (
    MISSING,
    Cause,
    Class,
    External,
    Function,
    FunctionNode,
    Gap,
    Keywords,
    Kind,
    Opaque,
    Place,
    Scope,
    Seq,
    Tensor,
)
from typednn._rules.moves import legacy_type
from typednn._rules.op import ANY_KEYWORD
from typednn._rules.structs import replace
from typednn._rules.values import CPU, CUDA, TensorValue, parse_device

SCALAR_KINDS: Final[dict[str, Kind]] = {"int": "int", "float": "float", "bool": "bool", "str": "str"}
_MAY_USE_DEVICES: Final = frozenset({ast.keyword, ast.Dict, ast.Assign, ast.Attribute, ast.Call, ast.Expr})
_FACTORY_SETTINGS: Final = ("device", "dtype")
_OF_DEVICES: Final = ("device", "is_cuda")


class Options(NamedTuple):
    """Which parameters that have a default are given something else."""

    # The classes of the defaults that are left open.
    kinds: tuple[type, ...] = ()
    # Whether empty containers are too, and then whether zero, negative numbers and `**kwargs` are.
    empties: bool = False
    placeholders: bool = False
    # The default numbers that are left open.
    numbers: frozenset[object] = frozenset()
    # A parameter that is given the GPU, in case it is a device.
    device: ast.arg | None = None
    # One that is left on the CPU.
    on_cpu: ast.arg | None = None
    # Whether the tensors among the arguments are on the GPU.
    is_placed: bool = True
    # Whether a parameter that is annotated with a dataclass gets that class's defaults.
    has_settings: bool = False
    # Whether they have a batch axis, where their first layer would also take them without.
    is_batched: bool = True
    # A parameter that is given one of the numbers that its function tests it for.
    mode: tuple[ast.arg, int] | None = None

    def opens(self, default: ast.expr | None) -> bool:
        match default:
            case ast.UnaryOp(ast.USub(), ast.Constant(int())):
                return self.placeholders
            case ast.Constant(value) if type(value) is int and value > 0:
                return value in self.numbers
            case ast.Constant(value):
                return isinstance(value, self.kinds) or (self.placeholders and type(value) is int and value == 0)
            case ast.Tuple([]) | ast.List([]):
                return self.empties
            case ast.Tuple(items) | ast.List(items):
                return any(map(Options(placeholders=self.placeholders).opens, items))
        return False


def with_defaults(node: FunctionNode) -> list[tuple[ast.arg, ast.expr | None]]:
    spec = node.args
    positional = spec.posonlyargs + spec.args
    defaults: list[ast.expr | None] = [None] * (len(positional) - len(spec.defaults))
    return list(zip(positional + spec.kwonlyargs, [*defaults, *spec.defaults, *spec.kw_defaults], strict=True))


def modes(constructor: FunctionNode) -> list[tuple[ast.arg, int]]:
    """The numbers, other than their defaults, for which parameters have it keep what a call makes."""
    defaults = {
        x.arg: (x, number) for x, default in with_defaults(constructor) if (number := _int(default)) is not None
    }
    found = []
    for node in walk(constructor) if defaults else ():
        match node:
            case ast.If(ast.Compare(ast.Name(name) | ast.Attribute(attr=name), [ast.Eq() | ast.In()], [other]), body):
                numbers = [_int(each) for each in getattr(other, "elts", [other])]
                if name in defaults and defaults[name][1] not in numbers and any(map(_keeps_a_result, body)):
                    found += [(defaults[name][0], number) for number in numbers[:1] if number is not None]
    return list(dict.fromkeys(found))


def _int(node: ast.expr | None) -> int | None:
    match node:
        case ast.Constant(value) if type(value) is int:
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(value)) if type(value) is int:
            return -value
    return None


def _keeps_a_result(node: ast.stmt) -> bool:
    return type(node) is ast.Assign and type(node.targets[0]) is ast.Attribute and type(node.value) is ast.Call


def arguments_for(
    m: Machine, function: Function, options: Options, *, is_bound: bool, on_gpu: bool
) -> tuple[list[object], Keywords]:
    """What suits each parameter that has no default, or whose default `options` leaves open."""
    spec, source = function.node.args, function.scope.source
    owner = function.owner.place.node if function.owner and function.owner.place else function.node
    arguments: list[object] = []
    keywords: Keywords = {}
    for at, (parameter, default) in enumerate(with_defaults(function.node)[is_bound:]):
        is_input = on_gpu and at == 0 and (default is None or is_bound)
        value: object
        if is_bound and not on_gpu and _is_factory_setting(parameter, function):
            continue
        is_target = default is None and _is_moved_to(parameter, function)
        if parameter is options.device or is_target or is_device(parameter, default, function.node, owner):
            value = CUDA
        elif options.mode and parameter is options.mode[0]:
            value = options.mode[1]
        elif parameter is options.on_cpu:
            value = Tensor(TensorValue(CPU), Place(source, parameter), Cause(None), has_axes=True)
        elif not is_input and (twin := _gpu_twin(m, function.defaults.get(parameter.arg))) is not None:
            value = twin
        elif default is None or is_input or options.opens(default):
            value = described(m, function.scope, parameter)
            if options.has_settings and default is None and (cls := settings_class(m, function.scope, parameter)):
                value = _default_settings(m, cls)
            value = value or _argument(m, Place(source, parameter), default, on_gpu, is_input)
            if is_input and type(value) is Opaque and getattr(function.node, "name", "") == "forward":
                value.is_input = True
            if on_gpu and type(value) in (Opaque, Tensor):
                m.set_member(value, Hidden.IS_BATCHED, options.is_batched)
        else:
            continue
        if default is None and parameter not in spec.kwonlyargs:
            arguments.append(value)
        else:
            keywords[parameter.arg] = value
    if spec.vararg and ((on_gpu and not arguments) or options.placeholders):
        arguments.append(Gap((Opaque(free=True, on_gpu="if a tensor", made=Place(source, spec.vararg)),)))
    if spec.kwarg and options.placeholders:
        for parameter, default in with_defaults(function.node):
            if default and parameter.arg not in keywords and parameter.arg in function.defaults:
                keywords[parameter.arg] = function.defaults[parameter.arg]
        keywords[ANY_KEYWORD] = Opaque()
    return arguments, keywords


def _is_factory_setting(parameter: ast.arg, function: Function) -> bool:
    """Whether a module takes it as torch's layers do, only to make its weights with. Most callers then leave it out."""
    if parameter.arg not in _FACTORY_SETTINGS or any(
        function.defaults.get(x, MISSING) is not None for x in _FACTORY_SETTINGS
    ):
        return False
    is_kept = any(name in _FACTORY_SETTINGS for _, name in device_uses(function.node).kept)
    return function.name.endswith(".__init__") and bool(function.owner and function.owner.is_module) and not is_kept


def _gpu_twin(m: Machine, default: object) -> object:
    """What callers on a GPU give in place of a default that is a tensor, or a class such as `torch.FloatTensor`."""
    if type(default) is External and (legacy := legacy_type(default.name)) and legacy.dtype and legacy.device == CPU:
        return m.external(default.name.replace("torch.", "torch.cuda."))
    if type(default) is Tensor and default.value.device == CPU and not default.is_parameter:
        return Tensor(replace(default.value, device=CUDA), default.made, Cause(default.made), has_axes=default.has_axes)
    return None


def settings_class(m: Machine, scope: Scope, parameter: ast.arg) -> Class | None:
    """The dataclass that it is annotated with, if that has a default size."""
    cls = hint_of(m, scope, parameter.annotation).cls
    fields = fields_in(cls) if cls else None
    return cls if fields and any(type(x.default) is int and x.default > 1 for x in fields.values()) else None


def _default_settings(m: Machine, cls: Class) -> object:
    """Unknowns stand for the fields that have no default, or only a placeholder."""
    unknowns: Keywords = {}
    for name, each in (fields_in(cls) or {}).items():
        is_placeholder = each.default is None or (type(each.default) is int and each.default <= 0)
        if each.in_init and each.factory is MISSING and (each.default is MISSING or is_placeholder):
            unknowns[name] = Opaque(free=True, name=name)
    return made_once(m, cls, partial(m.call, cls, (), unknowns))


def _argument(m: Machine, place: Place, default: ast.expr | None, on_gpu: bool, is_input: bool) -> object:
    parameter = place.node
    assert type(parameter) is ast.arg
    name = parameter.arg
    hint, bare = _spelling(parameter.annotation) if parameter.annotation else ("", "")
    constant = default.value if type(default) is ast.Constant else None
    # Only the file's own fixtures and tables give a test its arguments.
    is_free = not place.source.holds_tests or on_gpu
    if isinstance(constant, bool) or (bare in SCALAR_KINDS and bare == hint):
        return Opaque("bool" if isinstance(constant, bool) else SCALAR_KINDS[bare], free=is_free, made=place, name=name)
    unknown = Opaque(free=is_free, made=place, name=name, is_required=default is None)
    if on_gpu and re.fullmatch(r"(torch\.)?\w*Tensor|torch\.tensor", bare):
        unknown.on_gpu = "surely"
    elif on_gpu and (not hint or re.search(r"Tensor|Any", hint)) and "ndarray" not in hint:
        unknown.on_gpu = "if a tensor"
    if re.fullmatch(r"(typing\.)?(List|list|Sequence)\[(torch\.)?Tensor\]", hint) and on_gpu:
        return Seq((Gap((if_surely_tensor(m, unknown, evidence=True),)),))
    return if_surely_tensor(m, unknown) if (bare == hint and default is None) or is_input else unknown


@lru_cache(maxsize=256)
def _spelling(annotation: ast.expr) -> tuple[str, str]:
    """Its text, and that without None."""
    hint = ast.unparse(annotation).strip("'\"")
    return hint, re.sub(r"^(typing\.)?Optional\[(.*)\]$|\s*\|\s*None", r"\2", hint)


@lru_cache(maxsize=1024)
def is_device(parameter: ast.arg, default: ast.expr | None, function: FunctionNode, owner: ast.AST) -> bool:
    """Whether it is declared as a device, or is used as one here or through the attribute that keeps it."""
    if type(default) is ast.Constant and default.value is not None:
        return type(default.value) is str and parse_device(default.value) is not None
    if any(type(node) is ast.Attribute and node.attr == "device" for node in _declared(parameter, default)):
        return True
    uses = device_uses(function)
    if parameter.arg in uses.names or (default is None and _is_where_batches_go(parameter, function)):
        return True
    kept = [attribute for attribute, name in uses.kept if name == parameter.arg]
    if not kept:
        return False
    # What tensors are moved to is a device, unless its default or another use shows an element type.
    uses = device_uses(owner)
    targets = uses.targets - uses.types if default is None or type(default) is ast.Constant else set()
    return not (uses.attributes | targets).isdisjoint(kept)


def _is_moved_to(parameter: ast.arg, function: Function) -> bool:
    """Whether it is given to `to`, and its file has a device of the same name. An element type would fit there too."""
    if parameter.arg not in device_uses(function.node).given_to:
        return False
    in_file = device_uses(function.scope.source.tree)
    return parameter.arg in in_file.names | in_file.chosen


def _is_where_batches_go(parameter: ast.arg, function: FunctionNode) -> bool:
    """Whether several things are given to it with `to` in a loop. They would seldom all take one element type."""
    moved = set()
    for node in (part for loop in walk(function) if type(loop) is ast.For for part in walk(loop)):
        match node:
            case ast.Call(ast.Attribute(owner, "to"), [ast.Name(name)]) if name == parameter.arg:
                moved.add(ast.unparse(owner))
    return len(moved) > 1


def _declared(parameter: ast.arg, default: ast.expr | None) -> Iterator[ast.AST]:
    for node in (parameter.annotation, default):
        if node is not None and type(node) not in (ast.Name, ast.Constant):
            yield from walk(node)


class DeviceUses(NamedTuple):
    # The names and attributes that are passed as `device=`, or as that entry of a dict of keywords.
    names: set[str]
    attributes: set[str]
    # The attributes that a name is assigned to, and the names whose device is read.
    kept: list[tuple[str, str]]
    asked: set[str]
    # The attributes that are given to `to` or to `torch.device`, and those that are passed as `dtype=`.
    targets: set[str]
    types: set[str]
    # The names that are given to `to`, and those that are made by `torch.device` or that a module is moved to.
    given_to: set[str]
    chosen: set[str]


@lru_cache(maxsize=128)
def device_uses(code: ast.AST) -> DeviceUses:
    uses = DeviceUses(set(), set(), [], set(), set(), set(), set(), set())
    for node in walk(code):
        if type(node) not in _MAY_USE_DEVICES or (type(node) is ast.Attribute and node.attr not in _OF_DEVICES):
            continue
        devices: Sequence[ast.expr] = ()
        match node:
            case ast.keyword("device" | "map_location", value):
                devices = (value,)
            case ast.keyword("dtype", ast.Attribute(attr=attribute)):
                uses.types.add(attribute)
            case ast.Call(ast.Attribute(attr="to" | "cuda" | "device"), [ast.Attribute(attr=attribute)]):
                uses.targets.add(attribute)
            case ast.Call(ast.Attribute(attr="to"), [ast.Name(name)]):
                uses.given_to.add(name)
            case ast.Expr(ast.Call(ast.Attribute(attr="to"), [ast.Name(name)])):
                uses.chosen.add(name)
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(ast.Name("torch"), "device"))):
                uses.chosen.add(name)
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                devices = [value for key, value in pairs if type(key) is ast.Constant and key.value == "device"]
            case ast.Assign([ast.Attribute(attr=attribute)], ast.Name(name)):
                uses.kept.append((attribute, name))
            case ast.Attribute(owner):
                while isinstance(owner, ast.Attribute | ast.Subscript):
                    owner = owner.value
                if type(owner) is ast.Name:
                    uses.asked.add(owner.id)
        for device in devices:
            if type(device) is ast.Name:
                uses.names.add(device.id)
            elif type(device) is ast.Attribute:
                uses.attributes.add(device.attr)
    return uses

"""The library's layers: type arguments from constructor arguments, and results from their rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Final

from mypy.maptype import map_instance_to_supertype
from mypy.nodes import FuncDef, TypeInfo
from mypy.plugin import FunctionContext
from mypy.types import Instance, TupleType, Type, TypeVarType, UnionType, get_proper_type
from mypy.typevars import fill_typevars

from typednn._rules.layer_rule import same_shape
from typednn._rules.layer_table import REQUIRED, TYPE_ARGUMENTS
from typednn._rules.layers import LAYERS
from typednn._rules.op import bind, run_rule
from typednn._rules.sizes import UNKNOWN, Unknown
from typednn._rules.values import ANY_SHAPE, DTypeValue, Shape, TensorValue, named_device
from typednn.mypy import _names as names
from typednn.mypy import _read as read
from typednn.mypy import _write as write
from typednn.mypy._features import stock
from typednn.mypy._features.devices import default_device, default_dtype
from typednn.mypy._site import Call
from typednn.mypy._unify import Given

RECURRENT: Final = ("LSTM", "GRU")
_PACKED: Final = "torch.nn.utils.rnn.PackedSequence"


@lru_cache(maxsize=256)
def _signature(layer: TypeInfo, method: str) -> str:
    """A method's signature as `bind` takes it. mypy's cache does not keep default values."""
    defaults, otherwise = (TYPE_ARGUMENTS[layer.name], REQUIRED) if method == "__init__" else ({}, None)
    function = layer.get_method(method)
    assert isinstance(function, FuncDef), f"{layer.name}.{method}"
    parts, starred = [], False
    for name, kind in zip(function.arg_names[1:], function.arg_kinds[1:], strict=True):
        if kind.is_named() and not starred:
            parts.append("*")
        starred |= kind.is_named() or kind.is_star()
        if kind.is_star():
            parts.append(f"{'*' if kind.is_positional(star=True) else '**'}{name}")
        else:
            parts.append(f"{name}={defaults.get(name or '', otherwise)!r}" if kind.is_optional() else f"{name}")
    return ", ".join(parts).replace("Ellipsis", "...")


def as_constructed(default: Type, layer: Instance) -> Type:
    """The type of the class being called, which may derive from the layer and pass on its type parameters."""
    made = get_proper_type(default)
    if not isinstance(made, Instance) or made.type == layer.type:
        return layer
    own = fill_typevars(made.type)
    assert isinstance(own, Instance)
    passed = map_instance_to_supertype(own, layer.type).args
    solved = {
        a.id: b for a, b in zip(map(get_proper_type, passed), layer.args, strict=True) if isinstance(a, TypeVarType)
    }
    pairs = zip(made.type.defn.type_vars, made.args, strict=False)
    return made.copy_modified(args=[solved.get(variable.id, argument) for variable, argument in pairs])


def construct(layer: TypeInfo, ctx: FunctionContext) -> Type:
    call = Call(ctx)
    parameters, rule = TYPE_ARGUMENTS[layer.name], LAYERS[layer.name]
    arguments = bind(_signature(layer, "__init__"), *call.values())
    if arguments is None:
        return as_constructed(call.default, names.instance(layer.fullname))
    if isinstance(recorded := run_rule(rule.recorded, arguments), dict):
        arguments.update(recorded)
    if arguments.get("_weight") not in (None, REQUIRED):
        table = arguments["_weight"] if isinstance(arguments["_weight"], TensorValue) else TensorValue()
        arguments.update(device=table.device or UNKNOWN, dtype=table.dtype or UNKNOWN)
    settings = {**arguments, "layer": TensorValue(title=f'"{layer.name}"')}
    call.attempt(lambda: run_rule(rule.valid, settings))
    weighted = not rule.weighted_if or any(arguments[flag] in (True, REQUIRED) for flag in rule.weighted_if)

    def type_argument(name: str) -> Type:
        value = arguments[name]
        if name == "device":
            return write.device_type(default_device(call) if value is None else named_device(value))
        if name == "dtype":
            dtype = default_dtype(call) if value is None else value if isinstance(value, DTypeValue) else None
            return write.dtype_type(dtype if weighted else None)
        return write.setting_type(value)

    return as_constructed(call.default, Instance(layer, [type_argument(name) for name in parameters]))


def _settings(module: Given) -> tuple[TypeInfo, dict[str, object]]:
    """The layer that a module is, and its type arguments as its rule takes them."""
    typ = get_proper_type(module.type)
    assert isinstance(typ, Instance)
    layer = names.library_layer(typ.type)
    assert layer is not None
    arguments = dict(zip(TYPE_ARGUMENTS[layer.name], map_instance_to_supertype(typ, layer).args, strict=True))
    device, dtype = (
        read.device_of(arguments.pop("device", names.ANY)),
        read.dtype_of(arguments.pop("dtype", names.ANY)),
    )
    itself = TensorValue(device, dtype, source=module.source, title=module.title or f'"{typ.type.name}"')
    return layer, {
        "layer": itself,
        **{name: read.setting_of(argument) for name, argument in arguments.items()},
    }


def check_settings(module: Given) -> None:
    """Raises `Mismatch` if no layer can have the sizes in this type."""
    layer, settings = _settings(module)
    run_rule(LAYERS[layer.name].valid, defaultdict(lambda: UNKNOWN, settings))


def wanted_shape(module: Given) -> Shape:
    layer, settings = _settings(module)
    shape = run_rule(LAYERS[layer.name].wants, settings)
    return shape if isinstance(shape, tuple) else ANY_SHAPE


def apply(module: Given, positional: Sequence[object], keywords: Mapping[str, object]) -> Type | None:
    """The result of calling a layer, or None if it cannot be told. Raises `Mismatch` for a wrong input."""
    layer, settings = _settings(module)
    rule = LAYERS[layer.name]
    inputs = bind(_signature(layer, "forward"), positional, keywords)
    if not inputs or any(isinstance(settings[name], Unknown) for name in rule.needs):
        return None
    first = next(iter(inputs.values()))
    result = write.result_type(rule.op.apply({**settings, "input": first, **inputs}))
    if layer.name in RECURRENT and not isinstance(first, TensorValue) and isinstance(result, TupleType):
        # The output is packed if the input is, and an input of unknown type may be.
        packed = names.instance(_PACKED)
        named_tuple = packed.type.tuple_type
        output = named_tuple.copy_modified(fallback=packed) if named_tuple and isinstance(first, tuple) else names.ANY
        return result.copy_modified(items=[output, result.items[1]])
    return result


def attribute(module: Type, name: str, declared: Type) -> Type:
    """A layer's `weight` or `bias` with the shape that its settings give it."""
    proper = get_proper_type(module)
    layer = names.library_layer(proper.type, name) if isinstance(proper, Instance) else None
    if layer is None or layer.name not in LAYERS or name not in LAYERS[layer.name].attributes:
        return declared
    shape = run_rule(LAYERS[layer.name].attributes[name], _settings(Given(module, ""))[1])
    first, *others = read.union_items(declared)
    if not isinstance(shape, tuple) or not names.is_a(first, names.PARAMETER):
        return declared
    return UnionType.make_union([first.copy_modified(args=[*first.args[:2], write.shape_type(shape)]), *others])


def call(site: Call, module: Given, *, quiet: bool) -> Type:
    return site.attempt(lambda: apply(module, *site.values()), quiet=quiet) or write.unknown_like(site.default)


def keeps_shape(module: Type) -> bool:
    """Whether this is a layer that takes any shape and gives it back."""
    proper = get_proper_type(module)
    if isinstance(proper, Instance) and stock.keeps_type(proper.type):
        return True
    layer = names.library_layer(proper.type, "forward") if isinstance(proper, Instance) else None
    return layer is not None and layer.name in LAYERS and LAYERS[layer.name].op.shape is same_shape

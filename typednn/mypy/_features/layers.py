"""The library's layers: type arguments from constructor arguments, and results from their rules."""

from collections.abc import Mapping, Sequence
from typing import Final

from mypy.nodes import TypeInfo
from mypy.types import Instance, Type, TypeVarType, UnionType, get_proper_type
from mypy.typevars import fill_typevars

from typednn._rules.checks import tensors_in
from typednn._rules.layers import TYPED, Built
from typednn._rules.sizes import UNKNOWN
from typednn._rules.values import FLOATING, TensorValue
from typednn.mypy._features import stock
from typednn.mypy._features.devices import default_device, default_dtype
from typednn.mypy._site import Call
from typednn.mypy._types import names, read, write
from typednn.mypy._types.transform import each_tensor
from typednn.mypy._types.unify import Given, module_device

# The type of a norm does not record these, and one with a device is taken to have weights there.
_WEIGHTED: Final[dict[str, object]] = {"affine": True, "elementwise_affine": True}
_WORDS: Final = ("padding", "mode")
_PACKED: Final = "torch.nn.utils.rnn.PackedSequence"


def as_constructed(default: Type, layer: Instance) -> Type:
    """The type of the class being called, which may derive from the layer and pass on its type parameters."""
    made = get_proper_type(default)
    if not isinstance(made, Instance) or made.type == layer.type:
        return layer
    passed = read.arguments(fill_typevars(made.type), layer.type.fullname)
    solved = {a.id: b for a, b in zip(passed, layer.args, strict=True) if isinstance(a, TypeVarType)}
    pairs = zip(made.type.defn.type_vars, made.args, strict=False)
    return made.copy_modified(args=[solved.get(variable.id, argument) for variable, argument in pairs])


def construct(layer: TypeInfo, call: Call) -> Type:
    description = TYPED[layer.name]
    built = description.build(*call.values(), default_device(call), default_dtype(call), checked=False)
    if built is None:
        return as_constructed(call.default, names.instance(layer.fullname))
    call.attempt(built.named(layer.name).check)

    def type_argument(name: str) -> Type:
        if name == "dtype":
            return write.dtype_type(built.dtype)
        if name == "device":
            # Without weights, a norm that was given no device works on any.
            is_free = not call.argument("device") and built.settings.get("affine") is False and not built.has_weights
            return write.device_type(None if is_free else built.device)
        return write.setting_type(built.settings[name])

    return as_constructed(call.default, Instance(layer, [type_argument(name) for name in description.type_arguments]))


def described(module: Given) -> Built:
    """The layer that a module is, as far as its type arguments tell."""
    if (found := stock.built(module)) is not None:
        return found
    typ = read.instance_of(module.type)
    layer = names.library_layer(typ.type)
    assert layer is not None
    description = TYPED[layer.name]
    arguments = dict(zip(description.type_arguments, read.arguments(typ, layer.fullname), strict=True))
    device, dtype = arguments.pop("device", names.ANY), arguments.pop("dtype", names.ANY)
    settings = _WEIGHTED | {name: read.setting_of(typ, words=name in _WORDS) for name, typ in arguments.items()}
    title = module.title or f'"{typ.type.name}"'
    return Built(description, settings, read.device_of(device), read.dtype_of(dtype), module.source, title)


def place_of(module: Type) -> TensorValue:
    """The device of a module's parameters, and for a single layer their element type."""
    proper = get_proper_type(module)
    layer = names.library_layer(proper.type) if isinstance(proper, Instance) else None
    is_single = layer is not None and isinstance(proper, Instance) and proper.type is layer and layer.name in TYPED
    built = described(Given(module, "")) if is_single else stock.built(Given(module, ""))
    return TensorValue(built.device, built.dtype) if built else TensorValue(module_device(module))


def apply(module: Given, positional: Sequence[object], keywords: Mapping[str, object]) -> Type | None:
    """The result of calling a layer, or None if it cannot be told. Raises `Mismatch` for a wrong input."""
    result = described(module).call(positional, keywords, FLOATING)
    if isinstance(result, tuple) and result[0] == UNKNOWN:
        # The output of a recurrent layer is packed if the input is, and an input of unknown type may be.
        packed, first = names.instance(_PACKED), positional[0] if positional else keywords.get("input")
        named_tuple = packed.type.tuple_type
        output = named_tuple.copy_modified(fallback=packed) if named_tuple and isinstance(first, tuple) else names.ANY
        return write.tuple_type([output, write.result_type(result[1])])
    return write.result_type(result) if next(tensors_in([result]), None) else None


def attribute(module: Type, name: str, declared: Type) -> Type:
    """A layer's `weight` or `bias` with the shape that its settings give it."""
    layer = names.library_layer(read.instance_of(module).type, name)
    weight = described(Given(module, "")).attribute(name) if layer is not None and layer.name in TYPED else None
    first, *others = read.union_items(declared)
    if name == "bias" and stock.settings_of(module).get("bias") is True:
        return first  # torch declares it optional.
    if not isinstance(weight, TensorValue) or not names.is_a(first, names.PARAMETER):
        return declared
    return UnionType.make_union([first.copy_modified(args=[*first.args[:2], write.shape_type(weight.shape)]), *others])


def call(site: Call, module: Given) -> Type:
    return site.attempt(lambda: apply(module, *site.values())) or each_tensor(site.default, TensorValue())


def keeps_shape(module: Type) -> bool:
    """Whether this is a layer that takes any shape and gives it back."""
    layer = names.library_layer(info := read.instance_of(module).type, "forward")
    return bool(stock.description(info) or (layer and layer.name in TYPED)) and described(Given(module, "")).keeps_shape

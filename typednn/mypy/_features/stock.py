"""The layers and losses of stock `torch.nn`, typed by the same descriptions as their twins."""

from mypy.nodes import NameExpr, TypeInfo, Var
from mypy.types import AnyType, Instance, LiteralType, TupleType, Type, get_proper_type

from typednn._rules.layers import STOCK, Built, Layer
from typednn._rules.moves import MODULE_MOVES
from typednn._rules.sizes import UNKNOWN, Formula
from typednn._rules.values import Run, TensorValue
from typednn.mypy._features.aliases import forget_others
from typednn.mypy._features.devices import change_made, default_device, default_dtype
from typednn.mypy._flow.sharing import Fate, fate_of_new
from typednn.mypy._flow.syntax import root
from typednn.mypy._site import Call, Hook
from typednn.mypy._types import names, notes, read, write
from typednn.mypy._types.transform import on_device, with_dtype, without_place
from typednn.mypy._types.unify import Given


def description(info: TypeInfo) -> Layer | None:
    return STOCK.get(info.name) if info.module_name.startswith("torch.nn.modules.") else None


def method_hook(info: TypeInfo, method: str) -> Hook | None:
    is_stock = info.module_name.startswith("torch.nn.") and info.has_base(names.TORCH_MODULE)
    return _moved if is_stock and method in MODULE_MOVES else None


def as_note(value: object) -> Type:
    if isinstance(value, TensorValue):
        return write.tensor_type(value)
    if isinstance(value, Formula):
        return write.dim_type(value)  # By itself, a named size would be read back as a string.
    if isinstance(value, tuple) and not any(isinstance(item, Run) for item in value):
        return write.tuple_type(list(map(as_note, value)))
    return LiteralType(value, names.instance("builtins.float")) if type(value) is float else write.setting_type(value)


def from_note(note: Type) -> object:
    proper = get_proper_type(note)
    if isinstance(proper, TupleType):
        return tuple(map(from_note, proper.items))
    if isinstance(value := read.literal_of(proper), float):
        return value
    return UNKNOWN if isinstance(proper, AnyType) else read.tensor_of(proper) or read.setting_of(proper, words=True)


def settings_of(typ: Type) -> dict[str, object]:
    found = ((name, note) for name, note in notes.of(typ).items() if name.startswith(notes.SETTING))
    return {name.removeprefix(notes.SETTING): from_note(note) for name, note in found}


def noted(call: Call, found: dict[str, Type]) -> Type:
    """The type of the object that the call makes, with these notes as far as they will stay true."""
    made, fate = get_proper_type(call.default), fate_of_new(call.index, call.node) if call.is_active else Fate.LOST
    if not isinstance(made, Instance) or Fate.LOST in fate:
        return made
    result = notes.replaced(made, found)
    return without_place(result) if Fate.MOVED in fate else result


def construct(layer: Layer, call: Call) -> Type:
    built = layer.build(*call.values(), default_device(call), default_dtype(call), False) if call.is_active else None
    if built is None:
        return call.default
    call.attempt(built.named(names.class_name(call.default).rpartition(".")[2]).check)
    found = {notes.SETTING + name: as_note(value) for name, value in built.settings.items()}
    if built.has_weights:
        found[notes.PLACE] = write.tensor_type(TensorValue(built.device, built.dtype))
    return noted(call, found)


def built(module: Given) -> Built | None:
    """The layer that a module is, as far as its notes tell."""
    typ = read.instance_of(module.type)
    if (layer := description(typ.type)) is None:
        return None
    place = read.tensor_of(notes.of(typ).get(notes.PLACE, names.ANY)) or TensorValue()
    title = module.title or f'"{typ.type.name}"'
    return Built(layer, settings_of(typ), place.device, place.dtype, module.source, title, True)


def _moved(call: Call) -> Type:
    if not call.is_active and not notes.of(call.owner):
        return call.default
    change, result, receiver = change_made(call), call.owner, call.receiver_expression
    if receiver is not None:
        forget_others(call, receiver, change)
    if not notes.of(call.owner):
        return call.default
    if change.moves:
        result = on_device(result, write.device_type(change.device))
    if change.converts:
        result = with_dtype(result, change.dtype)
    if receiver is not None and isinstance(name := root(receiver), NameExpr) and isinstance(name.node, Var):
        if name.node.type is not None and notes.of(name.node.type) and call.owns(name.node):
            # After a branch mypy falls back on the declared type, which must then claim neither place.
            call.declare(name, name.node, without_place(name.node.type))
        call.overwrite(name, (names.class_name(result),), without_place)
        call.retype(name, result, widening=False)
    return result

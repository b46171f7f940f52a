"""torch's own functions, tensor methods and operators, typed by the table of rules."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Final

from mypy.nodes import ARG_STAR, ARG_STAR2, CallExpr, Expression, ListExpr, MypyFile, OpExpr, TupleExpr, TypeInfo, Var
from mypy.types import AnyType, CallableType, Instance, TupleType, Type, get_proper_type

from typednn._rules import libraries
from typednn._rules.checks import tensors_in
from typednn._rules.patterns import pattern
from typednn._rules.sizes import UNKNOWN
from typednn._rules.structs import replace
from typednn._rules.table import RESHAPING, all_ops, evaluate, is_in_place, rule_name
from typednn._rules.values import ANY_SHAPE, CPU, FLOAT64, INT64, Many, Named, TensorValue, shared_tensor
from typednn.mypy._features.devices import default_device, default_dtype
from typednn.mypy._features.members import started_from_zero
from typednn.mypy._flow.origins import only_origin
from typednn.mypy._flow.syntax import called_name, chain_start
from typednn.mypy._site import Argument, Call, Hook, Site, Values
from typednn.mypy._types import names, read, write
from typednn.mypy._types.names import ANY, is_a
from typednn.mypy._types.transform import each_tensor, nested

# The public names of the modules where mypy finds some of torch's functions.
_IN_TORCH: Final = ("torch._C._VariableFunctions", "torch.functional")
_MODULES: Final = {**dict.fromkeys(_IN_TORCH, "torch"), "torch._C._nn": "torch.nn.functional"}
_PUBLIC_NAMES: Final = {"log_sigmoid": "logsigmoid"}
_UNTYPED_MODULES: Final = ("torch.linalg", "torch.fft", "torch.special")
_OWNERS: Final = (names.TORCH_TENSOR, "torch._C.TensorBase", "typednn._types.static.AnnotatedTensor")
_TAKING_ARRAYS: Final = ("torch.from_numpy", "torch.tensor", "torch.as_tensor", "torch.asarray")
_MAKING: Final = pattern("zeros|ones|empty|eye|linspace|rand|randn|random|normal|uniform|float64|astype|array")
_WRAPPERS: Final = {names.PLAIN[typed]: typed for typed in (names.PARAMETER, names.BUFFER)}


def declare_untyped_functions(modules: dict[str, MypyFile]) -> None:
    """Makes callables of the functions that torch declares as Any, on which mypy would call no hook."""
    for module in filter(None, map(modules.get, _UNTYPED_MODULES)):
        for name, symbol in module.names.items():
            node = symbol.node if not name.startswith("_") else None
            if isinstance(node, Var) and isinstance(get_proper_type(node.type), AnyType):
                if node.fullname == f"{module.fullname}.{name}" and name.islower():
                    function = names.instance("builtins.function")
                    node.type = CallableType([ANY, ANY], [ARG_STAR, ARG_STAR2], [None, None], ANY, function, name)


def function_hook(fullname: str) -> Hook | None:
    if fullname in _WRAPPERS:
        return partial(_wrapped, _WRAPPERS[fullname])
    module, _, name = fullname.rpartition(".")
    if module in ("torch._tensor", "torch._C") and name.endswith("Tensor"):
        return partial(_legacy_constructor, name)
    if module == "torch" or name.startswith("_") or not name.islower():
        return None
    rule = rule_name(f"{_MODULES.get(module, module)}.{_PUBLIC_NAMES.get(name, name)}")
    return partial(_function, rule) if rule else None


def method_hook(info: TypeInfo, method: str) -> Hook | None:
    if not info.has_base(names.TORCH_TENSOR) or (method.startswith("_") and f"Tensor.{method}" not in all_ops()):
        return None
    owner = info.get_containing_type_info(method)
    # A subclass of the user's may make its ops do anything.
    ordinary = info.fullname.startswith(("torch.", "typednn."))
    return _method if ordinary and owner is not None and owner.fullname in _OWNERS else None


def _wrapped(fullname: str, call: Call) -> Type:
    data = call.argument("data")
    tensor = read.tensor_of(data.type) if data else None
    return write.tensor_type(tensor, fullname) if tensor and call.is_active else call.default


def _legacy_constructor(name: str, call: Call) -> Type:
    """`torch.Tensor(3, 4)`, `torch.LongTensor([3, 4])` and their kin. Plain code may need the latter's own class."""
    if not call.is_active or (name != "Tensor" and call.is_plain_code):
        return call.default
    for argument in call.arguments if name == "Tensor" and len(call.arguments) == 1 else ():
        # It gives a tensor back as it is, and what is unknown may be one.
        if call.value(argument) == UNKNOWN and _array(call, argument.expr, argument.type) is None:
            return call.default
    made = call.attempt(lambda: libraries.call(f"torch.{name}", *call.values(), default_device(call)))
    if not isinstance(made, TensorValue):
        return call.default
    is_new = name == "Tensor" and made.device and not any(read.tensor_of(a.type) for a in call.arguments)
    return write.tensor_type(replace(made, dtype=default_dtype(call)) if is_new else made)


def _array(call: Call, expr: Expression, typ: Type) -> TensorValue | None:
    """A NumPy array, or a list of NumPy's scalars, as the tensor that it makes."""
    if isinstance(expr, ListExpr) and expr.items:
        items = {_array(call, item, call.type_of(item)) for item in expr.items}
        return items.pop() if len(items) == 1 else None
    proper = get_proper_type(typ)
    if isinstance(proper, AnyType) and isinstance(value := only_origin(call.index, expr) or expr, CallExpr):
        # The stubs of NumPy's elementwise functions often give Any, but these work only on the CPU.
        return TensorValue(CPU) if is_a(call.type_of(value.callee), "numpy.ufunc") else None
    if not is_a(proper, "numpy.ndarray") and not is_a(proper, "numpy.generic"):
        return None
    # NumPy's stubs give float64 for much that may be float32, so only a type that the line itself fixes is believed.
    is_made_here = _MAKING.fullmatch(called_name(expr))
    is_declared = isinstance(node := getattr(expr, "node", None), Var) and not node.is_inferred
    is_double = "numpy.float64" in map(names.class_name, nested(proper)) and len(read.union_items(proper)) == 1
    return TensorValue(CPU, FLOAT64 if is_double and (is_made_here or is_declared) else None)


def _with_arrays(call: Call, index: Expression, value: object) -> object:
    """An index in which NumPy's arrays of positions are tensors. The stubs' word on their rank is not taken."""
    if isinstance(index, TupleExpr) and isinstance(value, tuple) and len(value) == len(index.items):
        return tuple(map(partial(_with_arrays, call), index.items, value))
    typ = call.type_of(index) if value == UNKNOWN else ANY
    of_positions = is_a(typ, "numpy.ndarray") and any(is_a(part, "numpy.signedinteger") for part in nested(typ))
    return TensorValue(CPU, INT64) if of_positions else value


def _function(name: str, call: Call) -> Type:
    if not call.is_active and not any(names.class_name(t) in names.PLAIN for ts in call.ctx.arg_types for t in ts):
        return call.default

    def value_of(argument: Argument) -> object:
        array = _array(call, argument.expr, argument.type) if name in _TAKING_ARRAYS else None
        return call.value(argument) if array is None else array

    result = typed_result(call, name, partial(call.values, value_of), call.default)
    for argument in call.arguments:
        if argument.name == "out" and (out := read.tensor_of(argument.type)) is not None:
            call.retype(argument.expr, write.tensor_type(TensorValue(out.device, out.dtype)))
    return result


def _method(call: Call) -> Type:
    if (not call.is_active or call.is_one_of_several) and not is_a(call.owner, names.TENSOR):
        return call.default  # Code that takes a plain tensor or an array may mean the array's method.
    x, name = call.receiver, f"Tensor.{call.method}"

    def value_of(argument: Argument) -> object:
        value = call.value(argument)
        is_index = call.method in ("__getitem__", "__setitem__") and argument == call.arguments[0]
        return _with_arrays(call, argument.expr, value) if is_index else value

    def arguments() -> Values:
        positional, keywords = call.values(value_of)
        return [(read.tensor_of(x.type) or TensorValue()).named(x.source), *positional], keywords

    # Two tensors also match the overload `(object) -> bool`, and mypy gives Any when overloads disagree.
    compares = call.method in ("__eq__", "__ne__") and any(read.tensor_of(a.type) for a in call.arguments)
    # torch's `Self` would carry over all that is known of the receiver.
    plain = compares or is_a(get_proper_type(call.default), names.TENSOR)
    result = typed_result(call, name, arguments, names.instance(names.TORCH_TENSOR) if plain else call.default)
    if call.method == "__getitem__" and (item := read.tensor_of(result)) and item.shape == ANY_SHAPE:
        if item.device == CPU and names.is_a(get_proper_type(call.arguments[0].type), "builtins.int"):
            return write.tensor_type(TensorValue(dtype=item.dtype))  # It may be a scalar, which mixes with any device.
    if call.method == "__radd__" and isinstance(call.node, OpExpr):
        started_from_zero(call, call.node.left, result)
    if not is_in_place(name) or (after := read.tensor_of(result)) is None:
        return result
    receiver = call.receiver_expression
    if call.method.startswith("__"):
        if receiver is not None and after == TensorValue() and names.class_name(call.owner) == names.TENSOR:
            # After a mismatch nothing is known of the receiver, so that the mistake is reported once.
            call.retype(receiver, result)
        return call.owner
    if receiver is None:
        return result
    changed = chain_start(receiver)
    # What the alternatives share may stay the same while each of them changes.
    varies = RESHAPING.fullmatch(call.method) and len(read.union_items(call.type_of(changed))) > 1
    if varies or after not in (TensorValue(), read.tensor_of(x.type)):
        # mypy may look at an inner expression several times, and each time the change would be made again.
        settled = after if call.index.is_dropped(call.node) else replace(after, shape=ANY_SHAPE)
        call.retype(changed, write.tensor_type(settled))
    return result


def typed_result(call: Site, name: str, arguments: Callable[[], Values], declared: Type) -> Type:
    """The type of an op's result, after reporting what is wrong with its arguments."""

    def compute() -> Type:
        unpacked = call.index.unpacked_into(call.node)
        result, whole = evaluate(name, *arguments(), default_device(call), default_dtype(call), unpacked)
        if next(tensors_in([result]), None) is None:
            return declared
        return _as_declared(result, declared) if whole else each_tensor(declared, result)

    return call.attempt(compute) or each_tensor(declared, TensorValue())


def _as_declared(result: object, declared: Type) -> Type:
    """The result of a rule, in the tuple, named tuple or list that torch declares."""
    proper = get_proper_type(declared)
    if isinstance(proper, AnyType):
        # torch's stubs refuse a tuple in places where it works, so one of which little is known is left alone.
        vague = isinstance(result, Many) and isinstance(result.item, TensorValue) and result.item.device is None
        return declared if vague else _spelt_out(result)
    if isinstance(proper, TupleType) and isinstance(result, tuple) and len(result) == len(proper.items):
        items = list(map(_as_declared, result, proper.items))
        return _with_fields(items, proper.partial_fallback, result.fields if isinstance(result, Named) else ())
    if is_a(proper, "builtins.tuple") and isinstance(result, (tuple, Many)):
        return _spelt_out(result)
    tensors = list(tensors_in([result]))
    return each_tensor(declared, reduce(shared_tensor, tensors) if tensors else TensorValue())


def _spelt_out(result: object) -> Type:
    if isinstance(result, Named):
        return _with_fields(list(map(_spelt_out, result)), names.instance("builtins.tuple"), result.fields)
    return write.result_type(result)


def _with_fields(items: list[Type], fallback: Instance, fields: tuple[str, ...]) -> Type:
    for name, item in zip(fields, items, strict=False):
        fallback = fallback.copy_with_extra_attr(name, item)
    return write.tuple_type(items, fallback)

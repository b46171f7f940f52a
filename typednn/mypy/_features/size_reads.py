"""Sizes as values: `x.shape`, `x.size(i)`, `x.numel()` and `len(x)`, and arithmetic on what they give."""

from typing import Final

from mypy.nodes import CallExpr, Expression, IndexExpr, MemberExpr, TypeInfo
from mypy.types import Type, get_proper_type

from typednn._rules.sizes import OPERATORS, Formula, Size
from typednn._rules.table import evaluate
from typednn._rules.values import Shape, TensorValue, fixed, has_rank
from typednn.mypy._expressions import source_text
from typednn.mypy._flow.guards import Guards
from typednn.mypy._site import Call, Hook, Site
from typednn.mypy._types import names, read, write
from typednn.mypy._types.transform import mentions_ours

_METHODS: Final = {f"__{side}{name}__": name for name in OPERATORS for side in ("", "r")}


def size_tuple(shape: Shape) -> Type:
    """The type of a `torch.Size`. mypy is strict about tuples of partly known length, so those stay plain."""
    if not has_rank(shape):
        return names.instance(names.TORCH_SIZE)
    return write.tuple_type([write.dim_type(size) for size in fixed(shape)], names.instance(names.SIZES))


def shape_attribute(site: Site, tensor: TensorValue) -> Type:
    """The type of `x.shape` or `x.size()`, which is the node of the site."""
    # A plain size goes through our hook when indexed; mypy would index a tuple by itself.
    is_indexed = isinstance(holder := site.index.parent.get(site.node), IndexExpr) and holder.base is site.node
    if is_indexed or not has_rank(tensor.shape) or Guards(site.checker, site.node).guarded.ranks:
        return names.instance(names.TORCH_SIZE)
    return size_tuple(tensor.shape)


def _owner(call: Call, expr: Expression) -> TensorValue | None:
    """The tensor in `x.shape` or `x.size()`."""
    member = expr.callee if isinstance(expr, CallExpr) and not expr.args else expr
    if not isinstance(member, MemberExpr) or member.name not in ("shape", "size"):
        return None
    tensor = read.tensor_of(call.type_of(member.expr))
    return tensor.named(source_text(member.expr)) if tensor else None


def _answer(call: Call, name: str, x: TensorValue, *arguments: object) -> Type | None:
    result = evaluate(name, [x, *arguments], {})[0]
    if isinstance(result, tuple):
        return size_tuple(result) if arguments else shape_attribute(call, x)
    return write.dim_type(result) if isinstance(result, (int, Formula)) else None


def _index(call: Call) -> Type:
    def compute() -> Type | None:
        x = _owner(call, call.node.base) if isinstance(call.node, IndexExpr) else None
        return _answer(call, "Tensor.size", x, call.value(call.arguments[0])) if x and call.arguments else None

    return call.attempt(compute) or call.default


def _joined(call: Call) -> Type:
    left = read.value_of(call.receiver.type)
    right = call.value(call.arguments[0]) if call.arguments else None
    if isinstance(left, tuple) and isinstance(right, tuple) and all(isinstance(size, Size) for size in left + right):
        return size_tuple(right + left if call.method == "__radd__" else left + right)
    return call.default


def _size_count(call: Call) -> Type:
    sizes = read.value_of(call.receiver.type)
    return (isinstance(sizes, tuple) and _answer(call, "Tensor.numel", TensorValue(shape=sizes))) or call.default


def _measure(call: Call) -> Type:
    def compute() -> Type | None:
        x = (read.tensor_of(call.receiver.type) or TensorValue()).named(call.receiver.source)
        return _answer(call, f"Tensor.{call.method}", x, *map(call.value, call.arguments))

    return call.attempt(compute) or call.default


def _length(call: Call) -> Type:
    x = read.tensor_of(call.arguments[0].type) if call.arguments else None
    return (_answer(call, "Tensor.__len__", x) if x and x.shape else None) or call.default


FUNCTIONS: Final = {"builtins.len": _length}
_OF_SIZE: Final = {"__getitem__": _index, "__add__": _joined, "__radd__": _joined, "numel": _size_count}


def method_hook(info: TypeInfo, method: str) -> Hook | None:
    if info.has_base(names.TORCH_SIZE):
        return _OF_SIZE.get(method)
    is_read = method in ("size", "numel", "nelement") and info.has_base(names.TENSOR)
    return _measure if is_read else _arithmetic_hook(info, method)


def _arithmetic_hook(info: TypeInfo, method: str) -> Hook | None:
    if method == "__rpow__" and info.fullname == "builtins.float":
        return _root
    if method not in _METHODS or info.fullname not in ("builtins.int", names.DIM):
        return None
    # mypy has a hook of its own for powers of a plain int.
    return None if method == "__pow__" and info.fullname != names.DIM else _compute


def _root(call: Call) -> Type:
    """`width ** -0.5`. A negative base would give a complex number, so typeshed says Any, which would spread."""
    whole = len(call.arguments) == 1 and names.is_a(get_proper_type(call.arguments[0].type), "builtins.int")
    # Plain torch code may be leaning on that Any, so only typed functions are told.
    function = call.checker.scope.top_level_function()
    return names.instance("builtins.float") if whole and function and mentions_ours(function.type) else call.default


def _compute(call: Call) -> Type:
    """`4 * width` is a `Dim[Mul[4, Width]]`."""
    if read.literal_of(call.owner) is None and not names.is_a(call.owner, names.DIM):
        return call.default
    if len(call.arguments) != 1:
        return call.default
    types = [call.receiver.type, call.arguments[0].type]
    sizes = [size for size in map(read.value_of, types) if isinstance(size, Formula) or type(size) is int]
    from_dim = any(names.is_a(get_proper_type(typ), names.DIM) for typ in types)
    if len(sizes) < 2 or not (from_dim or call.is_active):
        return call.default
    name = _METHODS[call.method]
    result = call.attempt(lambda: OPERATORS[name](*(sizes if call.method == f"__{name}__" else sizes[::-1])))
    if from_dim:
        return write.dim_type(result) if isinstance(result, (int, Formula)) else call.default
    # As with a literal, the value lasts until it is stored in a variable that is not Final.
    if not isinstance(result, int):
        return call.default
    return names.instance("builtins.int").copy_modified(last_known_value=write.literal(result))

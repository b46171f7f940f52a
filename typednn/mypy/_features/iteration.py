"""What a loop gets from a `DataLoader` or a tensor, directly or through `enumerate`, `zip` and the like."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Final

from mypy import types
from mypy.nodes import CallExpr, Expression, TypeInfo
from mypy.subtypes import is_subtype
from mypy.types import AnyType, Instance, NoneType, TupleType, Type, UnionType, UnpackType, get_proper_type

from typednn._rules import values
from typednn._rules.batches import collated, row
from typednn._rules.values import TensorValue
from typednn.mypy import _internals as internals
from typednn.mypy._expressions import source_text
from typednn.mypy._flow.syntax import called_name, library_call
from typednn.mypy._site import Call, Hook
from typednn.mypy._types import names, read, write
from typednn.mypy._types.names import ANY, instance, is_a
from typednn.mypy._types.transform import mentions_ours

LOADER: Final = "torch.utils.data.dataloader.DataLoader"
_TENSOR_DATASET: Final = "torch.utils.data.dataset.TensorDataset"
_ITEM: Final = "item of the dataset"


def _collated(item: Type) -> Type:
    """A batch of such items, as torch's default `collate_fn` makes it."""
    proper = get_proper_type(item)
    if isinstance(proper, TupleType) and not any(isinstance(part, UnpackType) for part in proper.items):
        # A named tuple's fields would keep the types of one item.
        named = proper.partial_fallback.type.fullname != "builtins.tuple"
        return ANY if named else write.tuple_type([_collated(part) for part in proper.items])
    if isinstance(proper, types.TypedDictType):
        parts = [_collated(part) for part in proper.items.values()]
        return proper.copy_modified(fallback=proper.create_anonymous_fallback(), item_types=parts)
    if isinstance(proper, Instance) and proper.type.fullname == "builtins.dict":
        return proper.copy_modified(args=[proper.args[0], _collated(proper.args[1])])
    batch = collated(read.value_of(proper))
    return write.tensor_type(batch) if isinstance(batch, TensorValue) else ANY


def item_of(iterable: Type) -> Type | None:
    proper = get_proper_type(iterable)
    if is_a(proper, names.TENSOR) and (tensor := read.tensor_of(proper)) is not None:
        # A row that may be a scalar stays Any, as in torch: code uses it as a number.
        return (
            write.tensor_type(row(tensor))
            if sum(not isinstance(size, values.Run) for size in tensor.shape) > 1
            else None
        )
    if not is_a(proper, LOADER) or proper.type.fullname != LOADER:
        return None
    return _collated(proper.args[0]) if mentions_ours(proper.args[0]) else None


def _iterator(call: Call) -> Type:
    # `len`, `next` and the other methods of torch's own iterator are lost, so only a loop is given ours.
    explicit = isinstance(call.node, CallExpr) and called_name(call.node) == "__iter__"
    item = None if explicit else item_of(call.owner) or _unpacked_scalar(call, call.owner)
    tensor, count = read.tensor_of(call.owner), call.index.unpacked_into(call.node)
    if tensor and count is not None and isinstance(call.node, Expression) and call.type_of(call.node) == call.owner:
        call.attempt(partial(_check_count, call.node, call.owner, count))
    return instance("typing.Iterator", item) if item is not None else call.default


def _check_count(expr: Expression, typ: Type, count: int) -> None:
    shape = (read.tensor_of(typ) or TensorValue()).shape
    if shape and type(shape[0]) is int and shape[0] != count:
        problem = f'"{source_text(expr)}" has shape {values.show(shape)}, so it unpacks into {shape[0]} and not {count}'
        raise values.Mismatch("shape", f"{problem}; use unbind(dim) for another axis")


def _unpacked_scalar(call: Call, typ: Type) -> Type | None:
    """The type of `x` in `x, y = point`. Where a function may take it for a number, only Any would let it through."""
    index, tensor = call.index, read.tensor_of(typ)
    row_of_names = index.target_of(call.node)
    if tensor is None or row_of_names is None or not values.has_rank(tensor.shape) or len(tensor.shape) != 1:
        return None
    # torch takes a float tensor for a float, but not always an integer one for a size.
    lenient = ("print", "reveal_type", "assert_type", "float", "int")
    is_float = tensor.dtype is not None and tensor.dtype.kind == "float"
    for use in (use for variable in index.symbols_in(row_of_names) for use in variable.reads):
        taker = next((holder for holder in index.around(use) if isinstance(holder, CallExpr)), None)
        if (
            taker
            and not index.contains(taker.callee, use)
            and not (library_call(taker) in lenient or (is_float and library_call(taker)))
        ):
            return None
    return write.tensor_type(row(tensor))


def _wrapping(call: Call) -> Type:
    """`enumerate(loader)`, `tqdm(loader)`, `iter(loader)` or `list(loader)`."""
    result = get_proper_type(call.default)
    item = item_of(call.ctx.arg_types[0][0]) if call.ctx.arg_types and call.ctx.arg_types[0] else None
    if item is None:
        return call.default
    if isinstance(result, Instance) and len(result.args) == 1:
        return result.copy_modified(args=[item])
    return instance("typing.Iterator", item) if len(call.ctx.arg_types) == 1 else result


def _zipping(call: Call) -> Type:
    result = get_proper_type(call.default)
    zipped = get_proper_type(result.args[0]) if isinstance(result, Instance) and result.args else None
    if not isinstance(result, Instance) or not isinstance(zipped, TupleType):
        return call.default
    items = [
        (item_of(given[0]) if given else None) or item
        for item, given in zip(zipped.items, call.ctx.arg_types, strict=False)
    ]
    return result.copy_modified(args=[zipped.copy_modified(items=items)])


def _total(call: Call) -> Type:
    """`sum(losses)` is a tensor. It is the number 0 only for no losses at all, which nobody means."""
    items = [item for item in read.union_items(call.default) if read.literal_of(item) != 0]
    tensor = read.tensor_of(UnionType(items)) if items and all(is_a(item, names.TENSOR) for item in items) else None
    if tensor is None:
        return call.default
    # Adding to 0 makes numbers of booleans.
    return write.tensor_type(replace(tensor, dtype=values.INT64) if tensor.dtype == values.BOOL else tensor)


def _tensor_dataset(call: Call) -> Type:
    result = get_proper_type(call.default)
    tensors = [read.tensor_of(given.type) for given in call.positional() or ()]
    if not call.is_active or not isinstance(result, Instance) or not tensors:
        return result
    return result.copy_with_extra_attr(_ITEM, write.result_type([row(t or TensorValue()) for t in tensors]))


def _dataset_item(call: Call, dataset: Type) -> Type | None:
    """The items of a data set whose class does not say what they are."""
    proper = get_proper_type(dataset)
    if not isinstance(proper, Instance):
        return None
    if proper.extra_attrs and _ITEM in proper.extra_attrs.attrs:
        return proper.extra_attrs.attrs[_ITEM]
    if proper.type.get("__getitem__") is None:
        return None
    getter = get_proper_type(internals.member_type(call.checker, proper, "__getitem__", call.node))
    return getter.ret_type if isinstance(getter, types.CallableType) and not getter.variables else None


def _loader(call: Call) -> Type:
    result = get_proper_type(call.default)
    dataset = call.argument("dataset")
    if dataset is None or not isinstance(result, Instance):
        return result
    declared = result.args[0]
    item = declared if mentions_ours(declared) else _dataset_item(call, dataset.type)
    if item is None or not mentions_ours(item):
        return result
    collate, size = call.argument("collate_fn"), call.argument("batch_size")
    batched = size is None or not any(isinstance(t, NoneType | AnyType) for t in read.union_items(size.type))
    custom = (collate is not None and call.value(collate) is not None) or any(a.kind.is_star() for a in call.arguments)
    if custom or not batched:
        return result.copy_modified(args=[ANY])
    return result.copy_modified(args=[item]) if is_subtype(item, declared) else result


FUNCTIONS: Final[dict[str, Hook]] = {
    **dict.fromkeys(
        ["builtins.enumerate", "builtins.iter", "builtins.list", "tqdm.std.tqdm", "tqdm.asyncio.tqdm_asyncio"],
        _wrapping,
    ),
    "builtins.zip": _zipping,
    "builtins.sum": _total,
    LOADER: _loader,
    _TENSOR_DATASET: _tensor_dataset,
}


def method_hook(info: TypeInfo, method: str) -> Hook | None:
    return _iterator if method == "__iter__" and (info.fullname == LOADER or info.has_base(names.TENSOR)) else None

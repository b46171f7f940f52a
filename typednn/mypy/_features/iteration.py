"""What a loop gets from a `DataLoader` or a tensor, directly or through `enumerate`, `zip` and the like."""

from functools import partial
from typing import Final

from mypy import types
from mypy.nodes import CallExpr, Expression, TypeInfo
from mypy.subtypes import is_subtype
from mypy.types import AnyType, Instance, NoneType, TupleType, Type, UnionType, get_proper_type

from typednn._rules import values
from typednn._rules.batches import collated, row
from typednn._rules.sizes import differ
from typednn._rules.structs import replace
from typednn.mypy import _internals as internals
from typednn.mypy._expressions import source_text
from typednn.mypy._flow.syntax import called_name, library_call
from typednn.mypy._site import Call, Hook
from typednn.mypy._types import names, read, write
from typednn.mypy._types.names import ANY, instance, is_a
from typednn.mypy._types.transform import mentions_ours

LOADER: Final = "torch.utils.data.dataloader.DataLoader"
_TENSOR_DATASET: Final = "torch.utils.data.dataset.TensorDataset"
_TAKING_TENSORS: Final = ("print", "reveal_type", "assert_type", "float", "int")
_ITEM: Final = "item of the dataset"


def _collated(item: Type) -> Type:
    """A batch of such items, as torch's default `collate_fn` makes it."""
    proper = get_proper_type(item)
    if (items := read.fixed_items(item)) is not None:
        # A named tuple's fields would keep the types of one item.
        return ANY if read.instance_of(item).type.is_named_tuple else write.tuple_type(list(map(_collated, items)))
    if isinstance(proper, types.TypedDictType):
        parts = [_collated(part) for part in proper.items.values()]
        return proper.copy_modified(fallback=proper.create_anonymous_fallback(), item_types=parts)
    if isinstance(proper, Instance) and proper.type.fullname == "builtins.dict":
        return proper.copy_modified(args=[proper.args[0], _collated(proper.args[1])])
    batch = collated(read.value_of(proper))
    return write.tensor_type(batch) if isinstance(batch, values.TensorValue) else ANY


def _item_of(call: Call, iterable: Type) -> Type | None:
    proper = get_proper_type(iterable)
    if is_a(proper, names.TENSOR) and (tensor := read.tensor_of(proper)) is not None:
        # A row that may be a scalar stays Any, as in torch: code uses it as a number. Plain code leans on any row.
        axes = sum(not isinstance(size, values.Run) for size in tensor.shape)
        return write.tensor_type(row(tensor)) if axes > 1 and (tensor.device or not call.is_plain_code) else None
    item = read.instance_of(proper).args[0] if names.class_name(proper) == LOADER else ANY
    return _collated(item) if mentions_ours(item) else None


def _iterator(call: Call) -> Type:
    # `len`, `next` and the other methods of torch's own iterator are lost, so only a loop is given ours.
    item = None if called_name(call.node) == "__iter__" else _item_of(call, call.owner)
    tensor, targets = read.tensor_of(call.owner), call.index.target_of(call.node)
    if tensor and targets and isinstance(call.node, Expression) and call.type_of(call.node) == call.owner:
        call.attempt(partial(_check_count, call.node, call.owner, call.index.unpacked_into(call.node)))
        uses = (use for variable in call.index.symbols_in(targets) for use in variable.reads)
        if tensor.shape and row(tensor).shape == () and not any(_is_number(call, use, tensor) for use in uses):
            item = write.tensor_type(row(tensor))
    return instance("typing.Iterator", item) if item is not None else call.default


def _check_count(expr: Expression, typ: Type, count: int | None) -> None:
    shape = (read.tensor_of(typ) or values.TensorValue()).shape
    if shape and count is not None and not isinstance(shape[0], values.Run) and differ(shape[0], count):
        problem = f'"{source_text(expr)}" has shape {values.show(shape)}, so it unpacks into {shape[0]} and not {count}'
        raise values.Mismatch("shape", problem, fix="use unbind(dim) for another axis")


def _is_number(call: Call, use: Expression, scalar: values.TensorValue) -> bool:
    """Whether a scalar goes to a function that may be declared to take a number, which only Any would pass for."""
    taker = next((holder for holder in call.index.around(use) if isinstance(holder, CallExpr)), None)
    if taker is None or call.index.contains(taker.callee, use) or library_call(taker) in _TAKING_TENSORS:
        return False
    # torch takes a float tensor for a float, but not always an integer one for a size.
    return not (library_call(taker) and scalar.dtype and scalar.dtype.kind == "float")


def _wrapping(call: Call) -> Type:
    """`enumerate(loader)`, `tqdm(loader)`, `iter(loader)` or `list(loader)`."""
    result = get_proper_type(call.default)
    item = _item_of(call, call.arguments[0].type) if call.arguments and not call.arguments[0].kind.is_star() else None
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
    given = [_item_of(call, group[0]) if group else None for group in call.ctx.arg_types]
    items = [known or item for known, item in zip(given, zipped.items, strict=False)]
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
    return result.copy_with_extra_attr(_ITEM, write.result_type([row(t or values.TensorValue()) for t in tensors]))


def _dataset_item(call: Call, dataset: Type) -> Type | None:
    """The items of a data set whose class does not say what they are."""
    if (item := read.hidden(dataset, _ITEM)) or read.instance_of(dataset).type.get("__getitem__") is None:
        return item
    getter = get_proper_type(internals.member_type(call.checker, dataset, "__getitem__", call.node))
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
    batched = size is None or not any(isinstance(t, (NoneType, AnyType)) for t in read.union_items(size.type))
    custom = (collate is not None and call.value(collate) is not None) or any(a.kind.is_star() for a in call.arguments)
    if custom or not batched:
        return result.copy_modified(args=[ANY])
    return result.copy_modified(args=[item]) if is_subtype(item, declared) else result


FUNCTIONS: Final[dict[str, Hook]] = {
    **dict.fromkeys(["builtins.enumerate", "builtins.iter", "builtins.list"], _wrapping),
    **dict.fromkeys(["tqdm.std.tqdm", "tqdm.asyncio.tqdm_asyncio"], _wrapping),
    "builtins.zip": _zipping,
    "builtins.sum": _total,
    LOADER: _loader,
    _TENSOR_DATASET: _tensor_dataset,
}


def method_hook(info: TypeInfo, method: str) -> Hook | None:
    return _iterator if method == "__iter__" and (info.fullname == LOADER or info.has_base(names.TENSOR)) else None

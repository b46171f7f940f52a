"""Generic functions that know nothing of typednn. To them `T -> T` says "a tensor again", not "the same shape"."""

import sys
from functools import partial
from typing import Final

from mypy.expandtype import expand_type
from mypy.nodes import CallExpr, Decorator, FuncBase, SymbolNode
from mypy.plugin import FunctionSigContext
from mypy.types import CallableType, FunctionLike, Type, TypeVarType, get_proper_type

from typednn.mypy import _internals as internals
from typednn.mypy._flow.lookup import uses_typednn
from typednn.mypy._flow.sharing import initialised_layer, outermost, returns_its_argument
from typednn.mypy._flow.syntax import root
from typednn.mypy._site import Call, Hook, Site
from typednn.mypy._types import names, read
from typednn.mypy._types.transform import as_bound, nested, variables_in
from typednn.mypy._types.widening import forgotten, unsolved_as_unknown

FOLDING: Final = ("functools.reduce", "_functools.reduce")
# The standard library only passes values on, except for these, which compute.
_COMPUTING: Final = (*FOLDING, "itertools.accumulate", "operator.", "_operator.", "statistics.")
# These give back what they were given, with its sizes and on its device.
_KEEPING: Final = ("typednn.", "typing_extensions.", "torch.nn.", "torch.jit.", "torch.compile", "tqdm.")
# `vmap`, `grad` and their kin promise the signature that they were given, but change its shapes.
_TRANSFORMING: Final = "torch._functorch."


def hook(fullname: str, node: SymbolNode | None) -> Hook | None:
    otherwise = _generic_hook(fullname, node)
    return partial(_handed_back, otherwise) if returns_its_argument(node) else otherwise


def _handed_back(otherwise: Hook | None, call: Call) -> Type:
    layer = initialised_layer(call.index, call.node)
    if layer is not None and call.is_active and call.arguments and isinstance(root(layer), CallExpr):
        made = get_proper_type(call.arguments[0].type)
        # A variable may count on the helper's own, vaguer, result.
        is_as_declared = names.class_name(made) == names.class_name(call.default)
        is_stored = call.index.target_of(outermost(call.index, call.node))
        if names.is_a(made, names.TORCH_MODULE) and (is_as_declared or not is_stored):
            return made
    return otherwise(call) if otherwise else call.default


def _generic_hook(fullname: str, node: SymbolNode | None) -> Hook | None:
    if fullname.startswith((*_COMPUTING, _TRANSFORMING)):
        return partial(_built, True)
    if not isinstance(node, (FuncBase, Decorator)) or node.fullname.startswith(_KEEPING):
        return None
    if node.fullname.partition(".")[0] in sys.stdlib_module_names:
        return None
    signature = get_proper_type(node.type)
    if not isinstance(signature, FunctionLike) or not any(item.variables for item in signature.items):
        return None
    # Of the user's own functions, one such as `first(items: list[T]) -> T` is taken to pick rather than to compute.
    picks = uses_typednn(names.file_of(node.fullname))
    return partial(_built, any(_returns_its_argument(item, picks, bool(node.info)) for item in signature.items))


def _returns_its_argument(signature: CallableType, picks: bool, is_method: bool) -> bool:
    parts = read.union_items if picks else partial(nested, enter=lambda item: not isinstance(item, CallableType))
    given = (item for formal in signature.arg_types[is_method:] for item in parts(formal))
    returned = variables_in(signature.ret_type)
    # The `F` of a decorator is no data.
    data = [v for v in signature.variables if v in returned and not isinstance(as_bound(v), CallableType)]
    return any(item in data for item in given)


def _built(computes: bool, call: Call) -> Type:
    """The result of a function such as `build(factory: Callable[..., M]) -> M`, which may be given a module's class."""
    result = unsolved_as_unknown(call.default)
    return forgotten(result) if computes else result


def folding_signature(ctx: FunctionSigContext) -> CallableType:
    """In `reduce(step, items, start)`, `step` is given not only `start` but also its own results."""
    signature = ctx.default_signature
    total = get_proper_type(signature.ret_type)
    if not isinstance(total, TypeVarType) or len(ctx.args) != 3 or not all(ctx.args):
        return signature
    checker = Site(ctx.api, ctx.context).checker
    with checker.msg.filter_errors(filter_revealed_type=True):
        start = internals.infer(checker, ctx.args[2][0])
    if forgotten(start) == start:
        return signature
    others = [variable for variable in signature.variables if variable.id != total.id]
    return expand_type(signature, {total.id: forgotten(start)}).copy_modified(variables=others)

"""Routes the names that mypy asks about to the features that handle them.

mypy uses only the first hook offered for a name, so one is offered only where typednn's types take part.
"""

from collections.abc import Callable
from functools import partial
from sys import stdlib_module_names
from typing import Any, Final

from mypy import plugin
from mypy.nodes import MypyFile, TypeInfo
from mypy.options import Options
from mypy.plugin import ClassDefContext, FunctionContext, FunctionSigContext, MethodContext, MethodSigContext, Plugin
from mypy.types import FunctionLike, Type

from typednn.mypy import _internals as internals
from typednn.mypy._features import (
    alternatives,
    attributes,
    combinators,
    containers,
    devices,
    generics,
    handed_over,
    iteration,
    layers,
    libraries,
    modules,
    moving,
    ops,
    outside_changes,
    probes,
    signatures,
    size_reads,
    split,
    stock,
    stock_containers,
    variance,
)
from typednn.mypy._features.annotations import Annotations
from typednn.mypy._features.flow import is_combinator
from typednn.mypy._flow.syntax import ADDING_LAYERS, PROBE
from typednn.mypy._site import Call, Hook
from typednn.mypy._state import RUNNING, Build, Steps, build
from typednn.mypy._types import names
from typednn.mypy._versions import fingerprint

_UNTOUCHED: Final = stdlib_module_names | {prefix.rstrip(".") for prefix in names.FOREIGN}
_FEATURES: Final = (devices, iteration, modules, moving, containers, size_reads, split, stock_containers)
_FUNCTIONS: Final[dict[str, Hook]] = {name: hook for feature in _FEATURES for name, hook in feature.FUNCTIONS.items()}
# The first of these to offer a hook for a method gets it.
_OF_VALUES: Final = (moving, modules, size_reads, iteration, ops)
_WITH_METHODS: Final = (*_OF_VALUES, stock, stock_containers, libraries, combinators, outside_changes)


def _offered(find: Callable[[str], object], fullname: str) -> object:
    return find(fullname) if names.library_loaded() else None


def _asking(find: Callable[[str], object]) -> Any:
    return lambda _plugin, fullname: build().by_name(_offered, find, fullname)


def _owner(fullname: str) -> tuple[TypeInfo | None, str]:
    owner, _, member = fullname.rpartition(".")
    node = names.find(owner)
    return node if isinstance(node, TypeInfo) else None, member


def _once(hook: Hook, call: Call) -> Type:
    """Spares the work when mypy checks a call again only because it now expects another type of the result."""
    if (moment := internals.moment(call.checker)) is None:
        return hook(call)
    answers: dict[object, tuple[object, Type]] = call.index.cache[_once]
    question = hook, moment, call.owner, call.ctx.arg_types, call.default
    if (last := answers.get(call.node)) is not None and last[0] == question:
        return last[1]
    with call.checker.msg.filter_errors(filter_errors=False) as errors:
        result = hook(call)
    # mypy may throw an error away with the attempt that it came from, so it must be found again.
    answers[call.node] = None if errors.has_new_errors() else question, result
    return result


def _on_each_path(hook: Hook) -> Hook:
    return partial(_once, partial(alternatives.on_each_path, hook))


def _for_mypy(hook: Hook | None, method: str = "") -> Callable[[FunctionContext | MethodContext], Type] | None:
    return None if hook is None else lambda ctx: hook(Call(ctx, method))


def _function_signature_hook(fullname: str) -> Callable[[FunctionSigContext], FunctionLike] | None:
    if fullname == containers.REPLACE:
        return containers.loosen_fields
    if fullname in generics.FOLDING:
        return generics.folding_signature
    return signatures.loosen_call if signatures.concerns(fullname) else None


def _function_hook(fullname: str) -> Callable[[FunctionContext], Type] | None:
    hook = _function_result(fullname)
    hook = handed_over.watched(names.find(fullname), hook and _on_each_path(hook), is_local=fullname.isidentifier())
    return _for_mypy(split.guarded(fullname, hook))


def _function_result(fullname: str) -> Hook | None:
    if hook := _FUNCTIONS.get(fullname) or ops.function_hook(fullname) or libraries.function_hook(fullname):
        return hook
    node = names.find(fullname)
    if isinstance(node, TypeInfo) and (description := stock.description(node)):
        return partial(stock.construct, description)
    if isinstance(node, TypeInfo) and (layer := names.library_layer(node, "__init__")):
        return partial(combinators.construct if is_combinator(layer) else layers.construct, layer)
    if not signatures.concerns(fullname):
        return generics.hook(fullname, node)
    return modules.construct if isinstance(node, TypeInfo) else signatures.solved


def _method_signature_hook(fullname: str) -> Callable[[MethodSigContext], FunctionLike] | None:
    if fullname == PROBE:
        return probes.check_value
    if fullname in containers.ADDING:
        return containers.loosen_addition
    info, method = _owner(fullname)
    if info is None:
        return None
    if split.defines(info):
        return partial(split.signature, method)
    if modules.runs_forward(info, method):
        return partial(modules.forward_signature, method)
    if containers.is_replacing(info, method):
        return containers.loosen_fields
    return signatures.loosen_call if signatures.concerns_member(info, method) else None


def _method_hook(fullname: str) -> Callable[[MethodContext], Type] | None:
    if fullname == PROBE:
        return probes.finish
    # mypy has no full name for the method of a type variable, and gives one like "to of Module".
    info, method = _owner(fullname.partition(" of ")[0])
    hook = _method_result(fullname, info, method)
    fills = method in ADDING_LAYERS and not fullname.endswith(("Tensor.__setitem__", "Tensor.__iadd__"))
    if hook and not fills and not fullname.startswith(("builtins.", "collections.")):
        hook = _on_each_path(hook)
    member = info and info.get("forward" if method == "__call__" and info.has_base(names.TORCH_MODULE) else method)
    return _for_mypy(split.guarded(fullname, handed_over.watched(member and member.node, hook)), method)


def _method_result(fullname: str, info: TypeInfo | None, method: str) -> Hook | None:
    if fullname in containers.ADDING:
        return containers.add
    if " of " in fullname:
        return moving.variable_hook(method) or modules.variable_hook(method)
    if info is None:
        return None
    if split.defines(info):
        return split.method
    if modules.runs_forward(info, method):
        return modules.call
    for feature in _WITH_METHODS:
        hook: Hook | None = feature.method_hook(info, method)
        if hook is not None:
            return hook
    if containers.is_replacing(info, method):
        return containers.replaced
    if signatures.concerns_member(info, method):
        return signatures.solved
    return generics.hook(fullname, symbol.node) if (symbol := info.get(method)) else None


class TypedNNPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.annotations, self.steps = Annotations(), Steps()

    def set_modules(self, modules: dict[str, MypyFile]) -> None:
        # The daemon calls this at each change, and what was inserted in the other files stays.
        RUNNING.set(Build(modules, self.steps))

    def report_config_data(self, ctx: plugin.ReportConfigContext) -> Any:
        # mypy notices changes to this package's `__init__` only, and stale types would outlive an upgrade.
        return None if ctx.id.partition(".")[0] in _UNTOUCHED else fingerprint()

    def get_type_analyze_hook(self, fullname: str) -> Callable[[plugin.AnalyzeTypeContext], Type] | None:
        return self.annotations.hook(fullname)

    def get_dynamic_class_hook(self, fullname: str) -> None:
        self.annotations.visit_current_file()

    def get_customize_class_mro_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        self.annotations.visit_current_file()
        return variance.make_covariant if self.annotations.file.is_typed else None

    def get_base_class_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        return modules.define if names.library_loaded() and modules.is_base(fullname) else None

    get_function_signature_hook = _asking(_function_signature_hook)
    get_function_hook = _asking(_function_hook)
    get_method_signature_hook = _asking(_method_signature_hook)
    get_method_hook = _asking(_method_hook)

    def get_attribute_hook(self, fullname: str) -> Callable[[plugin.AttributeContext], Type] | None:
        # The hook itself is not kept, as the member's type may be inferred later.
        info, name = build().by_name(_offered, _owner, fullname) or (None, "")
        return attributes.hook(info, name) if info is not None else None

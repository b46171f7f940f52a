"""Everything that is done to a tensor, or to an object of a library, is asked of the rules here."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import islice
from typing import Final

from typednn._check.machine import Machine
from typednn._check.python.conditions import secret_of
from typednn._check.report.counting import count
from typednn._check.report.mismatches import Labels, report, watched_here
from typednn._check.search import dependence
from typednn._check.search.limits import MAX_ROUNDS
from typednn._check.search.paths import Constraint
from typednn._check.tensors import bounds, slips
from typednn._check.tensors.answers import remembered
from typednn._check.tensors.translation import View, from_rule, sizes_of, to_rule
from typednn._check.values.hidden import Hidden
from typednn._check.values.joining import change_tensor
from typednn._check.values.objects import (
    Bound,
    Cause,
    Function,
    Gap,
    Items,
    Keywords,
    Native,
    Opaque,
    Seq,
    Sizes,
    Tensor,
    samples,
)
from typednn._rules import libraries, table
from typednn._rules.autocast import exact_dtypes
from typednn._rules.batches import row
from typednn._rules.libraries import ArrayValue, LibraryValue
from typednn._rules.moves import gpu, legacy_type
from typednn._rules.patterns import pattern
from typednn._rules.sizes import ANY_SIZE, UNKNOWN
from typednn._rules.structs import replace
from typednn._rules.values import (
    ANY_SHAPE,
    CASTS,
    CPU,
    CUDA,
    FLOATING,
    DeviceValue,
    DTypeValue,
    Mismatch,
    Run,
    TensorValue,
    named_device,
)

MAYBE_AUTOCAST: Final = FLOATING
# Among the members of an unknown batch: only its items are taken for tensors, since it may move in place.
HOLDS_TENSORS: Final = "<holds tensors>"
# Strings, lists, dicts and images have these too.
_AMBIGUOUS: Final = frozenset({"split", "values", "sort", "index", "count", "resize", "add", "copy", "apply"})
_ARRAYS_TOO: Final = pattern(
    r"Tensor\.(__\w+|reshape|squeeze|transpose|flatten|sum|mean|(arg)?(max|min)|clip)|torch\.(from_numpy|(as_)?tensor)"
)
# These give the tensor itself where they have nothing to change.
_IDLE: Final = frozenset(
    {f"Tensor.{name}" for name in ("to", "cuda", "cpu", "type", "type_as", *CASTS.values())} | {"torch.as_tensor"}
)
# These do so too, or a copy, by the layout in memory or by settings that the rules do not look at.
_MAY_BE_IDLE: Final = pattern(r"contiguous|flatten|atleast_\dd|\w*dropout\w*|asarray|(resolve_)?conj|real|pin_memory")
_REDUCING: Final = ("sum", "mean", "prod", "amax", "amin", "argmax", "argmin", "norm", "logsumexp", "std", "var")
# The rules are those of ordinary tensors, for which all of these are false.
_RARE_KINDS: Final = frozenset({"is_sparse", "is_sparse_csr", "is_nested", "is_quantized", "is_mkldnn", "is_meta"})
_DROPPING_AXES: Final = frozenset({"__getitem__", "squeeze", "select", "any", "all", *_REDUCING})
_MAY_GIVE_SCALAR: Final = ("_loss", "_entropy", "_similarity", ".einsum", ".new_tensor", ".det")
# What lies deeper in an argument, as `pairs[0][1][0]` does, is likely a single number.
_DEEPEST_TENSOR: Final = 3
_JOINS: Final = frozenset({"torch.cat", "torch.stack", "torch.concat"})
_SELECTING: Final = frozenset(f"{home}.{name}" for home in ("torch", "Tensor") for name in ("nonzero", "masked_select"))
_GATHERS: Final = frozenset({"torch.gather", "Tensor.gather"})
_RESHAPES: Final = frozenset({"Tensor.view", "Tensor.reshape", "torch.reshape"})
_ARITHMETIC: Final = frozenset(f"__{name}__" for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"))

# From the values of positional and keyword arguments, the result.
Rule = Callable[[list[object], Keywords], object]


def has_rules(value: object) -> bool:
    return type(value) is Tensor or isinstance(value, LibraryValue)


def is_on_gpu(tensor: Tensor) -> bool:
    return is_gpu(tensor.value.device)


def is_gpu(device: DeviceValue | None) -> bool:
    """An unknown that is on a GPU is taken to be on CUDA, so Apple's does not count."""
    return device is not None and device.key not in ("cpu", "mps", "meta")


def is_tensor_attribute(m: Machine, name: str) -> bool:
    if name == "type":
        return is_called(m)  # Other objects have only a field of that name.
    return name == "get_device" or (name not in _AMBIGUOUS and f"Tensor.{name}" in table.all_ops())


def if_surely_tensor(m: Machine, value: object, evidence: bool = False) -> object:
    """The tensor that an unknown whose device is known turns out to be."""
    if type(value) is not Opaque or not (value.on_gpu or value.on_cpu):
        return value
    path = m.run.path
    if value.on_cpu and HOLDS_TENSORS in m.members(value):
        return value
    if (classes := _classes(m, value)) and not any(map(_is_tensor_class, classes)):
        return value
    if value not in path.values and (evidence or value.on_gpu == "surely" or "torch.Tensor" in classes):
        device = CUDA if value.on_gpu else CPU
        # The first argument of a `forward` holds tensors. Any other may as well hold arrays.
        is_input = any(each.is_input for each in value.lineage)
        cause = Cause(value.made, is_presumed=value.on_gpu == "if a tensor" and not (classes or is_input))
        tensor = Tensor(TensorValue(device), value.made, cause, has_axes=value.on_cpu and not _may_be_number(m, value))
        tensor.may_be_element, tensor.seen = len(value.lineage) > _DEEPEST_TENSOR, value.seen
        path.values[value] = tensor
        if Hidden.IS_BATCHED in (members := m.members(value)):
            m.set_member(path.values[value], Hidden.IS_BATCHED, members[Hidden.IS_BATCHED])
    return path.values.get(value, value)


def is_collated(m: Machine, value: object) -> bool:
    """Whether it is an unknown on the CPU with an item for each sample of a batch, so that it cannot be a number."""
    if type(value) is not Opaque or not value.on_cpu:
        return False
    if Hidden.COLLATED in m.members(value):
        return True
    whole = m.members(value.parent).get(Hidden.COLLATED)
    match whole, value.how if whole else ():
        case (_, ("item", str())) | ("batch", ("item", int())):
            return True
    return False


def _may_be_number(m: Machine, item: Opaque) -> bool:
    """A field of a batch has an axis. An item of that may have none."""
    if m.members(item.parent).get(Hidden.COLLATED) == "field":
        return not is_collated(m, item)
    return bool(item.parent and item.parent.parent and item.parent.parent.on_cpu)


def _is_tensor_class(name: object) -> bool:
    return type(name) is str and (name in ("torch.Tensor", "torch.nn.Parameter") or legacy_type(name) is not None)


def _classes(m: Machine, value: Opaque) -> Sequence[object]:
    known = m.run.path.classes.get(value)
    return known if isinstance(known, list) else ()


def device_named(m: Machine, name: object) -> DeviceValue | None:
    """A device that is named only at run time may be a GPU, and from here on this path takes it for one."""
    name, path = m.resolved(name), m.run.path
    if type(name) is not Opaque:
        return gpu(name) if type(name) is int and name >= 0 else named_device(name)
    if name.prefix.startswith("cuda") or name.kind == "int":
        return CUDA
    if name.kind == "device" and m.script and slips.is_from_unread_model(m, name):
        path.values[name] = CUDA
        return CUDA
    tested = any(known in path.answers and not known.test for known in name.derived.values())
    if name.free and not tested and path.allows(name, is_cuda := Constraint("==", "cuda", True)):
        path.assume(name, is_cuda)
        if name.kind == "device":
            path.values[name] = CUDA
        return CUDA
    return None


def with_devices(m: Machine, name: str, arguments: Sequence[object], keywords: Keywords) -> tuple[Items, Keywords]:
    """The arguments, with those that name a device as that device."""

    def device(value: object) -> object:
        return device_named(m, value) or value if type(value) in (Opaque, int) else value

    if m.script:
        arguments, keywords = slips.with_current_gpu(m, name, arguments, keywords)
    if keywords.get("device") is not None:
        keywords = {**keywords, "device": device(keywords["device"])}
    if name == "torch.device" and len(arguments) == 1:
        return (device(arguments[0]),), keywords
    if name.endswith(".to") and len(arguments) > 1 and arguments[1] is None and not m.script:
        # The author of a library has moved it, to a device that its callers set.
        return (arguments[0], Opaque("device"), *arguments[2:]), keywords
    if name.endswith(".to") and len(arguments) > 1 and type(first := arguments[1]) in (Opaque, int):
        if type(first) is not Opaque or _names_a_device(first):
            return (arguments[0], device(first), *arguments[2:]), keywords
    return tuple(arguments), keywords


def _names_a_device(target: Opaque) -> bool:
    """What comes from a file or the command line is no element type and no tensor, and nor is anything's `device`."""
    if target.kind in ("str", "int", "device") or (target.free and target.harmless):
        return True
    return target.parent is not None and target.parent.derived.get(("device",)) is target


def apply(
    m: Machine, rule: Rule, arguments: Sequence[object], keywords: Keywords, weights: Sequence[Tensor] = ()
) -> tuple[object, list[Tensor]]:
    """What the rule gives, or `UNKNOWN` after reporting its mismatch; and the tensors among the arguments."""
    operands: list[Tensor] = []

    def noted(tensor: Tensor) -> TensorValue:
        operands.append(tensor)
        return tensor.value

    def ask(view: View) -> object:
        return _asked(m, rule, arguments, keywords, view)

    m.step(4)
    try:
        result = _asked(m, rule, arguments, keywords, noted)
    except Mismatch as mismatch:
        count(m, [*operands, *weights], None)
        # A list that looks empty may have been filled by a hook or a callback.
        is_empty = any(type(value) is Seq and not value.items for value in arguments)
        # One with no elements is a placeholder, of which torch seldom asks the device or the element type.
        if mismatch.part != "shape" and m.frame.is_users:
            is_empty |= any(type(x) is Tensor and 0 in x.value.shape for x in arguments)
        may_be_arrays = bool(operands) and not weights and all(x.cause.is_presumed for x in operands)
        if not is_empty and (mismatch.part != "device" or (not may_be_arrays and _fails(ask, _as_scalar))):
            labels = Labels(m)
            try:
                ask(labels)
            except Mismatch as named:
                is_about_rank = named.part == "shape" and not weights and _fails(ask, _unsized)
                report(m, named, labels, weights, [*arguments, *keywords.values()], is_about_rank)
        return UNKNOWN, operands
    count(m, [*operands, *weights], result, arguments)
    dependence.read_operands(m.run, (*operands, *weights), arguments)
    if len(operands) == 2 and (operands[0].has_spare_axis or operands[1].has_spare_axis or operands[0].is_per_sample):
        slips.check_broadcast(m, operands, result)
    if m.run.watched and (watched := watched_here(m)):
        m.run.watched_passed |= _could_fail(watched.code, [*operands, *weights], [*arguments, *keywords.values()])
    return result, operands


def _asked(m: Machine, rule: Rule, arguments: Sequence[object], keywords: Keywords, view: View) -> object:
    with exact_dtypes(m.run.autocast):
        named = {name: to_rule(m, value, view) for name, value in keywords.items()} if keywords else {}
        positional = []
        for value in arguments:
            positional.append(view(value) if type(value) is Tensor else to_rule(m, value, view))
        return rule(positional, named)


def _fails(ask: Callable[[View], object], view: View) -> bool:
    """Whether a mismatch remains with the tensors seen in another way."""
    try:
        ask(view)
    except Mismatch:
        return True
    return False


def _as_scalar(x: Tensor) -> TensorValue:
    """If it may well be one. One on the CPU mixes with any device, and one on a GPU can index a tensor on the CPU."""
    may_be = (x.value.device == CPU or x.may_be_element) and x.value.shape == ANY_SHAPE and not x.has_axes
    return replace(x.value, shape=()) if may_be else x.value


def _unsized(x: Tensor) -> TensorValue:
    return replace(x.value, shape=tuple(size if type(size) is Run else ANY_SIZE for size in x.value.shape))


def _could_fail(code: str, tensors: Sequence[Tensor], given: Sequence[object]) -> bool:
    """Whether an op passed because its operands are right, rather than unknown."""
    if code != "device-mismatch":
        return True
    known = all(x.value.device for x in tensors)
    return known and not any(type(value) is Opaque and value.kind == "any" for value in given)


def wrapped(m: Machine, result: object, operands: Sequence[Tensor], factory: str = "") -> object:
    """A rule's result as a value, whose tensors have the cause of the operand that decided their device."""
    first = result[0] if isinstance(result, tuple) and result else getattr(result, "item", result)
    if type(first) is not TensorValue:
        return from_rule(m, result)
    same = [x for x in operands if x.value.device is first.device or x.value.device == first.device]
    if same:
        cause = same[0].cause if same[0].value.shape else next((x for x in same if x.value.shape), same[0]).cause
    else:
        cause = Cause(m.place, factory, names=tuple(islice(m.frame.scope.names.items(), 64)) if factory else ())
    value = from_rule(m, result, cause)
    if type(value) is Tensor and operands and (operands[0].has_spare_axis or operands[0].is_per_sample):
        slips.pass_on(operands[0], value)
    return value


def call_op(m: Machine, name: str, arguments: Sequence[object], keywords: Keywords) -> object:
    """`name` is one of the rules' names, such as "F.relu" or "Tensor.view"."""
    run, has_rule = m.run, name in table.all_ops()
    is_factory = name.startswith("torch.") and Tensor not in map(type, arguments)
    arguments = list(arguments)
    if Opaque in map(type, arguments):
        is_first = (has_rule and not is_factory) or name.startswith("F.") or _takes_tensor_first(name)
        for at, x in enumerate(arguments):
            arguments[at] = if_surely_tensor(m, x, evidence=(is_first and at == 0) or is_collated(m, x))
    if name in _JOINS and arguments:
        arguments[0] = _as_tensors(m, slips.with_other_rounds(m, arguments[0]))
    arguments, keywords = with_devices(m, name, arguments, keywords)
    if keywords.get("out") is not None:
        return _written_out(m, name, arguments, keywords)
    if arguments and type(arguments[0]) is Tensor and arguments[0].cause.is_presumed:
        # What lies deep in a batch and is converted as it comes has been left on the CPU.
        is_left = name == "Tensor.numpy" and arguments[0].may_be_element
        arguments[0].cause.is_presumed = is_left or _ARRAYS_TOO.fullmatch(name) is not None
    is_whole = True

    def rule(positional: list[object], named: Keywords) -> object:
        nonlocal is_whole
        context = run.default_device, run.default_dtype, _unpacked(m)
        result, is_whole = remembered(_evaluate, name, positional, named, *context)
        return result

    result, operands = apply(m, rule, arguments, keywords)
    first = arguments[0] if arguments else None
    if type(first) is Tensor and first.below is not None and (table.is_in_place(name) or name == "Tensor.__setitem__"):
        m.write(vars(first), "below", None)
    if name == "Tensor.numpy" and type(first) is Tensor:
        return libraries.array_of(first.value)
    if table.is_in_place(name) and type(first) is Tensor:
        if type(result) is TensorValue and result.shape != first.value.shape:
            change_tensor(m, first, replace(first.value, shape=result.shape))
        return first
    if not is_whole:
        # It may be a tensor, several or none.
        device = result.device if type(result) is TensorValue else None
        return Opaque(harmless=True, on_gpu="if a tensor" if is_gpu(device) else "", made=m.place)
    if name in _IDLE and type(first) is Tensor and result == first.value and not keywords.get("copy"):
        if first.is_parameter or (first.value.device and first.value.dtype):
            return first
    takes_device = is_factory and any("device" in form.signature for form in table.all_ops().get(name, ()))
    value = wrapped(m, result, operands, name if takes_device and keywords.get("device") is None else "")
    if type(value) is Tensor and type(first) is Tensor and (_may_be_idle(name) or "inplace" in keywords):
        if name == "Tensor.contiguous":
            value.has_axes, value.secret, value.made = first.has_axes, secret_of(first), first.made
        if value.value.shape == first.value.shape:
            value.sources = (first,)
    if type(value) is Tensor and (short := name.rpartition(".")[2]) in bounds.WATCHED:
        bounds.follow(short, arguments, keywords, value)
    if type(value) is Tensor and (name in _SELECTING or (name == "Tensor.__getitem__" and len(operands) > 1)):
        # Other unknown sizes are taken to be at least 1.
        run.path.constraints[secret_of(value).derive("int", "size", 0)] = (Constraint("<", 0, False),)
    if type(first) is Tensor and first.has_graph and type(value) is Tensor and not run.no_grad:
        value.has_graph = slips.keeps_graph(name)
    if type(value) is Tensor and operands and slips.is_column(value):
        # One that is reshaped to a column, or summed to one, has that axis on purpose.
        value.has_spare_axis = name in _GATHERS or (value.has_spare_axis and name not in _RESHAPES)
        value.is_per_sample |= "keepdim" in keywords
    if type(value) is Tensor and not value.has_axes and value.value.shape == ANY_SHAPE:
        if is_factory and not operands:
            value.has_axes = not any(form.signature.startswith("data") for form in table.all_ops().get(name, ()))
        elif any(type(x) is Sizes for x in arguments):
            value.has_axes = True
        else:
            value.has_axes = any(x.has_axes for x in operands) and _keeps_an_axis(m, rule, arguments, keywords)
            if name.endswith(_MAY_GIVE_SCALAR):
                value.has_axes = False
            elif name.rpartition(".")[2] in _DROPPING_AXES and operands:
                has_second = "getitem" not in name and any(type(x) is int and x not in (0, -1) for x in arguments)
                if not (has_second or _is_sliced(operands[0], [*arguments[1:], *keywords.values()])):
                    value.has_axes, value.may_be_element = False, True
    return value


def _as_tensors(m: Machine, parts: object) -> object:
    """What is joined can only be tensors."""
    items = parts.items if type(parts) is Seq else parts if type(parts) is tuple else ()
    if not any(type(x) is Opaque and (x.on_cpu or x.on_gpu) for x in samples(items)):
        return parts

    def each(x: object) -> object:
        return Gap(tuple(map(each, x.group)), x.length) if type(x) is Gap else if_surely_tensor(m, x, evidence=True)

    return tuple(map(each, items))


@cache
def _may_be_idle(name: str) -> bool:
    return name in _IDLE or _MAY_BE_IDLE.fullmatch(name.rpartition(".")[2]) is not None


def _is_sliced(x: Tensor, given: Sequence[object]) -> bool:
    """Whether an axis is left by an index or a reduction whose result the rules cannot tell."""
    parts = [part for each in given for part in (each if type(each) is tuple else (each,))]
    if any(type(part) in (slice, Seq) or part is None or part is True for part in parts):
        return True
    if any(type(part) is Tensor and part.value.shape != () and not part.may_be_element for part in parts):
        return True
    return bool(parts) and sum(type(size) is not Run for size in x.value.shape) > len(parts)


def _keeps_an_axis(m: Machine, rule: Rule, arguments: Sequence[object], keywords: Keywords) -> bool:
    """Whether a result of unknown shape has an axis, to judge by a trial with operands that have three."""

    def view(x: Tensor) -> TensorValue:
        is_vague = x.value.shape == ANY_SHAPE
        return replace(x.value, shape=(ANY_SIZE,) * 3 if x.has_axes else ()) if is_vague else x.value

    try:
        result = _asked(m, rule, arguments, keywords, view)
    except Mismatch:
        return True
    return type(result) is TensorValue and (len(result.shape) >= 3 or result.shape == ANY_SHAPE)


def _written_out(m: Machine, name: str, arguments: Sequence[object], keywords: Keywords) -> object:
    """An op with `out=`, whose tensors are resized and keep their element types."""
    out = keywords["out"]
    targets = [x for x in (out if isinstance(out, tuple) else (out,)) if type(x) is Tensor]
    context = m.run.default_device, m.run.default_dtype, None
    apply(m, lambda given, named: _evaluate(name, given, named, *context)[0], arguments, keywords)
    for target in targets:
        m.write(vars(target), "value", replace(target.value, shape=ANY_SHAPE))
    return out


def _evaluate(
    name: str,
    positional: list[object],
    named: Keywords,
    default_device: DeviceValue | None,
    default_dtype: DTypeValue,
    unpacked: int | None,
) -> tuple[object, bool]:
    positional = [libraries.for_torch(name, value) for value in positional]
    named = {key: libraries.for_torch(name, value) for key, value in named.items()}
    return table.evaluate(name, positional, named, default_device, default_dtype, unpacked)


@cache
def _takes_tensor_first(name: str) -> bool:
    forms = table.all_ops().get(name)
    return bool(forms) and all(form.signature.startswith("input") for form in forms or ())


def _unpacked(m: Machine) -> int | None:
    node = m.frame.statement
    if type(node) is ast.Assign and node.value is m.frame.node and type(target := node.targets[0]) is ast.Tuple:
        return None if len(node.targets) > 1 or ast.Starred in map(type, target.elts) else len(target.elts)
    return None


def call_library(m: Machine, rule: Rule, arguments: Sequence[object], keywords: Keywords) -> object:
    arguments, keywords = with_devices(m, "", [if_surely_tensor(m, value) for value in arguments], keywords)
    result, operands = apply(m, rule, arguments, keywords)
    return Opaque(harmless=True) if result == UNKNOWN else wrapped(m, result, operands)


def call_method(m: Machine, receiver: object, name: str, arguments: Sequence[object], keywords: Keywords) -> object:
    if isinstance(receiver, LibraryValue):
        if type(receiver) is ArrayValue and name.startswith("__") and any(type(x) is Tensor for x in arguments):
            if name in ("__getitem__", "__setitem__"):
                apply(m, lambda given, _: libraries.check_subscript(*given), arguments, {})
            return Opaque()
        return call_library(m, partial(_now(m, receiver).call, name), arguments, keywords)
    if name == "__getitem__" and arguments and type(arguments[0]) is str and type(receiver) is Tensor:
        # What was taken for a tensor by its `to` is a batch of them, which may have moved in place.
        return Opaque(on_gpu="if a tensor" if is_on_gpu(receiver) else "", made=receiver.made)
    if arguments and type(given := arguments[0]) is Opaque and given.is_input and type(receiver) is Tensor:
        if name in _ARITHMETIC or name.replace("__r", "__") in _ARITHMETIC or "matmul" in name:
            arguments = (if_surely_tensor(m, given, evidence=True), *arguments[1:])
    if name in _ARITHMETIC and type(receiver) is Tensor and _is_array(other := [*arguments, None][0]):
        return call_library(m, partial(libraries.with_array, name), (receiver, other), {})
    if (
        name == "size"
        and type(receiver) is Tensor
        and not keywords
        and type(dim := [*arguments, None][0]) is not Opaque
    ):
        return _size(m, receiver, dim)
    return call_op(m, f"Tensor.{name}", (receiver, *arguments), keywords)


def _now(m: Machine, value: LibraryValue) -> LibraryValue:
    current: LibraryValue = m.members(value).get(Hidden.ALTERED, value)
    return current


def _is_array(value: object) -> bool:
    return type(value) is ArrayValue and any(type(size) is not Run for size in value.shape)


def in_place(m: Machine, target: object, operator: str, other: object) -> object:
    if type(target) is ArrayValue and target.shape not in ((), ANY_SHAPE):
        return target
    if type(target) is ArrayValue and target.shape == ANY_SHAPE:
        # An array keeps its element type, and a scalar gets that of the result.
        result = call_method(m, target, f"__{operator}__", (other,), {})
        return ArrayValue() if type(result) is ArrayValue and result.dtype != target.dtype else result
    if type(target) is not Tensor or _is_array(other):
        # Python falls back on the plain operator.
        return call_method(m, target, f"__{operator}__", (other,), {})
    return call_method(m, target, f"__i{operator}__", (other,), {})


def _size(m: Machine, tensor: Tensor, dim: object) -> object:
    sizes = sizes_of(m, tensor)
    return sizes if dim is None else m.call(m.external("operator.getitem"), (sizes, dim))


def _method(receiver: object, name: str, m: Machine, /, *arguments: object, **keywords: object) -> object:
    if name == "type" and type(receiver) is Tensor and not (arguments or keywords):
        return _legacy_name(receiver)
    result = call_method(m, receiver, name, arguments, keywords)
    if type(result) is Opaque and type(receiver) is Tensor and not arguments and result.kind != "any":
        return _rank(m, receiver) if name in ("dim", "ndimension") else secret_of(receiver).derive(result.kind, name)
    return result


def _rank(m: Machine, x: Tensor) -> Opaque:
    """An unknown one, which is at least the number of axes that are known."""
    rank = secret_of(x).derive("int", "ndim")
    if known := sum(type(size) is not Run for size in x.value.shape):
        m.run.path.assume(rank, Constraint("<", known, False))
    return rank


def _legacy_name(x: Tensor) -> object:
    device, cast = x.value.device, x.value.dtype and CASTS.get(x.value.dtype)
    if device is None or device.key not in (CPU.key, CUDA.key) or not cast:
        return secret_of(x).derive("str", "type")
    return f"torch.{'' if device == CPU else 'cuda.'}{cast.capitalize().replace('Bf', 'BF')}Tensor"


def alter(m: Machine, owner: LibraryValue, name: object = None, value: object = None) -> None:
    """After `array.shape = ...` or `array.resize(...)`, the rules describe the object no more."""
    if type(owner) is ArrayValue:
        m.set_member(owner, Hidden.ALTERED, ArrayValue(None if name == "dtype" else owner.dtype))
    else:
        m.set_member(owner, name, value)
        m.set_member(owner, Hidden.ALTERED, LibraryValue())


def attribute(m: Machine, owner: object, name: str) -> object:
    if type(owner) is ArrayValue and name == "resize":
        return Native(lambda m, *_, **__: alter(m, owner), takes_gaps=True)
    if isinstance(owner, LibraryValue) and name in m.members(owner):
        return m.members(owner)[name]
    if isinstance(owner, LibraryValue) and not _now(m, owner).has_method(name):
        value = from_rule(m, _now(m, owner).attribute(name))
        if type(value) is Tensor:
            m.set_member(owner, name, value)
        return Opaque(harmless=True) if type(value) is Opaque and value.kind == "any" else value
    if type(owner) is Tensor and name in table.ATTRIBUTES:
        if name == "shape":
            return sizes_of(m, owner)
        result, is_whole = remembered(table.evaluate, f"Tensor.{name}", [owner.value], {})
        value = from_rule(m, result if is_whole and name != "grad" else UNKNOWN, owner.cause)
        if type(value) is Tensor:
            value.has_axes = owner.has_axes
        if type(value) is not Opaque:
            return value
        if name == "ndim":
            return _rank(m, owner)
        unknown = secret_of(owner).derive(value.kind, name, *[is_on_gpu(owner)] * (name == "grad"))
        if name == "grad" and is_on_gpu(owner):
            unknown.on_gpu, unknown.made = "surely", m.place
        return unknown
    if type(owner) is Tensor and name in _RARE_KINDS:
        flag = secret_of(owner).derive("bool", name)
        flag.was = False
        return flag
    if type(owner) is Tensor and f"Tensor.{name}" not in table.all_ops():
        if type(method := m.external(f"torch.Tensor.{name}")) is Function:
            return Bound(method, owner)
        # What was only presumed to be a tensor is more likely another object, with methods of its own.
        if not is_called(m) or owner.cause.is_presumed:
            return secret_of(owner).derive("any", name)
    return Native(partial(_method, owner, name), takes_gaps=True)


def is_called(m: Machine) -> bool:
    """Whether a bracket follows the attribute being read. Only so can an unknown method be told from data."""
    if type(node := m.frame.node) is not ast.Attribute:
        return False
    line = m.frame.scope.source.lines[(node.end_lineno or node.lineno) - 1].encode()
    return line[node.end_col_offset :].startswith(b"(")


def is_called_for_effect(m: Machine, method: ast.AST | None) -> bool:
    """Whether the running statement only calls it, and drops the result."""
    statement = m.frame.statement
    return type(statement) is ast.Expr and type(statement.value) is ast.Call and statement.value.func is method


def describe(m: Machine, owner: DeviceValue | DTypeValue, name: str) -> object:
    if isinstance(owner, DeviceValue):
        index = None if owner == CPU else from_rule(m, owner.index)
        return owner.key if name == "type" else index if name == "index" else Opaque(harmless=True)
    return owner.kind == "float" if name == "is_floating_point" and owner.kind else Opaque(harmless=True)


def rows(m: Machine, value: object) -> Items:
    if type(value) is not Tensor:
        return (Gap((call_method(m, value, "__iter__", (), {}),)),)
    length = value.value.shape[0] if value.value.shape else None
    if type(length) is int and length <= MAX_ROUNDS // 16:
        return tuple(from_rule(m, row(value.value), value.cause) for _ in range(length))
    if type(item := from_rule(m, row(value.value), value.cause)) is Tensor:
        item.may_be_element = True
    return (Gap((item,)),)


def replace_data(m: Machine, tensor: Tensor, data: object) -> None:
    value = data.value if type(data) is Tensor else TensorValue()
    if tensor.sources:
        change_tensor(m, tensor, value)
    else:
        m.write(vars(tensor), "value", value)
    if type(data) is Tensor:
        tensor.cause = data.cause

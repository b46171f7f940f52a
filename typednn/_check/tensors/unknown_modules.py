"""An unknown that was moved and is then called is a module: it wants its input there, and gives its result there."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial
from typing import Final

from typednn._check.machine import Machine
from typednn._check.python import containers
from typednn._check.tensors import ops
from typednn._check.tensors.translation import from_rule
from typednn._check.values import stored
from typednn._check.values.hidden import Hidden
from typednn._check.values.joining import forget_placement, reachable
from typednn._check.values.objects import (
    MISSING,
    Gap,
    Instance,
    Keywords,
    Map,
    Native,
    Opaque,
    Seq,
    Tensor,
    is_module,
    samples,
)
from typednn._rules.checks import layer_device, tensors_in
from typednn._rules.patterns import pattern
from typednn._rules.values import CPU, CUDA, DeviceValue, TensorValue

_MOVES: Final = ("to", "cuda", "cpu")
_CHANGES: Final = (*_MOVES, "half", "bfloat16", "float", "double", "requires_grad_")
_GIVING_ITSELF: Final = ("eval", "train")
_OF_MODULES: Final = (*_GIVING_ITSELF, "parameters", "zero_grad", "load_state_dict", "forward")
# The tensors among the outputs of transformers' and diffusers' models, and the methods of a distribution among them.
# Any other field may be host data, as a pipeline's pictures are.
_OF_OUTPUTS: Final = pattern(
    r"loss|logits|(prev_|r)?sample|mode|latent_dist|latents|\w*hidden_states?|pooler_output|\w+_embeds"
)


def _place(m: Machine, unknown: Opaque) -> Map | None:
    """A module and what its move gave back are one object, so they share this."""
    place = m.members(unknown).get(Hidden.PLACE)
    return place if type(place) is Map else None


def is_moved(m: Machine, unknown: Opaque) -> bool:
    return _place(m, unknown) is not None


def method(m: Machine, owner: Opaque, name: str) -> object:
    """One that moves the unknown or gives it back, or `MISSING`."""
    if owner.on_cpu and ops.HOLDS_TENSORS in m.members(owner):
        containers.forget_batch(m, owner)
    # Settings have a flag `cuda` too.
    if name in _MOVES and not (owner.free and m.script) and (ops.is_called(m) or is_moved(m, owner)):
        return Native(partial(_move, owner, name), takes_gaps=True)
    if (name in _GIVING_ITSELF and is_moved(m, owner)) or is_changed_in_place(m, owner, name):
        return Native(lambda m, *_, **__: owner)
    place = _place(m, owner)
    if place and name in ("forward", *m.items(place.get(Hidden.KEEPS_DEVICES, ()))) and gpu_of(m, owner):
        return owner
    if name == "parameters" and gpu_of(m, owner):
        return Native(lambda m, *_, **__: Seq((Gap((weight_of(m, owner),)),), "iterator"))
    if owner.on_gpu and not owner.free and _OF_OUTPUTS.fullmatch(name) and not is_moved(m, owner):
        field = owner.derive("any", name)
        field.on_gpu = "if a tensor"
        return m.resolved(stored.current(m, field))
    return MISSING


def is_changed_in_place(m: Machine, owner: Opaque, name: str) -> bool:
    """Whether a statement that drops its result moves, converts or freezes what a move gave, as suits a module."""
    return name in _CHANGES and is_moved(m, owner) and ops.is_called_for_effect(m, m.frame.node)


def is_layer(m: Machine, callee: Opaque, arguments: Sequence[object]) -> bool:
    """Whether a call that is not followed gives its result on the GPU, since its first input is there.

    So does what a `forward` calls, a part of a model that is not read, and the `sample` of what that gave.
    """
    if not arguments:
        return bool(callee.on_gpu) and not callee.free
    first = arguments[0]
    is_result = type(first) is Opaque and first.on_gpu and (first.is_input or not first.free)
    if not (ops.is_on_gpu(first) if type(first) is Tensor else is_result):
        return False
    function = m.frame.function
    if function and function.owner and function.owner.is_module and ".forward" in function.name:
        if not callee.harmless and not callee.is_host_data:
            return True
    whole = callee
    while whole.parent and not is_moved(m, whole):
        whole = whole.parent
    if any(map(is_module, whole.aliases)):
        return True
    # Another method, such as one that predicts, may bring its result to the CPU.
    place = _place(m, whole)
    is_item = type(node := m.frame.node) is ast.Call and type(node.func) is ast.Subscript
    return place is not None and (is_item or _is_used_as_module(callee) or Hidden.KEEPS_DEVICES in place)


def _is_used_as_module(unknown: Opaque) -> bool:
    return any((name,) in unknown.derived for name in _OF_MODULES)


def is_given_layer(m: Machine, callee: Opaque, arguments: Sequence[object]) -> bool:
    """Whether an input that is called is a layer, and no last step that brings results to the CPU."""
    if not callee.free:
        return False
    if any(is_module(frame.receiver) for frame in m.run.frames):
        return True
    return any(map(_is_used_as_module, callee.lineage)) or any(_was_moved_for_it(m, x) for x in arguments[:1])


def _was_moved_for_it(m: Machine, value: object) -> bool:
    """Whether it is a batch that the running function has just brought to the GPU."""
    if type(value) is Opaque:
        return is_moved(m, value)
    return type(value) is Tensor and value.made is not None and value.made is value.cause.place


def _move(owner: Opaque, name: str, m: Machine, /, *arguments: object, **keywords: object) -> object:
    """If it turns out to be a tensor, the result is on that device. If it is a module, so is the unknown itself."""
    moved = ops.call_op(m, f"Tensor.{name}", (from_rule(m, TensorValue()), *arguments), keywords)
    device = moved.value.device if type(moved) is Tensor else None
    result = Opaque(harmless=owner.harmless, made=m.place)
    result.on_gpu, result.on_cpu = "if a tensor" if ops.is_gpu(device) else "", device == CPU
    if (place := _place(m, owner)) is None:
        m.set_member(owner, Hidden.PLACE, place := Map())
    for whole in owner.lineage:
        if (like_forward := m.members(whole).get(Hidden.KEEPS_DEVICES)) is not None:
            m.write(place, Hidden.KEEPS_DEVICES, like_forward)
    m.set_member(result, Hidden.PLACE, place)
    m.write(place, "device", device)
    return result


def copy_of(m: Machine, module: Opaque) -> Opaque:
    """Another unknown module in the same place, which moves by itself."""
    copy = Opaque(free=module.free, harmless=module.harmless, made=module.made, aliases=module.aliases)
    if (place := _place(m, module)) is not None:
        m.set_member(copy, Hidden.PLACE, Map(place.items()))
    return copy


def weight_of(m: Machine, module: object) -> object:
    """Any of an unknown module's parameters or buffers."""
    device = gpu_of(m, module) if type(module) is Opaque else None
    return from_rule(m, TensorValue(device)) if device else Opaque(harmless=True)


def forget(m: Machine, values: Sequence[object]) -> None:
    """Code that cannot be read may move them."""
    for value in reachable(m, values, into_objects=False):
        if type(value) is Opaque and (place := _place(m, value)):
            m.write(place, "device", None)


def move_member(m: Machine, member: object, fn: object, is_module: bool) -> None:
    """The module that holds it applies `fn` to its tensors. A plain attribute may or may not go along."""
    if type(member) is not Opaque:
        return
    # The layers that the program has set on it may go along too.
    forget_placement(m, _parts_set(m, member))
    if (place := _place(m, member)) is None and not is_module:
        return
    if place is None:
        m.set_member(member, Hidden.PLACE, place := Map())
    before = place.get("device")
    moved = m.call(fn, (from_rule(m, TensorValue(before if isinstance(before, DeviceValue) else None)),))
    device = moved.value.device if type(moved) is Tensor else None
    m.write(place, "device", device if is_module or device == before else None)
    # It may have no weights, as an activation has none.
    m.write(place, "takes_any", is_module)


def stand_for(m: Machine, unknown: object, items: Sequence[object]) -> None:
    """If the items of which it is any one are modules, it gives its result on the GPU where its input is."""

    are_modules = all(is_moved(m, x) if type(x) is Opaque else is_module(x) for x in samples(items))
    if type(unknown) is Opaque and are_modules:
        m.set_member(unknown, Hidden.PLACE, Map([("device", CUDA), ("takes_any", True)]))


def _has_parallel_part(m: Machine, module: Opaque) -> bool:
    """Such a part brings its own input to the GPU, and may be the first."""
    return any(part.cls is m.external("torch.nn.DataParallel") for part in _parts_set(m, module))


def _parts_set(m: Machine, module: Opaque) -> list[Instance]:
    parts = (stored.current(m, part) for part in module.derived.values())
    return [part for part in parts if type(part) is Instance]


def gpu_of(m: Machine, callee: Opaque) -> DeviceValue | None:
    place = _place(m, callee)
    device = place.get("device") if place else None
    # One on `meta` is there to be given its weights, by a method or a function that is not followed.
    return device if isinstance(device, DeviceValue) and device.key not in (CPU.key, "meta") else None


def call(m: Machine, callee: Opaque, device: DeviceValue, arguments: Sequence[object], keywords: Keywords) -> object:
    """Only the first argument is judged, or keywords that are all on the CPU, since lengths may stay there."""
    module = TensorValue(device, source="module", title="the module")
    named = [x for x in keywords.values() if type(x) is Tensor or type(x) is Opaque]
    are_on_cpu = all(type(x) is Tensor and x.value.device == CPU for x in named)
    first = arguments[0] if arguments else named[0] if named and are_on_cpu else None
    if (place := _place(m, callee)) and place.get("takes_any"):
        is_there = (type(first) is Tensor and ops.is_on_gpu(first)) or (type(first) is Opaque and first.on_gpu)
        return Opaque(on_gpu="if a tensor" if is_there else "", made=m.place)
    if type(first) is Tensor and first.value.shape != () and not _has_parallel_part(m, callee):
        ops.apply(m, lambda values, _: layer_device(module, tensors_in(values), "parameters"), (first,), {})
    return Opaque(on_gpu="if a tensor" if ops.is_gpu(device) else "", made=m.place)

"""A module's `state_dict`, and the check of one that it loads. Only what this run saved is known."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from typednn._check.machine import Machine
from typednn._check.python.escapes import hand_over
from typednn._check.report.mismatches import suspect, watched_here
from typednn._check.search.limits import MAX_CALL_DEPTH
from typednn._check.tensors import ops
from typednn._check.tensors.modules import table
from typednn._check.values.hidden import Hidden
from typednn._check.values.joining import forget_placement
from typednn._check.values.objects import Bound, Function, Gap, Instance, Map, Native, Opaque, Tensor, now, samples
from typednn._rules.checks import require_shape, tensors_in
from typednn._rules.layers import Built
from typednn._rules.structs import replace
from typednn._rules.values import ANY_SHAPE

_ADAPTING_METHODS: Final = ("_load_from_state_dict", "_save_to_state_dict", "set_extra_state")
_HOOKS: Final = (
    *("register_load_state_dict_pre_hook", "_register_load_state_dict_pre_hook"),
    *("register_state_dict_post_hook", "_register_state_dict_hook"),
)
_AS_SAVED: Final = "build the model as it was saved"


def _parts(m: Machine, module: object, prefix: str | None = "", depth: int = 0) -> Iterator[tuple[str | None, object]]:
    """Each module from this one down, under each of its names. The prefix is None where it is unknown."""
    m.step()
    yield prefix, module
    if type(module) is Instance and depth < MAX_CALL_DEPTH:
        for name, children in table(module, "_modules").items():
            inner = f"{prefix}{name}." if type(name) is str and prefix is not None else None
            for child in samples((children,)):
                if child is not None:
                    yield from _parts(m, child, inner, depth + 1)


def _weights(m: Machine, module: object) -> Map:
    """The parameters and buffers, by the names under which they are saved."""
    found, unnamed = Map(), list[object]()
    for prefix, part in _parts(m, module):
        if type(part) is not Instance:
            unnamed.append(Opaque(harmless=True))
            continue
        if type(built := part.attributes.get(Hidden.BUILT)) is Built and built.has_unknown_options:
            unnamed.append(Opaque(harmless=True))
        for name, weight in (*table(part, "_parameters").items(), *table(part, "_buffers").items()):
            saved_as = table(part, Hidden.RENAMED).get(name) or name
            is_saved = table(part, Hidden.PERSISTENT).get(name, True)
            if is_saved is False:
                continue
            if prefix is None or type(saved_as) is not str or is_saved is not True:
                unnamed += samples((weight,))
            elif weight is not None:
                found[prefix + saved_as] = weight
    if unnamed := [weight for weight in unnamed if weight is not None]:
        found[Gap((Opaque("str"),) * len(unnamed))] = Gap(tuple(unnamed))
    return found


def _detached(x: object) -> object:
    if type(x) is Gap:
        return Gap(tuple(map(_detached, x.group)))
    return replace(x, is_parameter=False, born=now()) if type(x) is Tensor else x


def _saved_names(m: Machine) -> set[object]:
    names = m.externals.setdefault("names in state dicts", set())
    assert isinstance(names, set)
    return names


def _state_dict(m: Machine, module: object, *others: object, **settings: object) -> object:
    if others or settings or _adapting_parts(m, module):
        return Opaque(harmless=True)
    weights = _weights(m, module)
    _saved_names(m).update(name for name in weights if type(name) is str)
    return Map((name, _detached(weight)) for name, weight in weights.items())


def _load_state_dict(
    m: Machine, module: object, state_dict: object, strict: object = True, assign: object = False
) -> object:
    def rule(values: list[object], _: object) -> object:
        own, saved = tensors_in(values)
        return require_shape(f'"{name}"', saved.named("it", "the saved one"), own.shape, fix=_AS_SAVED)

    adapting = _adapting_parts(m, module)
    for part in adapting:
        hand_over(m, [Bound(part.cls.find(name), part) for name in _ADAPTING_METHODS])
        for weight in samples((*table(part, "_parameters").values(), *table(part, "_buffers").values())):
            if type(weight) is Tensor and not part.cls.is_open:
                m.write(vars(weight), "value", replace(weight.value, shape=ANY_SHAPE))
    if assign is not False:
        forget_placement(m, (module,))
    elif type(state_dict) is Map and not adapting:
        weights = _weights(m, module)
        if strict is True and (problem := _wrong_name(m, weights, state_dict)) and not m.expects_error():
            suspect(m, "weights-mismatch", problem, None)
        elif watched_here(m):
            m.run.watched_passed = True
        for name, own in weights.items():
            if type(own) is Tensor and type(saved := state_dict.get(name)) is Tensor and own.value.shape != ():
                ops.apply(m, rule, (own, saved), {})
    return Opaque(harmless=True)


def _wrong_name(m: Machine, weights: Map, saved: Map) -> str:
    for name, value in saved.items():
        if type(name) is str and type(value) is Map and not name.endswith("_extra_state"):
            return f'"{name}" holds a dict and no weight; pass the entry of the checkpoint that holds the weights'
    # Names that the program has rewritten may be those of a wrapper that is not followed, as torch.compile's.
    if saved.is_open or not saved or not _saved_names(m).issuperset(saved):
        return ""
    # A weight whose type was lost has been through code that may have renamed it.
    if not all(type(weight) is Tensor and weight.value.dtype for weight in saved.values()):
        return ""
    for name, weight in weights.items():
        if type(name) is str and type(weight) is Tensor and weight.is_parameter and weight.value.dtype:
            if name not in saved and not name.rpartition(".")[2].startswith(("_", "bias")):
                return f'the module wants "{name}" but the state dict lacks it; {_AS_SAVED}, or pass strict=False'
    return ""


def _adapting_parts(m: Machine, module: object) -> list[Instance]:
    """The modules whose own code may change weights as they are saved or loaded."""
    found = []
    for _, part in _parts(m, module):
        if type(part) is Instance:
            overrides = part.cls.place and any(type(part.cls.find(name)) is Function for name in _ADAPTING_METHODS)
            if overrides or part.cls.is_open or Hidden.ADAPTS_STATE in part.attributes:
                found.append(part)
    return found


def _adapting(m: Machine, module: object, *_: object, **__: object) -> object:
    if type(module) is Instance:
        m.write(module.attributes, Hidden.ADAPTS_STATE, True)
    return Opaque(harmless=True)


METHODS: Final[dict[object, object]] = {
    "state_dict": Native(_state_dict),
    "load_state_dict": Native(_load_state_dict),
    **dict.fromkeys(_HOOKS, Native(_adapting)),
}

"""`torch.nn.Module`: what it registers, and what a move takes along and leaves behind."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Final

from typednn._check.machine import Machine
from typednn._check.python.escapes import hand_over
from typednn._check.python.loops import loop
from typednn._check.tensors import ops, unknown_modules
from typednn._check.tensors.translation import from_rule, to_rule
from typednn._check.values.hidden import Hidden, visible
from typednn._check.values.joining import any_of, forget_placement, reachable
from typednn._check.values.objects import (
    MISSING,
    Bound,
    Cause,
    Class,
    Descriptor,
    External,
    Function,
    Gap,
    Instance,
    Items,
    Map,
    Native,
    Opaque,
    Seq,
    Tensor,
    is_module,
    now,
    samples,
)
from typednn._check.values.views import viewing
from typednn._rules.layers import Built
from typednn._rules.moves import MODULE_MOVES, Change, change_of
from typednn._rules.op import ANY_KEYWORD
from typednn._rules.structs import replace
from typednn._rules.values import ANY_SHAPE, CPU, TensorValue

_TABLES: Final = ("_parameters", "_buffers", "_modules")
_CAUSAL_MASK: Final = "generate_square_subsequent_mask"
_BACKWARD_HOOKS: Final = "register_backward_hook register_full_backward_hook register_full_backward_pre_hook"
_UNFOLLOWED: Final = (
    "zero_grad extra_repr compile _get_name _load_from_state_dict _save_to_state_dict "
    "register_load_state_dict_post_hook register_state_dict_pre_hook"
)


def table(module: Instance | Class, name: str) -> Map:
    found = module.attributes.get(name)
    return found if type(found) is Map else Map()


def children(module: Instance) -> Items:
    return samples(table(module, "_modules").values())


def _unseen_parts(module: object) -> Items:
    """Attention and transformers hold and call layers of which their rules say nothing."""
    built = module.attributes.get(Hidden.BUILT) if type(module) is Instance else None
    if type(built) is Built and "mask" in built.layer.forward:
        return (Gap((Opaque(harmless=True, aliases=(module,)),)),)
    return ()


def _with_unseen_parts(m: Machine, pairs: Items, owners: Items) -> Items:
    unseen = samples(part for owner in owners for part in _unseen_parts(owner))
    return (*pairs, Gap(((Opaque("str"), any_of(m, unseen)),))) if unseen else pairs


def _modules_in(m: Machine, module: object, prefix: object = "", **_: object) -> Items:
    pairs = tuple(_named(m, module, prefix, set()))
    return _with_unseen_parts(m, pairs, tuple(m.items(pair)[1] for pair in samples(pairs)))


def has_unknown_names(module: Instance) -> bool:
    return any(table(module, name).is_open for name in _TABLES)


def member(m: Machine, module: Instance, name: str) -> object:
    for held in _TABLES:
        if type(entries := module.attributes.get(held)) is Map and entries and name in entries:
            return entries[name]
    return MISSING


def set_member(m: Machine, module: Instance, name: object, value: object) -> None:
    holder = None
    for held in _TABLES:
        if type(entries := module.attributes.get(held)) is Map and entries and name in entries:
            holder = holder or held
    wanted = "_modules" if is_module(value) else holder
    if type(value) is Tensor and value.is_parameter:
        wanted = "_parameters"
    elif type(value) is Tensor and Hidden.IS_BUFFER in m.members(value):
        wanted = "_buffers"
    if type(built := module.attributes.get(Hidden.BUILT)) is Built and type(name) is str:
        if is_module(value) and _unseen_parts(module):
            m.write(module.attributes, Hidden.BUILT, MISSING)
        else:
            m.write(module.attributes, Hidden.BUILT, built.assigned(name, to_rule(m, value, lambda x: x.value)))
    if holder and holder != wanted:
        m.write(table(module, holder), name, MISSING)
    if wanted and name in module.attributes:
        m.write(module.attributes, name, MISSING)
    m.write(table(module, wanted) if wanted else module.attributes, name, value)


def _register(held: str, m: Machine, module: object, name: object, *given: object, **keywords: object) -> None:
    value = next(iter([*given, *(value for key, value in keywords.items() if key != "persistent")]), None)
    if type(module) is Instance and type(name) in (str, Opaque):
        if held != "_modules" and type(value) is Opaque:
            value = from_rule(m, TensorValue())
        if name in module.attributes:
            m.write(module.attributes, name, MISSING)
        if type(name) is Opaque and name in table(module, held):
            name = Opaque("str")  # One unknown stands for the names of several rounds.
        m.write(table(module, held), name, value)
        persistent = keywords.get("persistent", given[1] if len(given) > 1 else True)
        if persistent is not True or name in table(module, Hidden.PERSISTENT):
            said = Map([*table(module, Hidden.PERSISTENT).items(), (name, persistent)])
            m.write(module.attributes, Hidden.PERSISTENT, said)


def _named(m: Machine, module: object, prefix: object, seen: set[int]) -> Iterator[object]:
    """Each module from this one down as a pair with its name, and gaps of such pairs."""
    if id(module) in seen or module is None:
        return
    seen.add(id(module))
    m.step()
    yield (prefix, module)
    for name, child in table(module, "_modules").items() if type(module) is Instance else ():
        if type(child) is Gap:
            yield Gap(tuple(pair for each in child.group for pair in _named(m, each, Opaque("str"), seen)))
        else:
            yield from _named(m, child, _dotted(prefix, name), seen)


def _dotted(prefix: object, name: object) -> object:
    return f"{prefix}.{name}".lstrip(".") if type(prefix) is str and type(name) is str else Opaque("str")


def _mapped(items: Items, change: Callable[[object], Items]) -> Items:
    parts = [(Gap(_mapped(item.group, change)),) if type(item) is Gap else change(item) for item in items]
    return tuple(item for part in parts for item in part if type(item) is not Gap or item.group)


def _members(
    held: tuple[str, ...], m: Machine, module: object, recurse: object = True, prefix: object = "", **_: object
) -> Items:
    def own(pair: object) -> Items:
        assert isinstance(pair, tuple)
        prefix, owner = pair
        if type(owner) is not Instance:
            return (Gap(((Opaque("str"), unknown_modules.weight_of(m, owner)),)),)
        entries = [entry for name in held for entry in table(owner, name).items() if entry[1] is not None]
        pairs = [
            Gap(tuple((Opaque("str"), x) for x in value.group))
            if type(value) is Gap
            else (_dotted(prefix, name), value)
            for name, value in entries
        ]
        built = owner.attributes.get(Hidden.BUILT)
        if type(built) is Built and built.layer.has_more and entries and type(first := entries[0][1]) is Tensor:
            other = replace(first, value=replace(first.value, shape=ANY_SHAPE), born=now())
            pairs.append(Gap(((Opaque("str"), other),)))
        return (*pairs, *(own((prefix, None)) if owner.cls.is_open else ()))

    return _mapped(tuple(_named(m, module, prefix, set())) if recurse is not False else ((prefix, module),), own)


def _listing(kind: str, with_names: bool) -> Native:
    parameters = ("memo", "prefix") if kind == "modules" else ("prefix", "recurse") if with_names else ("recurse",)

    def run(m: Machine, module: object, *arguments: object, **keywords: object) -> Seq:
        def listed() -> Items:
            found = _LISTINGS[kind](m, module, **(dict(zip(parameters, arguments, strict=False)) | keywords))
            return found if with_names else _mapped(found, lambda pair: m.items(pair)[1:])

        return viewing(tuple(table(module, name) for name in _TABLES) if type(module) is Instance else (), listed)

    return Native(run)


_LISTINGS: Final[dict[str, Callable[..., Items]]] = {
    "modules": _modules_in,
    "children": lambda m, module, **_: _with_unseen_parts(
        m, _members(("_modules",), m, module, recurse=False), (module,)
    ),
    "parameters": partial(_members, ("_parameters",)),
    "buffers": partial(_members, ("_buffers",)),
}


def _unfollowed(m: Machine, module: object, /, *arguments: object, **keywords: object) -> object:
    hand_over(m, (*arguments, *keywords.values()))
    return Opaque(harmless=True)


def _add_backward_hook(m: Machine, module: object, hook: object, prepend: object = False) -> object:
    return m.call(m.external("torch.Tensor.register_hook"), (module, hook))


def _move(method: str, m: Machine, module: object, /, *arguments: object, **keywords: object) -> object:
    (_, *arguments_), keywords = ops.with_devices(m, f"Module.{method}", (module, *arguments), keywords)
    positional = [to_rule(m, value, lambda x: x.value) for value in arguments_]
    change = change_of(method, positional, {key: to_rule(m, x, lambda x: x.value) for key, x in keywords.items()})
    m.run.has_moved |= change.moves
    m.run.operations += 1
    if m.frame.is_users and not m.loading:
        m.followed[m.frame.node] = m.frame.scope.source
    m.call_method(module, "_apply", Native(partial(_changed, change)))
    return module


def _changed(change: Change, m: Machine, x: object) -> object:
    if type(x) is not Tensor:
        return Opaque()
    value = change.of_weight(x.value)
    return Tensor(value, x.made, x.cause if value.device == x.value.device else Cause(m.place), has_axes=x.has_axes)


def _apply(m: Machine, module: object, fn: object, recurse: object = True) -> object:
    if type(module) is not Instance or module.attributes.get(Hidden.MOVING):
        return module
    module.attributes[Hidden.MOVING] = True
    try:
        # First, since what an unknown member may hold is still moved for certain if it is also a child.
        objects = [value for value in module.attributes.values() if type(value) is Opaque or type(value) is Instance]
        if objects:
            forget_placement(m, filter(_may_be_module, objects))
        for value in objects:
            if type(value) is Opaque:
                unknown_modules.move_member(m, value, fn, is_module=False)
        for child in children(module):
            if type(child) is not Instance:
                forget_placement(m, (child,))
                unknown_modules.move_member(m, child, fn, is_module=True)
            elif child.attributes.get(Hidden.PINNED):
                continue
            elif child.cls.place or "_apply" in child.attributes:
                m.call_method(child, "_apply", fn)
            else:
                m.step()
                _apply(m, child, fn)
    finally:
        del module.attributes[Hidden.MOVING]
    for weight in samples(table(module, "_parameters").values()):
        if type(weight) is Tensor:
            ops.replace_data(m, weight, m.call(fn, (weight,)))
    buffers = table(module, "_buffers")
    for name, buffer in list(buffers.items()):
        if buffer is not None:
            m.write(buffers, name, _mapped((buffer,), lambda x: (m.call(fn, (x,)),))[0])
    _plain_members(m, module, fn)
    return module


def _may_be_module(value: object) -> bool:
    """Whether it is an unknown with known parts, or an object of a class whose base cannot be read."""
    return bool(value.aliases) if type(value) is Opaque else type(value) is Instance and value.cls.is_open


def _plain_members(m: Machine, module: Instance, fn: object) -> None:
    """torch leaves them behind, and typednn's `Module` takes them along."""
    for name, value in visible(module.attributes):
        if name not in _TABLES and isinstance(value, (Tensor, Seq, Map, tuple)):
            for held in reachable(m, (value,), into_objects=False):
                if module.cls.find("moves_plain_members") is not True:
                    _advise(m, str(name), value, held)
                elif is_module(held):
                    m.call_method(held, "_apply", fn)
                elif type(held) is Tensor:
                    ops.replace_data(m, held, m.call(fn, (held,)))


def _advise(m: Machine, name: str, container: object, held: object) -> None:
    kind, plain = ("Dict", "dict") if type(container) is Map else ("List", "list")
    if is_module(held):
        for weight in reachable(m, (held,)):
            if type(weight) is Tensor and weight.value.device == CPU:
                weight.cause.remedy = "ModuleDict" if type(container) is Map else "ModuleList"
                weight.cause.advice = (
                    f'a plain {plain} does not move with its module, so make "{name}" an nn.Module{kind}'
                )
    elif type(held) is Tensor and held.value.device == CPU:
        if held.is_parameter:
            held.cause.advice = f'a plain {plain} does not move with its module, so make "{name}" an nn.Parameter{kind}'
        elif held is container:
            held.cause.remedy = "buffer"
            held.cause.advice = (
                f'a plain attribute does not move with its module, so use register_buffer("{name}", ...)'
            )
        else:
            held.cause.advice = f'"{name}" does not move with its module, so keep its tensors with register_buffer'


def _call(m: Machine, module: object, /, *arguments: object, **keywords: object) -> object:
    if type(module) is not Instance:
        return Opaque()
    for hook, with_keywords in _hooks(m, module, Hidden.HOOKS_BEFORE):
        if with_keywords is not False:
            named: object = Map(keywords.items())
            if (changed := m.call(hook, (module, arguments, named))) is not None:
                pair = changed if isinstance(changed, tuple) and len(changed) == 2 else (Opaque(), Opaque())
                arguments, named = m.items(pair[0]), pair[1]
            keywords = _keywords(named)
        elif (changed := m.call(hook, (module, arguments))) is not None:
            arguments = changed if isinstance(changed, tuple) else (changed,)
    if module.cls.is_open and type(initialise := module.cls.find("initialize_parameters")) is Function:
        # torch's `LazyModuleMixin` calls it before the first call.
        hand_over(m, (Bound(initialise, module),))
    forward = m.attribute(module, "forward")
    result = m.call(Opaque(harmless=True) if forward is MISSING else forward, arguments, keywords)
    for hook, with_keywords in _hooks(m, module, Hidden.HOOKS_AFTER):
        inputs = (arguments,) if with_keywords is False else (arguments, Map(keywords.items()))
        if (changed := m.call(hook, (module, *inputs, result))) is not None:
            result = changed
    return result


def _hooks(m: Machine, module: Instance, when: Hidden) -> Sequence[Items]:
    """Those for all modules come first. It is a copy, since a hook may remove itself."""
    if when not in module.attributes and module.cls.find(when) is MISSING:
        return ()
    base = m.library_class("torch.nn.Module")
    return [m.items(hook) for owner in (base, module) for hook in table(owner, when).values()]


def add_global_hook(m: Machine, /, hook: object, is_before: bool, **settings: object) -> object:
    when = Hidden.HOOKS_BEFORE if is_before else Hidden.HOOKS_AFTER
    return _add_hook(when, m, m.library_class("torch.nn.Module"), hook, **settings)


def _keywords(named: object) -> dict[str, object]:
    if type(named) is not Map or named.is_open:
        return {ANY_KEYWORD: Opaque()}
    return {str(name): value for name, value in named.items()}


def _add_hook(when: Hidden, m: Machine, module: object, hook: object, **settings: object) -> object:
    if not isinstance(module, Instance | Class):
        return Opaque(harmless=True)
    earlier, key = list(table(module, when).items()), now()
    entry = (key, (hook, settings.get("with_kwargs", False)))
    m.write(module.attributes, when, Map([entry, *earlier] if settings.get("prepend") is True else [*earlier, entry]))

    def remove(m: Machine, *_: object) -> None:
        m.write(table(module, when), key, MISSING)

    methods: dict[object, object] = {"remove": Native(remove), "__exit__": Native(remove)}
    return Instance(Class("RemovableHandle", methods, is_open=True), Map())


def _train(m: Machine, module: object, mode: object = True) -> object:
    pending, seen = [module], set[Instance]()
    while pending:
        if type(each := pending.pop()) is Instance and each not in seen:
            seen.add(each)
            if each is not module and each.cls.place and type(each.cls.find("train")) is Function:
                m.call_method(each, "train", mode)
            else:
                m.write(each.attributes, "training", mode)
                pending += children(each)
    m.step(len(seen) // 4)
    return module


def _apply_to_all(m: Machine, module: object, fn: object) -> object:
    """Children first. A function that has left a stock layer as it was, as initialising does, skips its like."""
    untouched: set[object] = set()
    seen: set[Instance] = set()

    def visit(each: object) -> None:
        if type(each) is not Instance:
            m.call(fn, (each,))
            return
        if each in seen:
            return
        seen.add(each)
        built = None if each.cls.place else each.attributes.get(Hidden.BUILT)
        if built is not None and (each.cls, id(built)) in untouched:
            return
        loop(
            m,
            tuple(child for child in table(each, "_modules").values() if child is not None) + _unseen_parts(each),
            visit,
        )
        mark, moment = len(m.run.journal), now()
        m.call(fn, (each,))
        if built is not None and not any(_is_older(store, moment) for store, _, _ in m.run.journal[mark:]):
            untouched.add((each.cls, id(built)))

    visit(module)
    return module


def _is_older(store: dict[object, object], moment: int) -> bool:
    born = getattr(store, "born", None) or store.get("born")
    return type(born) is not int or born < moment


def _at_path(m: Machine, module: object, target: object) -> object:
    if type(target) is not str:
        return Opaque(aliases=(module,))
    for name in filter(None, target.split(".")):
        if (module := m.attribute(module, name)) is MISSING:
            return m.fail("AttributeError")
    return module


def _set_submodule(m: Machine, module: object, target: object, new: object, strict: object = False) -> None:
    if type(target) is str:
        path, _, name = target.rpartition(".")
        m.set_attribute(_at_path(m, module, path), name, new)
        return
    for each in reachable(m, (module,)):
        if type(each) is Instance:
            for key, child in list(table(each, "_modules").items()):
                if type(child) is Instance:
                    m.write(table(each, "_modules"), key, Opaque(aliases=(child, new)))


def module_class(for_state: dict[object, object]) -> Class:
    methods: dict[object, object] = {
        **for_state,
        **dict.fromkeys(_UNFOLLOWED.split(), Native(_unfollowed, takes_gaps=True)),
        **dict.fromkeys(_BACKWARD_HOOKS.split(), Native(_add_backward_hook)),
        **dict.fromkeys(("requires_grad_", "share_memory"), Native(lambda m, module, *_, **__: module)),
        **{method: Native(partial(_move, method), takes_gaps=True) for method in MODULE_MOVES},
        **{name: _listing(name, with_names=False) for name in _LISTINGS},
        **{f"named_{name}": _listing(name, with_names=True) for name in _LISTINGS},
        **dict.fromkeys(("add_module", "register_module"), Native(partial(_register, "_modules"))),
        "register_buffer": Native(partial(_register, "_buffers")),
        "register_parameter": Native(partial(_register, "_parameters")),
        "register_forward_pre_hook": Native(partial(_add_hook, Hidden.HOOKS_BEFORE)),
        "register_forward_hook": Native(partial(_add_hook, Hidden.HOOKS_AFTER)),
        "__init__": Native(lambda m, *_, **__: None, takes_gaps=True),
        "__call__": Native(_call, takes_gaps=True),
        "_apply": Native(_apply),
        "apply": Native(_apply_to_all),
        **dict.fromkeys(("get_submodule", "get_parameter", "get_buffer"), Native(_at_path)),
        "set_submodule": Native(_set_submodule),
        "train": Native(_train),
        "eval": Native(lambda m, module: (m.call_method(module, "train", False), module)[1]),
        _CAUSAL_MASK: Descriptor("staticmethod", External(f"torch.nn.Transformer.{_CAUSAL_MASK}")),
        "convert_sync_batchnorm": Descriptor("staticmethod", Native(lambda m, module, *_, **__: module)),
    }
    return Class("Module", methods, is_module=True)

"""What a stand-in cannot say in Python. It imports these, and calls them without the machine."""

from __future__ import annotations
import __future__

import ast
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, reduce
from importlib import import_module
from operator import or_
from pathlib import Path
from typing import Any, Concatenate, Final, Literal, ParamSpec, TypeAlias, cast

from typednn._check.libraries.index import is_stand_in
from typednn._check.machine import SECOND_PROCESS, Frame, Machine, Option, Refused
from typednn._check.project import registries
from typednn._check.project.nodes import walk
from typednn._check.python import containers, dataclasses, methods
from typednn._check.python.constants import compute, modelled
from typednn._check.python.escapes import hand_over
from typednn._check.python.instances import is_instance
from typednn._check.python.loops import counter
from typednn._check.python.namespaces import namespace_of
from typednn._check.report.findings import Notice
from typednn._check.search import launched
from typednn._check.search.limits import MAX_NESTING
from typednn._check.search.paths import Constraint
from typednn._check.tensors import modules, naming, ops, slips, state, unknown_modules
from typednn._check.tensors.translation import from_rule, to_rule
from typednn._check.values import joining, stored
from typednn._check.values.hidden import Hidden
from typednn._check.values.objects import (
    CONSTANTS,
    Bound,
    Class,
    Descriptor,
    External,
    Function,
    FunctionNode,
    Gap,
    Instance,
    Items,
    Kind,
    Map,
    Native,
    Opaque,
    Record,
    Scope,
    Seq,
    Sizes,
    Tensor,
    has_gap,
    is_module,
    now,
)
from typednn._check.values.views import viewing
from typednn._rules import combinators, libraries
from typednn._rules.batches import collated
from typednn._rules.checks import one_device, require_host, tensors_in
from typednn._rules.patterns import pattern
from typednn._rules.sizes import as_size, named_size, symbol
from typednn._rules.structs import replace
from typednn._rules.values import (
    ANY_RUN,
    ANY_SHAPE,
    CPU,
    FLOATING,
    DeviceValue,
    DTypeValue,
    Mismatch,
    TensorValue,
    named_device,
)

P = ParamSpec("P")
_HF_HOME: Final = Path("~/.cache/huggingface")
_DEVICE_WORDS: Final = pattern(r"(?m)^[^#\n]*(\bcuda\b|\bdevice=|\.to\(.*device)")
_CUDA_CLASSES: Final = pattern(r"from torch\.cuda import .*Tensor")
_COPYING: Final = ("__deepcopy__", "__getstate__", "__reduce__", "__reduce_ex__")
_IN_SECOND_PROCESS: Final[dict[str, object]] = {
    **{"rank": 1, "world size": 2, "several processes": True, "several GPUs": True, "the main process": False},
    **{"$RANK": "1", "$LOCAL_RANK": "1", "$WORLD_SIZE": "2", "$RANK is set": True},
}
Setting: TypeAlias = Literal["autocast", "default_device", "default_dtype"]


def primitive(run: Callable[Concatenate[Machine, P], object]) -> Callable[P, Any]:
    return cast("Callable[P, Any]", Native(run))


def primitive_with_gaps(run: Callable[Concatenate[Machine, P], object]) -> Callable[P, Any]:
    """One that is also called with a `*sequence` of unknown length."""
    return cast("Callable[P, Any]", Native(run, takes_gaps=True))


# Unknown values.


@primitive
def unknown(m: Machine, kind: Kind = "any") -> object:
    """A fresh unknown. Calling it, or any of its attributes, changes nothing."""
    return Opaque(kind, harmless=True)


@primitive
def given(m: Machine, name: str, kind: Kind = "any") -> object:
    """An input of the run that depends on no other, the same for the same name. As a device's name it is a GPU."""
    if SECOND_PROCESS in m.chosen and name in _IN_SECOND_PROCESS:
        return _IN_SECOND_PROCESS[name]
    value = m.lasting((name, kind), Opaque(kind, free=True, harmless=True))
    if name in _IN_SECOND_PROCESS:
        m.of_launch.add(value)
    return value


@primitive
def count_from(m: Machine, least: int) -> object:
    """An unknown integer that is no smaller."""
    return counter(m, least)


@primitive
def chance(m: Machine) -> object:
    """An unknown number from 0 up to 1, so that what has no chance never happens."""
    value = Opaque("float", harmless=True, varies=True)
    m.run.path.assume(value, Constraint("<", 0, False))
    m.run.path.assume(value, Constraint("<", 1, True))
    return value


@primitive
def part_of(m: Machine, owner: object) -> object:
    """Something unknown inside `owner`, which is no longer known to be in one place once that part has moved."""
    return Opaque(harmless=True, aliases=(owner,))


@primitive
def keeping_devices(m: Machine, model: object, like_forward: tuple[str, ...]) -> object:
    """The unknown, whose parts and methods give their results on the GPU once it and their inputs are there.

    The methods that are named also want their inputs there.
    """
    m.set_member(model, Hidden.KEEPS_DEVICES, like_forward)
    return model


@primitive
def on_gpu(m: Machine) -> object:
    """An unknown whose tensors are on the GPU."""
    return Opaque(harmless=True, on_gpu="if a tensor", made=m.place)


@primitive
def on_cpu(m: Machine, value: object) -> object:
    """What a data set gave, taken to be on the CPU unless the program has said where it is."""
    if type(value) is Opaque and value.on_gpu and value.parent and value.parent.free:
        return Opaque()  # Only a trial has said so, of all its arguments.
    if type(value) is Opaque and value.kind == "any" and not value.on_gpu:
        return Opaque(on_cpu=True, made=m.place, aliases=value.aliases)
    if type(value) is Tensor and value.value.device is None and value.cause.factory:
        return replace(value, value=replace(value.value, device=CPU), born=now())
    return value


@primitive
def names_a_device(m: Machine, dataset: object) -> bool:
    """Whether its class may put on a GPU what is not followed, such as the contents of a file."""
    classes = (dataset.cls, *dataset.cls.ancestors) if type(dataset) is Instance else ()
    for source, node in (cls.place for cls in classes if cls.place and cls.place.source not in m.models):
        text = "\n".join(source.lines[node.lineno - 1 : node.end_lineno])
        if _DEVICE_WORDS.search(text) or _CUDA_CLASSES.search(source.text):
            return True
    return False


@primitive
def anywhere(m: Machine, batch: object) -> None:
    """The unknown parts of a new batch are not taken to be on the CPU."""
    for part in joining.reachable(m, (batch,), into_objects=False):
        if type(part) is Opaque:
            part.on_cpu = False


@primitive
def batch_on_cpu(m: Machine) -> object:
    """An unknown whose items are on the CPU, until any of its attributes is used."""
    m.set_member(batch := Opaque(on_cpu=True, made=m.place), ops.HOLDS_TENSORS, True)
    return batch


@primitive
def as_tensor(m: Machine, value: object) -> object:
    """What can only be a tensor. An unknown whose device is known becomes one."""
    return ops.if_surely_tensor(m, value, evidence=True)


@primitive
def host_data(m: Machine) -> object:
    """An unknown that holds no tensor, and gives none: numbers, lists or arrays."""
    return Opaque(harmless=True, is_host_data=True)


@primitive
def many(m: Machine, *items: object) -> object:
    """A list of unknown length, made of such items."""
    return Seq((Gap(items),))


@primitive
def drawn_from(m: Machine, holders: object, draw: object) -> object:
    """An iterator of what `draw()` lists, for which it runs code that would really run many times, and later.

    What that code changes is unknown, and it is run again once an attribute of one of the holders has been replaced.
    """

    def produce() -> Items:
        written, moment = len(m.run.journal), now()
        items = m.items(m.call(draw))
        joining.widen(m, written, moment)
        return items

    return viewing(tuple(each.attributes for each in m.items(holders) if type(each) is Instance), produce)


@primitive
def one_of(m: Machine, items: object) -> object:
    """What is true of each of the items."""
    return joining.any_of(m, m.items(items))


@primitive_with_gaps
def forget(m: Machine, *values: object) -> None:
    """As if they had been handed to code that cannot be read."""
    joining.forget(m, values)


def _other_call(is_input: bool, m: Machine, name: object, /, *arguments: object, **keywords: object) -> Opaque:
    hand_over(m, (*arguments, *keywords.values()))
    launched.note(m, (*arguments, *keywords.values()), keywords)
    source = m.lasting(External(str(name)), Opaque(free=is_input, harmless=True))
    result = source.derive("any", "call", *arguments, *keywords.values())
    result.free = is_input
    # It may give back a module that it was handed, which may then be moved.
    parts = joining.reachable(m, (*arguments, *keywords.values()), into_objects=False)
    result.aliases = tuple(filter(is_module, parts))
    return result


# Each may be a stand-in's `call_other`. Neither changes its arguments, and the second gives an input of the run.
harmless_call = primitive_with_gaps(partial(_other_call, False))
input_call = primitive_with_gaps(partial(_other_call, True))
unreadable_call = primitive_with_gaps(lambda m, /, *arguments, **keywords: m.call(Opaque(), arguments, keywords))


@primitive_with_gaps
def host_call(m: Machine, name: str, /, *arguments: object, **keywords: object) -> object:
    """A harmless call that gives arrays, tables or numbers, unless it was handed a tensor."""
    result = _other_call(False, m, name, *arguments, **keywords)
    parts = joining.reachable(m, (*arguments, *keywords.values()), into_objects=False)
    result.is_host_data = not any(type(x) is Tensor or (type(x) is Opaque and (x.on_gpu or x.on_cpu)) for x in parts)
    return result


# Questions that never lead to a guess.


@primitive
def is_known(m: Machine, value: object) -> bool:
    """Whether the value is not unknown, and for a container, whether its length is known."""
    match value := m.resolved(value):
        case Seq(items) | (tuple() as items):
            return not has_gap(items)
        case Map():
            return not value.is_open
    return type(value) is not Opaque


@primitive
def surely(m: Machine, value: object, classes: object) -> bool:
    """Whether `isinstance` is known to hold. None stands for its own class."""
    return is_instance(m, value, classes) is True


@primitive
def is_assumed(m: Machine, flag: object) -> bool:
    """Whether this path has already taken an unknown flag to be true."""
    return type(flag) is Opaque and m.run.path.answers.get(flag) is True


@primitive
def deciding_guesses(m: Machine) -> int:
    """The bits of those that decided the last test of each running function, as of the `if` that it is in."""
    return reduce(or_, (frame.tested for frame in m.run.frames if frame.is_users), 0)


@primitive
def note_bringing(m: Machine, bits: object, inputs: object) -> None:
    """A wrapper that these guesses have led to brings the inputs to the GPU. Without it, nothing might."""
    parts = joining.reachable(m, (inputs,), into_objects=False) if bits else ()
    if any(x.value.device == CPU if type(x) is Tensor else type(x) is Opaque and x.on_cpu for x in parts):
        for guess in m.run.path.guesses.values():
            if type(bits) is int and guess.bit & bits and guess.about.free and not guess.forced:
                guess.brings_inputs = True


@primitive
def is_input(m: Machine, value: object) -> bool:
    return type(value) is Opaque and value.free


@primitive
def is_users(m: Machine, value: object) -> bool:
    """Whether it is a function that the program wrote, or an object of such a class."""
    if type(value) is Function:
        source = value.scope.source
    elif type(value) is Instance and value.cls.place:
        source = value.cls.place.source
    else:
        return False
    return source not in m.models and source not in m.installed


@primitive
def is_placed(m: Machine, tensor: object) -> bool:
    """Whether its device was asked for, and is not just where a factory makes tensors by default."""
    return type(tensor) is not Tensor or not tensor.cause.factory


@primitive
def has_gpu(m: Machine) -> bool:
    """Whether a running function holds a tensor that is on a GPU."""
    held = [value for frame in m.run.frames if frame.is_users for value in frame.scope.names.values()]
    values = map(m.resolved, joining.reachable(m, held))
    return any(ops.is_on_gpu(x) if type(x) is Tensor else type(x) is Opaque and x.on_gpu for x in values)


@primitive
def key_for(m: Machine, *values: object) -> object:
    """A key that is the same for equal plain values, and for other values if they are the same objects."""

    def key(value: object, depth: int) -> object:
        if type(value) in CONSTANTS or isinstance(value, DeviceValue | DTypeValue):
            return value
        if type(value) is Instance and type(value.cls.find("__eq__")) in (Function, Native) and depth < MAX_NESTING:
            return value.cls, key(value.attributes, depth + 1)
        if isinstance(value, tuple | Map) and depth < MAX_NESTING:
            return tuple(key(item, depth + 1) for item in (value.items() if type(value) is Map else value))
        return value if isinstance(value, Instance | Tensor | Opaque | Function | Class | External) else id(value)

    return _Key(key(values, 0))


class _Key(frozenset[object]):
    def __new__(cls, part: object) -> _Key:
        return super().__new__(cls, [part])


is_mentioned = primitive(registries.is_mentioned)


# The run.


@primitive
def script_arguments(m: Machine) -> object:
    """The list of words after `--` on the command line."""
    return Seq(tuple(m.arguments))


@primitive
def varied(m: Machine, name: object, flag: object, default: object, others: object) -> object:
    """The value of an option that was not given: its default, or one of the others while those are tried.

    `others` may be a method that lists them, which is called only on the first path.
    """
    if type(name) is not str or type(flag) is not str or not m.script:
        return default
    if name not in m.options and (type(others) is not Bound or name not in m.plain_options):
        listed = m.items(m.call(others) if type(others) is Bound else others)
        values = [x for x in listed if (type(x) in CONSTANTS or type(x) is Opaque) and x != default]
        if default == "cuda:0":
            values.append("cuda:1")
        if values:
            m.options[name] = Option(flag, tuple(values), m.place)
        else:
            m.plain_options.setdefault(name, Option(flag, (default,), m.place))
    chosen = m.chosen.get(name, default)
    if type(chosen) is Opaque:
        m.run.path.assume(chosen, Constraint("true", None, True))
    return chosen


@primitive
def gpu_of_process(m: Machine, has_several: object) -> object:
    """The GPU that a framework gives this process, and makes the current one."""
    if m.script:
        m.gpu_choice.by_framework = m.place
        m.gpu_choice.has_several |= has_several is True
    return named_device("cuda:1" if has_several is True and SECOND_PROCESS in m.chosen else "cuda")


@primitive
def refuse(m: Machine, message: object) -> None:
    """The script's parser does not take those words."""
    if m.is_documented:
        raise Refused
    source, node = m.place
    if type(message) is str and m.script:
        m.report.refused.append(Notice(source.path, node.lineno, message))


@primitive
def constructor_arguments(m: Machine, instance: object) -> object:
    """The parameters of each `__init__` that is running on the object, as they are now. The outermost wins."""
    found = Map()
    for frame in reversed(m.run.frames):
        if frame.function and frame.receiver is instance and getattr(frame.function.node, "name", "") == "__init__":
            spec = frame.function.node.args
            for parameter in (spec.posonlyargs + spec.args + spec.kwonlyargs)[1:]:
                found[parameter.arg] = frame.scope.names.get(parameter.arg, Opaque())
            if spec.kwarg and type(others := frame.scope.names.get(spec.kwarg.arg)) is Map:
                found.update((name, value) for name, value in others.items() if type(name) is str)
    return found


@primitive
def model_settings(m: Machine, name: object) -> object:
    """The `config.json` of a model in a folder of the project or in Hugging Face's cache, or None."""
    import json

    if type(name) is not str or ".." in name or name.startswith("/") or not is_stand_in(m.frame.scope.source):
        return None
    source = m.script or m.place.source
    hub = Path(os.environ.get("HF_HUB_CACHE") or Path(os.environ.get("HF_HOME") or _HF_HOME.expanduser(), "hub"))
    cached = hub / f"models--{name.replace('/', '--')}"
    revision = (m.project.read_text(cached / "refs" / "main") or "").strip()
    folders = [source.path.parent / name, m.project.top(source) / name]
    for folder in [*folders, cached / "snapshots" / revision] if revision.isalnum() else folders:
        if text := m.project.read_text(folder / "config.json"):
            with suppress(ValueError, RecursionError):
                settings = json.loads(text)
                if isinstance(settings, dict) and isinstance(labels := settings.get("id2label"), dict):
                    settings["num_labels"] = len(labels)
                scalars = settings.items() if isinstance(settings, dict) else ()
                return modelled({key: value for key, value in scalars if not isinstance(value, dict | list)})
    return None


@primitive
def installed_builder(m: Machine, package: str, name: object) -> object:
    """The function of this name in an installed package, and the names of its module; or None."""
    function = m.external(f"{package}.{name}") if type(name) is str and name.isidentifier() else None
    return (function, namespace_of(function.scope.top)) if type(function) is Function else None


def _setting(m: Machine, name: Setting) -> object:
    value = getattr(m.run, name)
    return Opaque() if value is ops.MAYBE_AUTOCAST or (value is None and name != "autocast") else value


# One of torch's global settings. "autocast" is None when off, the element type when on for CUDA, and else unknown.
setting = primitive(_setting)


@primitive
def swap(m: Machine, name: Setting, value: object) -> object:
    """Changes a setting, and gives what it was."""
    before = _setting(m, name)
    if name == "default_device":
        value = ops.device_named(m, value)
    elif value is not None and not isinstance(value, DTypeValue):
        value = ops.MAYBE_AUTOCAST
    setattr(m.run, name, value)
    return before


@primitive
def swap_no_grad(m: Machine, is_on: object) -> bool:
    before, m.run.no_grad = m.run.no_grad, is_on is not False
    return before


# Real work on plain data. The result is unknown unless every argument is known.


@cache
def _compiled(node: FunctionNode) -> Callable[..., object]:
    assert type(node) is ast.FunctionDef
    names: dict[str, Any] = {"really": lambda function: function}
    exec(compile(ast.Module([node], []), "<stand-in>", "exec", __future__.annotations.compiler_flag), names)
    return cast("Callable[..., object]", names[node.name])


@primitive
def really(m: Machine, function: object, kind: Kind = "any") -> object:
    """A stand-in's function, which imports what it needs, or a pure one of Python's by its name, run for real."""
    if not is_stand_in(m.frame.scope.source):
        return Opaque()

    def run(m: Machine, /, *arguments: object, **keywords: object) -> object:
        if type(function) is Function:
            return compute(m, _compiled(function.node), arguments, kind, keywords)
        module, _, name = str(function).rpartition(".")
        return compute(m, getattr(import_module(module), name), arguments, kind, keywords)

    return Native(run)


# Findings.


@primitive
def mismatch(m: Machine, part: Literal["device", "shape", "dtype"], problem: str, *operands: object, fix: str) -> None:
    """Reports a mistake. Each `{}` in `problem` is the name of a tensor, or a number."""

    def rule(values: list[object], _: object) -> object:
        words = [value.label if isinstance(value, TensorValue) else value for value in values]
        raise Mismatch(part, problem.format(*words), *tensors_in(values), fix=fix)

    if not m.frame.is_users:
        ops.apply(m, rule, operands, {})


@primitive
def misbuilt(m: Machine, culprit: object, problem: str, fix: str) -> None:
    """Reports a mistake in sizes where the object was built, which is one place however many use it."""
    source, node = culprit.made if type(culprit) is Instance and culprit.made else m.place

    def rule(*_: object) -> object:
        raise Mismatch("shape", problem, fix=fix)

    m.enter(Frame(Scope({}, None, source), node, is_users=True))
    try:
        ops.apply(m, rule, (), {})
    finally:
        m.leave()


@primitive
def same_device(m: Machine, first: object, second: object, names: tuple[str, str], fix: str) -> None:
    """Reports two tensors that are on different devices, by their `names`."""

    def rule(values: list[object], _: object) -> object:
        try:
            return one_device(tensors_in(values))
        except Mismatch as error:
            places = [" and ".join(sorted({str(x.device) for x in tensors_in([value])})) for value in values]
            message = f"{names[0]} is on {places[0]} but {names[1]} is on {places[1]}"
            raise Mismatch("device", message, fix=fix) from error

    if type(second) is Tensor:
        second.cause = replace(second.cause, advice=fix)
    ops.apply(m, rule, (first, second), {})


@primitive
def read_on_host(m: Machine, who: str, values: object) -> None:
    """Reports a GPU tensor among values that are turned into arrays. A lone scalar may be read as a number."""
    arrays = [x for x in m.items(values) if type(x) is not Tensor or x.value.shape != ()]
    if any(type(x) is Tensor for x in joining.reachable(m, arrays, into_objects=False)):
        ops.apply(m, lambda data, _: require_host(who, data), arrays, {})


@primitive
def summed(m: Machine, combinator: str, terms: object) -> object:
    """The sum that one of typednn's combinators makes."""
    items = m.items(terms)
    if not items or not all(type(term) is Tensor for term in items):
        return m.call(m.external("builtins.sum"), (items,))
    result, operands = ops.apply(
        m, lambda values, _: combinators.summed(combinator, combinator, list(tensors_in(values))), items, {}
    )
    return ops.wrapped(m, result, operands)


# Annotations.


@primitive
def declared(m: Machine, device: object, dtype: object, sizes: object) -> object:
    """A tensor as an annotation has it. None is any device, type or size, and the ellipsis is any axes."""
    items = m.items(sizes)
    shape = tuple(ANY_RUN if size is ... or type(size) is Gap else as_size(size) for size in items)
    element = dtype if isinstance(dtype, DTypeValue) else FLOATING if dtype == "floating" else None
    return from_rule(m, TensorValue(named_device(device), element, shape if shape.count(ANY_RUN) < 2 else ANY_SHAPE))


@primitive
def size_named(m: Machine, name: object, kind: Literal["variable", "name", "any number"]) -> object:
    """A type variable differs from all other sizes, and a name from other names. The third kind may equal any."""
    if type(name) is not str:
        return None
    return named_size(name) if kind == "name" else symbol(name, inferred=kind == "any number")


@primitive
def arguments_of(m: Machine, alias: object) -> object:
    """What stands between the brackets of `tuple[...]`, or None."""
    given = m.members(alias).get(Hidden.CONTENTS)
    return given if given is None or isinstance(given, tuple) else (given,)


# torch's own values.


@primitive
def swap_data(m: Machine, first: object, second: object) -> None:
    for tensor, data in [(first, joining.copied(m, second, {})), (second, joining.copied(m, first, {}))]:
        if type(tensor) is Tensor:
            ops.replace_data(m, tensor, data)


@primitive
def stacked(m: Machine, item: object, size: object, field: object = None) -> object:
    """What torch's default collation makes of so many tensors, arrays or numbers like this one.

    An unknown that stands for this `field` of a loader's batches gives names to the sizes that have none.
    """
    size = to_rule(m, size, lambda x: x.value)
    result = collated(libraries.for_torch("collate", to_rule(m, item, lambda x: x.value)), as_size(size))
    if type(result) is TensorValue:
        if type(field) is Opaque:
            result = replace(result, shape=naming.with_names(m, result.shape, field))
        return from_rule(m, result, item.cause if type(item) is Tensor and item.value.device != CPU else None)
    if type(item) is Opaque and item.kind == "any":
        batch = Opaque(on_cpu=not item.on_gpu, on_gpu=item.on_gpu and "if a tensor", made=m.place)
        m.set_member(batch, Hidden.COLLATED, "field" if type(field) is Opaque and field.parent else "batch")
        return batch
    return Opaque(made=m.place)


@primitive
def with_named_sizes(m: Machine, batch: object, field: object) -> object:
    """A tensor of a loader's batches, with names as in `stacked`."""
    if type(batch) is not Tensor or type(field) is not Opaque or batch.is_parameter:
        return batch
    shape = naming.with_names(m, batch.value.shape, field)
    return batch if shape == batch.value.shape else replace(batch, value=replace(batch.value, shape=shape), born=now())


@primitive
def with_spare_axis(m: Machine, column: object) -> object:
    """The column has its last axis without the program having asked for it."""
    return replace(column, has_spare_axis=True, born=now()) if type(column) is Tensor else column


@primitive
def rebuilt(m: Machine, record: object, items: object) -> object:
    """A named tuple of the same class with these items, or else the list of them."""
    return joining.like(record, m.items(items)) if isinstance(record, Record) else items


@primitive
def as_class(m: Machine, name: str, constructor: object) -> object:
    """One of the classes whose objects are the interpreter's own values, as `isinstance` knows it."""
    return Native(lambda m, /, *given, **keywords: m.call(constructor, given, keywords), True, name)


def _marked(m: Machine, data: object, is_parameter: bool) -> Tensor:
    tensor = data if type(data) is Tensor else from_rule(m, TensorValue())
    assert type(tensor) is Tensor
    return replace(tensor, is_parameter=is_parameter, born=now())


@primitive
def as_buffer(m: Machine, data: object) -> object:
    """A tensor that is registered when it is assigned to a module."""
    m.set_member(buffer := _marked(m, data, False), Hidden.IS_BUFFER, True)
    return buffer


@primitive
def rename_weight(m: Machine, module: object, name: object, saved_as: object) -> None:
    """The module's `state_dict` has this weight under another name, or with None under its own again."""
    if type(module) is Instance:
        renamed = Map([*modules.table(module, Hidden.RENAMED).items(), (name, saved_as)])
        m.write(module.attributes, Hidden.RENAMED, renamed)


add_global_hook = primitive(modules.add_global_hook)
pin = primitive(lambda m, module: m.write(module.attributes, Hidden.PINNED, True))
as_parameter = primitive(partial(_marked, is_parameter=True))
as_sizes = primitive(lambda m, sizes: Sizes(m.items(sizes)))
module_class = primitive(lambda m: modules.module_class(state.METHODS))


# Python's own machinery, for the stand-ins of its library.


@primitive
def with_present_callees(m: Machine, value: object) -> object:
    """A function that goes on calling those which its file has by these names now, whatever is defined later."""
    if type(value) is not Function:
        return value
    names = value.scope.names
    used = [node.id for node in walk(value.node) if type(node) is ast.Name and type(names.get(node.id)) is Function]
    return replace(value, scope=Scope({name: names[name] for name in used}, value.scope, value.scope.source))


@primitive
def shallow_copy(m: Machine, value: object) -> object:
    if type(value) is Instance:
        copy = Instance(value.cls, Map(value.attributes.items()), value.made)
        if (contents := containers.contents(value)) is not value:
            copy.attributes[Hidden.CONTENTS] = m.call_method(contents, "copy")
        return copy
    if type(value) is Tensor:
        return replace(value, born=now())
    if type(value) is Opaque:
        return stored.copy_of(m, value)
    return m.call_method(value, "copy") if isinstance(value, Seq | Map) else value


@primitive
def deep_copy(m: Machine, value: object, by_itself: object = None) -> object:
    """`by_itself` is called with each object whose class has a say in how it is copied."""
    memo: dict[int, object] = {}
    parts = list(joining.reachable(m, (value,)))
    for part in parts if by_itself else ():
        if type(part) is Instance and any(type(part.cls.find(name)) is Function for name in _COPYING):
            memo[id(part)] = m.call(by_itself, (part,))
    if by_itself and not memo and not any(type(part) is Opaque and part.aliases for part in parts):
        slips.check_copy(m, parts)
    for part in parts:
        for child in modules.children(part) if is_module(part) else (part,):
            if type(child) is Opaque and (child is not part or Hidden.PLACE in m.members(child)):
                memo[id(child)] = unknown_modules.copy_of(m, child)
    if type(value) is Opaque and id(value) not in memo:
        return stored.copy_of(m, value)
    return joining.copied(m, value, memo)


@primitive
def first_annotation(m: Machine, function: object, skipped: int) -> object:
    """The value of the annotation of a function's parameter, after so many."""
    if type(function) is not Function:
        return Opaque()
    parameters = (function.node.args.posonlyargs + function.node.args.args)[skipped:]
    hint = parameters[0].annotation if parameters else None
    return m.evaluate_in(function.scope, hint) if hint else Opaque()


default_dict = primitive(lambda m, factory, other: Map(containers.entries_of(m, other).items(), factory))
descriptor = primitive(lambda m, kind, function: Descriptor(kind, function))
product = primitive(methods.product)
make_dataclass = primitive(dataclasses.make_dataclass)
make_field = primitive(dataclasses.field)
fields_of = primitive(dataclasses.fields_of)
named_tuple = primitive(dataclasses.named_tuple)

"""What a library's dotted name means: a model, a rule, something carried out here, or nothing known."""

from __future__ import annotations

import builtins
import math
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Final

from typednn._check.libraries.primitives import PRIMITIVES
from typednn._check.libraries.stand_ins import MODELS
from typednn._check.machine import Machine
from typednn._check.project import imports
from typednn._check.project.sources import Source, parse
from typednn._check.python import classes, containers, methods
from typednn._check.python.assignment import held
from typednn._check.python.attributes import store
from typednn._check.python.builtin_functions import BUILTINS
from typednn._check.python.constants import compute
from typednn._check.python.escapes import hand_over
from typednn._check.tensors import ops
from typednn._check.tensors.layers import layer_class
from typednn._check.tensors.modules import module_class
from typednn._check.tensors.translation import from_rule
from typednn._check.values.joining import copied
from typednn._check.values.objects import (
    MISSING,
    Descriptor,
    External,
    Imported,
    Instance,
    Keywords,
    Map,
    Native,
    Opaque,
    Seq,
    Sizes,
    Tensor,
    now,
)
from typednn._rules import libraries, table
from typednn._rules.layers import find_layer
from typednn._rules.sizes import UNKNOWN
from typednn._rules.values import DTYPES, TensorValue

_MODELS_PACKAGE: Final = "typednn._check.libraries.stand_ins"
# These libraries change neither the device nor the contents of what they are handed.
_HARMLESS: Final = sys.stdlib_module_names | {
    *("torch", "torchvision", "numpy", "einops", "tqdm", "typednn", "matplotlib", "wandb", "tensorboardX", "PIL"),
    *("cv2", "scipy", "sklearn", "pandas", "loguru", "rich", "packaging", "typing_extensions", "safetensors"),
}
_HARMFUL: Final = re.compile(
    r"torch\.(distributed\.(fsdp|tensor|pipelining|rpc|_)|ao\.|quantization|fx|nn\.utils\.(prune|parametrize))|random\.shuffle"
    r"|builtins\.(exec|eval)|heapq|bisect|threading|multiprocessing|concurrent|typednn\.(load|apply_weights)"
)
# What these give comes from outside the program.
_INPUTS: Final = re.compile(r"builtins\.(input|open)|(json|yaml|tomllib|toml|configparser|omegaconf)\.")
_SYNONYMS: Final = {
    "torch.nn.modules.Module": "torch.nn.Module",
    "torch.nn.modules.module.Module": "torch.nn.Module",
    "torch.jit.ScriptModule": "torch.nn.Module",
    "torch.nn.parameter.Parameter": "torch.nn.Parameter",
    "collections.OrderedDict": "builtins.dict",
    "typing.OrderedDict": "builtins.dict",
}


def _parameter(m: Machine, data: object = None, requires_grad: object = True) -> object:
    tensor = data if type(data) is Tensor else from_rule(m, TensorValue())
    assert type(tensor) is Tensor
    return replace(tensor, is_parameter=True, born=now())


def _shallow_copy(m: Machine, value: object) -> object:
    if type(value) is Instance:
        return Instance(value.cls, Map(value.attributes.items()), value.made)
    return m.call_method(value, "copy") if isinstance(value, Seq | Map) else value


def _replaced(m: Machine, instance: object, /, **changes: object) -> object:
    copy = _shallow_copy(m, instance)
    if type(copy) is not Instance:
        return Opaque()
    methods.update(m, copy.attributes, **changes)
    return copy


def _math(function: Callable[..., object], m: Machine, /, *arguments: object) -> object:
    return compute(m, function, arguments, "int" if function in (math.ceil, math.floor, math.gcd) else "float")


def _repeated(count: int, m: Machine, value: object) -> object:
    return (value,) * count if type(value) is int else value if isinstance(value, tuple) else Opaque()


_CARRIED_OUT: Final[dict[str, Callable[..., object]]] = {
    "abc.abstractmethod": lambda m, function: function,
    "builtins.object.__setattr__": store,
    "collections.defaultdict": lambda m, factory=None, other=(): Map(containers.entries_of(m, other).items(), factory),
    "collections.namedtuple": classes.named_tuple,
    "contextlib.contextmanager": lambda m, function: Descriptor("contextmanager", function),
    "copy.copy": _shallow_copy,
    "copy.deepcopy": lambda m, value, memo=None: copied(m, value, {}),
    "dataclasses.asdict": lambda m, value: Map(value.attributes.items()) if type(value) is Instance else Opaque(),
    "dataclasses.dataclass": classes.make_dataclass,
    "dataclasses.field": classes.field,
    "dataclasses.fields": classes.fields_of,
    "dataclasses.replace": _replaced,
    "functools.cached_property": lambda m, function: Descriptor("cached_property", function),
    "math.prod": methods.product,
    **{
        f"math.{name}": partial(_math, getattr(math, name))
        for name in ("ceil", "floor", "sqrt", "log", "log2", "log10", "exp", "gcd", "pow", "sin", "cos")
    },
    "operator.getitem": containers.get_item,
    "torch.autograd.Variable": lambda m, data, *_, **__: data,
    "torch.is_tensor": lambda m, value: m.call(BUILTINS["isinstance"], (value, External("torch.Tensor"))),
    "torch.nn.Parameter": _parameter,
    "torch.Size": lambda m, sizes: Sizes(m.items(sizes)),
    **{
        f"torch.nn.modules.utils.{name}": partial(_repeated, count)
        for count, name in enumerate(("_single", "_pair", "_triple"), 1)
    },
}


def resolve(m: Machine, name: str) -> object:
    if name not in m.externals:
        m.externals[name] = External(name)
        m.externals[name] = m.external(_SYNONYMS[name]) if name in _SYNONYMS else _meaning(m, name)
    return m.externals[name]


def _meaning(m: Machine, name: str) -> object:
    home, _, short = name.rpartition(".")
    if name in _CARRIED_OUT:
        return Native(_CARRIED_OUT[name], class_name=name if short[0].isupper() else "")
    if home == "builtins":
        return BUILTINS.get(short, External(name) if hasattr(builtins, short) else MISSING)
    if home == "math" and type(constant := getattr(math, short, None)) is float:
        return constant
    if home == f"{_MODELS_PACKAGE}._interpreter":
        return PRIMITIVES[short]
    if home == _MODELS_PACKAGE and short != "_interpreter":
        return Imported(_model(m, short))
    if name == "torch.nn.Module":
        return module_class()
    if home == "torch" and short in DTYPES:
        return DTYPES[short]
    if layer := find_layer(name):
        return m.externals.setdefault((layer, name.startswith("torch")), layer_class(m, name, layer))
    if home in MODELS and table.rule_name(name) not in table.all_ops():
        if (modelled := held(imports.loaded(m, _model(m, MODELS[home])), short)) is not MISSING:
            return modelled
    if (value := libraries.constant(name)) != UNKNOWN:
        return value
    return External(name)


def _model(m: Machine, file: str) -> Source:
    path = Path(__file__).with_name("stand_ins") / f"{file}.py"
    source = next((source for source in m.models if source.path == path), None)
    if source is None:
        text = path.read_text(encoding="utf-8")
        m.models.add(source := Source(path, text, parse(text)))
    return source


def call_external(m: Machine, callee: External, arguments: Sequence[object], keywords: Keywords) -> object:
    """`MISSING` if nothing is known of the function."""
    name = callee.name
    if name.startswith("torch.Tensor.") and arguments:
        return ops.call_op(m, name.removeprefix("torch."), arguments, keywords)
    # One that is given a module may only wrap it.
    if libraries.builds_module(name) and not any(type(x) is Instance for x in (*arguments, *keywords.values())):
        return m.call(held(imports.loaded(m, _model(m, "pretrained")), "Pretrained"), arguments, keywords)
    if name.startswith("torch.distributed."):
        keywords = {**keywords, "backend": m.run.backend}
    if libraries.knows(name):
        rule = partial(libraries.call, name, default_device=m.run.default_device)
        return ops.call_library(m, rule, arguments, keywords)
    rule_name = table.rule_name(name) or name
    if rule_name in table.all_ops() or (table.rule_name(name) and any(type(x) is Tensor for x in arguments)):
        return ops.call_op(m, rule_name, arguments, keywords)
    if name.partition(".")[0] not in _HARMLESS or _HARMFUL.match(name):
        return MISSING
    hand_over(m, (*arguments, *keywords.values()))
    source = m.lasting(callee, Opaque(free=bool(_INPUTS.match(name)), harmless=True))
    result = source.derive("any", "call", *arguments, *keywords.values())
    result.free = source.free
    return result

"""Follows a value through any module or tree of combinators, without going back through mypy."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from functools import reduce
from typing import Final, NamedTuple, TypeVar

from mypy import types
from mypy.nodes import ARG_POS, ARG_STAR2, TypeInfo
from mypy.subtypes import is_subtype
from mypy.types import (
    CallableType,
    Instance,
    NoneType,
    ProperType,
    TupleType,
    Type,
    UnionType,
    get_proper_type,
)

from typednn._rules.checks import layer_device, tensors_in
from typednn._rules.combinators import repeated, require_kind, summed
from typednn._rules.layers import TYPED
from typednn._rules.shapes import meet
from typednn._rules.sizes import limits_reached
from typednn._rules.values import ANY_SHAPE, Mismatch, Shape, TensorValue, named
from typednn.mypy import _internals as internals
from typednn.mypy._features import layers, placement, stock
from typednn.mypy._flow.sizes import note_equalities
from typednn.mypy._site import Call, Site
from typednn.mypy._state import build
from typednn.mypy._types import names, notes, read, transform, write
from typednn.mypy._types.names import ANY, is_a
from typednn.mypy._types.transform import HOLDING, LISTING, as_bound, as_layer, nested, on_device, with_dtype
from typednn.mypy._types.unify import Given, Unifier, freshened, module_device, plain_formal, solvable
from typednn.mypy._types.widening import merged, shared

T = TypeVar("T")

# Past these a combinator's parts, or its result, are unknown. They keep checking time and the stack bounded.
MAX_DEPTH: Final = 100
MAX_LAYERS: Final = 10_000
# The combinators that only hold layers, and cannot be called.
COLLECTIONS: Final = ("ModuleList", "ModuleDict")
STOCK_SEQUENTIAL: Final = "torch.nn.modules.container.Sequential"
WRAPPERS: Final = (
    "torch.nn.parallel.distributed.DistributedDataParallel",
    "torch.nn.parallel.data_parallel.DataParallel",
)


def is_combinator(layer: TypeInfo) -> bool:
    return layer.name in (*LISTING, *HOLDING, *COLLECTIONS)


class Part(NamedTuple):
    """A module inside the one that `source` names, at the dotted `path`."""

    type: Type
    source: str
    path: str = ""

    def child(self, typ: Type, name: object) -> Part:
        return Part(as_layer(typ), self.source, f"{self.path}.{name}".lstrip("."))

    @property
    def title(self) -> str:
        proper = get_proper_type(self.type)
        name = f'"{proper.type.name}"' if isinstance(proper, Instance) else "the layer"
        return f"{name} (layer {self.path})" if self.path else name

    @property
    def given(self) -> Given:
        return Given(self.type, self.source, self.title)

    def output(self, typ: Type) -> Given:
        return Given(typ, "it", f"the output of layer {self.path}")


def listed(parts: Type) -> list[Type] | None:
    """The parts of a `Sequential` or its kin. One of them may stand for any number."""
    if names.class_name(parts) == "builtins.tuple":
        return [types.UnpackType(parts)]
    return proper.items if isinstance(proper := get_proper_type(parts), TupleType) else None


def single(part: Type) -> Type:
    """One of those that a part stands for."""
    return read.instance_of(part.type).args[0] if isinstance(part, types.UnpackType) else part


def is_too_large(parts: list[Type]) -> bool:
    level, layers = parts, 0
    for _ in range(MAX_DEPTH + 1):
        outermost = (item for typ in level for item in nested(typ, lambda item: not is_a(item, names.TORCH_MODULE)))
        modules = [item for item in outermost if is_a(item, names.TORCH_MODULE)]
        layers += len(modules)
        if not modules or layers > MAX_LAYERS:
            break
        level = [argument for module in modules for argument in module.args]
    if modules:
        limits_reached.append(f"a model has more than {MAX_LAYERS:,} layers, or is nested more than {MAX_DEPTH} deep")
    return bool(modules)


def forward_of(site: Site, module: Type) -> ProperType:
    checker, proper = site.checker, get_proper_type(module)
    if isinstance(proper, Instance):
        internals.depend_on(checker, proper.type.fullname, "forward")
    # Between two functions, the daemon may have changed the class.
    found, key = site.index.cache[forward_of], (internals.function_run(checker), proper)
    if not isinstance(forward := found.get(key), CallableType):
        forward = found[key] = get_proper_type(internals.member_type(checker, module, "forward", site.node))
    return forward


class Flow:
    def __init__(self, site: Site, others: Sequence[Given] = ()) -> None:
        """`others` are further arguments, which a wrapper passes on to its model."""
        self.site, self.others = site, others
        self.keywords: Mapping[str, Given] = {}
        self.layers_run = 0
        # Whether a `forward` of the user's was read, which may change while the daemon runs.
        self.saw_own_code = False

    def call(self, callee: Given, arguments: Sequence[Given], keywords: Mapping[str, Given]) -> Type:
        """The result of calling a module or a function."""
        flow, target = Flow(self.site, arguments[1:]), as_bound(callee.type)
        flow.keywords = keywords
        if (signature := transform.call_signature(target)) is not None:
            return flow._solved(callee._replace(title=callee.label), signature, arguments)
        return flow.run(Part(target, callee.source), arguments[0]) if arguments else ANY

    def wanted_input(self, callee: Given) -> Type:
        shape = self.wanted_shape(Part(as_bound(callee.type), callee.source))
        return write.tensor_type(TensorValue(module_device(callee.type), shape=shape))

    def run(self, part: Part, x: Given) -> Type:
        """The result of `part(x)`. Raises `Mismatch` where the value does not fit."""
        self.layers_run += 1
        if self.layers_run > MAX_LAYERS:
            limits_reached.append(f"a call goes through more than {MAX_LAYERS:,} layers")
            return ANY
        module = get_proper_type(merged(part.type))
        if is_a(module, names.PINNED):
            return self.run(part._replace(type=module.args[0]), x)
        if isinstance(module, UnionType):
            return reduce(shared, (self._quietly(part._replace(type=item), x) for item in module.items))
        if not is_a(module, names.TORCH_MODULE):
            return ANY
        part, layer = part._replace(type=module), names.library_layer(module.type, "forward")
        if layer is None:
            return self._stock(module, part, x)
        if layer.name in COLLECTIONS:
            return ANY
        if not is_combinator(layer):
            value = read.value_of(x.type)
            if layer.name == "Identity" and not isinstance(value, TensorValue):
                return x.type
            if layer.name not in TYPED or not TYPED[layer.name].takes_packed:
                require_kind(part.title, x.label, value, "a tensor")
            return self._layer(part, x)
        return self._remembered((module, x.type), lambda: self._combinator(layer, module, part, x))

    def _stock(self, module: Instance, part: Part, x: Given) -> Type:
        parts = listed(notes.of(module).get(notes.PARTS, ANY))
        if module.type.fullname == STOCK_SEQUENTIAL:
            return ANY if parts is None else self._sequence(part, parts, x)
        if module.type.fullname in WRAPPERS:
            # A wrapper may move its inputs to the model, and gather the outputs elsewhere.
            self.others = [other._replace(type=on_device(other.type, ANY)) for other in self.others]
            return self.run(part._replace(type=parts[0]), x._replace(type=on_device(x.type, ANY))) if parts else ANY
        if stock.description(module.type):
            return self._layer(part, x)
        self.require_precision(part, x)
        return self._solved(part.given, self._forward_of(module), [x, *self.others])

    def _layer(self, part: Part, x: Given) -> Type:
        keywords = {name: _value(given) for name, given in self.keywords.items()}
        return layers.apply(part.given, list(map(_value, [x, *self.others])), keywords) or ANY

    def require_precision(self, part: Part, x: Given, is_as_built: bool = False) -> None:
        """A `Float` in the signature of `forward` is any floating type, but the first layer takes only its own."""
        tensor, converted = read.tensor_of(x.type), transform.converted_to(part.type)
        if not (tensor and tensor.dtype and tensor.dtype.kind == "float" and (converted or is_as_built)):
            return
        for name, member in placement.first_layers(part.type):
            layer = part.child(with_dtype(member, read.dtype_of(converted)) if converted else member, name)
            x = x._replace(type=write.tensor_type(TensorValue(dtype=tensor.dtype)))
            if is_a(own := get_proper_type(layer.type), names.MODULE) and not names.library_layer(own.type, "forward"):
                self.require_precision(layer, x, is_as_built)
            else:
                Flow(self.site).run(layer, x)

    def _remembered(self, key: object, compute: Callable[[], T]) -> T:
        """Each constructor runs its parts, so without this the work would grow with the square of the nesting."""
        results, before = self.site.index.cache[Flow], self.layers_run
        if build().guarded:
            return compute()
        if key in results:
            result: T = results[key][0]
            self.layers_run += results[key][1]
            return result
        result = compute()
        if not self.saw_own_code and not limits_reached:
            results[key] = result, self.layers_run - before
        return result

    def _combinator(self, layer: TypeInfo, module: Instance, part: Part, x: Given) -> Type:
        args = read.as_base(module, layer.fullname).args
        if layer.name in HOLDING:
            return self._held(layer.name, part, args, x)
        parts = listed(args[1])
        if parts is None:
            return ANY
        if layer.name == "Sequential":
            return self._sequence(part, parts, x)
        if read.fixed_items(args[1]) is None:
            return ANY
        children = [part.child(item, position) for position, item in enumerate(parts)]
        if layer.name == "SplitInto":
            return write.tuple_type([self.run(child, x) for child in children])
        return self._add_into(part, children, x)

    def wanted_shape(self, part: Part) -> Shape:
        """The shape that any tensor given to `part` must have."""
        module = get_proper_type(part.type)
        if not is_a(module, names.TORCH_MODULE):
            return ANY_SHAPE
        layer = names.library_layer(module.type, "forward")
        if stock.description(module.type) or (layer and not is_combinator(layer)):
            return layers.described(part.given).wanted_shape
        if module.type.fullname == STOCK_SEQUENTIAL:
            return self._wanted_by_parts("Sequential", (ANY, notes.of(module).get(notes.PARTS, ANY)), part)
        if layer is None:
            forward = self._forward_of(module)
            if not isinstance(forward, CallableType) or not forward.arg_types:
                return ANY_SHAPE
            tensor = read.tensor_of(Unifier("", solvable(forward)).substitute(forward.arg_types[0]))
            return tensor.shape if tensor else ANY_SHAPE
        args = read.as_base(module, layer.fullname).args
        return self._remembered(module, lambda: self._wanted_by_parts(layer.name, args, part))

    def _wanted_by_parts(self, kind: str, args: tuple[Type, ...], part: Part) -> Shape:
        listing = listed(args[1]) if kind in ("Sequential", "SplitInto") else None
        inner = listing or [args[position] for position in HOLDING.get(kind, ())]
        if kind == "Sequential":
            inner = [item for item in inner if not layers.keeps_shape(item)][:1]
        shapes = [self.wanted_shape(part.child(item, "")) for item in inner]
        return reduce(lambda a, b: meet(a, b) or a, shapes, ANY_SHAPE)

    def _forward_of(self, module: Type) -> ProperType:
        self.saw_own_code = True
        return forward_of(self.site, module)

    def _quietly(self, part: Part, x: Given) -> Type:
        try:
            return self.run(part, x)
        except Mismatch:
            return ANY

    def require_device(self, part: Part, x: Given) -> None:
        """Checks that a combinator's input is on its device, unless its first layer is one that could move it."""
        first = next((item for item in nested(part.type) if _is_leaf_module(item)), None)
        if isinstance(first, Instance) and names.library_layer(first.type, "forward") is None:
            return
        itself = TensorValue(module_device(part.type), source=part.source, title=part.title)
        layer_device(itself, tensors_in([_value(x)]))

    def _solved(self, callee: Given, signature: ProperType, arguments: Sequence[Given]) -> Type:
        if not isinstance(signature, CallableType) or signature.is_ellipsis_args:
            return ANY
        count = len(arguments) + len(self.keywords)
        if signature.min_args > count or len(arguments) > signature.max_possible_positional_args():
            problem = f"{callee.label} takes {signature.min_args} arguments but "
            if count == 1 and "(layer " in callee.title:
                raise Mismatch("shape", f"{problem}a combinator passes one", fix="call it from a forward of your own")
            raise Mismatch("shape", f"{problem}is given {count}", fix="change one to match the other")
        plan = freshened(signature, solvable(signature))
        by_name = dict(zip(plan.signature.arg_names, plan.signature.arg_types, strict=True))
        formals = zip(plan.signature.arg_types, signature.arg_kinds, strict=True)
        positional = [typ for typ, kind in formals if kind.is_positional(star=True)]
        pairs = list(zip(positional, arguments, strict=False))
        pairs += [(by_name.get(name, ANY), x) for name, x in self.keywords.items()]
        for formal, x in pairs:
            plain = get_proper_type(plain_formal(formal, plan.variables))
            if read.tensor_of(plain) or isinstance(plain, TupleType):
                kind = "a tensor" if read.tensor_of(plain) else "a tuple"
                require_kind(callee.label, x.label, read.value_of(x.type), kind)
            elif read.tensor_of(x.type) and isinstance(plain, Instance) and not is_subtype(x.type, plain):
                raise Mismatch("shape", f'{callee.label} wants a "{plain.type.name}" but {x.label} is a tensor')
        unifier = Unifier(callee.label, plan.variables, callee, self)
        unifier.match(pairs)
        return unifier.substitute(plan.signature.ret_type)

    def _sequence(self, part: Part, items: list[Type], x: Given) -> Type:
        offset = 0
        for position, item in enumerate(items):
            if isinstance(item, types.UnpackType):
                child, offset = part.child(single(item), "i"), len(items)  # The rest are counted from the end.
                result = self._repeated(child, None, x)
            else:
                result = self.run(child := part.child(item, position - offset), x)
            # A layer that changes nothing leaves the blame with whatever came before it.
            x = x if result == x.type and layers.keeps_shape(item) else child.output(result)
        return x.type

    def _repeated(self, child: Part, count: object, x: Given) -> Type:
        def layer(position: int) -> Part:
            path = f"{child.path.rpartition('.')[0]}.{position}".lstrip(".")
            return child if count is None else child._replace(path=path)

        def run(position: int, typ: Type) -> Type:
            return self.run(layer(position), layer(position - 1).output(typ) if position else x)

        result = repeated(run, count, x.type, shared)
        return ANY if result is None or isinstance(get_proper_type(result), UnionType) else result

    def _held(self, kind: str, part: Part, args: tuple[Type, ...], x: Given) -> Type:
        if kind == "Repeated":
            return self._repeated(part.child(args[1], 0), read.size_of(args[2]), x)
        branch = part.child(args[1], "f")
        skip = part.child(args[2], "r") if kind == "GeneralizedResidual" else None
        terms = [skip.output(self.run(skip, x)) if skip else x, branch.output(self.run(branch, x))]
        return _sum(part, kind, terms)

    def _add_into(self, part: Part, children: list[Part], x: Given) -> Type:
        inputs = get_proper_type(x.type)
        require_kind(part.title, x.label, read.value_of(inputs), len(children))
        items, terms = read.fixed_items(inputs), []
        for position, child in enumerate(children):
            typ = items[position] if items else ANY
            given = Given(typ, f"{x.source}[{position}]", x.title and f"item {position} of {x.title}")
            terms.append(child.output(self.run(child, given)))
        return _sum(part, "AddInto", terms)


def applied(call: Call, callee: Given, given: list[Given] | None, options: Container[str | None] = ()) -> Type:
    """The result of calling `callee` with these arguments, and with the call's keywords but for `options`."""
    if given is None or any(argument.kind == ARG_STAR2 for argument in call.arguments):
        return ANY
    keywords = {a.name: a.given for a in call.arguments if a.name and a.name not in options}
    return call.attempt(lambda: Flow(call).call(callee, given, keywords)) or ANY


def of_either(call: Call) -> Type | None:
    """The result of a module that is one of several: what they share, or what the one that is being tried gives."""
    if not call.is_one_of_several and call.receiver_expression not in build().assumed:
        return None
    kinds = [kind for kind in read.union_items(call.type_of(call.receiver_expression)) if type(kind) is not NoneType]
    return applied(call, call.receiver._replace(type=UnionType.make_union(kinds)), call.positional())


def note_wanted_sizes(call: Call) -> None:
    """Records which run-time sizes the input of a module must have for the call to work."""
    first = call.arguments[0] if call.arguments and not (build().assumed or call.is_one_of_several) else None
    x = read.tensor_of(first.type) if first is not None and first.kind == ARG_POS else None
    if x is not None and x.shape != ANY_SHAPE and _has_run_time_size(call.receiver.type):
        note_equalities(call.checker, call.node, Flow(call).wanted_shape(Part(call.receiver.type, "")), x.shape)


def _value(given: Given) -> object:
    return named(read.value_of(given.type), given.source, given.title)


def _has_run_time_size(typ: Type) -> bool:
    noted = (note for part in nested(typ) for note in notes.of(part).values())
    return names.RUN_TIME_SIZE in map(names.class_name, nested(typ)) or any(map(_has_run_time_size, noted))


def _is_leaf_module(typ: Type) -> bool:
    """Whether this is a module that is not a combinator, and that has a device or a `forward` of its own."""
    if not is_a(typ, names.MODULE):
        return False
    layer = names.library_layer(typ.type, "forward")
    return layer is None or (not is_combinator(layer) and bool(transform.device_positions(layer)))


def _sum(part: Part, kind: str, terms: list[Given]) -> Type:
    tensors = [t.named(term.source, term.title) for term in terms if (t := read.tensor_of(term.type))]
    return write.tensor_type(summed(part.title, kind, tensors)) if tensors else ANY

"""Matching what a signature wants against what it is given, and solving its devices, sizes and element types."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Final, NamedTuple, Protocol, TypeGuard

from mypy import types
from mypy.erasetype import erase_typevars
from mypy.expandtype import expand_type
from mypy.maptype import map_instance_to_supertype
from mypy.subtypes import is_subtype
from mypy.typeops import tuple_fallback
from mypy.types import (
    CallableType,
    Instance,
    ProperType,
    TupleType,
    Type,
    TypeVarId,
    TypeVarLikeType,
    TypeVarType,
    UnionType,
    UnpackType,
    get_proper_type,
)

from typednn._rules import values
from typednn._rules.checks import require_dtype, require_shape
from typednn._rules.fixes import Fix, Move, Replace, move_layer
from typednn._rules.shapes import align, meet, split_at_run, stretch_under_run
from typednn._rules.sizes import Formula, Size, Symbol, Unknown, differ, is_inferred, lone_symbol, names_in, symbols_in
from typednn._rules.values import ANY_SHAPE, CPU, DeviceValue, Mismatch, TensorValue, fixed, parse_device, show
from typednn.mypy._types import names, read, write
from typednn.mypy._types.names import ANY, instance, is_a
from typednn.mypy._types.transform import as_bound, call_signature, mentions_ours, moving_parts, normalize
from typednn.mypy._types.widening import has_device, is_detail, loosen, merged

# These name a device, and are not on it.
_NAMING: Final = (names.TO_DEVICE, names.DEVICE_OF, names.DEVICE_NAME)
_EITHER: Final = "change one to match the other"


class Given(NamedTuple):
    """A value's type, with the code that gave it. `title` is what to call it when that code will not do."""

    type: Type
    source: str
    title: str = ""
    # Whether it is one of several in a container, which need not agree in what nothing else fixes.
    is_item: bool = False

    @property
    def label(self) -> str:
        return self.title or f'"{self.source}"'


class Caller(Protocol):
    """What can follow values through a module or a function."""

    def call(self, callee: Given, arguments: Sequence[Given], keywords: Mapping[str, Given]) -> Type: ...
    def wanted_input(self, callee: Given) -> Type: ...


class _Pair(NamedTuple):
    """One tensor, device, size or type variable that is wanted, and what stands in its place."""

    want: ProperType
    got: ProperType
    given: Given
    # The module or other generic class whose type argument this is.
    owner: Instance | None = None


class Unifier:
    """Solves `variables` from the values given, and raises `Mismatch` where they disagree.

    `who` is the function or module that wants them, and `module` the module whose method it is. A fix may name the
    device of anything in `scope`. With a `caller`, what is given for a callable is tried on the arguments it will get.
    """

    def __init__(
        self,
        who: str,
        variables: Sequence[TypeVarLikeType] = (),
        module: Given | None = None,
        caller: Caller | None = None,
        scope: Sequence[Given] = (),
    ) -> None:
        self.who, self.module, self.caller, self.scope = who, module, caller, scope
        self.variables = {variable.id: variable for variable in variables}
        run = instance("builtins.tuple")
        self._unknown = {v.id: run if isinstance(v, types.TypeVarTupleType) else ANY for v in variables}
        self.solved: dict[types.TypeVarId, Type] = {}
        self.solved_by: dict[types.TypeVarId, _Pair] = {}
        # Any number fits a named size, but only one at a time.
        self.numbers: dict[Symbol, tuple[int, Given]] = {}

    def match(self, wanted: Sequence[tuple[Type, Given]]) -> None:
        pairs = [pair for want, given in wanted for pair in self._pairs(want, given.type, given)]
        # A module sets the device before its inputs do, so that the fix is to move the input.
        for pair in sorted(pairs, key=lambda p: (p.given.is_item or is_a(p.want, names.MOVED), p.owner is None)):
            self._solve(pair)
        for pair in pairs:
            self._check(pair)
            if self.caller is not None and (signature := call_signature(pair.want)) is not None:
                self._check_callable(self.caller, signature, pair)

    def substitute(self, typ: Type) -> Type:
        """The type with each variable replaced by its solution, or by Any if nothing gave it one."""
        return normalize(self._expanded(typ))

    def _expanded(self, typ: Type) -> Type:
        return expand_type(typ, self._unknown | self.solved) if self.variables else typ

    def _pairs(self, wanted: Type, found: Type, given: Given, owner: Instance | None = None) -> Iterator[_Pair]:
        if isinstance(wanted, types.TypeAliasType) and wanted.is_recursive:
            return
        want, got = get_proper_type(wanted), get_proper_type(found)
        if types.AnyType in map(type, read.union_items(got)):
            return
        if isinstance(want, UnionType):
            yield from self._union_pairs(want, got, given, owner)
        elif self._is_leaf(want, owner) or _is_promise(want, got):
            yield _Pair(want, got, given, owner)
        elif isinstance(got, UnionType):
            if not isinstance(one := get_proper_type(merged(got)), UnionType):
                yield from self._pairs(want, one, given, owner)
        elif isinstance(got, TypeVarType) or is_a(got, names.MOVED):
            yield from self._pairs(want, as_bound(got), given, owner)
        elif isinstance(want, TupleType) and isinstance(got, TupleType):
            if len(want.items) == len(got.items) and read.fixed_items(want) and read.fixed_items(got):
                for position, (a, b) in enumerate(zip(want.items, got.items, strict=True)):
                    yield from self._pairs(a, b, given if owner else _part(given, f"[{position}]"), owner)
        elif isinstance(want, types.TypedDictType) and isinstance(got, types.TypedDictType):
            for key, a, b in want.zip(got):
                yield from self._pairs(a, b, _part(given, f"[{key!r}]"), owner)
        elif isinstance(want, types.TypeType) and isinstance(got, (types.TypeType, types.FunctionLike)):
            made = got.item if isinstance(got, types.TypeType) else erase_typevars(got.items[0].ret_type)
            yield from self._pairs(want.item, made, given)
        elif isinstance(want, Instance):
            yield from self._class_pairs(want, got, given, owner)

    def _is_leaf(self, want: ProperType, owner: Instance | None) -> bool:
        if isinstance(want, TypeVarType) and want.id in self.variables:
            return True
        name = names.class_name(want)
        typed = name in names.PLAIN or name in names.ARITHMETIC or read.is_device(want)
        return typed or (owner is not None and not isinstance(want, TupleType) and is_detail(want))

    def _union_pairs(self, want: UnionType, got: ProperType, given: Given, owner: Instance | None) -> Iterator[_Pair]:
        options = read.union_items(merged(want))
        for option in options:
            loose = ANY if isinstance(option, TypeVarType) and not read.is_device(option) else loosen(option)
            rivals = [other for other in options if other is not option and not isinstance(other, types.NoneType)]
            # `D | str` takes a string as the device D, but of two devices or sizes neither is certain.
            if any(is_detail(other) and is_detail(option) for other in rivals):
                continue
            items = [item for item in read.union_items(got) if type(item) is not types.NoneType]
            items = [item for item in items if is_subtype(item, loose)]
            if not read.is_device(option):
                items = [item for item in items if not any(is_subtype(item, loosen(other)) for other in rivals)]
            # An optional device that is left out is the default one, whichever that is.
            if items and not (read.is_device(option) and len(items) < len(read.union_items(got))):
                yield from self._pairs(option, UnionType.make_union(items), given, owner)

    def _class_pairs(self, want: Instance, got: ProperType, given: Given, owner: Instance | None) -> Iterator[_Pair]:
        if isinstance(got, TupleType) and len(want.args) == 1 and is_a(got.partial_fallback, want.type.fullname):
            for position, item in enumerate(got.items):
                yield from self._pairs(want.args[0], item, _part(given, f"[{position}]")._replace(is_item=True), owner)
            return
        if isinstance(got, TupleType):
            got = tuple_fallback(got)
        if not want.args or not is_a(got, want.type.fullname):
            return
        base = map_instance_to_supertype(got, want.type)
        container = want.type.fullname.startswith(("builtins.", "typing.", "collections."))
        inner = _part(given, "[i]") if container and not owner else given
        inner_owner = owner if container else base if has_device(want) or is_a(want, names.MODULE) else owner
        for a, b in zip(want.args, base.args, strict=False):
            if not isinstance(a, types.UnpackType) and not isinstance(b, types.UnpackType):
                is_own = not container and self._is_leaf(get_proper_type(a), None)
                yield from self._pairs(a, b, inner, base if is_own else inner_owner)

    def _bind(self, variable: object, solution: Type, pair: _Pair) -> None:
        if isinstance(get_proper_type(solution), types.AnyType) or not isinstance(variable, TypeVarLikeType):
            return
        # What is known only at run time may equal anything, so it gives way to what is known now.
        if self._is_open(variable) or (_is_vague(self.solved.get(variable.id)) and not _is_vague(solution)):
            self.solved[variable.id] = solution
            self.solved_by[variable.id] = pair
        elif pair.given.is_item and (first := self.solved_by.get(variable.id)) and first.given.is_item:
            self.solved[variable.id] = self._of_both(variable, solution, pair)

    def _of_both(self, variable: TypeVarLikeType, solution: Type, pair: _Pair) -> Type:
        """What two items agree on. Tensors on two kinds of device are a mistake, which is left to be found."""
        before = self.solved[variable.id]
        if not read.is_device(variable):
            return before if before == solution else self._unknown[variable.id]
        both = values.shared_device(read.device_of(before), read.device_of(solution))
        return before if both is None and (pair.owner or home_of(pair.got)) else write.device_type(both)

    def _is_open(self, variable: object) -> TypeGuard[TypeVarLikeType]:
        key = variable.id if isinstance(variable, TypeVarLikeType) else None
        return key in self.variables and key not in self.solved

    def _bind_size(self, want: Size, got: Size, pair: _Pair) -> None:
        if (lone := lone_symbol(want)) is not None:
            self._bind(lone.origin, write.size_type(got), pair)
        if lone is not None and isinstance(got, int) and names_in(want):
            number, first = self.numbers.setdefault(lone, (got, pair.given))
            if number != got:
                sizes = f"{first.label} has {number} and {pair.given.label} has {got}"
                raise Mismatch("shape", f"{self.who} wants one size {lone} but {sizes}", fix=_EITHER)

    def _solve(self, pair: _Pair) -> None:
        want, got = pair.want, pair.got
        if read.is_device(want):
            self._solve_device(want, read.device_of(got), pair)
        elif isinstance(want, TypeVarType):
            vague = is_detail(got) and not read.is_dtype(got) and isinstance(read.setting_of(got), Unknown)
            self._bind(want, ANY if vague and pair.owner else got, pair)
        elif is_a(want, names.MOVED):
            self._solve_device(get_proper_type(want.args[1]), home_of(got), pair)
            self._bind(get_proper_type(want.args[0]), got.args[0] if is_a(got, names.MOVED) else got, pair)
        elif is_a(want, names.DIM):
            self._bind_size(read.size_of(want), _held_size(got), pair)
        elif is_a(want, names.TENSOR) and (tensor := read.tensor_of(got)) is not None:
            device_type, dtype, shape = map(get_proper_type, want.args)
            self._solve_device(device_type, tensor.device, pair)
            self._bind(dtype, write.dtype_type(tensor.dtype), pair)
            if tensor.shape != ANY_SHAPE:
                if self._is_open(shape):
                    self._bind(shape, write.shape_type(tensor.shape), pair)
                self._solve_shape(shape, tensor, pair)

    def _solve_device(self, want: ProperType, device: DeviceValue | None, pair: _Pair) -> None:
        self._bind(want, write.device_type(device), pair)
        if isinstance(want, Instance) and len(want.args) == 1 and device is not None:
            self._bind(get_proper_type(want.args[0]), write.size_type(device.index), pair)

    def _solve_shape(self, wanted: Type, tensor: TensorValue, pair: _Pair) -> None:
        shape = read.shape_of(wanted)
        if (aligned := align(shape, tensor.shape)) is not None:
            for a, b in zip(fixed(aligned[0]), fixed(aligned[1]), strict=True):
                self._bind_size(a, b, pair)
        run = split_at_run(shape)[1]
        if run and (stretch := stretch_under_run(shape, tensor.shape)) is not None and stretch != ANY_SHAPE:
            self._bind(run.origin, write.shape_type(stretch), pair)

    def _check(self, pair: _Pair) -> None:
        expanded, got = self._expanded(pair.want), pair.got
        if names.class_name(as_bound(pair.want)) == names.TO_DEVICE:
            require_copying(pair.given._replace(type=got))
        if expanded == got:
            return
        want = expanded if is_a(expanded, names.TENSOR) else get_proper_type(normalize(expanded))
        if is_a(want, names.MOVED):
            self._check_moved(want, pair)
        elif is_a(pair.want, names.MOVED):
            for part in self._pairs(want, got, pair.given):
                self._check(part)
        elif (wanted := read.tensor_of(want)) is not None:
            if (tensor := read.tensor_of(got)) is not None:
                self._check_tensor(wanted, tensor.named(pair.given.source, pair.given.title), pair)
        elif read.is_device(want):
            self._check_device(read.device_of(want), read.device_of(got), pair)
        elif read.is_dtype(want):
            x = TensorValue(dtype=read.dtype_of(got), title=pair.given.label)
            require_dtype(self.who, x, read.dtype_of(want))
        elif is_a(want, names.DIM) or (pair.owner and is_detail(want)):
            wanted_size, size = read.size_of(want), read.size_of(got) if pair.owner else _held_size(got)
            if differ(wanted_size, size):
                verb = "has" if pair.owner else "is"
                problem = f"{self.who} wants size {wanted_size} but {pair.given.label} {verb} {size}"
                raise Mismatch("shape", problem, fix=self._why(pair) or _EITHER)

    def _check_moved(self, want: Instance, pair: _Pair) -> None:
        device, home = read.device_of(want.args[1]), home_of(pair.got)
        if isinstance(pair.got, TypeVarType) and device is not None and home is None:
            problem = f"{self.who} wants a value on {device} but {pair.given.label} may be on any device"
            raise Mismatch("device", problem, fix=f"move it with to_device(..., {self._spelling(device)})")
        if is_a(pair.got, names.MOVED) and not is_subtype(pair.got.args[0], want.args[0]):
            raise Mismatch("shape", f"{self.who} wants a moved {want.args[0]} but {pair.given.label} is another type")
        self._check_device(device, home, pair._replace(owner=None if read.tensor_of(pair.got) else want))

    def _check_callable(self, caller: Caller, signature: types.CallableType, pair: _Pair) -> None:
        """Calls what is given with what it will be passed, and matches what comes back."""
        callee, title = pair.given._replace(type=pair.got), f"the input from {self.who}"
        if signature.arg_types:
            for part in self._pairs(signature.arg_types[0], caller.wanted_input(callee), callee):
                self._solve(part)
        formals = zip(map(self.substitute, signature.arg_types), signature.arg_kinds, signature.arg_names, strict=True)
        passed = [(Given(formal, "it", title), kind, name) for formal, kind, name in formals]
        if any(kind.is_star() for kind in signature.arg_kinds):
            own = call_signature(pair.got)
            result = Unifier("", own.variables).substitute(own.ret_type) if own else ANY
        else:
            keywords = {str(name): x for x, kind, name in passed if kind.is_named()}
            try:
                result = caller.call(callee, [x for x, kind, _ in passed if kind.is_positional()], keywords)
            except Mismatch as mismatch:
                raise Mismatch(mismatch.part, mismatch.problem, fix=_EITHER) from None
        output = Given(result, f"{callee.source}(...)", f"the result of {callee.label}")
        if not is_subtype(result, loosen(self.substitute(signature.ret_type))) and mentions_ours(signature.ret_type):
            raise Mismatch("shape", f"{self.who} wants another kind of value than {output.label}", fix=_EITHER)
        self.match([(signature.ret_type, output)])

    def _spelling(self, device: DeviceValue) -> str:
        if device.origin is None and parse_device(str(device)):
            return f'"{device}"'
        named = [x.source for x in self.scope if read.is_device(x.type) and read.device_of(x.type) == device]
        placed = [x for x in self.scope if read.tensor_of(x.type) or module_device(x.type)]
        held = [f"{x.source}.device" for x in placed if home_of(get_proper_type(x.type)) == device]
        return [*named, *held, "device"][0]

    def _check_tensor(self, want: TensorValue, got: TensorValue, pair: _Pair) -> None:
        self._check_device(want.device, got.device, pair)
        require_dtype(self.who, got, want.dtype)
        if want.shape != got.shape and meet(want.shape, got.shape) is None:
            unsolved = read.tensor_of(Unifier("", list(self.variables.values())).substitute(pair.want))
            could_fit = unsolved is None or meet(unsolved.shape, got.shape) is not None
            require_shape(self.who, got, want.shape, fix=self._why(pair) if could_fit else "")

    def _why(self, pair: _Pair) -> str:
        """Names another argument that set a size wanted here."""
        tensor = read.tensor_of(pair.want)
        sizes = [s for s in tensor.shape if isinstance(s, Formula)] if tensor else [read.size_of(pair.want)]
        for item in sorted({item for size in sizes for item in symbols_in(size)}, key=str):
            setter = self.solved_by.get(item.origin.id) if isinstance(item.origin, TypeVarType) else None
            if setter is not None and setter.given is not pair.given:
                other = read.tensor_of(setter.got)
                shown = f", which has shape {show(other.shape)}" if other else ""
                return f"make {item} agree with {setter.given.label}{shown}"
        return ""

    def _check_device(self, want: DeviceValue | None, got: DeviceValue | None, pair: _Pair) -> None:
        if want is None or got is None or not want.differs_from(got):
            return
        declared = get_proper_type(pair.want.args[0]) if is_a(pair.want, names.TENSOR) else pair.want
        declared = get_proper_type(declared.args[1]) if is_a(declared, names.MOVED) else declared
        setter = self.solved_by.get(declared.id) if isinstance(declared, TypeVarType) else None
        has_home = pair.owner is not None or read.tensor_of(pair.got) is not None
        is_on = f"{pair.given.label} is {'on ' if has_home else ''}{got}"
        beside = ""
        if setter is not None and not (setter.owner or home_of(setter.got)):
            both, target = f"{setter.given.label} is {want} but {is_on}", setter.given.source
        elif setter is not None:
            both, beside = f"{setter.given.label} is on {want} but {is_on}", setter.given.source
        elif self.module is not None and module_device(self.module.type) == want:
            both, beside = f"{self.who} is on {want} but {is_on}", self.module.source
        else:
            both, target = f"{self.who} wants {want} but {is_on}", self._spelling(want)
        target = f"{beside}.device" if beside else target
        fix: Fix = Move(pair.given.source, target, beside, "to_device" if pair.owner else "to")
        if not has_home:
            fix = Replace(pair.given.source, target, beside)
        elif want == CPU and not pair.owner and self.module is not None and beside == self.module.source:
            fix = move_layer(self.module.source, pair.given.source)
        raise Mismatch("device", both, fix=fix)


class Plan(NamedTuple):
    signature: CallableType
    variables: list[TypeVarLikeType]


def solvable(signature: CallableType) -> list[TypeVarLikeType]:
    return [variable for variable in signature.variables if not isinstance(variable, types.ParamSpecType)]


def freshened(signature: CallableType, chosen: list[TypeVarLikeType]) -> Plan:
    """Takes the chosen variables from mypy, under new ids: a recursive call has the old ones in scope too."""
    fresh = [v.copy_modified(id=TypeVarId(raw_id, namespace="typednn")) for raw_id, v in enumerate(chosen, 1)]
    renaming: dict[TypeVarId, Type] = {
        old.id: write.tuple_type([UnpackType(new)]) if isinstance(new, types.TypeVarTupleType) else new
        for old, new in zip(chosen, fresh, strict=True)
    }
    kept = [variable for variable in signature.variables if variable.id not in renaming]
    return Plan(expand_type(signature, renaming).copy_modified(variables=kept), fresh)


def plain_formal(formal: Type, variables: list[TypeVarLikeType]) -> Type:
    loose = loosen(formal)
    if loose in variables and names.class_name(bound := as_bound(loose)) != "builtins.object":
        return loosen(bound)
    return Unifier("", variables).substitute(loose)


def _is_vague(solution: Type | None) -> bool:
    return solution is not None and is_inferred(read.size_of(solution))


def _part(given: Given, suffix: str) -> Given:
    return given._replace(source=given.source + suffix)


def _held_size(typ: ProperType) -> Size:
    """The size that an argument holds. A value whose type is the variable `W` is not the size `W`."""
    value = read.value_of(typ)
    return value if isinstance(value, Size) and not isinstance(value, bool) else Unknown("int")


def _is_promise(want: ProperType, got: ProperType) -> bool:
    """Whether the type says what a value can do or has had done to it, which its own type arguments do not show."""
    if call_signature(want) is not None:
        return mentions_ours(want) and not (isinstance(want, Instance) and is_a(got, want.type.fullname))
    return is_a(want, names.MOVED) or names.class_name(as_bound(want)) == names.TO_DEVICE


def require_copying(value: Given) -> None:
    """Holds a class's own `to_device` to the protocol: it takes a device, and returns an object of the class."""
    typ = get_proper_type(value.type)
    method = typ.type.get_method("to_device") if isinstance(typ, Instance) else None
    if not isinstance(typ, Instance) or method is None or not isinstance(method.type, types.CallableType):
        return
    result, formals = as_bound(method.type.ret_type), method.type.arg_types[1:2]
    is_copy = not isinstance(result, types.NoneType) and read.instance_of(result).type in typ.type.mro
    devices = [instance(names.DEVICE), instance(names.TORCH_DEVICE)]
    if not is_copy or not any(is_subtype(device, loosen(formal)) for device in devices for formal in formals):
        problem = f'{value.label} cannot be moved: "{typ.type.name}.to_device" does not take a device and return a copy'
        raise Mismatch("device", problem, fix="declare it as to_device(self, device: D2) -> OnDevice[Self, D2]")


def module_device(typ: Type) -> DeviceValue | None:
    return read.device_of(placed[0]) if (placed := read.arguments(as_bound(typ), names.MODULE)) else None


def home_of(typ: ProperType) -> DeviceValue | None:
    """Where a value is, if its type says."""
    if is_a(typ, names.MOVED):
        return read.device_of(typ.args[1])
    if (tensor := read.tensor_of(typ)) is not None:
        return tensor.device
    bound = as_bound(typ)
    held = bound.args if isinstance(bound, Instance) and bound.type.fullname not in _NAMING else ()
    own = (read.device_of(argument) for argument in held if read.is_device(argument))
    return module_device(typ) or next(own, None) or next((device for _, device in moving_parts(bound)), None)

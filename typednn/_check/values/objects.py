"""The values of an interpreted program.

Constants, tuples, slices and ranges stand for themselves, and so do the rules' devices and element types. Objects
that can change are changed only through `Machine.write`, so that a loop can be summed up and a run undone.
Each knows the moment at which it was *born*, which tells it from those that a statement or a round has made itself.

An `Opaque` is an unknown. What is worked out from one is *derived* from it, and is the same object each time. A *free*
one is an input of the program, which depends on no other. A *lasting* one is met by every path. A tensor's or an
instance's *secret* is the unknown from which all that is not known of it is derived. A `Gap` is any number of items.
A tensor, list or dict that may really be some other one has those as its *sources*.

    config = json.load(file)            # A free `Opaque`.
    sizes = [4] + config["widths"]      # `Seq((4, Gap((an unknown derived from `config`,))))`.
    x = torch.ones(config["n"], 4)      # A `Tensor` with the shape (?, 4). `x.shape[0]` is derived from its secret.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterable
from typing import Final, Literal, NamedTuple, TypeAlias, TypeGuard

from typednn._check.project.sources import Source
from typednn._rules.binding import Signature
from typednn._rules.sizes import Formula
from typednn._rules.structs import dataclass, field
from typednn._rules.values import DeviceValue, DTypeValue, TensorValue

Kind: TypeAlias = Literal["any", "int", "float", "bool", "str", "device", "dtype"]
Items: TypeAlias = tuple[object, ...]
Keywords: TypeAlias = dict[str, object]
FunctionNode: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

MISSING: Final = object()
CONSTANTS: Final = frozenset({type(None), bool, int, float, complex, str, bytes, type(...)})
# Tells whether an object was made before or after some moment.
now: Final = itertools.count().__next__


@dataclass(eq=False, repr=False, slots=True)
class Opaque:
    """A value that is not known. It has identity, so that two tests of it go the same way."""

    kind: Kind = "any"
    # An input of the program, which may be anything whatever the other inputs are.
    free: bool = False
    # Calling it changes none of the arguments.
    harmless: bool = False
    # An argument that a library is tried with: on the GPU if it turns out to be a tensor, or surely a tensor there.
    on_gpu: Literal["", "if a tensor", "surely"] = ""
    # A batch from a data loader, of which only this is known.
    on_cpu: bool = False
    made: Place | None = None
    # The objects of which it may be one.
    aliases: Items = ()
    # The functions that the call which gave it was handed, and which its methods may call, as a thread's do.
    callbacks: Items = ()
    # For the result of a test, the operator and what it was applied to.
    test: tuple[str, Opaque, object] | None = None
    # What a string is known to start with.
    prefix: str = ""
    # Whether every path can come by it, as by the value of an environment variable.
    is_lasting: bool = False
    # Whether it is, or comes from, the count of a loop's rounds.
    is_count: bool = False
    # Whether it is, or comes from, data that holds no tensor, such as a table of pandas.
    is_host_data: bool = False
    # Whether it stands for several values, as the item of a list of unknown length does.
    varies: bool = False
    # Whether it is the input of a module that is tried, which arithmetic with a tensor shows to be one.
    is_input: bool = False
    # Whether it is a trial's argument for a parameter with no default.
    is_required: bool = False
    # Whether it stands for what is unknown about a tensor.
    of_tensor: bool = False
    # Whether it is neither None nor false in any other way.
    is_true: bool = False
    # The first name that held it, the expression that last gave it if it may prove a tensor, and its arithmetic.
    name: str = ""
    seen: ast.expr | None = None
    worked_out: tuple[str, object, object] | None = None
    # Why it is unknown, if the expression that first gives it does not tell, and the unknown that it comes from.
    why: str = ""
    parent: Opaque | None = None
    # The constant that it still is, unless code that is not followed has made it another.
    was: object = MISSING
    derived: dict[object, Opaque] = field(default_factory=dict)
    born: int = field(default_factory=now)

    @property
    def lineage(self) -> list[Opaque]:
        """Itself, the unknown that it comes from, and so on up to one that comes from none."""
        line = [self]
        while line[-1].parent:
            line.append(line[-1].parent)
        return line

    @property
    def how(self) -> object:
        """What `derive` was given for it."""
        siblings = self.parent.derived.items() if self.parent else ()
        return next((how for how, derived in siblings if derived is self), ())

    @property
    def is_gap(self) -> bool:
        """Whether the program fixes it and we have failed to work it out. Inputs, data and rounds may be anything."""
        *derived, root = self.lineage
        if root.of_tensor:
            # Its sizes and values are data, and its flags are not.
            return bool(derived) and derived[-1].kind not in ("int", "float")
        is_data = root.is_host_data or root.varies or root.on_gpu or root.on_cpu
        return not (self.free or self.is_count or is_data)

    @property
    def is_lost(self) -> bool:
        """Whether it is a gap that does not even come from an input."""
        return self.is_gap and not self.lineage[-1].free

    def derive(self, kind: Kind, *how: object) -> Opaque:
        """The unknown that is computed from this one in some way: the same one each time."""
        is_plain = True
        for part in how:
            if type(part) not in CONSTANTS:
                is_plain = False
        key = how if is_plain else _identity(how)
        if (found := self.derived.get(key)) is None:
            found = self.derived[key] = Opaque(kind, self.free and is_plain, self.harmless)
            found.made, found.aliases, found.is_lasting = self.made, self.aliases, self.is_lasting
            found.is_host_data = self.is_host_data and (is_plain or not any(map(_may_hold_tensor, how)))
            found.parent, found.varies, found.is_count = self, self.varies, self.is_count
            if not is_plain:
                for part in how:
                    if type(part) is Opaque:
                        found.varies |= part.varies
                        found.is_count |= part.is_count
        return found


def _may_hold_tensor(value: object) -> bool:
    return type(value) is Tensor or (type(value) is Opaque and value.kind == "any" and not value.is_host_data)


def _identity(value: object) -> object:
    """A key for the value that does not keep an object of the program alive, and is never that of a later one."""
    if type(value) in _OWN_KEYS:
        return value
    if isinstance(value, tuple):
        return tuple([item if type(item) in _OWN_KEYS else _identity(item) for item in value])
    if type(value) is Tensor or type(value) is Seq or type(value) is Map:
        return Seq, value.born
    if type(value) is Instance:
        return Seq, value.attributes.born
    if type(value) is slice:
        return slice, _identity((value.start, value.stop, value.step))
    return Seq, now()


@dataclass(eq=False, repr=False, slots=True)
class Gap:
    """Among items, an unknown number of repeats of `group`."""

    group: Items
    length: Opaque = field(default_factory=Opaque)

    def __post_init__(self) -> None:
        self.group = samples(self.group)  # A round of a loop gets an item, and never a gap.
        for item in self.group:
            for part in item if type(item) is tuple else (item,):
                if type(part) is Opaque and not part.name:
                    part.varies = True


def has_gap(items: Iterable[object]) -> bool:
    return Gap in map(type, items)


def samples(items: Iterable[object]) -> Items:
    """The items, with each gap replaced by what it repeats."""
    if not has_gap(items := tuple(items)):
        return items
    found: list[object] = []
    for item in items:
        if type(item) is Gap:
            found += item.group
        else:
            found.append(item)
    return tuple(found)


class Sizes(tuple[object, ...]):
    """A `torch.Size`, and the tensor of which it is the whole shape."""

    tensor: Tensor | None = None


class Record(tuple[object, ...]):
    """A named tuple."""

    fields: tuple[str, ...]
    cls: Class | None

    def __new__(cls, items: Iterable[object], fields: tuple[str, ...], made_by: Class | None = None) -> Record:
        record = super().__new__(cls, items)
        record.fields, record.cls = fields, made_by
        return record


@dataclass(eq=False, repr=False)
class Seq:
    """A list, a set or an iterator."""

    items: Items
    kind: Literal["list", "set", "iterator"] = "list"
    born: int = field(default_factory=now)
    # The state of a lazy iterator (see `python/generators.py`), or of a view (see `views.py`).
    pending: object = None
    sources: Items = ()


class Map(dict[object, object]):
    """A dict. A key may be unknown, or a gap whose value is a gap too."""

    __slots__ = ("born", "factory", "sources")
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, entries: Iterable[tuple[object, object]] = (), factory: object = None) -> None:
        if entries:
            self.update(entries)
        self.born = now()
        self.factory = factory
        self.sources: Items = ()

    @property
    def is_open(self) -> bool:
        return not _OPEN_KEYS.isdisjoint(map(type, self))


class Names(dict[object, object]):
    """The variables of one call, or of a script."""

    __slots__ = ("born",)
    born: int


def new_names(entries: dict[object, object] | tuple[()] = ()) -> Names:
    names = Names(entries)
    names.born = now()
    return names


class Place(NamedTuple):
    source: Source
    node: ast.expr | ast.stmt | ast.arg


@dataclass(eq=False, repr=False)
class Cause:
    """Where a tensor was put on its device. What is computed from it has the same cause."""

    place: Place | None
    # The factory that made it, if that was given no device.
    factory: str = ""
    # What to do about it, when that is known better than at the op that fails.
    advice: str = ""
    # The local names at that place.
    names: tuple[tuple[object, object], ...] = ()
    # The edit that the advice comes to, as `Remedy.kind` names it.
    remedy: Literal["", "buffer", "ModuleList", "ModuleDict"] = ""
    # For a layer's weights, its first size and the frames of the calls that built it.
    number: int | None = None
    frames: tuple[object, ...] = ()
    # Whether code that is not read gave it, and nothing has been done with it that an array could not do too.
    is_presumed: bool = False


@dataclass(eq=False, repr=False)
class Tensor:
    value: TensorValue
    made: Place | None
    cause: Cause
    is_parameter: bool = False
    # Whether it surely has an axis, even if its shape is unknown.
    has_axes: bool = False
    # Whether its rank is unknown, and it has just lost an axis that may have been its last.
    may_be_element: bool = False
    # Whether it is a column whose last axis nobody asked for, as that of a `Linear(n, 1)`.
    has_spare_axis: bool = False
    # Whether it has one number for each sample: a column that `keepdim` left, or a spare one that was flattened.
    is_per_sample: bool = False
    # Whether it was surely computed from weights while gradients were recorded.
    has_graph: bool = False
    # A number that all its values are known to be below.
    below: int | None = None
    # The expression that last gave it, which names it in a message.
    seen: ast.expr | None = None
    # Stands for all that is unknown about it.
    secret: Opaque | None = None
    born: int = field(default_factory=now)
    sources: Items = ()


@dataclass(eq=False, repr=False, slots=True)
class Scope:
    names: dict[object, object]
    parent: Scope | None
    source: Source
    # The scopes that hold the names declared `global` or `nonlocal`.
    outer: dict[str, Scope] | None = None
    # For the body of a class, that class.
    defines: Class | None = None
    is_comprehension: bool = False

    @property
    def top(self) -> Scope:
        return self.parent.top if self.parent else self


@dataclass(eq=False, repr=False, slots=True)
class Code:
    """What each call of a function needs to know of its text."""

    signature: Signature
    # Each parameter without a star, as `MISSING`.
    unbound: dict[object, object]
    is_lazy: bool
    hinted: tuple[ast.arg, ...]


@dataclass(eq=False, repr=False, slots=True)
class Function:
    node: FunctionNode
    scope: Scope
    defaults: Keywords
    owner: Class | None = None
    attributes: dict[object, object] = field(default_factory=dict)
    # Set at its first call.
    code: Code | None = None

    @property
    def name(self) -> str:
        name = "<lambda>" if isinstance(self.node, ast.Lambda) else self.node.name
        return f"{self.owner.name}.{name}" if self.owner else name


@dataclass(eq=False, repr=False, slots=True)
class Native:
    """A function that the checker carries out itself. It gets the machine, and then the program's arguments."""

    run: Callable[..., object]
    takes_gaps: bool = False
    # For `int`, `list` and the like, the name of the class that it is.
    class_name: str = ""


@dataclass(eq=False, repr=False, slots=True)
class Bound:
    function: object
    receiver: object


@dataclass(eq=False, repr=False, slots=True)
class Descriptor:
    kind: Literal["staticmethod", "classmethod", "property", "cached_property", "contextmanager"]
    function: object
    setter: object = None


@dataclass(eq=False, repr=False)
class Class:
    name: str
    attributes: dict[object, object]
    # Its ancestors that can be read, nearest first.
    ancestors: tuple[Class, ...] = ()
    # Whether it has a base that cannot be read.
    is_open: bool = False
    is_module: bool = False
    place: Place | None = None
    # For a dataclass or named tuple, the default of each field.
    fields: Keywords | None = None
    # Whether it may have a `__getattribute__`, which spares each read a search.
    hooks_reads: bool = False

    def find(self, name: str) -> object:
        if (found := self.attributes.get(name, MISSING)) is MISSING:
            for cls in self.ancestors:
                if (found := cls.attributes.get(name, MISSING)) is not MISSING:
                    break
        return found

    def find_after(self, passed: Class, name: str) -> object:
        """As `super()` does in a method of `passed`."""
        order = (self, *self.ancestors)
        for cls in order[order.index(passed) + 1 :] if passed in order else order:
            if name in cls.attributes:
                return cls.attributes[name]
        return MISSING

    def inherits(self, other: object) -> bool:
        return self is other or other in self.ancestors


@dataclass(eq=False, repr=False, slots=True)
class Instance:
    cls: Class
    attributes: Map
    made: Place | None = None
    # Stands for the attributes that it may have been given unseen.
    secret: Opaque = field(default_factory=Opaque)


def is_module(value: object) -> TypeGuard[Instance]:
    return type(value) is Instance and value.cls.is_module


@dataclass(eq=False, repr=False, slots=True)
class Super:
    after: Class
    receiver: object


@dataclass(frozen=True, slots=True)
class External:
    """Something of a library, by its dotted name."""

    name: str


@dataclass(eq=False, repr=False, slots=True)
class Imported:
    """A module of the project."""

    source: Source


@dataclass(eq=False, repr=False, slots=True)
class Deferred:
    """An imported name, which is looked up only if it is used."""

    get: Callable[[], object]
    # The machine's list of such names that have been looked up.
    lookups: list[tuple[dict[object, object], object, object, object]]


@dataclass(eq=False, repr=False, slots=True)
class Managed:
    """The call of a `@contextmanager` function, which runs when it is entered."""

    function: object
    arguments: Items
    keywords: Keywords


def kind_of(value: object) -> Kind:
    if type(value) is Opaque:
        return value.kind
    return _KINDS.get(type(value), "any")


_KINDS: Final[dict[type, Kind]] = {
    int: "int",
    Formula: "int",
    float: "float",
    bool: "bool",
    str: "str",
    DeviceValue: "device",
    DTypeValue: "dtype",
}
_OPEN_KEYS: Final = frozenset({Gap, Opaque})
_OWN_KEYS: Final = CONSTANTS | {Opaque, Class, Function, External, Native, Formula, DeviceValue, DTypeValue}


def unknown_items(kind: Kind = "any") -> Items:
    return (Gap((Opaque(kind),)),)

"""The state of the interpreter, which every other part is handed."""

from __future__ import annotations

import ast
import builtins
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Final, Generic, NamedTuple, TypeAlias, TypeVar

from typednn._check.project.sources import Project, Source
from typednn._check.report.findings import Call, Finding, Notice, Report, Span, Why
from typednn._check.search.limits import MAX_STEPS, SCRIPT, SPARE_STEPS
from typednn._check.search.paths import Guess, Path, Search, Site
from typednn._check.values.objects import (
    MISSING,
    Class,
    Function,
    Instance,
    Items,
    Keywords,
    Opaque,
    Place,
    Scope,
    is_module,
)
from typednn._rules.sizes import Formula
from typednn._rules.structs import dataclass, field
from typednn._rules.values import CPU, FLOAT32, DeviceValue, DTypeValue, TensorValue

if TYPE_CHECKING:
    from typednn._check.project.loading import Record
    from typednn._check.search.remembering import Remembered

T = TypeVar("T")
Store: TypeAlias = dict[Any, Any]
# Among the chosen options, that the script is followed as the process of rank 1.
SECOND_PROCESS: Final = "<second process>"


class Raised(Exception):
    """The program raises `value`."""

    def __init__(self, value: object) -> None:
        self.value = value


class Confirmed(Exception):
    """The finding that was watched has come again, so the rest of the path does not matter."""


class OutOfSteps(Exception):
    pass


class Refused(Exception):
    """The script's parser does not take the words that a document gives it."""


class Stopped(Exception):
    """The program fails at `place`, because of the guesses whose bits are in `rests`."""

    def __init__(self, place: Place, rests: int) -> None:
        self.place, self.rests = place, rests


class Stop(NamedTuple):
    """A failure that the path has gone on past."""

    place: Place
    reason: str
    steps: int
    is_exit: bool


@dataclass(eq=False, repr=False, slots=True)
class Frame:
    scope: Scope
    # What is being carried out.
    node: ast.expr | ast.stmt | ast.arg
    # Whether it is the user's code, and not the model of a library.
    is_users: bool
    function: Function | None = None
    receiver: object = None
    on_yield: Callable[[object], None] | None = None
    # The node of the call that made it.
    call: ast.expr | ast.stmt | ast.arg | None = None
    statement: ast.stmt | None = None
    result: object = None
    # The last test of a statement, the bits of the guesses that decided it, and whether it read an unknown.
    test: ast.expr | None = None
    tested: int = 0
    has_guessed: bool = False


class Option(NamedTuple):
    """An option of a script, and the values that it is worth trying besides its default."""

    flag: str
    others: tuple[object, ...]
    place: Place


@dataclass
class GpuChoice:
    """How a script's code has named GPUs."""

    # Whether it has written out "cuda", or the first one.
    is_spelt_out: bool = False
    names_first: bool = False
    # The options that gave a GPU's number, and a place where an unknown such as the rank did.
    options: set[str] = field(default_factory=set)
    by_rank: Place | None = None
    # Where a framework is set up that gives each process a GPU, and makes that the current one, and whether the
    # script leaves it room for several.
    by_framework: Place | None = None
    has_several: bool = False


@dataclass(eq=False, repr=False, slots=True)
class Chore:
    """What the calls of one have done so far (see `search.chores`)."""

    # Those set on its first argument, each with the number of the argument that it was set to, if any.
    attributes: dict[str, int | None]
    loses_placement: bool = False
    calls: int = 0
    steps: int = 0


class Suspect(NamedTuple):
    """A mismatch on one path."""

    finding: Finding
    # The guesses made by then, the bits of those that its operands rest on, and of those that were open.
    guesses: dict[Site, Guess]
    rests: int
    open: int
    # The guesses that it may need.
    candidates: list[Guess]
    steps: int
    # Whether it is in a constructor, or follows a like one that is.
    is_building: bool
    is_made_up: bool
    # Whether one of its sizes is the default of a script's option, and all of them.
    has_default_size: bool
    sizes: frozenset[object]
    # In a trial, the functions that have been called, and the parameters from which its operands have their device.
    functions: frozenset[ast.AST]
    placed_arguments: frozenset[ast.AST]
    # If it may need a guess at a class or a tied one, the parts of the tests in whose first arms it lies.
    around: frozenset[ast.AST]
    # The bits of the open guesses that test an operand.
    guards: int
    # Whether it would fail with any sizes, and whether the path has gone on past an error.
    is_about_rank: bool
    follows_failure: bool
    faults: tuple[ast.expr | ast.stmt | ast.arg, ...]


class Witness(NamedTuple):
    """What it takes to follow the path to a finding again: its suspect, and the search and options that found it."""

    suspect: Suspect
    search: Search
    chosen: dict[str, object]


class _Setting(Generic[T]):
    """One of torch's global settings. It lives with the path's facts, so that a detour can undo it."""

    def __init__(self, default: T) -> None:
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, run: Run, owner: object = None) -> T:
        value: T = run.path.settings.get(self.name, self.default)
        return value

    def __set__(self, run: Run, value: T) -> None:
        run.path.settings.setdefault(self.name, self.default)
        run.path.settings[self.name] = value


@dataclass(eq=False, repr=False, slots=True)
class Run:
    """What belongs to one path, and is dropped after it."""

    path: Path = field(default_factory=Path)
    search: Search = field(default_factory=lambda: Search(goes_on=False))
    frames: list[Frame] = field(default_factory=list)
    journal: list[tuple[Store, object, object]] = field(default_factory=list)
    steps: int = 0
    most_steps: int = MAX_STEPS
    detour_steps: int = 0
    loop_steps: int = SCRIPT.loop
    default_device = _Setting[DeviceValue | None](CPU)
    default_dtype = _Setting[DTypeValue](FLOAT32)
    autocast = _Setting[DTypeValue | None](None)
    no_grad = _Setting(False)
    # The context managers that have been entered and may end an error.
    managers: list[object] = field(default_factory=list)
    # The `try` statements whose bodies are running, each with its frame.
    attempts: list[tuple[ast.Try | ast.TryStar, Frame]] = field(default_factory=list)
    # Whether `hasattr` or `getattr` is at work, which takes an error for an answer.
    is_asking: bool = False
    modules_built: int = 0
    operations: int = 0
    has_moved: bool = False
    has_skipped: bool = False
    # The unknowns that dear parts of a library's module were built with (see `summaries`).
    handed: set[Opaque] = field(default_factory=set)
    # The unknowns that stand for such parts, and whether one has been called with a tensor on the CPU.
    left_out: set[Opaque] = field(default_factory=set)
    needs_parts: bool = False
    # Whether the script has named a GPU other than the first.
    has_other_gpu = _Setting(False)
    # Whether this is a round that stands for all the later ones of its loop.
    is_summing: bool = False
    called: set[ast.AST] = field(default_factory=set)
    # Whether this is a script's last statement, and what that has handed to unread code (see `search.launched`).
    is_ending: bool = False
    launched: Store = field(default_factory=dict)
    # The functions that have been entered and not left.
    running: list[ast.AST] = field(default_factory=list)
    # The steps that count against each decorator.
    decorator_steps: dict[ast.AST, int] = field(default_factory=dict)
    endless: set[ast.AST] = field(default_factory=set)
    suspects: list[Suspect] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    stopped: Stopped | None = None
    # Where Python would have raised an error that the path has gone on past, as for a missing key.
    faults: tuple[ast.expr | ast.stmt | ast.arg, ...] = ()
    # In a replay, the finding that is awaited; whether its op was reached and passed; and the finding if it came.
    watched: Finding | None = None
    watched_passed: bool = False
    confirmed: Finding | None = None
    # The terms below are those of `search.branches` and `search.dependence`.
    open: list[Guess] = field(default_factory=list)
    kept: list[Guess] = field(default_factory=list)
    turning: Set[Site] = frozenset()
    merges: dict[Site, int] = field(default_factory=dict)
    # The last bit that was given out, and the moment of the last guess.
    last_bit: int = 1
    last_guess: int = -1
    # How often a guess was made or used.
    consulted: int = 0
    # By the `id` of a store the marks of all its slots, and by a key those of that slot in each store. The stores are
    # kept, so that their `id`s are not used again.
    marks: dict[int, int] = field(default_factory=dict)
    slot_marks: dict[object, dict[int, int]] = field(default_factory=dict)
    marked: list[Store] = field(default_factory=list)
    rests: int = 0
    felt: int = 0
    steering: int = 0
    # For each side of a test that was not taken, the bits of the guesses that decided so.
    openings: dict[tuple[Source, ast.If | ast.IfExp | ast.For, bool], int] = field(default_factory=dict)
    # See `search.remembering`, which also needs each function that was called, in order.
    remembered: dict[object, Remembered] = field(default_factory=dict)
    calls: list[Function] = field(default_factory=list)
    # See `tensors.naming`: each unknown as a size, the other way round, and how many symbols have each name.
    sizes: dict[Opaque, Formula] = field(default_factory=dict)
    unknown_sizes: dict[Formula, Opaque] = field(default_factory=dict)
    symbols: dict[str, int] = field(default_factory=dict)

    def mark(self, store: Store, key: object, bits: int) -> None:
        address, marks = id(store), self.marks
        if address in marks:
            marks[address] |= bits
        else:
            marks[address] = bits
            self.marked.append(store)
        if key not in self.slot_marks:
            self.slot_marks[key] = {address: bits}
        elif address in (slots := self.slot_marks[key]):
            slots[address] |= bits
        else:
            slots[address] = bits

    @property
    def live(self) -> int:
        """The bits of the guesses that could go the other way."""
        return sum(guess.bit for guess in self.path.guesses.values() if not guess.forced)

    def drop_state(self) -> None:
        """Of a path that has ended, only the guesses and suspects are needed."""
        self.marks, self.slot_marks, self.marked = {}, {}, []
        self.remembered, self.calls = {}, []
        self.path.log.clear()
        for guess in self.path.guesses.values():
            guess.frame = None


class Machine(ABC):
    """The abstract methods are the parts that call one another."""

    # Python reads the attributes of an object that has many more slowly, and these are read at every step.
    __slots__ = ("__dict__", "dear", "externals", "frame", "is_observing", "loading", "models", "run", "script")

    def __init__(self, project: Project, arguments: Sequence[str]) -> None:
        self.project = project
        self.arguments = arguments
        # Whether they come from one of the project's documents, and not from the user.
        self.is_documented = False
        self.report = Report()
        self.run = Run()
        self.frame: Frame
        self.script: Source | None = None
        # The file whose modules and functions are being tried.
        self.library: Source | None = None
        # What looks like a tensor operation in it, and the steps that its trials have taken.
        self.written: frozenset[ast.expr | ast.stmt] = frozenset()
        self.spent = 0
        self.has_suspect = False
        self.spare_steps: float = SPARE_STEPS
        self.modules: dict[Source, Scope] = {}
        # The characters of those that are no stand-ins.
        self.imported = 0
        self.externals: dict[object, object] = {}
        # What importing has assumed, which holds on every path, and found.
        self.settled = Path()
        # The bits of each op, which `report.findings` names.
        self.ops: dict[Place, int] = {}
        # The lists in `report.values` by node, which is quicker to look up than a span.
        self.shown: dict[ast.AST, list[TensorValue]] = {}
        # What `project.loading` keeps of imports: their records, those that are running, what they wrote to other
        # modules, and the imported names that have been looked up.
        self.records: dict[Source, Record] = {}
        self.loading: list[Record] = []
        self.import_journal: list[tuple[Store, object, object]] = []
        self.lookups: list[tuple[Store, object, object, object]] = []
        # The moments during which each module was run.
        self.import_times: list[range] = []
        # Only if values are shown: the last one at each node, and why each that is partly unknown is.
        self.is_observing = bool(project.shown)
        self.last_seen: dict[ast.AST, object] = {}
        self.reasons: dict[object, list[Why]] = {}
        # The script's options that could have other values, those chosen for this try, and the sides of each test
        # (false, true) that have been taken.
        self.options: dict[str, Option] = {}
        self.chosen: dict[str, object] = {}
        # The other options, each with its default.
        self.plain_options: dict[str, Option] = {}
        self.sides: dict[ast.If | ast.IfExp | ast.For, tuple[bool, bool]] = {}
        self.gpu_choice = GpuChoice()
        # The unknowns about how it was started, such as on how many GPUs. Nothing in the program has a say in them.
        self.of_launch: set[Opaque] = set()
        # The guesses that take the script to its end with its defaults, and the failures that it has to go on past.
        self.way_through: tuple[Mapping[Site, bool], Set[ast.AST]] = {}, frozenset()
        self.witnesses: dict[Span, Witness] = {}
        # By the place and message of a script's suspect, each set of answers with which it has been held back.
        self.refuted: dict[tuple[Span, str], list[set[tuple[ast.AST, bool]]]] = {}
        # The most steps that building each class of module has taken.
        self.costs: dict[Class, int] = {}
        # The functions and classes whose calls are worth remembering.
        self.dear: set[object] = set()
        # The program's `__str__` methods that have given an unknown, as for a line of a log. Once is enough for each.
        self.vague_texts: set[ast.AST] = set()
        # None for a function that has proved to be no chore.
        self.chores: dict[object, Chore | None] = {}
        # See `search.following`.
        self.made_once: dict[object, tuple[object, Path]] = {}
        self.models: set[Source] = set()
        # The installed modules that are read for a stand-in, with their names. They are not the user's code.
        self.installed: dict[Source, str] = {}
        # The functions that any path has entered.
        self.reached: dict[ast.AST, Source] = {}
        # The calls that have proved to be of the program's own functions or moves of modules, and so no operations.
        self.followed: dict[ast.AST, Source] = {}
        # For each unknown, the slots inside it that any path has written, and which have names (see `values.stored`).
        self.slots: dict[Opaque, dict[Opaque, bool]] = {}
        self._lasting: dict[object, Opaque] = {}
        # By identity, since equal values are different objects. Each is kept so that its `id` is not used again.
        self._members: dict[int, tuple[object, Store]] = {}

    @abstractmethod
    def evaluate(self, node: ast.expr) -> object: ...

    @abstractmethod
    def execute(self, body: Sequence[ast.stmt]) -> str | None:
        """Runs statements. Gives "return", "break" or "continue" if one of those ended them."""

    @abstractmethod
    def call(self, callee: object, arguments: Sequence[object] = (), keywords: Keywords | None = None) -> object: ...

    @abstractmethod
    def attribute(self, owner: object, name: str) -> object:
        """The attribute, or `MISSING` if there surely is none."""

    @abstractmethod
    def set_attribute(self, owner: object, name: object, value: object) -> None: ...

    @abstractmethod
    def items(self, iterable: object, /) -> Items:
        """What a loop over the value gets, with gaps."""

    @abstractmethod
    def external(self, name: str) -> object:
        """The value of a library's dotted name."""

    @abstractmethod
    def expects_error(self) -> bool:
        """Whether the program is ready for torch to raise here."""

    def library_class(self, name: str) -> Class:
        cls = self.external(name)
        assert isinstance(cls, Class), name
        return cls

    def call_method(self, owner: object, name: str, *arguments: object) -> object:
        method = self.attribute(owner, name)
        return MISSING if method is MISSING else self.call(method, arguments)

    def evaluate_in(self, scope: Scope, node: ast.expr) -> object:
        """The value of an expression that is not being run, such as an annotation or what a handler catches."""
        self.enter(Frame(scope, node, is_users=False))
        try:
            return self.evaluate(node)
        finally:
            self.leave()

    def lasting(self, key: object, unknown: Opaque) -> Opaque:
        """The unknown that stands for the same thing on every path: this one, if it is the first."""
        unknown.is_lasting = True
        return self._lasting.setdefault(key, unknown)

    def members(self, library_value: object) -> Store:
        """What the program has set on an object that the rules describe, or taken from it and may change in place."""
        known = self._members.get(id(library_value))
        return known[1] if known else {}

    def set_member(self, library_value: object, name: object, value: object) -> None:
        self.write(self._members.setdefault(id(library_value), (library_value, {}))[1], name, value)

    def step(self, count: int = 1) -> None:
        run = self.run
        run.steps += count
        if run.steps > run.most_steps:
            raise OutOfSteps(self.place)

    def write(self, store: Store, key: object, value: object) -> None:
        run = self.run
        run.journal.append((store, key, store.get(key, MISSING)))
        if run.rests:
            run.mark(store, key, run.rests)
        if value is MISSING:
            store.pop(key, None)
        else:
            store[key] = value

    def resolved(self, value: object) -> object:
        return self.run.path.values.get(value, value) if type(value) is Opaque else value

    def enter(self, frame: Frame) -> None:
        self.run.frames.append(frame)
        self.frame = frame

    def leave(self) -> None:
        frames = self.run.frames
        frames.pop()
        if frames:
            self.frame = frames[-1]

    @contextmanager
    def running(self, run: Run, frame: Frame) -> Iterator[None]:
        """Sets the run in progress aside for another."""
        before, self.run = self.run, run
        run.path.learn(self.settled)
        self.enter(frame)
        try:
            yield
        finally:
            self.run = before
            if before.frames:
                self.frame = before.frames[-1]

    @property
    def place(self) -> Place:
        """Where the user's code is."""
        frame = self.frame
        if not frame.is_users:
            for outer in reversed(self.run.frames):
                if outer.is_users:
                    frame = outer
                    break
        # Twice as quick as the constructor.
        return tuple.__new__(Place, (frame.scope.source, frame.node))

    @property
    def caller(self) -> ast.AST | None:
        """The call through which the running function was reached."""
        frames = self.run.frames
        return frames[-2].node if len(frames) > 1 else None

    @property
    def running_modules(self) -> set[Instance]:
        """The modules of torch whose methods are running."""
        receivers = [frame.receiver for frame in self.run.frames if frame.function and frame.function.owner]
        return {receiver for receiver in receivers if is_module(receiver)}

    @property
    def trace(self) -> tuple[Call, ...]:
        frames = [frame for frame in self.run.frames if frame.is_users]
        return tuple(
            Call(Span.of(caller.scope.source.path, caller.node), callee.function.name)
            for caller, callee in pairwise(frames)
            if callee.function and caller.node is not callee.function.node
        )

    def note_limit(self, message: str, place: Place | None = None) -> None:
        source, node = place or self.place
        if (notice := Notice(source.path, node.lineno, message)) not in self.report.limits:
            self.report.limits.append(notice)

    def note_side(self, test: ast.If | ast.IfExp | ast.For, taken: bool, rests: int) -> None:
        """`rests` has the bits of the guesses that decided it. A loop is taken if it has a round."""
        if self.loading and not self.script:
            return  # Another task may have run that module.
        sides = self.sides.get(test, (False, False))
        if not sides[taken]:
            self.sides[test] = (sides[False] or not taken, sides[True] or taken)
        if rests and not sides[not taken]:
            openings, key = self.run.openings, (self.frame.scope.source, test, not taken)
            openings[key] = openings.get(key, 0) | rests

    def note_loss(self, tensor: object, reason: str) -> None:
        """The tensor's device and element type become unknown here."""
        if self.is_observing:
            place, advice = span_of(self.place), "move the module with .to(device) afterwards"
            self.reasons[tensor] = [Why("device", place, reason, advice), Why("dtype", place, reason, "")]

    def fail(self, exception: str) -> Opaque:
        """Raises a built-in exception if the program is ready for it. Otherwise the fault is likelier to be ours."""
        kinds = [kind.__name__ for kind in getattr(builtins, exception).__mro__]
        is_expected = False
        for attempt, frame in self.run.attempts:
            # A handler of every error is meant for this one only if it is close by.
            meant = kinds if frame is self.frame else kinds[: kinds.index("Exception")]
            for handler in attempt.handlers:
                names = ast.unparse(handler.type) if handler.type else "BaseException"
                is_expected |= not set(re.findall(r"\w+", names)).isdisjoint(meant)
        for manager in self.run.managers:
            if type(manager) is Instance and manager.cls is self.external("contextlib.suppress"):
                suppressed = self.items(manager.attributes.get("kinds"))
                is_expected |= any(self.external(f"builtins.{kind}") in suppressed for kind in kinds)
        if is_expected:
            raise Raised(self.external(f"builtins.{exception}"))
        if self.frame.is_users and self.frame.node not in self.run.faults:
            self.run.faults += (self.frame.node,)
        return Opaque()


def span_of(place: Place) -> Span:
    return Span.of(place.source.path, place.node)

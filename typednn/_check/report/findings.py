"""What a check has to say: its findings, the values that it saw, and how much it could cover."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from pathlib import Path
from typing import Final, Literal, NamedTuple, TypeAlias

from typednn._rules.structs import dataclass, field
from typednn._rules.values import TensorValue

CODES: Final = {
    "device-mismatch": "Two things that must be on one device are not",
    "shape-mismatch": "A shape or size is not the one wanted",
    "dtype-mismatch": "An element type is not the one wanted",
    "discarded-move": "The copy that a move returns is dropped",
    "accidental-broadcast": "A column and a vector of its length are broadcast to a square",
    "weights-mismatch": "The names in a state dict are not those of the module that loads it",
    "copied-graph": "A module is copied while it keeps a result that is part of a graph of gradients",
}

# The codes that are about exact sizes and types, and so are the first to be wrong when something is made up.
EXACT: Final = frozenset({"shape-mismatch", "dtype-mismatch", "accidental-broadcast", "weights-mismatch"})
# Where an operation is in its file: the line and column at which it starts, and those at which it ends.
Position: TypeAlias = tuple[int, int, int, int]

# What is known of an operation, as bits. It looks like one in the source; it proved to be something else;
WRITTEN, NO_OP = 1, 2
# a path reached it; something was known of every operand; the device, the element type or the shape of each was;
REACHED, CHECKED, DEVICES, DTYPES, SHAPES = 4, 8, 16, 32, 64
# a script reached it; a script reached it with a tensor on a GPU.
BY_SCRIPT, BY_SCRIPT_ON_GPU = 128, 256


def position_of(node: ast.expr | ast.stmt | ast.arg) -> Position:
    return node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0


class Span(NamedTuple):
    """A stretch of source, counted as `ast` counts: lines from 1, columns in UTF-8 bytes from 0."""

    path: Path
    line: int
    column: int
    end_line: int
    end_column: int

    @classmethod
    def of(cls, path: Path, node: ast.expr | ast.stmt | ast.arg) -> Span:
        return cls(path, *position_of(node))


class Call(NamedTuple):
    """The place from which `function` was called."""

    span: Span
    function: str


class Note(NamedTuple):
    """Another place that bears on a finding, such as the call that gave the wrong number."""

    span: Span
    text: str


class Remedy(NamedTuple):
    """The edit that a finding's advice comes to.

    At the origin: pass `device=code` to the factory, register the attribute as a buffer, or wrap it in that container.
    At the mistake: put `code` in place of the operand `source`, or assign the statement's value to `source`.
    """

    kind: Literal["device", "buffer", "ModuleList", "ModuleDict", "replace", "assign"]
    code: str = ""
    source: str = ""


@dataclass(frozen=True)
class Finding:
    """A mistake. `origin` is where the offending value was made, and `trace` starts with the outermost call."""

    span: Span
    code: str
    message: str
    origin: Span | None = None
    trace: tuple[Call, ...] = ()
    notes: tuple[Note, ...] = ()
    remedy: Remedy | None = None
    # Of a finding about sizes, the known ones: those of each operand, and the others that the operation was given.
    shapes: tuple[tuple[int | None, ...], ...] = ()
    numbers: tuple[int, ...] = ()

    @property
    def marks(self) -> set[tuple[str, Span]]:
        """Findings that share a mark are one mistake, as is a tensor on the wrong device that reaches many ops."""
        # Each place that reads a GPU's tensor on the host needs its own copy, wherever that tensor was moved.
        is_read_on_host = self.remedy is not None and ".cpu()" in self.remedy.code
        if self.code == "device-mismatch" and self.origin and not is_read_on_host:
            return {(self.code, self.span), ("origin", self.origin)}
        return {(self.code, self.span)}


class Notice(NamedTuple):
    """Why a file, or a part of one, was not checked."""

    path: Path
    line: int
    message: str


class Why(NamedTuple):
    """Where and why a part of a value became unknown, and what the user could do about it."""

    part: Literal["device", "dtype", "shape", "value"]
    place: Span | None
    reason: str
    advice: str


@dataclass
class Report:
    """The result of a check, or of one task of it, as plain data. `merged` puts tasks together and fills the counts.

    Ops are counted by their place in the source, however often they are reached.
    """

    findings: list[Finding] = field(default_factory=list)
    files: int = 0
    # The ops that were reached, in any file, with something or with nothing known of an operand.
    ops_checked: int = 0
    ops_unknown: int = 0
    # The ops of the checked files, reached or not, and those at which a part was known for every operand.
    ops_total: int = 0
    devices_checked: int = 0
    dtypes_checked: int = 0
    shapes_checked: int = 0
    unreadable: list[Notice] = field(default_factory=list)
    # Where one of the limits cut a path short.
    limits: list[Notice] = field(default_factory=list)
    # The scripts of which a statement took too many steps to be checked to its end. Each is among the limits too.
    unfinished: list[Notice] = field(default_factory=list)
    internal_errors: list[Notice] = field(default_factory=list)
    # Where a script raises or exits on every path. What follows was still checked.
    stopped: list[Notice] = field(default_factory=list)
    # The `forward`s and training steps that no path entered.
    unreached: list[Notice] = field(default_factory=list)
    # The arguments after `--` that the script's parser refuses.
    refused: list[Notice] = field(default_factory=list)
    # Mismatches that are no findings, since they need guesses that may not hold together.
    held_back: list[Notice] = field(default_factory=list)
    # Scripts that have more ways through them than were followed to their end.
    untried: list[Notice] = field(default_factory=list)
    # The tensors seen at names, parameters and expressions, and the reasons for what is unknown there. Filled only
    # for the files in `Project.shown`. A script leaves an empty list of reasons where it knew everything.
    values: dict[Span, list[TensorValue]] = field(default_factory=dict)
    unknowns: dict[Span, list[Why]] = field(default_factory=dict)
    # The bits of each op, the files whose ops count, and the first lines of the steps that were entered.
    ops: dict[Path, dict[Position, int]] = field(default_factory=dict)
    counted: set[Path] = field(default_factory=set)
    entered: set[tuple[Path, int]] = field(default_factory=set)

    @property
    def observed(self) -> set[Span]:
        """Where a tensor or an unknown was seen."""
        return {*self.values, *(span for span, reasons in self.unknowns.items() if reasons)}


_NOTICES: Final = (
    *("unreadable", "limits", "internal_errors", "stopped"),
    *("unreached", "refused", "held_back", "untried", "unfinished"),
)


def merged(reports: Iterable[Report]) -> Report:
    """One report of all. Of findings that are one mistake, that of the earliest report is kept."""
    whole, marks = Report(), set[tuple[str, Span]]()
    for report in reports:
        for finding in report.findings:
            if marks.isdisjoint(finding.marks):
                marks |= finding.marks
                whole.findings.append(finding)
        for name in _NOTICES:
            getattr(whole, name).extend(getattr(report, name))
        # What a script has shown says more than what a library's trial has.
        for span, tensors in report.values.items():
            whole.values.setdefault(span, tensors)
        for span, reasons in report.unknowns.items():
            if whole.values.get(span) is report.values.get(span):
                whole.unknowns.setdefault(span, reasons)
        for path, ops in report.ops.items():
            known = whole.ops.setdefault(path, {})
            for position, bits in ops.items():
                known[position] = known.get(position, 0) | bits
        whole.counted |= report.counted
        whole.entered |= report.entered
    for name in _NOTICES:
        setattr(whole, name, list(dict.fromkeys(getattr(whole, name))))
    whole.unreached = [notice for notice in whole.unreached if notice[:2] not in whole.entered]
    # A move that was dropped and then missed is reported where the program fails.
    origins = {finding.origin for finding in whole.findings}
    whole.findings = [x for x in whole.findings if x.code != "discarded-move" or x.span not in origins]
    found = {finding.span[:2] for finding in whole.findings}
    whole.held_back = [notice for notice in whole.held_back if notice[:2] not in found]
    _count(whole)
    return whole


def _count(report: Report) -> None:
    for path, ops in report.ops.items():
        for bits in ops.values():
            if bits & REACHED:
                report.ops_checked += bool(bits & CHECKED)
                report.ops_unknown += not bits & CHECKED
            if path in report.counted and (bits & CHECKED or (bits & (REACHED | WRITTEN) and not bits & NO_OP)):
                report.ops_total += 1
                report.devices_checked += bool(bits & DEVICES)
                report.dtypes_checked += bool(bits & DTYPES)
                report.shapes_checked += bool(bits & SHAPES)


def reached_in(path: Path, reports: Iterable[Report]) -> frozenset[tuple[Position, bool]]:
    """The ops of a file that scripts have reached, and whether with a tensor on a GPU."""
    ops = [(position, bits) for report in reports for position, bits in report.ops.get(path, {}).items()]
    return frozenset((position, bool(bits & BY_SCRIPT_ON_GPU)) for position, bits in ops if bits & BY_SCRIPT)

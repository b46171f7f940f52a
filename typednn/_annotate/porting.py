"""One port from start to end: observe, plan, and then weaken until mypy has no new error."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import decode_source
from pathlib import Path
from typing import Final

from typednn._annotate import hints
from typednn._annotate.changes import changes_to
from typednn._annotate.editing import Changes, Document
from typednn._annotate.hints import Definition
from typednn._annotate.imports import Imports
from typednn._annotate.mypy_settings import MypySettings
from typednn._annotate.observing import observe
from typednn._annotate.outline import Outline, is_bare, parameters_of, returns_a_value
from typednn._annotate.planning import Level, Plan, Unit
from typednn._annotate.scripting import scripted
from typednn._annotate.verifying import Error, Verifier, as_in_originals
from typednn._annotate.weakening import MISMATCHES, Weakener, is_written
from typednn._check.project.disk import Disk
from typednn._check.project.sources import Project
from typednn._check.report.findings import Finding, Notice, Report
from typednn._check.search import analysis
from typednn._cli.settings import Refused

_GENTLE_ROUNDS: Final = 10
_MOST_PASSES: Final = 4


@dataclass
class Job:
    top: Path
    project: Project
    # The bytes of all the project's Python files, and those of them that may be changed.
    code: Mapping[Path, bytes]
    edited: Sequence[Path]
    # The files that may use those, each with the arguments of its runs.
    users: Mapping[Path, Sequence[Sequence[str]]]
    imports: Imports
    # Those that the user has not silenced.
    findings_in: Callable[[Report], Sequence[Finding]]
    settings: MypySettings
    highest: Level
    mypy_cache: Path
    progress: Callable[[str], None]


@dataclass
class Port:
    contents: dict[Path, bytes] = field(default_factory=dict)
    # Both count lines in the files as they were.
    left_out: list[Notice] = field(default_factory=list)
    bugs: list[Error] = field(default_factory=list)


def port(job: Job) -> Port:
    """Goes on until a pass changes nothing, which is why a second run changes nothing either."""
    with tempfile.TemporaryDirectory() as folder:
        checked = {path: job.imports.of[path] for path in job.users if path in job.code}
        verifier = Verifier(job.top, job.code, checked, job.settings, Path(folder), job.mypy_cache)
        first = latest = _Pass(job, {}, verifier).run()
        for _ in range(_MOST_PASSES):
            if not latest.contents:
                break
            latest = _Pass(job, first.contents, verifier).run()
            first.bugs += as_in_originals(latest.bugs, job.code, first.contents)
            first.contents |= latest.contents
    return first


class _Pass:
    def __init__(self, job: Job, so_far: Mapping[Path, bytes], verifier: Verifier) -> None:
        self.job, self.verifier, self.result = job, verifier, Port()
        self.code = {**job.code, **so_far}
        self.project = job.project.afresh(disk=Disk({path: decode_source(content) for path, content in so_far.items()}))
        self.sources = [source for path in job.users if (source := self.project.load(path))]
        self.documents: dict[Path, Document] = {}
        self.outlines: dict[Path, Outline] = {}
        for source in self.sources:
            if source.path in job.edited:
                try:
                    self.documents[source.path] = Document(self.code[source.path])
                    self.outlines[source.path] = Outline(source)
                except ValueError as error:
                    self.result.left_out.append(Notice(source.path, 1, f"the file is left as it is: {error}"))
        stars = [(path, each) for path in job.users for each in job.imports.of[path] if each.is_star]
        self.star_imported = {path for _, each in stars for path in each.files}
        starring = map(self.project.load, self.star_imported | {path for path, _ in stars})
        self.sharing = [Outline(source) for source in starring if source]
        # The levels for which the changes were last worked out, and those.
        self._levels: dict[Unit, Level] | None = None
        self._latest: dict[Path, Changes] = {}
        self.findings: list[Finding] = []
        self.tried = set(self.outlines)

    def run(self) -> Port:
        job = self.job
        job.progress("Following the code")
        observed = observe(self.project, job.users, self.outlines)
        self.findings += job.findings_in(observed.report)
        plan = Plan(self.outlines, self.sources, observed, job.highest, scripted(job.imports, self.sources))
        self.result.left_out += [*plan.left_out, *_unknown(plan, job.highest)]
        for fault in observed.report.internal_errors:
            self.result.left_out.append(
                Notice(*fault[:2], f"what starts here, for a fault of typednn's: {fault.message}")
            )
        if self._edited(self._changes(plan)):
            self._confirm(plan, observed.callees)
        return self.result

    def _confirm(self, plan: Plan, callees: Mapping[Definition, set[Definition]]) -> None:
        job = self.job
        job.progress("Asking mypy about the code as it is")
        before = self.verifier.errors(self.code, {})
        latent = {error for error in before if self._is_in_bare_function(error)}
        weakener = Weakener(plan, callees, {error.key for error in latent})

        def wrong_errors() -> list[Error]:
            """Keeps the plan's files as the result if there are none."""
            contents = self._edited(changes := self._changes(plan))
            job.progress("Asking mypy about the annotations")
            old = {error.key for error in before if error not in latent or not self._is_newly_typed(error, changes)}
            errors = self.verifier.errors(self.code, contents) if contents else set()
            new = sorted(error for error in errors if error.key not in old)
            if all(map(self._is_users_bug, new)):
                self.result.contents, self.result.bugs = contents, new
            return [error for error in new if not self._is_users_bug(error)]

        for rounds in itertools.count(1):
            if not (wrong := wrong_errors()):
                break
            if not weakener.weaken(wrong, self._changes(plan), drastically=rounds > _GENTLE_ROUNDS):
                raise Refused(f"mypy's answers do not settle, so nothing was changed: {wrong[0].message}")
        confirmed = plan.levels
        for _ in range(2):
            plan.levels = weakener.without_needless_steps(but_for=wrong)
            if plan.levels == confirmed or not (wrong := wrong_errors()):
                break
        else:
            plan.levels = confirmed
        self.result.left_out += _weakened(plan, weakener.reasons, self._changes(plan), job.highest)

    def _changes(self, plan: Plan) -> dict[Path, Changes]:
        if plan.levels != self._levels:
            self._levels = dict(plan.levels)
            self._latest = {}
            for path, outline in self.outlines.items():
                is_shared = path in self.star_imported and "__all__" not in outline.taken
                self._latest[path] = changes_to(outline, plan, self.sharing if is_shared else ())
        return self._latest

    def _edited(self, changes: Mapping[Path, Changes]) -> dict[Path, bytes]:
        edited = {path: self.documents[path].edited(made) for path, made in changes.items()}
        return {path: content for path, content in edited.items() if content != self.code[path]}

    def _is_in_bare_function(self, error: Error) -> bool:
        """Other than the error that it is bare, which strict settings show."""
        outline = self.outlines.get(error.path)
        function = outline and outline.function_around(error.line)
        return bool(outline and function and is_bare(outline.functions[function]) and error.code != "no-untyped-def")

    def _is_newly_typed(self, error: Error, changes: Mapping[Path, Changes]) -> bool:
        outline = self.outlines.get(error.path)
        if outline is None or (function := outline.function_around(error.line)) is None:
            return False
        return changes[error.path].annotates(function.line)

    def _is_users_bug(self, error: Error) -> bool:
        """mypy reports at a call what `check` finds inside it."""
        if error.code in MISMATCHES and error.path not in self.tried and (source := self.project.load(error.path)):
            self.tried.add(error.path)
            self.findings += self.job.findings_in(analysis.check_library(self.project, source, ()))
        for finding in self.findings:
            spans = [finding.span, *(call.span for call in finding.trace)]
            if finding.code == error.code:
                if any(span.path == error.path and span.line <= error.line <= span.end_line for span in spans):
                    return True
        return False


_KEPT: Final = {
    Level.NOTHING: "nothing is written for",
    Level.DEVICES: "only devices are written for",
    Level.DTYPES: "no shapes are written for",
    Level.RANKS: "no sizes are written for",
}


def _weakened(
    plan: Plan, reasons: Mapping[Unit, Error], changes: Mapping[Path, Changes], highest: Level
) -> Iterator[Notice]:
    said: dict[tuple[Definition, str], Error] = {}
    for unit, error in reasons.items():
        if plan.levels.get(unit, highest) == highest or (unit.part == "variable" and not is_written(unit, changes)):
            continue
        if unit.part == "variable":
            name = next(name for line, name in changes[unit.of.path].assignments if line == unit.of.line)
            outcome = f"the type of `{name}`"
        elif changes[unit.of.path].first_line() is None:
            unit, outcome = unit._replace(of=unit.of._replace(line=1)), "nothing is written for the file"
        elif unit.of in plan.functions and not changes[unit.of.path].annotates(unit.of.line):
            outcome = "nothing is written for the function"
        else:
            outcome = f"{_KEPT[plan.levels[unit] if is_written(unit, changes) else Level.NOTHING]} the {unit.part}"
        said.setdefault((unit.of, outcome), error)
    for (place, outcome), error in said.items():
        yield Notice(*place, f"{outcome}, as mypy says at {error.path.name}:{error.line}: {error.message}")


def _unknown(plan: Plan, highest: Level) -> Iterator[Notice]:
    for function, signature in plan.functions.items():
        node = plan.outlines[function.path].functions[function]
        described = {f"`{name}`": signature.parameters.get(name) for name in parameters_of(node)}
        described["the result"] = signature.result
        shapeless = [name for name, hint in described.items() if any(x.shape is None for x in hints.tensors_in(hint))]
        unknown = [f"the shape of {' and '.join(shapeless)}"] if shapeless and highest is Level.SIZES else []
        if node.name == "forward":
            # Elsewhere an unknown parameter is seldom a tensor.
            bare = [name for name, (x, default) in parameters_of(node).items() if not (x.annotation or default)]
            unknown += [f"`{name}`" for name in bare[1:] if name in plan.never_known(function)]
        if signature.result is None and returns_a_value(node):
            unknown.append("the result")
        if unknown:
            yield Notice(*function, f"not known for {node.name}: {', and '.join(unknown)}")

"""The one way into a model: match the names, check every value, and only then write."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final

import numpy as np
import torch

from typednn._errors import WeightsError
from typednn._moves import memory
from typednn._weights.entries import Entry
from typednn._weights.names import match_names, suggestions
from typednn._weights.report import WeightsReport
from typednn._weights.state import ModelState, is_batch_counter, is_extra_state, overwrite, quoted
from typednn._weights.values import Unfit, agree, as_tensor, check_shape, fitted

_MOST_LISTED: Final = 20


class Transfer:
    """One application of entries to a model. `source` is the checkpoint's path, or None for an update."""

    def __init__(self, state: ModelState, entries: Sequence[Entry], source: str | None, add: bool = False) -> None:
        self.state, self.source, self.add = state, source, add
        self.is_update = source is None
        self.problems: list[str] = []
        self.matches = match_names((entry.name for entry in entries), state.names)
        self.entries = [entry for entry in entries if entry.name in self.matches or not entry.optional]
        self.given: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            if entry.name in self.matches:
                self.given[self.matches[entry.name]].append(entry)

    def run(self, strict: bool) -> WeightsReport:
        report = self.report()
        self.check_names(report, strict)
        write = self.checked(list(self.given))
        self.refuse_problems()
        write()
        return report

    def checked(self, chosen: list[str]) -> Callable[[], None]:
        """Notes what is wrong with the values for these names, and returns the function that writes them."""
        handed = {name: self.as_it_is(name) for name in chosen if self._is_opaque(name)}
        plain = set(chosen).difference(handed)
        held: dict[str, torch.Tensor] = {}
        streamed = []
        for group in self.state.groups:
            names = [name for name in group if name in plain]
            if all(self.state.is_live(name) and entry.streams for name in names for entry in self.given[name]):
                self._check_streamed(names)
                streamed.append(names)
            else:
                held |= self.values(names)
        for name in [name for name in held if not self.state.is_live(name)]:
            handed[name] = held.pop(name).to(self.state.tensors[name])

        def write() -> None:
            self.state.hand_over(handed)
            for name, value in held.items():
                overwrite(self.state.tensors[name], value)
            for names in streamed:
                self._write_streamed(names)
            self.state.refresh_computed_weights()

        return write

    def _is_opaque(self, name: str) -> bool:
        """Whether the model alone can judge the value. A checkpoint's extra state may be of any shape."""
        return name in self.state.objects or (is_extra_state(name) and not self.is_update)

    def report(self) -> WeightsReport:
        applied, tensors = set(self.given), self.state.tensors
        for group in self.state.groups:
            written = [tensors[name] for name in group if name in self.given]
            applied |= {name for name in group if name not in applied and memory.is_covered(tensors[name], written)}
        wanted = self.state.names
        if self.is_update:  # Nothing can be added to an object, and None is no state to carry.
            wanted = [name for name in wanted if name in tensors or not (self.add or self.state.objects[name] is None)]
        return WeightsReport(
            applied=[name for name in self.state.names if name in applied],
            missing=[name for name in wanted if name not in applied],
            unexpected=[entry.name for entry in self.entries if entry.name not in self.matches],
        )

    def check_names(self, report: WeightsReport, strict: bool) -> None:
        if not report.applied and (report.missing or report.unexpected):
            self.problems.append(_no_match(report))
            return
        if strict:
            missing = [name for name in report.missing if self.is_update or not is_batch_counter(name)]
            self.problems += [f'"{name}" is missing' for name in missing]
        if strict or self.is_update:
            near = suggestions(report.unexpected, report.missing)
            advice = "; leave it out" if self.is_update else ""
            for name in report.unexpected:
                hint = f'; did you mean "{near[name]}"?' if name in near else advice
                self.problems.append(f'"{name}" is not in the model{hint}')

    def as_it_is(self, name: str) -> object:
        first, *others = self.given[name]
        if others:
            self.problems.append(f'{quoted([entry.name for entry in self.given[name]])} all stand for "{name}"')
        if self.add:
            self.problems.append(f'"{name}" is not a tensor in the model, so nothing can be added to it')
        return copy.deepcopy(self.read(first)) if self.is_update else self.read(first)

    def read(self, entry: Entry) -> object:
        try:
            return entry.read()
        except Unfit as reason:
            self.problems.append(f'"{entry.name}" {reason}')
            return None

    def _check_streamed(self, names: list[str]) -> None:
        """Reads the values only if the header leaves something open."""
        sources = self._sources(names)
        if len(sources) == 1:
            name, entry = sources[0]
            target = self.state.tensors[name]
            if entry.shape is not None and entry.dtype == target.dtype and not memory.repeated_axes(target):
                try:
                    check_shape(entry.shape, target)
                except Unfit as reason:
                    self.problems.append(f'"{entry.name}" {reason}')
                return
        self.values(names)

    def _write_streamed(self, names: list[str]) -> None:
        try:
            values = self.values(names)
            self.refuse_problems()
        except WeightsError as error:
            raise WeightsError(
                f"{self.source} changed or failed after it was checked, so the model is partly loaded: {error}"
            ) from error
        except Exception as error:
            error.add_note("The model is partly loaded.")
            raise
        for name, value in values.items():
            overwrite(self.state.tensors[name], value)

    def _sources(self, names: list[str]) -> list[tuple[str, Entry]]:
        """The entries for these names, less any that would put the same stored tensor in the same place."""
        distinct = {
            (memory.view_of(self.state.tensors[name]), entry.read): (name, entry)
            for name in names
            for entry in self.given[name]
        }
        return list(distinct.values())

    def values(self, names: list[str]) -> dict[str, torch.Tensor]:
        """The new contents of tensors that may share memory, once for each distinct view of it."""
        views: dict[object, tuple[str, Entry, torch.Tensor]] = {}
        for name, entry in self._sources(names):
            target = self.state.tensors[name]
            try:
                value = self._value(entry, target)
            except Unfit as reason:
                self.problems.append(f'"{entry.name}" {reason}')
                continue
            first_name, first, earlier = views.setdefault(memory.view_of(target), (name, entry, value))
            if first is not entry and not agree(earlier, value, target.dtype, noisy=self.is_update):
                link = f'both stand for "{name}"' if first_name == name else "are tied in the model"
                self.problems.append(f'"{first.name}" and "{entry.name}" {link} but their values conflict')
        values = {name: value for name, _, value in views.values()}
        targets = [self.state.tensors[name] for name in values]
        if len(targets) > 1 or any(map(memory.repeated_axes, targets)):
            # A rehearsal shows whether one value would overwrite part of another.
            pairs = list(zip(memory.stand_ins(targets, targets[0].dtype), values.values(), strict=True))
            for place, value in pairs:
                memory.without_repeats(place, place).copy_(memory.without_repeats(value, place))
            if not all(agree(place, value, place.dtype, noisy=self.is_update) for place, value in pairs):
                self.problems.append(f"the values for {quoted(list(values))} conflict where the model's memory is tied")
        return values

    def _value(self, entry: Entry, target: torch.Tensor) -> torch.Tensor:
        if entry.shape is not None:
            check_shape(entry.shape, target)
        given = as_tensor(entry.read())
        value = fitted(given, target, update=self.is_update, add=self.add)
        # The caller's data may be the model's own memory, which the first write would change.
        return value.clone() if self.is_update and value.data_ptr() == given.data_ptr() else value

    def refuse_problems(self) -> None:
        if self.problems:
            raise self.refusal()

    def refusal(self) -> WeightsError:
        action = "apply the weights to" if self.is_update else f"load {self.source} into"
        return listing(f"cannot {action} {type(self.state.model).__name__}", self.problems)


def with_names(weights: Any, state: ModelState, add: bool) -> Iterable[tuple[object, object]]:
    if callable(getattr(weights, "items", None)) and not isinstance(weights, torch.nn.Module):
        return list(weights.items())
    is_one_array = isinstance(weights, torch.Tensor | np.ndarray) and weights.dtype != object
    if is_one_array or isinstance(weights, str | bytes | set | torch.nn.Module) or not isinstance(weights, Iterable):
        raise WeightsError(
            "weights must be a mapping from names to values, or a sequence with a value for each entry "
            f"of the state_dict, but got {type(weights).__name__}"
        )
    values = list(weights)
    if values and all(isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) for item in values):
        return values
    # Values without names cannot be a subset, so none may be left out that holds anything.
    with_state = [name for name in state.names if name in state.tensors or state.objects[name] is not None]
    for names in (list(state.tensors) if add else with_state, state.names):
        if len(values) == len(names):
            return zip(names, values, strict=True)
    raise WeightsError(
        f"cannot apply the weights to {type(state.model).__name__}: got {len(values)} values but its state_dict has "
        f"{len(with_state)} tensors, buffers and extra state included; "
        "for a partial update pass a mapping from names to values"
    )


def listing(refusal: str, problems: Sequence[str]) -> WeightsError:
    """One error for all the problems, with a line each if there are several. A long list loses its middle."""
    if len(problems) > _MOST_LISTED:
        half = _MOST_LISTED // 2
        problems = [*problems[:half], f"... and {len(problems) - 2 * half:,} more ...", *problems[-half:]]
    separator = "\n  " if len(problems) > 1 else " "
    return WeightsError(separator.join([f"{refusal}:", *problems]))


def _no_match(report: WeightsReport) -> str:
    if not report.unexpected:
        return f"no weights were given; the model has {_some(report.missing)}"
    if near := suggestions(report.unexpected, report.missing):
        return "no name matches; did you mean " + ", ".join(f'"{b}" for "{a}"' for a, b in near.items()) + "?"
    return f"no name matches; got {_some(report.unexpected)} but the model has {_some(report.missing)}"


def _some(names: list[str]) -> str:
    return quoted(names, 3) or "no weights"

"""Loading the parts of a model that have their own say in `load_state_dict`, such as a hook that translates keys."""

import inspect
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Final

import numpy as np
import torch
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import is_lazy

from typednn._errors import WeightsError
from typednn._moves.memory import view_of
from typednn._weights.entries import WeightSet
from typednn._weights.formats import is_out_of_memory
from typednn._weights.names import key_in, plain_name
from typednn._weights.report import WeightsReport
from typednn._weights.state import ModelState, is_extra_state, overwrite
from typednn._weights.transfer import Transfer
from typednn._weights.values import Unfit, as_tensor, check_shape, is_integer, refuse_codes

# What these add to loading, a counter that old files lack, the direct way does too.
_PLAIN_LOADERS: Final = [
    kind._load_from_state_dict for kind in (torch.nn.Module, torch.nn.BatchNorm1d, torch.nn.InstanceNorm1d)
]


def hooked_modules(model: torch.nn.Module) -> dict[str, torch.nn.Module]:
    """By the prefix of their keys in `state_dict`."""
    own_load = type(model).load_state_dict
    if own_load is not torch.nn.Module.load_state_dict and "strict" in inspect.signature(own_load).parameters:
        return {"": model}
    return {
        f"{name}.".lstrip("."): module
        for name, module in model.named_modules(remove_duplicate=False)
        if type(module)._load_from_state_dict not in _PLAIN_LOADERS
        or module._load_state_dict_post_hooks
        # A lazy module's own hook gives the weights their shapes, which the direct way does too.
        or len(module._load_state_dict_pre_hooks) > isinstance(module, LazyModuleMixin)
    }


class HookedTransfer(Transfer):
    """Gives the hooked modules their entries through `load_state_dict`, and writes the rest directly.

    Only the hooks can say whether those entries fit, so they go first, and are undone if anything is wrong.
    """

    def __init__(self, state: ModelState, weights: WeightSet, source: str, hooked: dict[str, torch.nn.Module]) -> None:
        super().__init__(state, weights.entries, source)
        self.versions, self.hooked, self.prefixes = weights.versions, hooked, tuple(hooked)
        inside = {name for name in state.names if self._is_hooked(state.keys[name]) or not state.is_live(name)}
        self.inside = inside.union(*(group for group in state.groups if inside.intersection(group)))

    def run(self, strict: bool) -> WeightsReport:
        write_the_rest = self.checked([name for name in self.given if name not in self.inside])
        # Names that the model lacks but a hook may know, with the keys that it would know them by.
        strangers = {
            entry.name: key
            for entry in self.entries
            if entry.name not in self.matches and self._is_hooked(key := key_in(self.state.model, entry.name))
        }
        values = self._values_inside(strangers)
        self.refuse_problems()
        with self._undone_on_error(), self._noting_what_is_not_fed() as unfed, self._noting_codes():
            result = self._load_state_dict(values)
            report = self.report() if result is None else self._report_after(result, strangers, unfed)
            self.check_names(report, strict)
            self.refuse_problems()
        write_the_rest()
        return report

    def _is_hooked(self, key: str) -> bool:
        return key.startswith(self.prefixes)

    def _values_inside(self, strangers: dict[str, str]) -> dict[str, object]:
        state, values = self.state, dict[str, object]()
        for group in state.groups:
            names = [name for name in group if name in self.inside and name in self.given]
            fitted = self.values([name for name in names if self._has_the_shape(name)])
            by_view = {view_of(state.tensors[name]): value for name, value in fitted.items()}
            # A tied weight goes under each of its names, though it may be stored under one.
            views = {name: view_of(state.tensors[name]) for name in group}
            values |= {state.keys[name]: by_view[view] for name, view in views.items() if view in by_view}
        for name in self.given:
            if name in self.inside and not self._has_the_shape(name):
                values[state.keys[name]] = self.as_it_is(name)
        values |= {strangers[entry.name]: self.read(entry) for entry in self.entries if entry.name in strangers}
        return {key: as_tensor(value) if isinstance(value, np.ndarray) else value for key, value in values.items()}

    def _has_the_shape(self, name: str) -> bool:
        """Whether the entry is a tensor that fits as it is. A hook may resize or dequantize any other."""
        if name not in self.state.tensors or is_extra_state(name):
            return False
        try:
            for entry in self.given[name]:
                shape = as_tensor(entry.read()).shape if entry.shape is None else entry.shape
                check_shape(shape, target := self.state.tensors[name])
                if entry.dtype is not None and is_integer(entry.dtype) and target.is_floating_point():
                    return False
        except Unfit:
            return False
        return True

    def _load_state_dict(self, values: dict[str, object]) -> Any:
        model, given = self.state.model, OrderedDict(values)
        versions = self.state.versions if self.versions is None else self.versions
        # torch leaves this note in a `state_dict` that was once loaded with `assign=True`.
        vars(given)["_metadata"] = {
            key_in(model, f"{name}.".lstrip(".")).removesuffix("."): {**notes, "assign_to_params_buffers": False}
            for name, notes in versions.items()
        }
        try:
            return model.load_state_dict(given, strict=False)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            lines = [line.strip() for line in str(error).splitlines() if not line.startswith("Error(s) in loading")]
            self.problems += lines if type(error) is RuntimeError and lines else [f"a load hook raised {error!r}"]
            raise self.refusal() from error

    def _report_after(self, result: Any, strangers: dict[str, str], unfed: set[str]) -> WeightsReport:
        model, by_name = self.state.model, self.report()
        unfilled, unused = {plain_name(model, key) for key in result.missing_keys}, set(result.unexpected_keys)
        missing = [name for name in by_name.missing if name not in self.inside or name in unfilled]
        left = unfed.union(missing)
        return WeightsReport(
            applied=[name for name in self.state.names if name not in left],
            missing=missing,
            unexpected=[name for name in by_name.unexpected if name not in strangers or strangers[name] in unused],
        )

    @contextmanager
    def _noting_what_is_not_fed(self) -> Iterator[set[str]]:
        """A hook may excuse a missing tensor or give the model its own back. Such a tensor has not been loaded."""
        state, unfed = self.state, set[str]()

        def note(name: str, _: torch.nn.Module, given: dict[str, object], prefix: str, *rest: object) -> None:
            value = given.get(prefix + name.rpartition(".")[2])
            if not isinstance(value, torch.Tensor) or view_of(value) == view_of(state.tensors[name]):
                unfed.add(name)

        modules: dict[str, Any] = dict(state.model.named_modules(remove_duplicate=False))
        with ExitStack() as handles:
            for name in filter(state.is_live, self.inside.intersection(self.report().missing)):
                if (owner := modules.get(state.keys[name].rpartition(".")[0])) is not None:
                    handles.enter_context(owner.register_load_state_dict_pre_hook(partial(note, name)))
            yield unfed

    @contextmanager
    def _noting_codes(self) -> Iterator[None]:
        """Looks at each module's entries once its hooks have had them, since torch would cast integers unasked."""

        def note(module: torch.nn.Module, given: dict[str, object], prefix: str, *rest: object) -> None:
            for name, target in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)):
                try:
                    if isinstance(value := given.get(prefix + name), torch.Tensor) and not value.is_quantized:
                        refuse_codes(value, target, update=False)
                except Unfit as reason:
                    self.problems.append(f'"{prefix}{name}" {reason}')

        with ExitStack() as handles:
            modules: Iterator[Any] = self.state.model.modules()
            for module in modules:
                if not isinstance(module, torch.jit.ScriptModule):
                    handles.enter_context(module.register_load_state_dict_pre_hook(note))
            yield

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        """Hooks may resize tensors and set attributes, so both are put back without their help."""
        state = self.state
        modules = {module for hooked in self.hooked.values() for module in hooked.modules()}
        tables: list[tuple[Any, Any]] = [
            (table, dict(table))
            for m in modules
            for table in (vars(m), m._parameters, m._buffers)
            if type(table) is dict
        ]
        tensors = {tensor for m in modules for tensor in (*m.parameters(False), *m.buffers(False))}
        tensors |= {state.tensors[name] for name in self.inside if state.is_live(name)}
        contents = [
            (tensor, tensor.detach().to("cpu", copy=True))
            for tensor in tensors
            if not (is_lazy(tensor) or tensor.is_meta)
        ]
        extra = {name: state.snapshot(name) for name in self.inside if is_extra_state(name)}
        try:
            yield
        except BaseException:
            with suppress(WeightsError):
                state.hand_over(extra)
            for table, before in tables:
                table.clear()
                table.update(before)
            for tensor, content in contents:
                if tensor.shape != content.shape:
                    tensor.data = content.to(tensor.device)
                else:
                    overwrite(tensor, content)
            raise

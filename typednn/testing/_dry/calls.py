"""One call of an op on the host's tensors, and what is known of each op."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from typednn._torch_private import OpOverload, schema_of

# Their work grows faster than their tensors.
_HEAVY = ("mm", "conv", "attention", "linalg", "rnn", "dist", "solve", "trilinear", "fft", "nms", "roi_")
_READS_ONLY_SIZES = ("_like", "new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full")
_OVERWRITES = ("copy_", "fill_", "zero_", "normal_", "uniform_", "random_", "bernoulli_", "exponential_")
# Their schemas do not own up to the running statistics.
_WRITES_UNDECLARED = {"native_batch_norm": (3, 4)}


class Op:
    def __init__(self, op: OpOverload) -> None:
        schema = schema_of(op)
        self.overload, self.name = op, op.overloadpacket.__name__
        self.arguments = schema.arguments
        self.is_pointwise = torch.Tag.pointwise in op.tags
        self.is_random = torch.Tag.nondeterministic_seeded in op.tags
        self.is_heavy = any(word in self.name for word in _HEAVY)
        self.takes_device = any(argument.name == "device" and argument.kwarg_only for argument in self.arguments)
        self.written = [(position, given.name) for position, given in enumerate(self.arguments) if given.is_write]
        self.unread = [(position, given.name) for position, given in enumerate(self.arguments) if given.is_out]
        if self.name in _OVERWRITES or self.name.endswith(_READS_ONLY_SIZES):
            self.unread.append((0, "self"))


op_of = functools.cache(Op)


class Call:
    """`run` computes the op, as the ordinary simulation would."""

    def __init__(self, op: Op, run: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.op, self.run, self.args, self.kwargs = op, run, args, kwargs
        self.tensors = tensors_in([*args, *kwargs.values()])
        self.written = self._at(op.written)
        if op.name in _WRITES_UNDECLARED and args[5]:
            self.written += tensors_in([args[position] for position in _WRITES_UNDECLARED[op.name]])
        self.read = list(self.tensors)
        for tensor in self._at(op.unread):
            self.read.pop(next(index for index, other in enumerate(self.read) if other is tensor))

    def _at(self, places: list[tuple[int, str]]) -> list[Tensor]:
        if not places:
            return []
        return tensors_in([self.args[at] if at < len(self.args) else self.kwargs.get(name) for at, name in places])

    def argument(self, name: str) -> Any:
        """The value of a parameter, or None if the op has none of that name."""
        for position, declared in enumerate(self.op.arguments):
            if declared.name == name:
                return (
                    self.args[position] if position < len(self.args) else self.kwargs.get(name, declared.default_value)
                )
        return None

    def compute(self) -> Any:
        return self.run(*self.args, **self.kwargs)

    def changed(self, change: Callable[[Any], Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments, with `change` applied to each and to the items of lists. One tensor stays one tensor."""
        done: dict[int, Any] = {}

        def apply(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [apply(item) for item in value]
            if not isinstance(value, Tensor):
                return change(value)
            if id(value) not in done:
                done[id(value)] = change(value)
            return done[id(value)]

        return apply(self.args), {name: apply(value) for name, value in self.kwargs.items()}

    def with_tensors(self, change: Callable[[Tensor], Tensor]) -> "Call":
        return Call(self.op, self.run, *self.changed(lambda v: change(v) if isinstance(v, Tensor) else v))


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    found: list[Tensor] = []
    if isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, Tensor):
                found.append(item)
            elif isinstance(item, list | tuple):
                found += tensors_in(item)
    return found

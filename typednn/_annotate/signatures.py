"""From the sketches of a function's calls to the one signature that holds for them all."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Final

from typednn._annotate import hints
from typednn._annotate.equations import Origin, Role, is_free_axis, lasting, origin_of
from typednn._annotate.hints import Hint, TensorHint
from typednn._annotate.rehearsing import Sketch
from typednn._rules.sizes import Size, Symbol, evaluate, lone_symbol, symbols_in
from typednn._rules.values import Run, Shape

BATCH: Final = Run("Batch", "batch")


@dataclass(frozen=True)
class Signature:
    parameters: dict[str, Hint]
    result: Hint

    def with_sizes_dropped(self) -> Signature:
        parameters = {name: hints.with_shapes(hint, lambda _: None) for name, hint in self.parameters.items()}
        return Signature(parameters, hints.with_shapes(self.result, lambda _: None))


def signature_of(sketches: Sequence[Sketch]) -> Signature:
    sketches = [sketch for sketch in sketches if sketch.results and not sketch.faults] or sketches
    best = _best_informed(sketches)
    each = [Signature(sketch.parameters, joined_all(sketch.results)) for sketch in best]
    ranks = {len(first.shape) for signature in each if (first := _first_tensor(signature)) and first.shape is not None}
    if len(ranks) > 1:
        each = list(map(_with_any_leading_axes, each))
    parameters = {}
    for name in each[0].parameters:
        hint = joined_all(signature.parameters[name] for signature in each if signature.parameters[name] is not None)
        if isinstance(hint, hints.NoneHint):
            # Only calls of which less is known have given it, and their sizes have other names.
            given = joined_all(filter(None, (sketch.parameters[name] for sketch in sketches)))
            hint = hints.with_shapes(given, lambda _: None)
        # A tensor that came on the CPU, and did no harm there, may be anywhere.
        parameters[name] = hints.mapped(hint, _anywhere_if_on_cpu)
    return Signature(parameters, joined_all(signature.result for signature in each))


def joined_all(found: Iterable[Hint]) -> Hint:
    listed = list(found)
    return reduce(hints.joined, listed) if listed else None


def with_axes_for(signature: Signature, nameless: set[Origin]) -> Signature:
    """An axis that must equal a size with no name gets a variable, which then stands for that size in the result."""
    axes: dict[Symbol, Size] = {}
    for name, hint in signature.parameters.items():
        for tensor in hints.tensors_in(hint):
            for at, size in enumerate(shape := tensor.shape or ()):
                if not isinstance(size, Run) and (item := lone_symbol(size)) and origin_of(item) in nameless:
                    axes.setdefault(item, lasting(Origin(Role.AXIS, f"{name} {item.name}", axis=(at, len(shape)))))

    def renamed(hint: Hint) -> Hint:
        return hints.with_shapes(
            hint, lambda shape: tuple(x if isinstance(x, Run) else evaluate(x, axes) for x in shape)
        )

    return Signature({name: renamed(hint) for name, hint in signature.parameters.items()}, renamed(signature.result))


def origins_in(*found: Hint) -> set[Origin]:
    """Of the sizes of their tensors."""
    shapes = [tensor.shape or () for hint in found for tensor in hints.tensors_in(hint)]
    sizes = [size for shape in shapes for size in shape if not isinstance(size, Run)]
    return {origin_of(item) for size in sizes for item in symbols_in(size)}


def _best_informed(sketches: Sequence[Sketch]) -> Sequence[Sketch]:
    """A call that the interpreter knew less of is no evidence against one that it knew more of."""

    def knowledge(hint: Hint) -> int:
        return sum(1 + (x.dtype is not None) + 2 * (x.shape is not None) for x in hints.tensors_in(hint)[:1])

    def is_vaguer(sketch: Sketch, name: str) -> bool:
        hint = sketch.parameters.get(name)
        most = max(knowledge(other.parameters.get(name)) for other in sketches)
        return (hint is None or bool(hints.tensors_in(hint))) and knowledge(hint) < most

    names = {name for sketch in sketches for name in sketch.parameters}
    counts = [sum(is_vaguer(sketch, name) for name in names) for sketch in sketches]
    best = [sketch for sketch, count in zip(sketches, counts, strict=True) if count == min(counts)]
    best = [sketch for sketch in best if not sketch.has_tried_rank] or best
    # An argument that is left out may lead to another result, so such a call counts however it was built.
    most = {_left_out(sketch): _sizes_known(sketch) for sketch in sorted(best, key=_sizes_known)}
    return [sketch for sketch in best if _sizes_known(sketch) == most[_left_out(sketch)]]


def _left_out(sketch: Sketch) -> tuple[bool, ...]:
    return tuple(isinstance(hint, hints.NoneHint) for hint in sketch.parameters.values())


def _sizes_known(sketch: Sketch) -> int:
    return sum(len(hints.lone_sizes(hint)) for hint in sketch.constructor.values())


def _anywhere_if_on_cpu(hint: Hint) -> Hint:
    return replace(hint, device=None) if isinstance(hint, TensorHint) and hint.device == "cpu" else hint


def _first_tensor(signature: Signature) -> TensorHint | None:
    return next((tensor for hint in signature.parameters.values() for tensor in hints.tensors_in(hint)), None)


def _with_any_leading_axes(signature: Signature) -> Signature:
    """With `*Batch` for all but the last axis of the first tensor, wherever a shape begins with those."""
    first = _first_tensor(signature)
    if first is None or not first.shape:
        return signature
    leading, last = first.shape[:-1], first.shape[-1]
    if len(set(leading)) < len(leading) or not all(map(is_free_axis, leading)):
        return signature
    renamed = {}
    if is_free_axis(last) and not isinstance(last, Run) and (item := lone_symbol(last)):
        renamed[item] = lasting(origin_of(item)._replace(axis=(-1, 0)))

    def shortened(shape: Shape) -> Shape:
        sizes = tuple(size if isinstance(size, Run) else evaluate(size, renamed) for size in shape)
        return (BATCH, *sizes[len(leading) :]) if shape[: len(leading)] == leading and shape else sizes

    parameters = {name: hints.with_shapes(hint, shortened) for name, hint in signature.parameters.items()}
    return Signature(parameters, hints.with_shapes(signature.result, shortened))

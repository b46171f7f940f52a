"""Padding and packing batches of sequences."""

from __future__ import annotations

from typing import Final

from typednn._rules.checks import require_axes, require_shape, tensors_in
from typednn._rules.fixes import Append
from typednn._rules.op import Op
from typednn._rules.sizes import ANY_SIZE, Size, Undecidable, as_size
from typednn._rules.values import CPU, INT64, Each, Many, Mismatch, Shape, TensorValue

_PACKED: Final = ("data", "batch_sizes", "sorted_indices", "unsorted_indices")


def _ordered(length: Size, batch: Size, batch_first: object) -> Shape:
    if not isinstance(batch_first, bool):
        return (ANY_SIZE, ANY_SIZE)
    return (batch, length) if batch_first else (length, batch)


def _first(sequences: object) -> TensorValue:
    """The result is made like the first sequence, and the others are copied into it from anywhere."""
    item = sequences.item if isinstance(sequences, Many) else sequences
    if isinstance(item, tuple) and item:
        item = item[0]
    if not isinstance(item, TensorValue):
        raise Undecidable
    return item


def padded(sequences: object, batch_first: object) -> Shape:
    first = _first(sequences)
    if isinstance(sequences, TensorValue):
        batch, length, *rest = require_axes("pad_sequence", first, 2)
        return (*_ordered(as_size(length), as_size(batch), batch_first), *rest)
    lengths = [as_size(require_axes("pad_sequence", x, 1)[0]) for x in tensors_in([sequences])]
    listed = isinstance(sequences, tuple) and len(lengths) == len(sequences)
    literals = [length for length in lengths if isinstance(length, int)]
    longest = max(literals) if listed and literals == lengths else ANY_SIZE
    return (
        *_ordered(longest, len(lengths) if listed else ANY_SIZE, batch_first),
        *require_axes("pad_sequence", first, 1)[1:],
    )


def packed(input: TensorValue, lengths: object, batch_first: object) -> Each:
    shape = require_axes("packing", input, 2)
    if isinstance(lengths, TensorValue):
        batch = shape[0 if batch_first else 1] if isinstance(batch_first, bool) else ANY_SIZE
        require_shape("packing", lengths, (batch,), fix="give one length per sequence, and check batch_first")
    return Each(((ANY_SIZE, *shape[2:]), (ANY_SIZE,), (ANY_SIZE,), (ANY_SIZE,)), _PACKED)


def packed_device(lengths: object) -> Each:
    if isinstance(lengths, TensorValue) and lengths.device and lengths.device.differs_from(CPU):
        raise Mismatch(
            "device",
            f"packing wants lengths on cpu but {lengths.label} is on {lengths.device}",
            fix=Append(lengths.source, ".cpu()"),
        )
    # `PackedSequence.to` is declared to keep the type, so nothing that it changes may be recorded.
    return Each((None, CPU, None, None), _PACKED)


def unpacked(sequence: object, batch_first: object, total_length: object) -> Each:
    rest = require_axes("unpacking", _first(sequence), 1)[1:]
    return Each(((*_ordered(as_size(total_length), ANY_SIZE, batch_first), *rest), (ANY_SIZE,)))


OPS: Final[dict[str, tuple[Op, ...]]] = {
    "rnn.pad_sequence": (
        Op(
            "sequences, batch_first=False, padding_value=0, padding_side='right'",
            padded,
            lambda sequences: _first(sequences).dtype,
            lambda sequences: _first(sequences).device,
        ),
    ),
    "rnn.pack_padded_sequence": (
        Op(
            "input, lengths, batch_first=False, enforce_sorted=True",
            packed,
            lambda: Each((None, INT64, INT64, INT64), _PACKED),
            packed_device,
            several=True,
        ),
    ),
    "rnn.pad_packed_sequence": (
        Op(
            "sequence, batch_first=False, padding_value=0, total_length=None",
            unpacked,
            lambda: Each((None, INT64)),
            lambda: Each((None, CPU)),
            several=True,
        ),
    ),
}

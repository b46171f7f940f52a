"""Attention and transformers. typednn's are batch-first, and torch's are so only when told."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Final, NamedTuple, TypeAlias

from typednn._rules.checks import require_divides, require_shape
from typednn._rules.fixes import Append
from typednn._rules.layers.built import Built
from typednn._rules.layers.description import PLACED, Layer
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, as_size
from typednn._rules.structs import replace
from typednn._rules.values import ANY_RUN, FLOATING, Mismatch, Run, Shape, TensorValue, has_rank


class _Sequence(NamedTuple):
    shape: Shape
    batch: Shape
    length: Size


class _Call(NamedTuple):
    known: Mapping[str, Any]
    width: Size
    heads: Size

    def sequence(
        self, name: str, like: _Sequence | None = None, length: Size = ANY_SIZE, width: object = None
    ) -> _Sequence:
        """An input that has the batch of `like`."""
        x = self.known[name] if isinstance(self.known[name], TensorValue) else TensorValue()
        batch_first, last = self.known.get("batch_first", True), self.width if width is None else as_size(width)
        batch = like.batch if like else (ANY_SIZE,) * (x.rank != 2) if has_rank(x.shape) else (ANY_RUN,)
        wanted = (length, *batch, last) if batch_first is False else (*batch, length, last)
        fix = "torch's attention takes (length, batch, width) unless batch_first=True" * (batch_first is False)
        shape = require_shape(self.known["layer"].label, x, wanted, fix=fix)
        if not isinstance(batch_first, bool):
            return _Sequence(shape, batch, ANY_SIZE)
        batch, steps = (shape[:-2], shape[-2]) if batch_first else (shape[1:-1], shape[0])
        return _Sequence(shape, batch, as_size(steps))

    def check_masks(self, targets: _Sequence, sources: _Sequence, mask: str, padding: str) -> None:
        batch, scores, who = targets.batch, (targets.length, sources.length), self.known["layer"].label
        stacked = self.heads if not batch else ANY_SIZE if isinstance(batch[0], Run) else batch[0] * self.heads
        wanted: dict[str, tuple[list[Shape], str]] = {
            padding: ([(*batch, sources.length)], "a padding mask is (batch, sources)"),
            mask: ([scores, (stacked, *scores)], "an attention mask is (targets, sources)"),
        }
        for name, (shapes, fix) in wanted.items():
            if isinstance(x := self.known[name], TensorValue):
                if x.dtype is not None and x.dtype.kind == "int":
                    problem = f"{who} wants a bool or floating mask but {x.label} is {x.dtype}"
                    raise Mismatch("dtype", problem, x, fix=Append(x.source, ".bool()"))
                require_shape(who, x, *shapes, fix=fix)

    def result(self, shape: Shape) -> TensorValue:
        return TensorValue(self.known["input"].device, self.known["input"].dtype or FLOATING, shape)


_Outcome: TypeAlias = Callable[[_Call], object]


def _attended(call: _Call) -> object:
    known = call.known
    targets = call.sequence("query")
    sources = call.sequence("key", targets, width=known.get("kdim"))
    sources = call.sequence("value", sources, sources.length, known.get("vdim"))
    call.check_masks(targets, sources, "attn_mask", "key_padding_mask")
    output = call.result(targets.shape)
    if "need_weights" not in known:
        return output
    flags = [known[name] for name in ("add_bias_kv", "add_zero_attn", "average_attn_weights")]
    if known["need_weights"] is not True or not all(isinstance(flag, bool) for flag in flags):
        return output, None if known["need_weights"] is False else UNKNOWN
    heads = () if flags[2] else (call.heads,)
    return output, call.result((*targets.batch, *heads, targets.length, sources.length + sum(flags[:2])))


def _encoded(call: _Call) -> object:
    sources = call.sequence("src")
    call.check_masks(sources, sources, "mask" if "mask" in call.known else "src_mask", "src_key_padding_mask")
    return call.result(sources.shape)


def _decoded(call: _Call, memory: str = "memory") -> object:
    targets = call.sequence("tgt")
    sources = call.sequence(memory, targets)
    call.check_masks(targets, targets, "tgt_mask", "tgt_key_padding_mask")
    call.check_masks(targets, sources, "memory_mask", "memory_key_padding_mask")
    return call.result(targets.shape)


def _transformed(call: _Call) -> object:
    _encoded(call)
    return _decoded(call, "src")


def _attending(constructor: str, outcome: _Outcome, forward: str, within: str, sizes: str = "width heads") -> Layer:
    """`within` is the path to the first attention, whose weight stands for all. `sizes` are two settings."""
    width, heads = sizes.split()

    def valid(layer: TensorValue, **known: object) -> None:
        require_divides(layer.label, heads, as_size(known[heads]), **{width: as_size(known[width])})

    def gives(known: Mapping[str, Any]) -> object:
        call = _Call(known, as_size(known[width]), as_size(known[heads]))
        return outcome(call) if known.get("standard", True) is True else UNKNOWN

    def takes(batch_first: object = True, standard: object = True) -> str:
        return f"{'length, [batch,]' if batch_first is False else '[batch,] length,'} {width}" * (standard is True)

    def parameters(**known: object) -> object:
        size = as_size(known[width])
        if known.get("kdim") in (None, size) and known.get("vdim") in (None, size):
            return {f"{within}in_proj_weight": (3 * size, size)}
        return {"out_proj.weight": (size, size)}

    def stored(**known: object) -> object:
        return {
            "activation": UNKNOWN,
            **{name: known[width] for name in ("kdim", "vdim") if known.get(name, 0) is None},
        }

    operands = " ".join(name for name in forward.split(", ") if "=" not in name)
    return Layer(
        constructor, gives, forward, takes, parameters, has_more=True, operands=operands, valid=valid, stored=stored
    )


def _own(constructor: str, outcome: _Outcome, forward: str, within: str, typed: str) -> Layer:
    layer = _attending(f"width, heads, {constructor}, {PLACED}", outcome, forward, within)
    return replace(layer, typed=f"device width heads {typed}")


def _without_causal_masks(**inputs: object) -> dict[str, object]:
    """Without a padding mask, torch drops an attention mask that it is told is causal, or finds to be."""
    kept: dict[str, object] = {}
    for name, mask in inputs.items():
        if name.endswith("mask") and "padding" not in name and isinstance(mask, TensorValue):
            side = name.removesuffix("mask").removeprefix("attn_")
            causal = inputs.get(f"{side}is_causal", inputs.get("is_causal"))
            padding = inputs.get(f"{side}key_padding_mask", inputs.get("src_key_padding_mask"))
            if causal is not False and not isinstance(padding, TensorValue) and inputs.get("need_weights") is not True:
                kept[name] = replace(mask, device=None) if causal is None else None
    return kept


def _stock(constructor: str, outcome: _Outcome, forward: str, within: str, sizes: str = "d_model nhead") -> Layer:
    return replace(_attending(constructor, outcome, forward, within, sizes), prepared=_without_causal_masks)


def _stack(block: str, options: str, outcome: _Outcome, forward: str) -> Layer:
    """A stack has the settings of the block that it copies. It is `standard` if that is one of torch's."""
    inherited = ("d_model", "nhead", "batch_first")

    def recorded(**arguments: object) -> dict[str, object]:
        if not isinstance(one := arguments[block], Built):
            return {"device": UNKNOWN, "dtype": UNKNOWN}
        settings = {name: one.attribute(name) for name in inherited}
        return {**settings, "standard": True, "device": one.device or UNKNOWN, "dtype": one.dtype or UNKNOWN}

    layer = _stock(f"{block}, num_layers, norm=None{options}", outcome, forward, "layers.0.self_attn.")
    return replace(layer, recorded=recorded, inferred=" ".join([*inherited, "standard"]))


def _is_standard(custom_encoder: object, custom_decoder: object) -> dict[str, object]:
    standard = custom_encoder is None and custom_decoder is None
    return {"standard": True} if standard else {"device": UNKNOWN, "dtype": UNKNOWN}


_ENCODING: Final = "src, {}mask=None, src_key_padding_mask=None, is_causal={}"
_PADDING: Final = "tgt_key_padding_mask=None, memory_key_padding_mask=None"
_DECODING: Final = (
    f"tgt, memory, tgt_mask=None, memory_mask=None, {_PADDING}, tgt_is_causal={{}}, memory_is_causal=False"
)
_TRANSFORMING: Final = (
    f"src, tgt, src_mask=None, tgt_mask=None, memory_mask=None, src_key_padding_mask=None, {_PADDING}, "
    "src_is_causal={0}, tgt_is_causal={0}, memory_is_causal=False"
)
_FEED_FORWARD: Final = "dim_feedforward=2048, dropout=0.1, activation='relu'"
_NORMS: Final = f"layer_norm_eps=1e-05, batch_first=False, norm_first=False, bias=True, {PLACED}"
_LAYER: Final = f"d_model, nhead, {_FEED_FORWARD}, {_NORMS}"

STOCK: Final = {
    "MultiheadAttention": _stock(
        "embed_dim, num_heads, dropout=0.0, bias=True, add_bias_kv=False, add_zero_attn=False, kdim=None, vdim=None, "
        f"batch_first=False, {PLACED}",
        _attended,
        "query, key, value, key_padding_mask=None, need_weights=True, attn_mask=None, average_attn_weights=True, "
        "is_causal=False",
        "",
        "embed_dim num_heads",
    ),
    "TransformerEncoderLayer": _stock(_LAYER, _encoded, _ENCODING.format("src_", False), "self_attn."),
    "TransformerDecoderLayer": _stock(_LAYER, _decoded, _DECODING.format(False), "self_attn."),
    "TransformerEncoder": _stack(
        "encoder_layer", ", enable_nested_tensor=True, mask_check=True", _encoded, _ENCODING.format("", None)
    ),
    "TransformerDecoder": _stack("decoder_layer", "", _decoded, _DECODING.format(None)),
    "Transformer": replace(
        _stock(
            f"d_model=512, nhead=8, num_encoder_layers=6, num_decoder_layers=6, {_FEED_FORWARD}, "
            f"custom_encoder=None, custom_decoder=None, {_NORMS}",
            _transformed,
            _TRANSFORMING.format(None),
            "encoder.layers.0.self_attn.",
        ),
        recorded=_is_standard,
        inferred="standard",
    ),
}

_OPTIONS: Final = "*, dropout=0.1, activation='relu', layer_norm_eps=1e-05, norm_first=False, bias=True"
_BLOCK: Final = f"hidden, {_OPTIONS}"
_STACK: Final = f"hidden, layers, {_OPTIONS}, final_norm=False"
_FIRST_BLOCK: Final = "layers.0.self_attn."

OWN: Final = {
    "MultiHeadAttention": _own(
        "dropout=0.0, bias=True, *",
        _attended,
        "query, key, value, key_padding_mask=None, attn_mask=None, is_causal=False",
        "",
        "dtype",
    ),
    "TransformerEncoderBlock": _own(_BLOCK, _encoded, _ENCODING.format("src_", False), "self_attn.", "hidden dtype"),
    "TransformerDecoderBlock": _own(_BLOCK, _decoded, _DECODING.format(False), "self_attn.", "hidden dtype"),
    "TransformerEncoder": _own(_STACK, _encoded, _ENCODING.format("", False), _FIRST_BLOCK, "hidden layers dtype"),
    "TransformerDecoder": _own(_STACK, _decoded, _DECODING.format(False), _FIRST_BLOCK, "hidden layers dtype"),
    "Transformer": _own(
        f"hidden, layers, decoder_layers=None, {_OPTIONS}",
        _transformed,
        _TRANSFORMING.format(False),
        f"encoder.{_FIRST_BLOCK}",
        "hidden layers dtype decoder_layers",
    ),
}

"""Python's operators on tensors, which are other names for torch's functions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Final

from typednn._rules.op import Op
from typednn._rules.ops import elementwise, products

_BINARY: Final = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "truediv": "true_divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
_UNARY: Final = {"neg": "neg", "pos": "positive", "abs": "abs", "invert": "bitwise_not"}
_COMPARISONS: Final = {name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_RULES: Final = elementwise.OPS | products.OPS


class _Reflected(Op):
    def bind(self, positional: Sequence[object], keywords: Mapping[str, object]) -> dict[str, object] | None:
        return super().bind(positional[::-1], keywords)


AUGMENTED: Final = {f"Tensor.__i{name}__": _RULES[f"Tensor.{op}_"] for name, op in _BINARY.items() if op != "matmul"}
OPS: Final[dict[str, tuple[Op, ...]]] = {
    **{f"Tensor.__{name}__": _RULES[f"torch.{op}"] for name, op in (_UNARY | _BINARY | _COMPARISONS).items()},
    **{f"Tensor.__r{name}__": (_Reflected(**vars(_RULES[f"torch.{op}"][0])),) for name, op in _BINARY.items()},
    **AUGMENTED,
}

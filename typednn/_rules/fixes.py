"""The edits that put a mismatch right, as data. `str` of each is the advice that a message ends with.

`source` is always the code of an operand, as the checker named it in `TensorValue.source`.
"""

from __future__ import annotations

import re
from typing import Final, TypeAlias

from typednn._rules.patterns import pattern
from typednn._rules.structs import dataclass

_FACTORY_CALL: Final = pattern(r"(torch\.(?:zeros|ones|full|empty|eye|arange|linspace|rand\w*|tensor))\([^()]*\)")


@dataclass(frozen=True)
class Append:
    """Write `calls`, such as `.long()`, after the operand."""

    source: str
    calls: str
    verb: str = "pass"

    @property
    def code(self) -> str:
        return self.source + self.calls

    def __str__(self) -> str:
        return f"{self.verb} {self.code}"


@dataclass(frozen=True)
class Move:
    """Bring the operand to `device`, which is code. `beside` is the operand that is there already, if any."""

    source: str
    device: str
    beside: str = ""
    method: str = "to"

    @property
    def factory(self) -> str:
        """The function, such as `torch.zeros`, if the operand is a call of one that takes `device=`."""
        made = _FACTORY_CALL.fullmatch(self.source)
        return made[1] if made and self.method == "to" else ""

    @property
    def calls(self) -> str:
        return f".{self.method}({self.device})"

    @property
    def code(self) -> str:
        return self.source + self.calls

    def __str__(self) -> str:
        return f"pass device={self.device} to {self.factory}" if self.factory else f"pass {self.code}"


@dataclass(frozen=True)
class MoveLayer:
    """Move the layer `source` in place to `device`, which is code, before it is called."""

    source: str
    device: str

    def __str__(self) -> str:
        return f"call {self.source}.to({self.device}), or build it there"


@dataclass(frozen=True)
class Replace:
    """Pass `device`, which is code, in place of the device `source`. `beside` is as in `Move`."""

    source: str
    device: str
    beside: str = ""

    def __str__(self) -> str:
        return f"pass {self.device}"


# A string is advice in words, which no tool can apply.
Fix: TypeAlias = Append | Move | MoveLayer | Replace | str


def move_beside(source: str, other: str, method: str = "to") -> Move:
    """The move of one operand to the device of another."""
    other = other.lstrip("~-+")
    return Move(source, f"{other}.device", other, method)


def move_layer(layer: str, x: str) -> Fix:
    """Work belongs on the accelerator, so it is the layer that moves when only its input is there."""
    is_code = re.fullmatch(r"[\w.]+ [\w.]+", f"{layer} {x}") and ".." not in layer + x and x != "it"
    return MoveLayer(layer, f"{x}.device") if is_code else "move the layer there"

"""Every layer, described once: for both checkers, run-time errors, `summary` and `build`."""

import re
from typing import Final

from typednn._rules.layers import activations, attention, dense, losses, norms, recurrent, spatial
from typednn._rules.layers.built import Built
from typednn._rules.layers.description import REQUIRED, Layer

__all__ = ["REQUIRED", "STOCK", "TYPED", "Built", "Layer", "find_layer"]

_FAMILIES: Final = (activations, attention, dense, losses, norms, recurrent, spatial)

STOCK: Final[dict[str, Layer]] = {name: layer for family in _FAMILIES for name, layer in family.STOCK.items()}
# The twin of `Conv2d` is `Conv2D`.
TYPED: Final[dict[str, Layer]] = {
    **{re.sub(r"(?<=\d)d$", "D", name): layer for name, layer in STOCK.items() if layer.typed is not None},
    **{name: layer for family in _FAMILIES for name, layer in family.OWN.items()},
}


def find_layer(fullname: str) -> Layer | None:
    """The description of a class, by the name that it is imported under or defined under."""
    home, _, name = fullname.rpartition(".")
    if home == "typednn" or home.startswith("typednn._layers."):
        return TYPED.get(name)
    return STOCK.get(name) if home == "torch.nn" or f"{home}.".startswith("torch.nn.modules.") else None

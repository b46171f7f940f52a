"""Ready-made type variables, so that a model need declare none: `from typednn.dims import B, D, L`.

`D` and `D2` are devices, and `Batch` is any leading axes, as in `Float[D, *Batch, W]`. `L` is `Literal`, for a size
that is a number, `L[784]`, or a name, `L["heads"]`. Every other capital letter is a size.
"""

from typing import Literal as L
from typing import TypeVar, TypeVarTuple

from typednn._devices import Device

__all__ = [
    "D2",
    "A",
    "B",
    "Batch",
    "C",
    "D",
    "E",
    "F",
    "G",
    "H",
    "I",
    "J",
    "K",
    "L",
    "M",
    "N",
    "O",
    "P",
    "Q",
    "R",
    "S",
    "T",
    "U",
    "V",
    "W",
    "X",
    "Y",
    "Z",
]

D = TypeVar("D", bound=Device)
D2 = TypeVar("D2", bound=Device)
Batch = TypeVarTuple("Batch")

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
E = TypeVar("E")
F = TypeVar("F")
G = TypeVar("G")
H = TypeVar("H")
I = TypeVar("I")  # noqa: E741
J = TypeVar("J")
K = TypeVar("K")
M = TypeVar("M")
N = TypeVar("N")
O = TypeVar("O")  # noqa: E741
P = TypeVar("P")
Q = TypeVar("Q")
R = TypeVar("R")
S = TypeVar("S")
T = TypeVar("T")
U = TypeVar("U")
V = TypeVar("V")
W = TypeVar("W")
X = TypeVar("X")
Y = TypeVar("Y")
Z = TypeVar("Z")

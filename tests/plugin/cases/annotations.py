from typing import Any, TypeAlias, TypeVar, assert_type, reveal_type
from typing import Literal as L

import torch

import typednn as tn
from typednn import F32, Add, Cpu, Cuda, Device, Dim, Float, Float32, Linear, Long, Mul, Sub, Tensor

D = TypeVar("D", bound=Device)
W = TypeVar("W")
Row: TypeAlias = Float[D, Mul[L[2], W]]


def omitted(a: Float, b: Float[Cpu], c: Tensor, d: Tensor[Cuda], e: tn.Long[Device, int, L[2]], f: Linear) -> None:
    reveal_type(a)  # T: Tensor[Any, Floating, tuple[Any, ...]]
    reveal_type(b)  # T: Tensor[Cpu, Floating, tuple[()]]
    reveal_type((c, d))  # T: tuple[Tensor[Any, Any, tuple[Any, ...]], Tensor[Cuda[Any], Any, tuple[Any, ...]]]
    reveal_type(e)  # T: Tensor[Any, I64, tuple[Any, 2]]
    reveal_type(f)  # T: Linear[Any, Any, Any, Any]


def arithmetic(a: Dim[Sub[Add[W, W], L[1]]], b: Row[Cpu, L[3]], c: "Float[Cpu, Mul[W, Any]]") -> None:
    reveal_type((a, c))  # T: tuple[Dim[Sub[Mul[2, W], 1]], Tensor[Cpu, Floating, tuple[Any]]]
    reveal_type(Linear(6, 1)(b))  # T: Tensor[Cpu, F32, tuple[1]]
    reveal_type((a + 1) // 2)  # T: Dim[W]


def element_types(x: Float32[Cpu, L[2]]) -> Long[Cpu, L[2]]:
    return x  # E: the return type wants int64 but "x" is float32; pass x.long() [return-value]


assert_type(Linear(2, 3), Linear[Cpu, L[2], L[3], F32])
assert_type(torch.zeros(2), Float32[Cpu, L[2]])
assert_type(Linear(2, 3).weight, Float32[Cpu, L[3], L[2]])
# T: tuple[Tensor[Cpu, I64, tuple[2, 2]], Tensor[Cpu, F32, tuple[()]], Tensor[Cpu, I64, tuple[4]], Tensor[Cpu, Boolean, tuple[2]]]
reveal_type((torch.tensor([[1, 2], [3, 4]]), torch.tensor(0.5), torch.arange(1, 8, 2), torch.full((2,), True)))
# T: tuple[Tensor[Cpu, I64, tuple[4]], Tensor[Cpu, F32, tuple[2, 2]], Tensor[Cuda[Any], F32, tuple[2]], Tensor[Cpu, F32, tuple[2, 1]]]
reveal_type((torch.randint(10, (4,)), torch.eye(2), torch.zeros_like(torch.ones(2).cuda()), torch.ones(size=[2, 1])))

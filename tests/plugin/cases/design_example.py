from typing import Literal as L
from typing import TypeVar, reveal_type

import torch
import torch.nn.functional as F

from typednn import Cpu, Cuda, Device, Float, Linear, Module

D = TypeVar("D", bound=Device)
B = TypeVar("B")


class Mlp(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.hidden = Linear(784, 128, device=device)
        self.out = Linear(128, 10, device=device)

    def forward(self, x: Float[D, B, L[784]]) -> Float[D, B, L[10]]:
        return self.out(F.relu(self.hidden(x)))


model = Mlp(Cpu()).to_device(Cuda())
x = torch.randn(32, 784)
reveal_type(model)  # T: Mlp[Cuda[Any]]
reveal_type(model.hidden)  # T: Linear[Cuda[Any], 784, 128, F32]
reveal_type(x)  # T: Tensor[Cpu, F32, tuple[32, 784]]
model(x)  # E: "Mlp" is on cuda but "x" is on cpu; pass x.to(model.device) [device-mismatch]
model.forward(x)  # E: "Mlp" is on cuda but "x" is on cpu; pass x.to(model.device) [device-mismatch]
reveal_type(model(x.to(model.device)))  # T: Tensor[Cuda[Any], Floating, tuple[32, 10]]
reveal_type(model(x=x.cuda()))  # T: Tensor[Cuda[Any], Floating, tuple[32, 10]]
# E: "Mlp" wants shape (32, 784) but "torch.randn(...)" has shape (32, 28); change one to match the other [shape-mismatch]
model(torch.randn(32, 28, device="cuda"))
# E: "Mlp" wants shape (?, 784) but "torch.randn(...)" has shape (32, 1, 784); change one to match the other [shape-mismatch]
model(torch.randn(32, 1, 784, device="cuda"))
# E: "Mlp" wants floating point but "torch.zeros(...)" is int64; add .float() to it [dtype-mismatch]
model(torch.zeros(32, 784, dtype=torch.long, device="cuda"))
model(x.cuda(), x)  # E: Too many arguments for "Mlp" [call-arg]
# E: Argument 1 to "Mlp" has incompatible type "tuple[typednn._types.tensor.Tensor[Cpu, F32, tuple[Literal[32], Literal[784]]], typednn._types.tensor.Tensor[Cpu, F32, tuple[Literal[32], Literal[784]]]]"; expected "torch._tensor.Tensor" [arg-type]
model((x, x))
print(model.hiden)  # E: "Mlp[Cuda[Any]]" has no attribute "hiden"; maybe "hidden"? [attr-defined]
model.hidden(x)  # E: "Linear" is on cuda but "x" is on cpu; pass x.to(model.hidden.device) [device-mismatch]
reveal_type(model(torch.load("batch.pt")))  # T: Tensor[Cuda[Any], Floating, tuple[Any, 10]]

from typing import Generic, TypeVar, reveal_type

import torch

from typednn import (
    AddInto,
    BatchNorm2D,
    Conv2D,
    Cpu,
    Cuda,
    Device,
    Dim,
    Flatten,
    Float,
    GeneralizedResidual,
    Linear,
    MaxPool2D,
    Module,
    Pinned,
    ReLU,
    Repeated,
    Residual,
    Sequential,
    SplitInto,
)

D = TypeVar("D", bound=Device)
B = TypeVar("B")
W = TypeVar("W")


class Block(Module[D], Generic[D, W]):
    def __init__(self, width: Dim[W], device: D) -> None:
        super().__init__(device)
        self.body = Residual((Linear(width, 2 * width, device=device), ReLU(), Linear(2 * width, width, device=device)))

    def forward(self, x: Float[D, B, W]) -> Float[D, B, W]:
        return self.body(x)


def sequences(n: int) -> None:
    x = torch.zeros(5, 2)
    model = Sequential(Linear(2, 3), (ReLU(), (Linear(3, 4),)))
    # T: Sequential[Cpu, tuple[Linear[Cpu, 2, 3, F32], Sequential[Cpu, tuple[ReLU, Sequential[Cpu, tuple[Linear[Cpu, 3, 4, F32]]]]]]]
    reveal_type(model)
    reveal_type(model(x))  # T: Tensor[Cpu, F32, tuple[5, 4]]
    # T: tuple[Linear[Cpu, 2, 3, F32], ReLU, Sequential[Cpu, tuple[Linear[Cpu, 2, 3, F32]]]]
    reveal_type((model[0], model[-1][0], model[:1]))
    reveal_type(Sequential(ReLU()))  # T: Sequential[Any, tuple[ReLU]]
    # T: Tensor[Cpu, Floating, tuple[5, 4]]
    reveal_type(Sequential(Linear(2, 4), Block(4, Cpu()), torch.nn.Tanh())(x))
    reveal_type(Sequential(*[Block(2, Cpu()) for _ in range(n)])(x))  # T: Tensor[Cpu, Floating, tuple[5, 2]]
    # E: "Sequential" is on cpu but "x.cuda()" is on cuda; move the layer there [device-mismatch]
    model(x.cuda())
    # E: "Linear" (layer 0) wants shape (..., 2) but "torch.zeros(...)" has shape (5, 3); change in_features or the shape of torch.zeros(...) [shape-mismatch]
    model(torch.zeros(5, 3))
    print(model[2])  # E: "Sequential" has 2 layers, so there is no layer 2; use a smaller index [shape-mismatch]
    # E: "Linear" (layer 2) wants shape (..., 4) but the output of layer 0 has shape (..., 3); change in_features or the layer before it [shape-mismatch]
    Sequential(Linear(2, 3), ReLU(), Linear(4, 1))(x)
    # E: "Block" (layer 1) wants shape (?, 4) but the output of layer 0 has shape (..., 3); change one to match the other [shape-mismatch]
    Sequential(Linear(2, 3), Block(4, Cpu()))
    # E: "Sequential" holds a "Linear" on cpu and a "Linear" on cuda; pass the same device= to each [device-mismatch]
    Sequential(Linear(2, 3), Linear(3, 1, device=Cuda()))
    # E: "Linear" (layer 1) wants float64 but the output of layer 0 is float32; convert it to float64 [dtype-mismatch]
    Sequential(Linear(2, 3), Linear(3, 1, dtype=torch.float64))
    # E: "BatchNorm2D" (layer 1) wants shape (?, 4, ?, ?) but the output of layer 0 has shape (..., 8, ?, ?); change num_features or the layer before it [shape-mismatch]
    Sequential(Conv2D(1, 8, 3), BatchNorm2D(4))
    model.append(Linear(4, 9))
    reveal_type(model(x))  # T: Any


def convolutional() -> None:
    model = Sequential(Conv2D(1, 8, 3), ReLU(), MaxPool2D(2), Flatten(), Linear(8 * 13 * 13, 10))
    reveal_type(model(torch.zeros(4, 1, 28, 28)))  # T: Tensor[Cpu, F32, tuple[4, 10]]
    # E: "Linear" (layer 4) wants shape (..., 1352) but the output of layer 3 has shape (4, 1800); change in_features or the layer before it [shape-mismatch]
    model(torch.zeros(4, 1, 32, 32))


def branches(n: int) -> None:
    x = torch.zeros(5, 2)
    reveal_type(Residual(Linear(2, 2))(x))  # T: Tensor[Cpu, F32, tuple[5, 2]]
    # E: "Residual" adds the output of layer f, of shape (..., 3), to the input, of shape (..., 2); keep the shape, or use GeneralizedResidual [shape-mismatch]
    Residual(Linear(2, 3))
    # E: "Residual" adds the output of layer f, of shape (..., 1), to the input, of shape (..., 2); keep the shape, or use GeneralizedResidual [shape-mismatch]
    Residual((ReLU(), Linear(2, 1)))
    # E: "Residual" adds the output of layer f, of shape (1, 2, 6, 6), to "torch.zeros(...)", of shape (1, 2, 8, 8); keep the shape, or use GeneralizedResidual [shape-mismatch]
    Residual(Conv2D(2, 2, 3))(torch.zeros(1, 2, 8, 8))
    reveal_type(GeneralizedResidual(Linear(2, 3), Linear(2, 3))(x))  # T: Tensor[Cpu, F32, tuple[5, 3]]
    # E: "GeneralizedResidual" adds the output of layer f, of shape (..., 3), to the output of layer r, of shape (..., 4); make both branches give one shape [shape-mismatch]
    GeneralizedResidual(Linear(2, 3), Linear(2, 4))
    # E: "Linear" (layer r) wants shape (..., 4) but the input has shape (..., 2); change in_features or the layer before it [shape-mismatch]
    GeneralizedResidual(Linear(2, 3), Linear(4, 3))
    # T: Repeated[Cpu, Sequential[Cpu, tuple[Linear[Cpu, 2, 2, F32], ReLU]], 3]
    reveal_type(Repeated(lambda: (Linear(2, 2), ReLU()), 3))
    # T: Tensor[Cpu, F32, tuple[1, 2, 3, 3]]
    reveal_type(Repeated(lambda: Conv2D(2, 2, 3), 3)(torch.zeros(1, 2, 9, 9)))
    # T: Tensor[Cpu, F32, tuple[1, 2, Any, Any]]
    reveal_type(Repeated(lambda: Conv2D(2, 2, 3), n)(torch.zeros(1, 2, 9, 9)))
    # E: "Linear" (layer 1) wants shape (..., 2) but the output of layer 0 has shape (..., 3); change in_features or the layer before it [shape-mismatch]
    Repeated(lambda: Linear(2, 3), 2)
    split = SplitInto(Linear(2, 3), Linear(2, 4))
    reveal_type(split(x))  # T: tuple[Tensor[Cpu, F32, tuple[5, 3]], Tensor[Cpu, F32, tuple[5, 4]]]
    reveal_type(Sequential(split, AddInto(Linear(3, 1), Linear(4, 1)))(x))  # T: Tensor[Cpu, F32, tuple[5, 1]]
    # E: "Linear" (layer 1) wants a tensor but the output of layer 0 is a tuple; SplitInto makes a tuple and AddInto sums one [shape-mismatch]
    Sequential(split, Linear(3, 1))
    # E: "AddInto" adds the output of layer 1, of shape (..., 2), to the output of layer 0, of shape (..., 1); make all its layers give one shape [shape-mismatch]
    AddInto(Linear(3, 1), Linear(4, 2))
    # E: "AddInto" wants a tuple of 2 inputs but "(x, x, x)" is a tuple of 3; SplitInto makes a tuple and AddInto sums one [shape-mismatch]
    AddInto(Linear(2, 1), Linear(2, 1))((x, x, x))
    # E: "AddInto" is on cpu but "(x, x.cuda())[1]" is on cuda; move the layer there [device-mismatch]
    AddInto(Linear(2, 1), Linear(2, 1))((x, x.cuda()))
    reveal_type(Sequential(Pinned(Linear(2, 3)), ReLU()).to_device(Cuda())[0])  # T: Linear[Cpu, 2, 3, F32]

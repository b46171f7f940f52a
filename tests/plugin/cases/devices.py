from typing import Final, TypeVar, reveal_type
from typing import Literal as L

import torch

from typednn import Cpu, Cuda, Device, Float, Linear, Meta, Module, Tensor, choose_device
from typednn.testing import Sim

D = TypeVar("D", bound=Device)
SECOND: Final = "cuda:1"


class Net(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.device = device
        self.fc = Linear(2, 3, device=self.device)


def spellings(name: str, index: int, anywhere: Device, plain: torch.device) -> None:
    reveal_type((Cuda(), Cuda(1), Cuda(index), Sim()))  # T: tuple[Cuda[Any], Cuda[1], Cuda[Any], Sim]
    # T: tuple[Chosen, Chosen, Cuda[1], Sim]
    reveal_type((choose_device(), choose_device(name), choose_device("cuda:1"), choose_device("sim")))
    # T: tuple[Net[Cpu], Net[Cuda[1]], Net[Cuda[0]], Net[Meta]]
    reveal_type((Net("cpu"), Net(SECOND), Net(torch.device("cuda", 0)), Net(Meta())))
    # T: tuple[Net[RunTimeDevice], Net[RunTimeDevice], Net[RunTimeDevice], Net[Any]]
    reveal_type((Net(name), Net(anywhere), Net(plain), Net("xpu")))
    reveal_type(Net(torch.zeros(1, device="mps").device))  # T: Net[Mps]


def two_gpus() -> None:
    layer = Linear(2, 3, device=Cuda(0))
    # E: "Linear" is on cuda:0 but "torch.zeros(...)" is on cuda:1; pass device=layer.device to torch.zeros [device-mismatch]
    layer(torch.zeros(2, device="cuda:1"))
    layer(torch.zeros(2).cuda())
    # E: "Linear" is on cuda:0 but "torch.zeros(...).cuda(...)" is on cuda:1; add .to(layer.device) to it [device-mismatch]
    layer(torch.zeros(2).cuda(1))


def chosen() -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    name = "cuda" if torch.cuda.is_available() else "cpu"
    layer = Linear(2, 3, device=device)
    # E: "Linear" is on the chosen device but "torch.zeros(...)" is on cpu; pass device=layer.device to torch.zeros [device-mismatch]
    layer(torch.zeros(2))
    layer(torch.zeros(2, device=name))
    layer(torch.zeros(2).to(choose_device()))
    # E: "Linear" is on the chosen device but "torch.zeros(...)" is on cpu [device-mismatch]
    Linear(2, 3).to(name)(torch.zeros(2))
    print(name.upper(), sorted([name, "b"]), {device: 1}, device.type)
    if device.type == "cuda":
        layer(torch.zeros(2).cuda())


def default_device() -> None:
    with torch.device("meta"):
        reveal_type((torch.zeros(2), Linear(2, 3)))  # T: tuple[Tensor[Any, F32, tuple[2]], Linear[Any, 2, 3, F32]]
    reveal_type(torch.zeros(2))  # T: Tensor[Cpu, F32, tuple[2]]


def both(a: Tensor[D], b: Tensor[D]) -> Tensor[D]:
    return a


def make(device: D) -> Float[D, L[3]]:
    return torch.zeros(3, device=device)


def forgets(device: D) -> Float[D, L[3]]:
    # E: the return type wants D but "torch.zeros(...)" is on cpu; pass device=device to torch.zeros [return-value]
    return torch.zeros(3)


def on_cpu(x: Tensor[Cpu]) -> None: ...


def run(net: Net[D], x: Tensor[D], device: D) -> None: ...


def calls(plain: torch.Tensor, flag: bool) -> None:
    cpu, gpu = torch.zeros(3), make(Cuda(0))
    both(cpu, gpu)  # E: "cpu" is on cpu but "gpu" is on cuda:0; pass gpu.to(cpu.device) [device-mismatch]
    reveal_type(both(plain, gpu))  # T: Tensor[Cuda[0], Any, tuple[Any, ...]]
    on_cpu(gpu)  # E: "on_cpu" wants cpu but "gpu" is on cuda:0; pass gpu.to("cpu") [device-mismatch]
    on_cpu(cpu if flag else gpu)
    # E: "Net(...)" is on cuda but "cpu" is on cpu; pass cpu.to(Cuda()) [device-mismatch]
    run(Net(Cuda()), cpu, Cuda())
    # E: "Net(...)" is on cuda but "'cpu'" is cpu; pass Cuda() [device-mismatch]
    run(Net(Cuda()), gpu, "cpu")
    kept: Float[Cuda[L[0]], L[3]] = make(Cuda(0))
    # E: the annotation of "wrong" wants cpu but "make(...)" is on cuda:0; add .to("cpu") to it [assignment]
    wrong: Float[Cpu, L[3]] = make(Cuda(0))
    print(kept, wrong, len(cpu), list(cpu), float(cpu), range(cpu.shape[0]), max(cpu, gpu), sum([cpu, cpu]))
    cpu.backward()

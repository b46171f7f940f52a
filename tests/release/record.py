"""Writes what a release saves, and its public surface, for later releases to be tested against.

Run `python tests/release/record.py tests/release/COMMIT` with that commit's typednn on the path.
"""

import importlib
import inspect
import json
import pickle
import sys
from pathlib import Path
from threading import Thread
from typing import Literal

import torch

import typednn as tn
from typednn import split

PUBLIC_MODULES = ("typednn", "typednn.testing", "typednn.split", "typednn.nvflare")
PROTOCOLS = ("__call__", "__getitem__", "__iter__", "__len__", "__enter__", "__exit__")


def public_values():
    modules = map(importlib.import_module, PUBLIC_MODULES)
    return {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}


def parameters(function):
    """Each parameter as `[name, kind, default]`; the default is None where there is none."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default).split(" at 0x")[0]]
        for p in signature.parameters.values()
    ]


def describe(value):
    if not inspect.isclass(value):
        return {"call": parameters(value) if callable(value) else None}
    ours = [base for base in value.__mro__ if base.__module__.startswith("typednn")]
    members = {name for base in ours for name in vars(base) if not name.startswith("_") or name in PROTOCOLS}
    return {
        "call": parameters(value.__init__),
        "type_parameters": [variable.__name__ for variable in getattr(value, "__parameters__", ())],
        "members": {name: parameters(getattr(value, name)) for name in sorted(members)},
    }


def checkpointed_model():
    return tn.Sequential(tn.Linear(3, 4), tn.BatchNorm1D(4), tn.Residual(tn.Linear(4, 4)))


def ran(layer, *inputs):
    return layer.eval(), inputs, layer(*inputs), list(layer.state_dict())


def layers():
    """Every public layer, with an input, its output and its `state_dict` keys."""
    rows, images, steps = torch.rand(2, 4), torch.rand(2, 4, 4, 4), torch.rand(2, 4, 4)
    volumes = torch.rand(2, 4, 4, 4, 4)
    plain = "ReLU GELU SiLU LeakyReLU Sigmoid Tanh Sin Cos Ln Exp Square Sqrt Abs Identity Dropout PReLU Flatten"
    on_images = {
        "GlobalAvgPool GlobalMaxPool GlobalMinPool": (),
        "AdaptiveAvgPool2D AvgPool2D MaxPool2D MinPool2D Upsample Reshape PixelShuffle PixelUnshuffle": (2,),
        "Bias2D BatchNorm BatchNorm2D InstanceNorm2D": (4,),
        "Conv2D ConvTranspose2D": (4, 2, 3),
        "GroupNorm": (2, 4),
    }
    on_steps = {
        f"{plain} ELU GLU Mish Softplus": (),
        "AdaptiveAvgPool1D AvgPool1D MaxPool1D": (2,),
        "Unflatten": (1, (2, 2)),
        "Softmax LogSoftmax": (-1,),
        "Bias1D BatchNorm1D InstanceNorm1D LayerNorm RMSNorm": (4,),
        "Linear RNN LSTM GRU": (4, 2),
        "Conv1D ConvTranspose1D TransformerEncoderBlock": (4, 2, 3),
        "TransformerEncoder": (4, 2, 3, 1),
    }
    on_volumes = {
        "AdaptiveAvgPool3D AvgPool3D MaxPool3D": (2,),
        "BatchNorm3D InstanceNorm3D": (4,),
        "Conv3D ConvTranspose3D": (4, 2, 3),
    }
    on_rows = {"GRUCell LSTMCell": (4, 2)}
    made = {
        name: ran(getattr(tn, name)(*((-1,) if name == "Reshape" else arguments)), x)
        for table, x in ((on_images, images), (on_steps, steps), (on_volumes, volumes), (on_rows, rows))
        for names, arguments in table.items()
        for name in names.split()
    }
    others = [
        ran(tn.Embedding(3, 2), torch.tensor([0, 2])),
        ran(tn.EmbeddingBag(3, 2), torch.tensor([[0, 2]])),
        ran(tn.MultiHeadAttention(4, 2), steps, steps, steps),
        ran(tn.TransformerDecoderBlock(4, 2, 3), steps, steps),
        ran(tn.TransformerDecoder(4, 2, 3, 1), steps, steps),
        ran(tn.Transformer(4, 2, 3, 1), steps, steps),
        ran(tn.Sequential(tn.Linear[tn.Cpu, Literal[4], Literal[2]](4, 2), tn.ReLU()).to_device(tn.Cpu()), rows),
        ran(tn.Repeated(lambda: tn.Linear(4, 4), 2), rows),
        ran(tn.Residual(tn.Linear(4, 4)), rows),
        ran(tn.GeneralizedResidual(tn.Linear(4, 2), tn.Linear(4, 2)), rows),
        ran(tn.SplitInto(tn.Linear(4, 2), tn.ReLU()), rows),
        ran(tn.AddInto(tn.Linear(4, 4), tn.ReLU()), (rows, rows)),
    ]
    return made | {type(entry[0]).__name__: entry for entry in others}


def holders():
    """Modules that are not called: collections, and stock parents of what is pinned."""
    of_module = torch.nn.Sequential(torch.nn.Linear(2, 2), tn.Pinned(torch.nn.Linear(2, 2)))
    of_tensor = torch.nn.Linear(2, 2)
    of_tensor.register_buffer("table", tn.Pinned(torch.ones(2)))
    return {
        "ModuleList": tn.ModuleList([tn.Linear(2, 2)]),
        "ModuleDict": tn.ModuleDict({"head": tn.Linear(2, 2)}),
        "Module": tn.Module(tn.Cpu()),
        "parent of a pinned module": of_module,
        "parent of a pinned tensor": of_tensor,
    }


def values():
    return [
        *(tn.Cpu(), tn.Cuda(), tn.Cuda(1), tn.Mps(), tn.Meta(), tn.Device("xpu:1")),
        *(tn.Float[tn.Cpu, Literal[3]], tn.Tensor[tn.Cuda, tn.F16], tn.Linear[tn.Cpu, int, int], tn.Pinned[int]),
        *(tn.Add[Literal[1], Literal[2]], tn.Dim[Literal[2]], tn.OnCpu[tn.Linear[tn.Cuda, int, int]]),
        *(value for value in public_values().values() if callable(value)),
    ]


class OwnDevice(tn.Device):
    __module__ = "tests.release.record"

    def __new__(cls):
        return super().__new__(cls, "cpu")


def record_split_checkpoint(folder):
    """What an owner saves after one step, and the weights that a second step gives."""
    owner = split.Owner(split.LAYERS, {}, checkpoints=folder)
    port = owner.listen()
    Thread(target=owner.serve).start()
    with split.connect("127.0.0.1", port) as peer:
        front = peer.send(checkpointed_model(), name="front")
        optimizer = front.optimizer(torch.optim.Adam, lr=0.1)
        split_step(peer, front, optimizer)
        front.save()
        split_step(peer, front, optimizer)
        torch.save(front.state_dict(), folder / "after_one_more_step.pt")


def split_step(peer, front, optimizer):
    optimizer.zero_grad()
    front(peer.send(torch.arange(15.0).view(5, 3).sin())).pow(3).sum().backward()
    optimizer.step()


def record(folder):
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    surface = (f"{json.dumps(name)}: {json.dumps(describe(value))}" for name, value in public_values().items())
    (folder / "surface.json").write_text("{\n" + ",\n".join(surface) + "\n}\n")
    with torch.no_grad():
        torch.save({"layers": layers(), "holders": holders()}, folder / "models.pt")
    (folder / "values.pickle").write_bytes(pickle.dumps([(value, repr(value)) for value in values()]))
    torch.save([tn.Cpu(), tn.Cuda(1), OwnDevice()], folder / "devices.pt")
    model = checkpointed_model()
    model(torch.randn(5, 3))
    tn.save(model, folder / "checkpoint.safetensors")
    torch.save(model.state_dict(), folder / "checkpoint.pt")
    record_split_checkpoint(folder / "split")


if __name__ == "__main__":
    sys.modules["tests.release.record"] = sys.modules["__main__"]
    sys.modules.update(dict.fromkeys(["tests", "tests.release"], sys.modules["__main__"]))
    record(Path(sys.argv[1]))

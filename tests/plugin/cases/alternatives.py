"""A value that differs between paths is reported if one path is certainly wrong, and only then."""

from typing import Generic, TypeVar
from typing import Literal as L

import torch

from typednn import Chosen, Cpu, Cuda, Device, Dim, Float, Linear, Module

D = TypeVar("D", bound=Device)
B = TypeVar("B")
V = TypeVar("V")
W = TypeVar("W")


def default(x: Float[D, B], shift: Float[D, B] | None = None, plain: torch.Tensor | None = None) -> None:
    shift = torch.zeros(x.shape[0]) if shift is None else shift
    # E: with the value from line 17, "x" is on D but "shift" is on cpu; pass shift.to(x.device) [device-mismatch]
    x + shift
    if plain is None:
        plain = torch.zeros(x.shape[0])
    bent = torch.tan(plain)
    # E: with the value from line 21, "x" is on D but "bent" is on cpu; pass bent.to(x.device) [device-mismatch]
    x * bent
    x + shift.to(x.device)


def one_branch(net: Linear[Chosen, L[4], L[2]], device: Chosen, flag: bool, other: bool) -> None:
    x = torch.zeros(3, 4)
    if flag:
        x = x.to(device)
    # E: with the value from line 29, "Linear" is on the chosen device but "x" is on cpu; pass x.to(net.device) [device-mismatch]
    net(x)
    if other:
        # E: with the value from line 29, "Linear" is on the chosen device but "x" is on cpu; pass x.to(net.device) [device-mismatch]
        net(x)
    if flag:
        net(x)
    net(x) if flag else None
    assert flag
    net(x)


def model_in_one_branch(flag: bool) -> None:
    net, x = Linear(4, 2), torch.zeros(3, 4)
    if flag:
        net.cuda()
    # E: with the value from line 47, "Linear" is on cuda but "x" is on cpu; pass x.to(net.device) [device-mismatch]
    net(x)
    if flag:
        x = x.cuda()
    net(x)


def same_test_twice(x: Float[Cpu, L[4]], batched: bool) -> Float[Cpu, L[4]]:
    if batched:
        x = x.unsqueeze(0)
    x = x.relu()
    if batched:
        x = x.squeeze(0)
    return x


def opposite_tests(x: Float[D, B], flat: bool) -> None:
    if not flat:
        window = torch.rand(x.shape[0], device=x.device)
    if flat:
        window = torch.ones(x.shape[0])
    # E: with the value from line 68, "x" is on D but "window" is on cpu; pass window.to(x.device) [device-mismatch]
    x * window


def cases(x: Float[D, B], mode: str) -> None:
    window = torch.ones(1)
    if mode == "a":
        window = x
    elif mode == "b":
        window = -x
    x * window


def the_programs_device(wanted: bool, x: Float[D, B], use_cuda: bool) -> None:
    device = torch.device("cuda" if wanted else "cpu")
    net, batch, mask = Linear(4, 2).to(device), torch.zeros(3, 4), torch.ones(1)
    if wanted:
        batch = batch.cuda()
    net(batch)
    if use_cuda:
        mask = mask.cuda()
    x * mask
    model = Linear(4, 2)
    if torch.cuda.is_available():
        model.cuda()
    model(torch.zeros(4))


def tested(x: Float[D, B], y: Float[Cpu, L[4]] | Float[Cpu, L[1], L[4]]) -> Float[Cpu, L[1], L[4]]:
    mask = torch.ones(1)
    if x.is_cuda:
        mask = mask.to(x.device)
    x * mask
    if y.dim() == 1:
        y = y[None]
    return y


def loops(net: Linear[Chosen, L[4], L[4]], device: Chosen, steps: int) -> None:
    state = torch.zeros(3, 4).to(device)
    for _ in range(steps):
        # E: with the value from line 112, "Linear" is on the chosen device but "state" is on cpu; pass state.to(net.device) [device-mismatch]
        net(state)
        state = torch.zeros(3, 4)
    last = torch.zeros(3, 4)
    for step in range(steps):
        if step > 0:
            net(last)
        last = torch.zeros(3, 4, device=device)
    net(last)


def lists(x: Float[D, B], flag: bool) -> None:
    parts = []
    parts.append(torch.ones(x.shape[0]))
    parts.append(x)
    # E: with the value from line 124, "parts[1]" is on D but "parts[0]" is on cpu; pass parts[0].to(parts[1].device) [device-mismatch]
    torch.stack(parts)
    for part in parts:
        # E: with the value from line 123, "x" is on D but "part" is on cpu; pass part.to(x.device) [device-mismatch]
        x + part
    parts = [part.to(x.device) for part in parts]
    torch.stack(parts)
    either = []
    if flag:
        either.append(x)
    else:
        either.append(x.cpu())
    torch.stack(either)


def optional_device(x: Float[D, B], device: D | None = None) -> None:
    # E: with the value from line 140, "x" is on D but "torch.ones(...)" is on cpu; pass device=x.device to torch.ones [device-mismatch]
    x - torch.ones(1, device=device)
    device = x.device if device is None else device
    x - torch.ones(1, device=device)


def only_device(device: D | None = None) -> Float[D, L[1]]:
    return torch.ones(1, device=device)


def plain_branch(x: Float[Cpu, B, L[4]], other: torch.Tensor, flag: bool) -> Float[Cpu, B]:
    if flag:  # noqa: SIM108
        out = other
    else:
        out = x
    # E: the return type wants shape (B,) but "out.view(...)" has shape (4 * B,); change one to match the other [return-value]
    return out.view(-1)


def widths(flag: bool) -> None:
    x = torch.zeros(4) if flag else torch.zeros(5)
    # E: with the value from line 161, "Linear" wants shape (..., 4) but "x" has shape (5,); change in_features or the shape of x [shape-mismatch]
    Linear(4, 2)(x)


class Block(Module[D], Generic[D, W, V]):
    def __init__(self, width: Dim[W], out: Dim[V], project: bool, device: D) -> None:
        super().__init__(device)
        self.body = Linear(width, out, device=device)
        self.project = Linear(width, out, device=device) if project else None

    def forward(self, x: Float[D, B, W]) -> Float[D, B, V]:
        skip = x
        if self.project is not None:
            skip = self.project(x)
        return self.body(x) + skip


moved = torch.zeros(4)
moved = moved.cuda()


def a_global_is_no_alternative(net: Linear[Cuda, L[4], L[2]]) -> None:
    net(moved)


def tensor_or_number(scale: Float[D, L[1]] | float, device: D | None = None) -> Float[D, L[1]]:
    if not isinstance(scale, torch.Tensor):
        scale = torch.tensor([scale], device=device)
    return torch.ones(1, device=scale.device) * scale


def unpacked_in_one_branch(x: Float[Cuda, B, W], greedy: bool) -> None:
    if greedy:
        best, picked = x.cpu().max(dim=1)
    else:
        best, picked = x.mean(dim=1), x.argmin(dim=1)
    # E: with the value from line 195, "x.sum(...)" is on cuda but "picked" is on cpu; pass picked.to(x.device) [device-mismatch]
    x.sum(1) + picked
    if not greedy:
        x.sum(1) + best


def checked_again(x: Float[Cuda, B, W], rounds: int) -> None:
    """mypy checks an unpacked call twice, and a loop's body more often. A mistake stays one error."""
    for _ in range(rounds):
        # E: "x" has shape (B, W), which has no axis 2; use one from -2 to 1 [shape-mismatch]
        _values, _indices = x.max(dim=2)


def left_by_a_loop(x: Float[Cuda, B], rounds: int) -> None:
    done = torch.zeros_like(x)
    for _ in range(rounds):
        for _ in range(rounds):
            done = x.cpu()
        # E: with the value from line 215, "x" is on cuda but "done" is on cpu; pass done.to(x.device) [device-mismatch]
        x * done


def moved_by_a_loop(x: Float[Cuda, B], rounds: int) -> None:
    state = torch.zeros(1)
    for _ in range(rounds):
        state = state.to(x.device)
    x * state


def left_by_a_loop_and_tested(x: Float[Cuda, B], rounds: int) -> None:
    last = x
    for _ in range(rounds):
        last = x.cpu()
    if rounds == 0:
        x * last


def quoted_as_written(x: Float[Cuda, B], flag: bool) -> None:
    scale = x * 2 if flag else x
    # E: "(0.5 * scale)" is on cuda but "x.cpu()" is on cpu; pass x.cpu().to(scale.device) [device-mismatch]
    0.5 * scale * x.cpu()

"""What calling a layer costs beside its torch twin: `python benchmarks/call_overhead.py`."""

import statistics
import timeit
from collections.abc import Callable
from functools import partial

import torch
from torch import nn

import typednn as tn

ROUNDS = 1000
CALLS = 20


class Skip(nn.Module):
    def __init__(self, f: nn.Module) -> None:
        super().__init__()
        self.f = f

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.f(input) + input
        return output


def mlp(chain: Callable[..., nn.Module], linear: Callable[..., nn.Module], relu: Callable[[], nn.Module]) -> nn.Module:
    return chain(linear(32, 32), relu(), linear(32, 32), relu(), linear(32, 32))


def cases() -> dict[str, tuple[nn.Module, nn.Module, tuple[int, ...]]]:
    return {
        "ReLU": (tn.ReLU(), nn.ReLU(), (1, 32)),
        "Linear": (tn.Linear(32, 32), nn.Linear(32, 32), (1, 32)),
        "LayerNorm": (tn.LayerNorm(32), nn.LayerNorm(32), (1, 32)),
        "RMSNorm": (tn.RMSNorm(32), nn.RMSNorm(32), (1, 32)),
        "Conv2D": (tn.Conv2D(2, 2, 1), nn.Conv2d(2, 2, 1), (1, 2, 2, 2)),
        "BatchNorm2D": (tn.BatchNorm2D(2), nn.BatchNorm2d(2), (1, 2, 2, 2)),
        "Residual(ReLU)": (tn.Residual(tn.ReLU()), Skip(nn.ReLU()), (1, 32)),
        "3-layer MLP": (mlp(tn.Sequential, tn.Linear, tn.ReLU), mlp(nn.Sequential, nn.Linear, nn.ReLU), (1, 32)),
    }


def microseconds(call: Callable[[], object]) -> float:
    return timeit.timeit(call, number=CALLS) / CALLS * 1e6


def compare(ours: nn.Module, twin: nn.Module, x: torch.Tensor) -> str:
    ours.load_state_dict(twin.state_dict())
    torch.testing.assert_close(ours.eval()(x), twin.eval()(x))
    # Taking turns in short rounds gives both sides the same share of any other load.
    rounds = [(microseconds(partial(ours, x)), microseconds(partial(twin, x))) for _ in range(ROUNDS)]
    typed, stock = (statistics.median(side) for side in zip(*rounds, strict=True))
    low, middle, high = statistics.quantiles((a - b for a, b in rounds), n=4)
    return f"{typed:9.2f}{stock:9.2f}{typed / stock:7.2f}{middle:+12.2f}  {low:+.2f} to {high:+.2f}"


def main() -> None:
    torch.set_num_threads(1)
    print(f"{'µs a call':16}{'typednn':>9}{'torch':>9}{'ratio':>7}{'difference':>12}  its quartiles")
    with torch.no_grad():
        for name, (ours, twin, shape) in cases().items():
            print(f"{name:16}{compare(ours, twin, torch.randn(shape))}")


if __name__ == "__main__":
    main()

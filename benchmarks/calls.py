"""What one call costs when the arithmetic is tiny: layers beside their twins, `@checked` beside jaxtyping."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar
from typing import Literal as L

import jaxtyping
import torch
import torch.nn.functional as F
from beartype import beartype
from torch import nn

import typednn as tn
from benchmarks.harness import Bench, Row, require_same, row

D = TypeVar("D", bound=tn.Device)
B = TypeVar("B")


class Skip(nn.Module):
    def __init__(self, f: nn.Module) -> None:
        super().__init__()
        self.f = f

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.f(input) + input
        return output


class OwnMlp(tn.Module[D]):
    """The model of the README."""

    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.hidden = tn.Linear(784, 128, device=device)
        self.out = tn.Linear(128, 10, device=device)

    def forward(self, x: tn.Float[D, B, L[784]]) -> tn.Float[D, B, L[10]]:
        return self.out(F.relu(self.hidden(x)))


class StockMlp(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Linear(784, 128)
        self.out = nn.Linear(128, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.out(F.relu(self.hidden(x)))
        return output


def _mlp(library: Any) -> nn.Module:
    linear = partial(library.Linear, 32, 32)
    model: nn.Module = library.Sequential(linear(), library.ReLU(), linear(), library.ReLU(), linear())
    return model


def _inference(
    bench: Bench, ours: nn.Module, twin: nn.Module, shape: tuple[int, ...], seconds: float
) -> list[tuple[float, float]]:
    ours.to(bench.device).eval().load_state_dict(twin.to(bench.device).eval().state_dict())
    x = torch.randn(shape).to(bench.device)
    with torch.no_grad():
        require_same([ours(x)], [twin(x)])
        return bench.time_in_turn(partial(ours, x), partial(twin, x), seconds)


def mlp(bench: Bench) -> Iterator[Row]:
    ours, twin = _mlp(tn), _mlp(nn)
    yield row("Small MLP, no grad", "nn.Sequential", "s", _inference(bench, ours, twin, (1, 32), 2), 0.70)

    x = torch.randn(1, 32).to(bench.device)

    def step(model: Any) -> None:
        model(x).sum().backward()

    step(ours.train())
    step(twin.train())
    require_same(*([p.grad for p in model.parameters() if p.grad is not None] for model in (ours, twin)))
    rounds = bench.time_in_turn(partial(step, ours), partial(step, twin), 2)
    yield row("Small MLP, with backward", "nn.Sequential", "s", rounds, 0.95)

    for batch, target in ((1, 0.75), (32, None)):
        rounds = _inference(bench, OwnMlp(tn.Cpu()), StockMlp(), (batch, 784), 2)
        yield row(f"The README's model, batch {batch}", "torch.nn twin", "s", rounds, target)


def layers(bench: Bench) -> Iterator[Row]:
    cases: dict[str, tuple[nn.Module, nn.Module, tuple[int, ...]]] = {
        "ReLU": (tn.ReLU(), nn.ReLU(), (1, 32)),
        "Linear": (tn.Linear(32, 32), nn.Linear(32, 32), (1, 32)),
        "LayerNorm": (tn.LayerNorm(32), nn.LayerNorm(32), (1, 32)),
        "RMSNorm": (tn.RMSNorm(32), nn.RMSNorm(32), (1, 32)),
        "Conv2D": (tn.Conv2D(2, 2, 1), nn.Conv2d(2, 2, 1), (1, 2, 2, 2)),
        "BatchNorm2D": (tn.BatchNorm2D(2), nn.BatchNorm2d(2), (1, 2, 2, 2)),
        "Residual(ReLU)": (tn.Residual(tn.ReLU()), Skip(nn.ReLU()), (1, 32)),
    }
    for name, (ours, twin, shape) in cases.items():
        target = 1.00 if isinstance(ours, tn.Residual) else None
        yield row(f"One call of {name}", "torch.nn twin", "s", _inference(bench, ours, twin, shape, 0.5), target)


@tn.checked
def _checked_function(x: tn.Float[D, B, L[784]]) -> tn.Float[D, B, L[784]]:
    return x


class _CheckedModel(tn.Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.layer = tn.Linear(784, 784, device=device)

    @tn.checked
    def forward(self, x: tn.Float[D, B, L[784]]) -> tn.Float[D, B, L[784]]:
        return x


def _jaxtyped_function() -> Callable[..., object]:
    def function(x: torch.Tensor) -> torch.Tensor:
        return x

    kinds: Any = jaxtyping
    function.__annotations__ = dict.fromkeys(("x", "return"), kinds.Float[torch.Tensor, "batch 784"])
    return jaxtyping.jaxtyped(typechecker=beartype)(function)


def checked(bench: Bench) -> Iterator[Row]:
    x, theirs = torch.zeros(32, 784).to(bench.device), _jaxtyped_function()
    cases: dict[str, tuple[Callable[..., object], float | None]] = {
        "@checked function": (_checked_function, 0.20),
        "@checked method": (_CheckedModel(tn.choose_device(bench.device)).forward, None),
    }
    for name, (ours, target) in cases.items():
        for function in (ours, theirs):
            _require_checking(function, x)
        yield row(
            name, "jaxtyping + beartype", "s", bench.time_in_turn(partial(ours, x), partial(theirs, x), 1), target
        )


def _require_checking(function: Callable[..., object], x: torch.Tensor) -> None:
    try:
        function(x.T)
    except (tn.ShapeError, jaxtyping.TypeCheckError):
        return
    raise RuntimeError(f"{function} lets a wrong shape through; is TYPEDNN_CHECKED or JAXTYPING_DISABLE set?")

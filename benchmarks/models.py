"""Time and peak memory of whole models beside their `torch.nn` twins, eager and compiled."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Final, NamedTuple

import torch
from torch import nn

import typednn as tn
from benchmarks.harness import PAR, Bench, Row, require_same, row
from benchmarks.twins import plain_module
from examples import gpt2, resnet

_TWIN: Final = "torch.nn twin"


class Pair(NamedTuple):
    name: str
    ours: nn.Module
    twin: nn.Module
    input: torch.Tensor


def resnet_pair(bench: Bench) -> Pair:
    twin = plain_module("resnet").ResNet18(1000, "cpu")
    return Pair(
        "ResNet-18", resnet.ResNet18(1000, tn.Cpu()), twin, torch.randn(2, 3, *bench.pick((112, 112), (48, 48)))
    )


def encoder_pair(bench: Bench) -> Pair:
    width, heads, hidden, depth = bench.pick((256, 8, 1024, 4), (16, 2, 32, 1))
    # Without dropout, so that the results of a training step can be compared.
    twin = nn.TransformerEncoder(nn.TransformerEncoderLayer(width, heads, hidden, 0.0, batch_first=True), depth)
    ours = tn.TransformerEncoder(width, heads, hidden, depth, dropout=0.0)
    return Pair("Encoder", ours, twin, torch.randn(4, bench.pick(128, 8), width))


def gpt2_pair(bench: Bench) -> Pair:
    config: Any = bench.pick(gpt2.SMALL, gpt2.Config(50, 24, 4, 1, 32))
    tokens = torch.randint(config.vocab_size, (1, 32))
    return Pair("GPT-2", gpt2.GPT2(config, tn.Cpu()), plain_module("gpt2").GPT2(config, "cpu"), tokens)


def _first(output: Any) -> torch.Tensor:
    """GPT-2 returns its cache as well."""
    tensor: torch.Tensor = output[0] if isinstance(output, tuple) else output
    return tensor


def _infer(model: Callable[..., Any], input: torch.Tensor) -> torch.Tensor:
    with torch.no_grad():
        return _first(model(input))


def _backward(model: Callable[..., Any], input: torch.Tensor) -> None:
    loss: Any = _first(model(input)).logsumexp(-1).mean()
    loss.backward()


def _train(model: Callable[..., Any], input: torch.Tensor, optimizer: torch.optim.Optimizer) -> None:
    _backward(model, input)
    optimizer.step()
    optimizer.zero_grad()


def _take_gradients(model: nn.Module) -> list[torch.Tensor]:
    gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    model.zero_grad()
    return gradients


def compare(make_pair: Callable[[Bench], Pair], compiled: bool, bench: Bench) -> Iterator[Row]:
    name, ours, twin, input = make_pair(bench)
    ours.load_state_dict(twin.state_dict())
    models, input = (ours.to(bench.device), twin.to(bench.device)), input.to(bench.device)
    calls: tuple[Callable[..., Any], ...] = models
    if compiled:
        torch.compiler.reset()
        # Generating code takes minutes, so a quick run stops at the captured graph.
        calls = tuple(torch.compile(m, fullgraph=True, backend=bench.pick("inductor", "eager")) for m in models)

    def rows(task: str, work: list[partial[Any]]) -> Iterator[Row]:
        title = f"{name} {task}, {'compiled' if compiled else 'eager'}"
        yield row(title, _TWIN, "s", bench.time_in_turn(work[0], work[1], 4), PAR)
        yield row(f"{title}: peak memory", _TWIN, "B", [(bench.peak_bytes(work[0]), bench.peak_bytes(work[1]))], 1.01)

    for model in models:
        model.eval()
    require_same(*([_infer(call, input)] for call in calls))
    yield from rows("inference", [partial(_infer, call, input) for call in calls])

    for model, call in zip(models, calls, strict=True):
        model.train()
        _backward(call, input)
    require_same(_take_gradients(ours), _take_gradients(twin), tolerance=1e-3)
    optimizers = [torch.optim.SGD(model.parameters(), lr=1e-5) for model in models]
    yield from rows("training step", [partial(_train, c, input, o) for c, o in zip(calls, optimizers, strict=True)])

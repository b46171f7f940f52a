"""Writes random training scripts in plain torch. Each choice has a small chance of being a mistake."""

from collections.abc import Callable
from math import prod
from random import Random
from textwrap import indent
from typing import Final

_SLIP_CHANCE: Final = 0.035
_HEADER: Final = """\
import contextlib
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

device = torch.device("cuda")


@dataclass
class Options:
    extra: bool = True
    rounds: int = 2


def apply(function, *arguments, **keywords):
    return function(*arguments, **keywords)


def passing(function):
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)

    return wrapper


@contextlib.contextmanager
def holding(value):
    yield value


class Pairs(Dataset):
    def __init__(self, inputs, labels):
        self.inputs, self.labels = inputs, labels

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, at):
        return {"input": self.inputs[at], "label": self.labels[at]}
"""


def program(seed: int) -> str:
    return _Writer(Random(seed)).script()


class _Writer:
    """Follows the shape of `x`, without its batch axis, so that the steps fit together unless it slips."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.members: list[str] = []
        self.shape = [random.randint(2, 5), *(random.choice((4, 6, 8)) for _ in range(random.randrange(3)))]

    def pick(self, *choices: str) -> str:
        return self.random.choice(choices)

    def slip(self, right: str, *wrong: str) -> str:
        return self.pick(*wrong) if self.random.random() < _SLIP_CHANCE else right

    def size(self, size: int) -> str:
        return self.slip(str(size), str(size + 1), str(size * 2))

    def member(self, template: str) -> str:
        name = f"member{len(self.members)}"
        self.members.append(template.replace("NAME", name))
        return f"self.{name}"

    def layer(self, layer: str) -> str:
        """Stores a layer in one of the ways that people do, and returns the statement that calls it."""
        listed, keyed = self.slip("nn.ModuleList", "list"), self.slip("nn.ModuleDict", "dict")
        stored, used = self.random.choice(
            [
                (layer, self.slip("x = {}(x)", f"x = {layer}(x)")),
                (f"nn.Sequential({layer}, nn.ReLU())", "x = apply({}, x)"),
                (f"{listed}([{layer} for _ in range(1)])", "for layer in {}:\n    x = layer(x)"),
                (f"{keyed}({{'only': {layer}}})", "x = {}['only'](x)"),
            ]
        )
        return used.format(self.member(f"self.NAME = {stored}"))

    def linear(self) -> str:
        before, self.shape[-1] = self.shape[-1], self.random.choice((4, 6, 8))
        return self.layer(f"nn.Linear({self.size(before)}, {self.shape[-1]})")

    def convolution(self) -> str:
        if len(self.shape) == 1:
            return self.linear()
        before, after, stride = self.shape[0], self.random.randint(2, 5), self.random.randint(1, 2)
        self.shape = [after, *((side - 1) // stride + 1 for side in self.shape[1:])]
        return self.layer(f"nn.Conv{len(self.shape) - 1}d({self.size(before)}, {after}, 3, {stride}, padding=1)")

    def norm(self) -> str:
        batch = f"nn.BatchNorm{max(1, len(self.shape) - 1)}d({self.size(self.shape[0])})"
        return self.layer(self.pick(batch, f"nn.LayerNorm({self.size(self.shape[-1])})"))

    def recurrence(self) -> str:
        if len(self.shape) != 2:
            return self.norm()
        before, self.shape[-1] = self.shape[-1], 4
        made = f"self.NAME = nn.{self.pick('GRU', 'LSTM')}({self.size(before)}, 4, batch_first=True)"
        return f"x, _ = {self.member(made)}(x)"

    def constant(self) -> str:
        size = self.size(self.shape[-1])
        made = self.pick(f"torch.ones({size})", f"torch.from_numpy(np.ones({size})){self.slip('.float()', '')}")
        kept = self.pick(f"self.register_buffer('NAME', {made})", f"self.NAME = nn.Parameter({made})")
        fresh = f"torch.rand({size}{self.slip(', device=x.device', '')})"
        value = self.pick(self.member(self.slip(kept, f"self.NAME = {made}")), fresh, made + self.slip(".to(x)", ""))
        return self.pick("x = x + {}", "x = torch.mul({}, x)", "x = torch.where(x > 0, x, {})").format(value)

    def rearrangement(self) -> str:
        total = prod(self.shape)
        if len(self.shape) > 1 and self.random.random() < 0.6:
            self.shape[-2:] = self.shape[:-3:-1]
            return self.slip("x = x.transpose(-1, -2)", "x = x.contiguous()")
        self.shape = [total]
        return self.pick("x = x.flatten(1)", f"x = x.reshape(x.size(0), {self.size(total)})")

    def join(self) -> str:
        self.shape[-1] *= 2
        other = self.pick("x.relu()", "torch.zeros_like(x)", self.slip("x.new_ones(x.shape)", "torch.ones(x.shape)"))
        return f"x = torch.cat([x, {other}], dim={self.slip('-1', '0')})"

    def product(self) -> str:
        before, self.shape[-1] = self.shape[-1], 6
        weight = self.member(f"self.NAME = nn.Parameter(torch.randn({self.size(before)}, 6))")
        return self.pick("x = x @ {}", "x = torch.einsum('...i,ij->...j', x, {})", "x = F.linear(x, {}.T)").format(
            weight
        )

    def detour(self) -> str:
        away, back = self.random.choice([(".cpu()", ".to(device)"), (".double()", ".float()")])
        return self.pick(
            f"x = x{away}.tanh(){self.slip(back, '')}",
            f"if self.options.extra:\n    x = x{away}\nif {self.slip('', 'not ')}self.options.extra:\n    x = x{back}",
            f"for _ in range(self.options.rounds):\n    x = x * torch.ones(1).to(device)\n    x = x{away}{back}",
        )

    def step(self) -> str:
        steps: list[Callable[[], str]] = [
            *(self.linear, self.convolution, self.norm, self.recurrence, self.constant, self.constant),
            *(self.rearrangement, self.join, self.product, self.detour),
        ]
        code = self.random.choice(steps)()
        inner = indent(code, "    ")
        return self.pick(
            *(code, code, code),
            f"if self.options.rounds > 1:\n{inner}",
            f"with holding(x) as x:\n{inner}",
            f"try:\n{inner}\nfinally:\n    self.calls += 1",
            f"@passing\ndef part(x):\n{inner}\n    return x\nx = part(x)",
        )

    def script(self) -> str:
        sizes = ", ".join(map(str, [6, *self.shape]))
        steps = [self.step() for _ in range(self.random.randint(2, 6))]
        head = self.member(f"self.NAME = nn.Linear({self.size(prod(self.shape))}, 3)")
        inputs = self.pick(f"torch.randn({sizes})", f"torch.tensor(np.ones(({sizes}))){self.slip('.float()', '')}")
        loop = self.pick(
            "for x, y in [(inputs, labels)]:",
            "for x, y in DataLoader(TensorDataset(inputs, labels), batch_size=3):",
            "for batch in DataLoader(Pairs(inputs, labels), 3):\n    x, y = batch['input'], batch['label']",
        )
        return f"""{_HEADER}

class Net(nn.Module):
    def __init__(self, options):
        super().__init__()
        self.options, self.calls = options, 0
{indent(chr(10).join(self.members), " " * 8)}

    def forward(self, x):
{indent(chr(10).join(steps), " " * 8)}
        return {head}(x.flatten(1))


model = Net(Options(extra={self.pick("True", "False")}))
{self.slip(self.pick("model.to(device)", "model = model.to(device)", "[model][0].to(device)"), "model.train()")}
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
inputs, labels = {inputs}, torch.randint(3, (6,)){self.slip("", ".float()", ".unsqueeze(1)")}
{loop}
    x, y = x{self.slip(".to(device)", "")}, y{self.slip(".to(device)", "", ".to(device)[:-1]")}
    loss = {self.pick("F.cross_entropy", "nn.CrossEntropyLoss()")}(model(x), y)
    loss.backward()
    optimizer.step()
    print(loss.detach(){self.slip(".cpu()", "")}.numpy())
"""

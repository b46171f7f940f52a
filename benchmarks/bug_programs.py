"""Twenty-four kinds of bug, each in a short program with a fixed twin: `python -m benchmarks.bug_programs`."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from benchmarks.programs import CACHE, check

HEADER: Final = """\
from typing import Literal as L, TypeVar

import torch
import torch.nn.functional as F
from typednn import *

D = TypeVar("D", bound=Device)
B = TypeVar("B")
"""
# In a program, `<<wrong|right>>` is the one place where the twins differ.
CHOICE: Final = re.compile(r"<<(.*?)\|(.*?)>>")


def script(body: str) -> str:
    return f"{HEADER}\ndef main(device: D) -> None:\n{textwrap.indent(textwrap.dedent(body), '    ')}"


def network(members: str, inputs: str, forward: str, outputs: str, use: str) -> str:
    return f"""{HEADER}
class Net(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
{textwrap.indent(textwrap.dedent(members), " " * 8)}

    def forward(self, x: Float[D, B, {inputs}]) -> Float[D, B, {outputs}]:
{textwrap.indent(textwrap.dedent(forward), " " * 8)}

def main(device: D) -> None:
    {use}
"""


PROGRAMS: Final = {
    "input_on_cpu": script("""
        model = Linear(8, 2).to_device(device)
        x = torch.randn(4, 8)
        model(<<x|x.to(device)>>)
    """),
    "created_in_forward": network(
        "self.fc = Linear(8, 2, device=device)",
        "L[8]",
        "return self.fc(x + torch.randn(x.shape[0], 8<<|, device=x.device>>))",
        "L[2]",
        "Net(device)(torch.randn(4, 8, device=device))",
    ),
    "labels_on_other_device": script("""
        logits = Linear(8, 3, device=device)(torch.randn(4, 8, device=device))
        labels = torch.randint(3, (4,))
        F.cross_entropy(logits, <<labels|labels.to(device)>>)
    """),
    "two_gpus": script("""
        model = Linear(8, 2, device=Cuda(0))
        model(torch.randn(4, 8).to(<<"cuda:1"|"cuda:0">>))
    """),
    "numpy_off_cpu": script("""
        scores = Linear(8, 2, device=device)(torch.randn(4, 8, device=device))
        scores.detach()<<|.cpu()>>.numpy()
    """),
    "discarded_move": script("""
        model = Linear(8, 2, device=device)
        x = torch.randn(4, 8)
        <<|x = >>x.to(device)
        model(x)
    """),
    "plain_list": network(
        "self.layers = <<|ModuleList>>([Linear(8, 8, device=device) for _ in range(2)])",
        "L[8]",
        """
        for layer in self.layers:
            x = layer(x)
        return x
        """,
        "L[8]",
        "Net(Cpu()).to_device(device)(torch.randn(4, 8, device=device))",
    ),
    "stale_optimizer": script("""
        source = Linear(8, 2)
        optimizer = torch.optim.SGD(source.parameters(), lr=0.1)
        <<model = source.to_device(device)|model, optimizer = to_device((source, optimizer), device)>>
        model(torch.randn(4, 8, device=device)).sum().backward()
        optimizer.step()
    """),
    "sequential_widths": script("""
        model = Sequential(Linear(8, 16), ReLU(), Linear(<<32|16>>, 2))
        model(torch.randn(4, 8))
    """),
    "flatten_features": network(
        """
        self.conv = Conv2D(3, 8, 3, device=device)
        self.fc = Linear(<<8 * 8 * 8|8 * 7 * 7>>, 10, device=device)
        """,
        "L[3], L[16], L[16]",
        "return self.fc(F.max_pool2d(F.relu(self.conv(x)), 2).flatten(1))",
        "L[10]",
        "Net(device)(torch.randn(4, 3, 16, 16, device=device))",
    ),
    "conv_channels": script("""
        first, second = Conv2D(3, 8, 3), Conv2D(<<16|8>>, 4, 3)
        second(F.relu(first(torch.randn(2, 3, 16, 16))))
    """),
    "batch_norm_channels": script("""
        conv, norm = Conv2D(3, 8, 3), BatchNorm2D(<<3|8>>)
        norm(conv(torch.randn(2, 3, 16, 16)))
    """),
    "layer_norm_width": script("""
        fc, norm = Linear(8, 16), LayerNorm(<<8|16>>)
        norm(fc(torch.randn(2, 5, 8)))
    """),
    "residual_width": network(
        "self.fc = Linear(8, <<16|8>>, device=device)",
        "L[8]",
        "return x + F.relu(self.fc(x))",
        "L[8]",
        "Net(device)(torch.randn(4, 8, device=device))",
    ),
    "heads_not_dividing": script("""
        x = torch.randn(2, 5, 32)
        MultiHeadAttention(32, <<5|4>>)(x, x, x)
    """),
    "reshape_count": network(
        "self.fc = Linear(8, 24, device=device)",
        "L[8]",
        "return self.fc(x).reshape(x.shape[0], 4, <<5|6>>).sum(dim=-1)",
        "L[4]",
        "Net(device)(torch.randn(3, 8, device=device))",
    ),
    "cat_wrong_axis": network(
        "self.fc = Linear(16, 2, device=device)",
        "L[8]",
        "return self.fc(torch.cat([x, x.square()], dim=<<0|1>>))",
        "L[2]",
        "Net(device)(torch.randn(4, 8, device=device))",
    ),
    "loss_broadcast": script("""
        predicted = Linear(8, 1)(torch.randn(4, 8))
        F.mse_loss(predicted<<|.squeeze(1)>>, torch.randn(4))
    """),
    "float_into_embedding": script("""
        Embedding(10, 8)(torch.tensor(<<[1.0, 2.0]|[1, 2]>>))
    """),
    "double_into_linear": script("""
        x = torch.randn(4, 8, dtype=torch.float64)
        Linear(8, 2)(x<<|.float()>>)
    """),
    "float_labels": script("""
        logits = Linear(8, 3)(torch.randn(4, 8))
        F.cross_entropy(logits, torch.zeros(4<<|, dtype=torch.long>>))
    """),
    "argument_count": network(
        "self.fc = Linear(8, 2, device=device)",
        "L[8]",
        "return self.fc(x)",
        "L[2]",
        "Net(device)(torch.randn(4, 8, device=device)<<, torch.ones(4, device=device)|>>)",
    ),
    "attribute_typo": network(
        "self.hidden = Linear(8, 2, device=device)",
        "L[8]",
        "return self.<<hiden|hidden>>(x)",
        "L[2]",
        "Net(device)(torch.randn(4, 8, device=device))",
    ),
    "tuple_as_tensor": script("""
        output<<|, _>> = LSTM(8, 16)(torch.randn(5, 4, 8))
        Linear(16, 2)(output)
    """),
}
BUGS: Final = {name: CHOICE.sub(r"\1", program) for name, program in PROGRAMS.items()}
TWINS: Final = {name: CHOICE.sub(r"\2", program) for name, program in PROGRAMS.items()}


@dataclass(frozen=True)
class Figures:
    """The errors of each program that has any."""

    caught: dict[str, list[str]]
    false_alarms: dict[str, list[str]]


def measure(cache: Path = CACHE) -> Figures:
    errors = check(BUGS | {f"{name}_fixed": source for name, source in TWINS.items()}, cache)
    return Figures(
        {name: errors[name] for name in BUGS if errors[name]},
        {name: errors[f"{name}_fixed"] for name in TWINS if errors[f"{name}_fixed"]},
    )


def main() -> None:
    figures = measure()
    for name in BUGS:
        print(f"{name}: {' / '.join(figures.caught.get(name, ['no static error']))}")
    for name, errors in figures.false_alarms.items():
        print(f"false alarm in the twin of {name}: {' / '.join(errors)}")
    print(f"\nCaught {len(figures.caught)} of {len(BUGS)}; false alarms in {len(figures.false_alarms)} twins.")


if __name__ == "__main__":
    main()

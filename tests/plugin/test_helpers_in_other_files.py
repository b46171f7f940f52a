"""A helper of another file may move the module that it is given, and mypy's cache keeps none of its body."""

from tests.plugin.runner import findings, run_mypy

HELPERS = """
from typing import Any, TypeVar
from torch import nn
from typednn import Cpu, Device, Linear

D = TypeVar("D", bound=Device)

def to_gpu(model: Linear[Cpu]) -> None:
    model.eval().cuda()
def fetch(model: nn.Module, other: nn.Module) -> None:
    model.cpu()
def passes_on(model: Any) -> None:
    fetch(model, model)
def passes_on_typed(model: Linear[Cpu]) -> None:
    to_gpu(model)
def count_weights(model: nn.Module) -> int:
    return sum(weight.numel() for weight in model.parameters())
def show(model: Linear[D]) -> None:
    print(model)

class Trainer:
    def __init__(self, model: Linear[Cpu]) -> None:
        self.kept = model
    def start(self) -> None:
        self.kept.cuda()
"""
CALLS = {
    "helpers.to_gpu(net)": "Any",
    "helpers.to_gpu(alias)": "Any",
    "helpers.fetch(net, Linear(2, 2))": "Any",
    "helpers.passes_on(net)": "Any",
    "helpers.passes_on([net])": "Any",
    "helpers.passes_on_typed(net)": "Any",
    "helpers.Trainer(net)": "Any",
    "helpers.fetch(Linear(2, 2), net)": "Cpu",
    "helpers.count_weights(net)": "Cpu",
    "helpers.show(net)": "Cpu",
}
CALLER = "import moving_helpers as helpers\nfrom typednn import Linear\n" + "".join(
    f"def case{n}() -> None:\n net = Linear(2, 2)\n alias = net\n {call}\n reveal_type(net.device)\n"
    for n, call in enumerate(CALLS)
)


def test_the_device_is_right_or_unknown_with_and_without_the_cache(tmp_path):
    (tmp_path / "moving_helpers.py").write_text(f"{HELPERS}# {tmp_path}\n")
    for edit in ("", "# Now the helpers come from the cache.\n"):
        (tmp_path / "moving_caller.py").write_text(CALLER + edit)
        (found,) = findings(run_mypy(*tmp_path.glob("*.py"))).values()
        assert dict(zip(CALLS, found.values(), strict=True)) == {call: [f"T: {on}"] for call, on in CALLS.items()}

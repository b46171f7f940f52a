"""A helper of another file may move the module that it is given, and mypy's cache keeps none of its body."""

from tests.plugin.runner import findings, run_mypy

HELPERS = """
from typing import Any, TypeVar
from torch import nn
from typednn import Cpu, Device, Linear, Module
import further_helpers as further
from no_such_package import launch  # type: ignore[import-not-found]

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

def to_third_file(model: Linear[Cpu], other: Linear[Cpu]) -> None:
    further.second_goes(other, model)
def to_method(model: Linear[Cpu], runner: further.Runner) -> None:
    runner.fit(model=model)
def to_new_object(model: Linear[Cpu], other: Linear[Cpu]) -> None:
    runner = further.Runner()
    runner.fit(model)
    runner.look(other)
def moves_field(holder: further.Holder) -> None:
    to_gpu(holder.model)
def to_untyped(model: Linear[Cpu]) -> None:
    launch(model)
def wraps(model: Linear[Cpu]) -> None:
    nn.DataParallel(model)
def in_a_loop(model: Linear[Cpu], other: Linear[Cpu]) -> None:
    for each in (model, other):
        each.cuda()

def keeps(model: Linear[Cpu]) -> None:
    further.KEPT.append(model)

class Net(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
    def setup(self) -> None:
        self.go()
    def go(self) -> None:
        self.cuda()
    def forward(self, wanted: str) -> None:
        self.to(wanted)
    def describe(self) -> None:
        print(self, next(self.parameters()).cuda())
"""
FURTHER = """
from typednn import Cpu, Linear

def second_goes(first: Linear[Cpu], second: Linear[Cpu]) -> None:
    second.cuda()

KEPT: list[Linear[Cpu]] = []

class Holder:
    def __init__(self, model: Linear[Cpu]) -> None:
        self.model = model
    def show(self) -> None:
        print(self.model)

class Runner:
    def fit(self, model: Linear[Cpu]) -> None:
        model.cuda()
    def look(self, model: Linear[Cpu]) -> None:
        print(model.weight.cuda())
"""
CALLS = {
    "helpers.to_gpu(net)": "Any",
    "helpers.to_gpu(alias)": "Any",
    "helpers.fetch(net, Linear(2, 2))": "Any",
    "helpers.passes_on(net)": "Any",
    "helpers.passes_on([net])": "Any",
    "helpers.passes_on_typed(net)": "Any",
    "helpers.Trainer(net)": "Any",
    "helpers.to_third_file(net, Linear(2, 2))": "Any",
    "helpers.to_method(net, Runner())": "Any",
    "helpers.to_new_object(net, Linear(2, 2))": "Any",
    "helpers.to_untyped(net)": "Any",
    "helpers.wraps(net)": "Any",
    "helpers.in_a_loop(Linear(2, 2), net)": "Any",
    "net = helpers.Net(Cpu()); net.setup()": "Any",
    "net = helpers.Net(Cpu()); net('cuda')": "Any",
    "holder = Holder(net); helpers.moves_field(holder)": "Any",
    "helpers.moves_field(Holder(net))": "Any",
    "helpers.keeps(net)": "Any",
    "holder = Holder(net); holder.show()": "Cpu",
    "launch(net)": "Any",
    "engine = launch(); engine.prepare([net])": "Any",
    "helpers.fetch(Linear(2, 2), net)": "Cpu",
    "helpers.count_weights(net)": "Cpu",
    "helpers.show(net)": "Cpu",
    "helpers.to_third_file(Linear(2, 2), net)": "Cpu",
    "helpers.to_new_object(Linear(2, 2), net)": "Cpu",
    "net = helpers.Net(Cpu()); net.describe()": "Cpu",
    "launch(net.weight)": "Cpu",
}
IMPORTS = "import moving_helpers as helpers\nfrom typednn import Cpu, Linear\n"
CALLER = f"{IMPORTS}from further_helpers import Holder, Runner\nfrom no_such_package import launch  # type: ignore\n"
CALLER += "".join(
    f"def case{n}() -> None:\n net = Linear(2, 2)\n alias = net\n {call}\n reveal_type(net.device)\n"
    for n, call in enumerate(CALLS)
)
DISTANT = f"{IMPORTS}net = Linear(2, 2)\nhelpers.to_third_file(Linear(2, 2), net)\nreveal_type(net.device)\n"


def test_the_device_is_right_or_unknown_with_and_without_the_cache(tmp_path):
    def revealed(name):
        return list(findings(run_mypy(*tmp_path.glob("*.py")))[name].values())

    for name, text in {"moving_helpers": HELPERS, "further_helpers": FURTHER, "distant_caller": DISTANT}.items():
        (tmp_path / f"{name}.py").write_text(f"{text}# {tmp_path}\n")
    for edit in ("", "# Now the helpers come from the cache.\n"):
        (tmp_path / "moving_caller.py").write_text(CALLER + edit)
        found = revealed("moving_caller.py")
        assert dict(zip(CALLS, found, strict=True)) == {call: [f"T: {on}"] for call, on in CALLS.items()}

    (tmp_path / "further_helpers.py").write_text(FURTHER.replace("second.cuda", "first.cuda"))
    assert revealed("distant_caller.py") == [["T: Any"]]

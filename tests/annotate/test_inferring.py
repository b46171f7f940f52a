"""What `annotate` writes before mypy has had its say. Each ported program is also run."""

import re
import runpy
import textwrap
from pathlib import Path

import pytest

from tests.marks import needs_torchscript
from typednn._annotate.verifying import Verifier
from typednn._cli import main

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


@pytest.fixture
def port(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Verifier, "errors", lambda *_, **__: set())
    monkeypatch.chdir(tmp_path)
    (tmp_path / "setup.py").touch()

    def ported(code, *options):
        """The lines of definitions, and what was said."""
        file = tmp_path / "net.py"
        file.write_text(HEAD + textwrap.dedent(code))
        assert main(["annotate", "--write", *options]) == 0
        runpy.run_path(str(file), run_name="__main__")
        return re.findall(r"^ *((?:class|def) .*|\w+: .*)", file.read_text(), re.M), capsys.readouterr().err

    return ported


MLP = """
class Mlp(nn.Module):
    def __init__(self, inputs, hidden, outputs=8, layers=2):
        super().__init__()
        self.first, self.last = nn.Linear(inputs, hidden), nn.Linear(hidden, outputs)
        self.middle = nn.ModuleList([nn.Linear(hidden, hidden) for _ in range(layers)])

    def forward(self, x):
        x = self.first(x)
        for layer in self.middle:
            x = layer(x)
        return self.last(x)
"""


def test_sizes_are_named_by_where_they_come_from_and_not_by_equal_numbers(port):
    assert port(MLP + "Mlp(8, 8, layers=8)(torch.ones(8, 8))")[0] == [
        "class Mlp(Module[D], Generic[D, Inputs, Hidden, Outputs]):",
        "def __init__(self, inputs: Dim[Inputs], hidden: Dim[Hidden], outputs: Dim[Outputs] = 8, layers=2) -> None:",
        "def forward(self, x: Float[D, B, Inputs]) -> Float[D, B, Outputs]:",
    ]


@pytest.mark.parametrize("calls", ["m = Mlp(3, 4)\nm(torch.ones(2, 3))\nm(torch.ones(2, 5, 3))", ""])
def test_a_rank_is_fixed_only_where_one_occurs(port, calls):
    assert re.search(r"x: \w+\[D, .*\*Batch, Inputs\]+\) -> Float\[D, \*Batch, Outputs\]", port(MLP + calls)[0][-1])


def test_devices_only(port):
    assert port(MLP + "Mlp(3, 4)(torch.ones(2, 3))", "--devices-only")[0] == [
        "class Mlp(Module[D]):",
        "def __init__(self, inputs, hidden, outputs=8, layers=2) -> None:",
        "def forward(self, x: Tensor[D]) -> Tensor[D]:",
    ]


def test_a_config_a_batch_and_a_helper(port):
    lines, _ = port("""
        from dataclasses import dataclass
        from typing import Optional

        @dataclass
        class Config:
            width: int = 8
            heads: int = 2
            steps: int = 8

        @dataclass
        class Rows:
            ids: torch.Tensor
            name: str = ""

        def split(x: torch.Tensor, heads: int) -> "torch.Tensor":
            return x.unflatten(2, (heads, -1))

        class Net(nn.Module):
            def __init__(self, config: Config):
                super().__init__()
                self.heads, self.embed = config.heads, nn.Embedding(10, config.width)

            def forward(self, rows: Rows, scale: Optional[torch.Tensor] = None):
                x = self.embed(rows.ids)
                return split(x if scale is None else x * scale, self.heads).flatten(2), None

        Net(Config())(Rows(torch.ones(2, 5).long()), torch.ones(8))
    """)
    assert lines[:7] == [
        "class Config(Generic[Width, Heads]):",
        "width: Dim[Width] = 8",
        "heads: Dim[Heads] = 2",
        "steps: int = 8",
        "class Rows(Generic[D]):",
        "ids: Long[D, Any, Any]",
        'name: str = ""',
    ]
    assert lines[7].startswith("def split(x: Float[D, B, T, C], heads: ") and lines[7].endswith('-> "torch.Tensor":')
    assert lines[9] == "def __init__(self, config: Config[Width, Heads]) -> None:"
    assert lines[10].startswith("def forward(self, rows: Rows[D], scale: Optional[Float[D, Width]] = None) -> tuple[")


def test_an_image_is_fixed_only_where_a_layer_needs_it_and_a_global_is_no_literal(port):
    lines, _ = port("""
        CLASSES = 10

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv, self.fc = nn.Conv2d(1, 4, 3), nn.Linear(4 * 26 * 26, CLASSES)

            def features(self, x):
                return self.conv(x)

            def forward(self, x):
                return self.fc(self.features(x).flatten(1))

        def main():
            Net()(torch.ones(1, 1, 28, 28))

        main()
    """)
    assert lines[2:] == [
        "def features(self, x: Float[D, B, L[1], H, W]) -> Float[D, B, L[4], Sub[H, L[2]], Sub[W, L[2]]]:",
        "def forward(self, x: Float[D, B, L[1], L[28], L[28]]) -> Float[D, B, Any]:",
        "def main() -> None:",
    ]


def test_a_result_holds_for_flags_that_the_program_did_not_set(port):
    lines, _ = port("""
        def pooled(x, wide=False):
            return torch.cat([x, x], 1) if wide else x

        pooled(torch.ones(2, 3))
    """)
    assert lines == ["def pooled(x: Float[D, B, N], wide=False) -> Float[D, B, Any]:"]


def test_a_result_is_left_open_where_another_return_gives_another_kind(port):
    lines, _ = port("""
        def both(x, mask=None):
            if mask is None:
                return x, x * 2
            return x, None

        def either(x, mask=None):
            if mask is None:
                return x, x * 2
            return x

        both(torch.ones(3)), either(torch.ones(3))
    """)
    assert lines == [
        "def both(x: Float[D, B], mask=None) -> tuple[Float[D, B], Any]:",
        "def either(x: Float[D, B], mask=None):",
    ]


def test_names_that_the_file_uses_are_left_to_it(port):
    lines, _ = port(
        "from torch import Tensor\nfrom torch.nn import Module\n" + MLP + "D = B = Mlp(3, 4)(torch.ones(2, 3))"
    )
    assert lines[0].startswith("class Mlp(typednn.Module[typednn.dims.D], ")
    assert "Float[typednn.dims.D, N, Inputs]" in lines[2]


def test_a_star_import_replaces_no_name_of_its_importer(port, tmp_path):
    (tmp_path / "parts.py").write_text("Dim = 3\n")
    user = "import math as B\nfrom parts import *\nfrom net import *\nMlp(Dim, 4)(torch.ones(2, 3))\n"
    (tmp_path / "user.py").write_text(user)
    lines, _ = port(MLP)
    assert lines[2] == "def forward(self, x: Float[D, N, _Inputs]) -> Float[D, N, _Outputs]:"
    assert not {"B", "Dim"} & runpy.run_path(str(tmp_path / "net.py")).keys()


@pytest.mark.parametrize(
    ("member", "reason"),
    [("self.device = 'cpu'", "has a `device` of its own"), ("self.table = torch.ones(3)", "which is no buffer")],
)
def test_a_class_that_would_act_differently_stays_stock_with_its_base(port, member, reason):
    lines, said = port(f"""
        class Base(nn.Module):
            pass

        class Net(Base):
            def __init__(self):
                super().__init__()
                {member}

            def forward(self, x):
                return x * getattr(self, "table", 2)

        Net()(torch.ones(3))
    """)
    assert lines[:2] == ["class Base(nn.Module):", "class Net(Base):"] and "x: Float[D, B]" in lines[-1]
    assert said.count(reason) == 2


def test_what_is_unknown_or_read_at_run_time_is_left_out_and_listed(port):
    lines, said = port("""
        from dataclasses import dataclass, fields

        @dataclass
        class Options:
            width: int = 3

        class Net(nn.Module):
            def __init__(self, options, body=None):
                super().__init__()
                self.fc = nn.Linear(options.width, 2)

            def forward(self, x):
                return self.fc(x)

        class Relay(nn.Module):
            def forward(self, message):
                return message.payload

        assert fields(Options)[0].type is int
        Net(Options())(torch.ones(2, 3))
    """)
    assert "width: int = 3" in lines and lines[-1] == "def forward(self, message):"
    assert "net.py:8: left out: Options is left as it is" in said and "net.py:20: left out: nothing is known" in said


def test_the_guide_shows_what_is_written(port, tmp_path):
    guide = (Path(__file__).parents[2] / "docs" / "porting.md").read_text()
    before, after, *_ = re.findall(r"^```python\n(.*?)^```", guide, re.M | re.S)
    port(before.removeprefix(HEAD))
    assert (tmp_path / "net.py").read_text() == after


def test_a_tensor_of_unknown_shape_keeps_its_element_type(port):
    lines, said = port("""
        import marshal

        def doubled(x):
            return x * 2

        for kind in (torch.float32, torch.float16):
            doubled(torch.ones(marshal.loads(marshal.dumps((2, 3))), dtype=kind))
    """)
    assert lines == ["def doubled(x: Tensor[D, Floating]) -> Tensor[D, Floating]:"] and "the shape of `x`" in said


def test_a_stride_does_not_fix_the_size_of_an_image(port):
    lines, _ = port("""
        class Block(nn.Module):
            def __init__(self, width: int, stride: int):
                super().__init__()
                self.conv, self.norm = nn.Conv2d(width, width, 3, stride, 1), nn.BatchNorm2d(width)

            def forward(self, x):
                return self.norm(self.conv(x)) + x
    """)
    assert "tuple[B, Width, H, W]]" in lines[-1]


@needs_torchscript
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_what_torchscript_compiles_still_compiles(port):
    lines, _ = port("""
        def parts(x):
            return x * 2, len(x)

        class Net(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.fc = nn.Linear(width, 2)

            def forward(self, x):
                y, rows = parts(self.fc(x))
                return y / rows

        net, x = Net(3), torch.ones(2, 3)
        assert torch.equal(net(x), torch.jit.script(net)(x))
    """)
    assert lines[0] == "def parts(x: Float[D, B, N]):"
    assert lines[-1] == "def forward(self, x: Float[D, B, Width]) -> Float[D, B, L[2]]:"


def test_a_stock_class_has_its_sizes_and_a_tensor_that_is_moved_at_each_use_may_move(port):
    lines, _ = port("""
        class Placed(nn.Module):
            def __init__(self, width, gain):
                super().__init__()
                self.device, self.fc, self.gain = "cpu", nn.Linear(width, 2), gain

            def forward(self, x, shift=None):
                return self.fc(x) * self.gain

        class Centred(nn.Module):
            def __init__(self):
                super().__init__()
                self.centre = torch.zeros(3)

            def forward(self, x):
                return x - self.centre.to(x.device)

        Placed(3, 0.5)(Centred()(torch.ones(2, 3)))
    """)
    assert lines[:2] == [
        "class Placed(nn.Module, Generic[Width]):",
        "def __init__(self, width: Dim[Width], gain: float) -> None:",
    ]
    assert lines[3] == "class Centred(Module[D]):"


def test_a_loader_has_its_items_without_the_sizes_of_one_run(port):
    lines, _ = port("""
        from torch.utils.data import DataLoader

        class Rows:
            def __len__(self):
                return 2

            def __getitem__(self, index):
                return torch.ones(3, 4), index, "name"

        loader = DataLoader(Rows(), batch_size=2)
        collated = DataLoader(Rows(), collate_fn=list)
        twice = DataLoader(Rows())
        twice = None
    """)
    assert lines[3:] == ["loader: DataLoader[tuple[Float[Cpu, Any, Any], int, Any]] = DataLoader(Rows(), batch_size=2)"]


def test_an_environment_gives_arrays_only_if_they_go_into_a_tensor(port):
    lines, _ = port("""
        import numpy as np

        try:
            import gymnasium as gym
        except ImportError:
            pass

        def train(makers: list):
            boxes = gym.vector.SyncVectorEnv(makers)
            dicts = gym.vector.SyncVectorEnv(makers)
            seen, _ = boxes.reset()
            parts, _ = dicts.reset()
            return torch.Tensor(seen), torch.Tensor(parts["image"])
    """)
    assert [line for line in lines if "Env" in line] == [
        'boxes: "gym.vector.SyncVectorEnv[np.ndarray, Any]" = gym.vector.SyncVectorEnv(makers)'
    ]


@pytest.mark.parametrize(("otherwise", "names"), [("pass", 4), ("x = x * y", 2)])
def test_sizes_are_tied_only_if_both_arms_of_a_flag_tie_them(port, otherwise, names):
    code = f"""
    class Mix(nn.Module):
        def __init__(self, adds):
            super().__init__()
            self.adds = adds

        def forward(self, x, y):
            if self.adds:
                x = x + y
            else:
                {otherwise}
            return x.sum() + y.sum()

    Mix(True)(torch.ones(2, 3), torch.ones(2, 3))
    """
    axes = re.findall(r"\b[xy]: Float\[D, (\w+), (\w+)\]", port(code)[0][-1])
    assert len(axes) == 2 and len({*axes[0], *axes[1]}) == names


def test_a_mask_that_broadcasts_costs_no_shapes_and_may_be_whole(port):
    lines, _ = port("""
        class Attend(nn.Module):
            def __init__(self, width, heads):
                super().__init__()
                self.scores = nn.Linear(width, heads)

            def forward(self, x, mask, bias):
                each = self.scores(x).transpose(1, 2)
                return (each[..., None] * each[:, :, None] + bias).masked_fill(mask, 0)

        Attend(8, 4)(torch.ones(2, 5, 8), torch.zeros(2, 1, 1, 5, dtype=torch.bool), torch.ones(1, 4, 5, 5))
    """)
    assert lines[-1] == (
        "def forward(self, x: Float[D, B, T, Width], mask: Bool[D, B, Any, Any, T], bias: Float[D, Any, Heads, T, T])"
        " -> Float[D, B, Heads, T, T]:"
    )


def test_a_parameter_of_forward_that_is_not_known_is_listed(port):
    _, said = port("""
        class Net(nn.Module):
            def forward(self, x, extra, steps):
                return x + 1

        Net()(torch.ones(2), torch.get_autocast_dtype("cpu").itemsize.real, 3)
    """)
    assert "not known for forward: `extra`\n" in said


def test_a_size_that_a_switch_doubles_is_not_written_as_one_of_its_values(port):
    lines, _ = port("""
        class Net(nn.Module):
            def __init__(self, width, doubled=True):
                super().__init__()
                self.outputs = width * 2 if doubled else width
                self.blocks = nn.ModuleList([nn.Sequential(nn.Linear(width, width), nn.GELU()) for _ in range(40)])
                self.last = nn.Linear(width, self.outputs)

            def forward(self, x):
                for block in self.blocks:
                    x = x + block(x)
                return self.last(x)

        Net(8)(torch.ones(2, 8))
    """)
    assert lines[-1] == "def forward(self, x: Float[D, B, Width]) -> Float[D, B, Any]:"

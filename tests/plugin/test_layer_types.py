"""The static type of each layer's result is what really comes out."""

import pytest
import torch

import typednn as tn
from tests.layers.cases import TWINNED
from tests.plugin.runner import findings, run_mypy

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")

ELEMENT_TYPES = {torch.float32: "F32", torch.float64: "F64", torch.int64: "I64"}
VECTORS, SEQUENCES = "torch.zeros((5, 3))", "torch.zeros((2, 5, 8))"

CALLS = [
    *(
        f"{case.source}(torch.zeros({case.shapes[0]}, dtype=torch.{'int64' if case.ids else 'float32'}))"
        for case in TWINNED
    ),
    "tn.Conv1D(2, 3, 2, device='meta', dtype=torch.float64)(torch.zeros((2, 5), device='meta', dtype=torch.float64))",
    "tn.MaxPool2D(2, return_indices=True)(torch.zeros((1, 5, 4)))",
    "tn.MinPool2D(2, return_indices=True, ceil_mode=True)(torch.zeros((1, 5, 4)))",
    "tn.ConvTranspose2D(1, 1, 3, 2)(torch.zeros((1, 1, 4, 4)), output_size=[10, 9])",
    f"tn.GRU(3, 4)({VECTORS}, torch.zeros((1, 4)))",
    f"tn.Sequential((tn.Linear(3, 4), tn.Tanh()), tn.Reshape(-1, 2))({VECTORS})",
    f"tn.Repeated(lambda: tn.Residual(tn.Linear(3, 3)), 2)({VECTORS})",
    f"tn.GeneralizedResidual(tn.Linear(3, 4), tn.Linear(3, 4))({VECTORS})",
    f"tn.SplitInto(tn.Linear(3, 4), tn.Identity())({VECTORS})",
    f"tn.AddInto(tn.Linear(3, 4), tn.Linear(3, 4))(({VECTORS}, {VECTORS}))",
    f"tn.ModuleList([tn.Linear(3, 4)])[0]({VECTORS})",
    f"tn.ModuleDict({{'a': tn.Linear(3, 4)}})['a']({VECTORS})",
    f"tn.MultiHeadAttention(8, 2)({SEQUENCES}, {SEQUENCES}, {SEQUENCES})",
    f"tn.TransformerEncoderBlock(8, 2, 4)({SEQUENCES})",
    f"tn.TransformerEncoder(8, 2, 4, 1)({SEQUENCES})",
    f"tn.TransformerDecoderBlock(8, 2, 4)({SEQUENCES}, {SEQUENCES})",
    f"tn.TransformerDecoder(8, 2, 4, 1)({SEQUENCES}, {SEQUENCES})",
    f"tn.Transformer(8, 2, 4, 1)({SEQUENCES}, {SEQUENCES})",
]
HEADER = ["import torch", "import typednn as tn"]


def as_type(result):
    if isinstance(result, tuple):
        return f"tuple[{', '.join(map(as_type, result))}]"
    shape = ", ".join(map(str, result.shape)) or "()"
    return f"Tensor[{result.device.type.title()}, {ELEMENT_TYPES[result.dtype]}, tuple[{shape}]]"


@pytest.fixture(scope="module")
def revealed(tmp_path_factory):
    path = tmp_path_factory.mktemp("layers") / "layer_calls.py"
    path.write_text("\n".join([*HEADER, *(f"reveal_type({call})" for call in CALLS)]))
    found = findings(run_mypy(path))[path.name]
    return {call: found[line] for line, call in enumerate(CALLS, len(HEADER) + 1)}


@pytest.mark.parametrize("call", CALLS)
def test_the_static_type_is_the_real_result(call, revealed):
    assert revealed[call] == [f"T: {as_type(eval(call, {'torch': torch, 'tn': tn}))}"]

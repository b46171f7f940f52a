"""A mismatch carries its fix as data, and its message ends with that."""

import pytest

from typednn._rules.checks import layer_device, one_device, require_dtype
from typednn._rules.fixes import Append, Move, MoveLayer
from typednn._rules.values import CPU, CUDA, FLOAT32, INT64, Mismatch, TensorValue


def on(device, source):
    return TensorValue(device, FLOAT32, source=source)


@pytest.mark.parametrize(
    ("mistake", "fix", "advice"),
    [
        (lambda: one_device([on(CPU, "a"), on(CUDA, "-b")]), Move("a", "b.device", "b"), "pass a.to(b.device)"),
        (
            lambda: one_device([on(CUDA, "a"), on(CPU, "torch.ones(n)")]),
            Move("torch.ones(n)", "a.device", "a"),
            "pass device=a.device to torch.ones",
        ),
        (
            lambda: layer_device(on(CPU, "net"), [on(CUDA, "x")]),
            MoveLayer("net", "x.device"),
            "call net.to(x.device), or build it there",
        ),
        (
            lambda: require_dtype("f", on(CPU, "d['a; b']"), INT64),
            Append("d['a; b']", ".long()"),
            "pass d['a; b'].long()",
        ),
    ],
)
def test_the_fix_is_data(mistake, fix, advice):
    with pytest.raises(Mismatch) as caught:
        mistake()
    assert caught.value.fix == fix
    assert str(caught.value) == f"{caught.value.problem}; {advice}"

from tests.plugin.runner import findings, run_mypy

PROGRAM = """import torch; from typing import Literal as L
from typednn import Cpu, Float
def plain(x: torch.Tensor) -> torch.Tensor: return x
def f(x: Float[Cpu, int], net: torch.nn.Module) -> None:
    a = plain(x).relu()
    b = net(x)
    c = x.relu()
def g(x: Float[Cpu, L[8], L[3]], keep: torch.Tensor, flag: bool) -> None:
    some = x[: int(keep)]
    either = x.t() if flag else x
    print(either.relu())
    for _ in range(2):
        x = torch.cat([x, x]).relu()
"""


def test_the_code_is_off_until_enabled_and_marks_where_knowledge_is_lost(tmp_path):
    (file := tmp_path / "lossy.py").write_text(f"{PROGRAM}# {tmp_path}\n")
    assert not findings(run_mypy(file))
    file.write_text(f'{PROGRAM}# mypy: enable-error-code="unchecked-tensor"\n')
    found = findings(run_mypy(file))["lossy.py"]
    assert sorted(found) == [5, 6, 9, 11]
    assert 'the device and shape of "plain(x)" is unknown: "plain" is not declared to return' in found[5][0]
    assert 'an axis of "x[...]" is unknown, leaving (?, 3)' in found[9][0]
    assert 'an axis of "either" is unknown, leaving (?, ?): it differs between paths' in found[11][0]
    assert found[6][0].endswith("[unchecked-tensor]")

"""`Sim` and the rules, held to what CUDA said of the same calls."""

import re

import pytest

from tests.rules import cuda_verdicts as cuda
from tests.rules.harness import run_rule, tensors_in, to_value
from typednn._rules.autocast import exact_dtypes
from typednn._rules.values import CPU, FLOAT16

# Each pattern of "judge op mix", with the reason why CUDA's verdict is not expected there.
EXPLAINED = {
    r"\w+ Tensor.ldexp_ scalar1": "With integer exponents, only torch 2.16 refuses a scalar on the CPU.",
    r"by_rules rnn.pad_packed_sequence .*": "`PackedSequence.to` does not change the type.",
    r"by_rules \w+.(igammac?_?|gammaincc?) half": "No rule tells which kernels lack 16 bits.",
    r"by_rules \w+.(einsum|matrix_power|lp_pool.d) .*": "Whether integers reach the kernel depends on the settings.",
    r"by_rules F.multilabel_soft_margin_loss .*": "The rule refuses a target that torch broadcasts.",
}


def by_rules(name, call, mix):
    args, kwargs = cuda.mixed(call, mix, "sim")
    with exact_dtypes(FLOAT16 if mix == "autocast" else None):
        result, _, mismatch = run_rule(name, to_value(args), {key: to_value(value) for key, value in kwargs.items()})
    first = next(iter(tensors_in(result)), None)
    if mismatch or first is None:
        return mismatch.part if mismatch else "ok"
    return f"{'?' if first.device is None else 'cpu' if first.device == CPU else 'gpu'}:{first.dtype or '?'}"


def on_sim(name, call, mix):
    return cuda.verdict(name, call, mix, "sim")


def agrees(judge, found, wanted):
    if judge is on_sim:
        return found == wanted
    # A rule may leave a part unknown. Whether it should is for the tests of precision.
    if wanted == "ok":
        return found == "ok" or ":" in found
    return re.fullmatch(found.replace("?", r"\w+").replace("floating point", r"b?float\d+"), wanted) or (
        found == "ok" and ":" in wanted
    )


@pytest.mark.parametrize("judge", [on_sim, by_rules])
def test_no_unexplained_difference(judge):
    differences, compared = [], 0
    for name, number, shown, verdicts in cuda.recorded():
        call = cuda.sample(name, cuda.samples_by_name()[name], number)
        assert cuda.shown(call) == shown, f"the samples of {name} have changed; record the verdicts again"
        for mix, wanted in verdicts.items():
            if wanted != "other" and not any(
                re.fullmatch(case, f"{judge.__name__} {name} {mix}") for case in EXPLAINED
            ):
                compared += 1
                if not agrees(judge, found := judge(name, call, mix), wanted):
                    differences.append(f"{name} {mix}: {found} for {wanted}")
    assert not differences, "\n".join(differences)
    assert compared > 5000

"""Writes docs/ops.md from the rules: `python -m tests.project.ops_page`."""

import textwrap
from collections import defaultdict

from tests.plugin.runner import ROOT
from tests.rules.test_rules import FAMILIES
from typednn._rules.table import all_ops

PAGE = ROOT / "docs" / "ops.md"
TITLES = {
    "torch": "`torch`",
    "Tensor": "`torch.Tensor`",
    "Size": "`torch.Size`",
    "F": "`torch.nn.functional`",
    "linalg": "`torch.linalg`",
    "fft": "`torch.fft`",
    "special": "`torch.special`",
    "rnn": "`torch.nn.utils.rnn`",
}
INTRODUCTION = """\
# Covered ops

<!-- Written by `python -m tests.project.ops_page`. -->

Every public op passes on its arguments' device and checks that they agree. The {count} below also have rules for
shape and element type, and the operators use the same rules. Each rule is tested against torch on seeded random
arguments: the same result, and an error where torch raises. The test leaves out errors that depend on values or on
what one back end implements, and it lets 16-bit and 32-bit floats meet, as they do under autocast.
"""
ASSUMPTIONS = """\
- A `Residual`, `GeneralizedResidual` or `AddInto` whose terms only broadcast.
- A reshape that suits only some values of a symbol, such as `(B, 256).view(-1, 400)`.
- A CPU tensor of unknown rank beside one on another device: it is taken not to be a scalar.

## Assumptions

- A symbolic axis is not empty, and a symbolic slice bound is in range: `table[:T]` has `T` rows.
- Merging the axes `H` and `W // H` gives `W`.
- A value annotated `float` is a float in type promotion.
- After `total = 0` and `total += loss` in a loop, `total` is a tensor. So is `sum(losses)`.
- A `DataLoader[Item]` uses the default `collate_fn`, unless mypy sees it being made with another.
"""


def page():
    groups = defaultdict(list)
    for name in sorted(all_ops()):
        namespace, _, short = name.partition(".")
        groups[namespace].append(f"`{short}`")
    table = [f"| {title} | {len(groups[key])} | {' '.join(groups[key])} |" for key, title in TITLES.items()]
    reasons = {reason for family in FAMILIES.values() for reason in getattr(family, "STRICTER", {}).values()}
    stricter = [textwrap.fill(f"- {reason}", 120, subsequent_indent="  ") for reason in sorted(reasons)]
    lines = [INTRODUCTION.format(count=len(all_ops())), "| Namespace | Count | Ops |", "| --- | --- | --- |", *table]
    return "\n".join([*lines, "", "## Stricter than torch", "", *stricter, ASSUMPTIONS])


if __name__ == "__main__":
    PAGE.write_text(page())

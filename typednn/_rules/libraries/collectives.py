"""The collectives of `torch.distributed`. The caller adds the keyword `backend`, as given to the process group."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Final

from typednn._rules.checks import tensors_in
from typednn._rules.fixes import Move
from typednn._rules.libraries.objects import Function
from typednn._rules.sizes import UNKNOWN
from typednn._rules.values import CPU, Mismatch


def _collective(name: str, group_position: int) -> Function:
    def call(positional: Sequence[object], keywords: Mapping[str, object]) -> object:
        # A group of its own may have another back end.
        group = positional[group_position] if len(positional) > group_position else keywords.get("group")
        if keywords.get("backend") == "nccl" and group is None:
            for x in tensors_in([*positional, *keywords.values()]):
                if x.device == CPU:
                    problem = f"{name} with the nccl back end wants tensors on a GPU but {x.label} is on cpu"
                    raise Mismatch("device", problem, x, fix=Move(x.source, "device"))
        return UNKNOWN

    return call


FUNCTIONS: Final[dict[str, Function]] = {
    name: _collective(name, group_position)
    for group_position, names in {
        2: "all_reduce broadcast all_gather all_gather_into_tensor all_to_all send recv",
        3: "reduce gather scatter reduce_scatter reduce_scatter_tensor",
    }.items()
    for name in names.split()
}

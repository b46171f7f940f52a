"""What torch declares about each op's CUDA kernel, in the file that its dispatch code is generated from."""

import functools
import importlib.resources
import re
from typing import NamedTuple

from typednn._torch_private import OpOverload, schema_of


class Declaration(NamedTuple):
    # The generated function that refuses every mix of devices before the kernel runs, if there is one.
    checked_by: str | None
    is_host_only: bool


@functools.cache
def declaration(op: OpOverload) -> Declaration:
    name, form = op.overloadpacket.__name__, schema_of(op).overload_name
    entry = _entries().get(op.name().removeprefix("aten::"), "  device_check: NoCheck")
    if "structured" in entry:
        wrapper = f"wrapper_CUDA_{name}{'_out' * ('structured: True' in entry)}{f'_{form}' * bool(form)}"
    else:
        wrapper = f"wrapper_CUDA_{form}_{name}{'_out' * any(a.is_out for a in schema_of(op).arguments)}"
    return Declaration(None if "device_check: NoCheck" in entry else wrapper, _is_host_only(entry))


def _is_host_only(entry: str) -> bool:
    if delegate := re.search(r"structured_delegate: (\S+)", entry):
        entry = _entries()[delegate[1]]
    back_ends = set(re.findall(r"\w+", " ".join(re.findall(r"^    ([\w, ]+):", entry, re.MULTILINE))))
    return "CPU" in back_ends and not any(name == "CUDA" or name.startswith("Composite") for name in back_ends)


@functools.cache
def _entries() -> dict[str, str]:
    # Parsing these 15,000 lines as YAML would take seconds, and torch does not depend on a parser.
    file = importlib.resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    entries = re.sub("#.*", "", file.read_text("utf-8")).split("\n- func: ")[1:]
    return {entry.partition("(")[0]: entry for entry in entries}

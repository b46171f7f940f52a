"""The simulation, held to what CUDA said of each idiom. `test_cuda.py` runs this file under `--sim-cuda`."""

import importlib.util
import re

import torch

from tests.simulation import idioms

# Each pattern of code, with the reason why CUDA's verdict is not expected there.
EXPLAINED = {
    r"_scaled_mm": "Newer GPUs than the simulated one have it, so it only warns.",
    r"uint32\); x & x": "A check for so rare a type would slow every mask.",
    r"^torch.native_(layer|batch)_norm": "The statistics, which only the backward pass reads, stay in 16 bits.",
    r"_foreach_(add|clamp_min)\(.*1e9|fill_\(cpu\(\) \* 1e9": "Overflow is judged as the CPU judges it here.",
    r"__cuda_array_interface__": "Another library would take the host's memory for a GPU's.",
}
if torch.__version__ < "2.14":
    EXPLAINED[r"rfft\(b\(8\)\)"] = "CUDA refuses it too in this release."
if torch.__version__ < "2.12":
    EXPLAINED[r"cross_entropy\(f\(2, 4\), i|mse_loss\(f\(2, grad=True\), h|Adagrad.*fused"] = (
        "torch's own code differs."
    )
    EXPLAINED[r"resize_"] = "This release cannot swap a storage's memory."
if not importlib.util.find_spec("torchvision"):
    EXPLAINED["torchvision"] = "It is not installed."
# Both refuse these, each in its own words.
OTHER_WORDS = r"batch_norm|F.linear|h\(4\).histc|monitored_barrier|torchvision|no such"


def gist(verdict):
    """Of an error, its class and its first words, less the name of the kernel."""
    return re.sub(r'"\w+" ', "", verdict)[:45] if "!" in verdict else verdict


def test_no_unexplained_difference():
    differences, compared = [], 0
    for context, code, wanted in idioms.lines():
        if context is not None and not any(re.search(pattern, code) for pattern in EXPLAINED):
            compared += 1
            found = idioms.verdict(context, code)
            if gist(found) != gist(wanted) and not ("!" in found and "!" in wanted and re.search(OTHER_WORDS, code)):
                differences.append(f"{context}: {code}\n  CUDA: {wanted}\n  here: {found}")
    assert not differences, "\n".join(differences)
    assert compared > 380

"""Records what CUDA says of each sampled op under each mix of devices: `python -m tests.rules.cuda_verdicts`.

It needs a GPU, or a stand-in for the CUDA runtime under torch's CUDA build. A line of the file has the op, the number
of its sample, the call, and a verdict for each mix:

- `gpu`: every tensor is on the GPU; `int` and `half` are the same with every floating-point tensor of that type;
  `autocast` is the same under float16 autocast.
- `cpu2`: tensor 2 alone is on the CPU. `scalar2`: it is a CPU tensor without axes. `only2`: it alone is on the GPU.

A verdict is the device and element type of the first result, or `ok` without one; `device` or `dtype` for those
errors; or `other`, which includes errors over values and calls that do not end.
"""

import contextlib
import functools
import importlib
import re
from pathlib import Path

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_map_only

from tests import gpu_workers
from tests.rules.harness import Random, describe, run_torch, tensors_in

FILE = Path(__file__).with_name("cuda_verdicts.tsv")
ROUNDS, SAMPLES_KEPT = 40, 2
ERRORS = {
    "device": re.compile(
        r"device|\bsim\b|[Ee]xpected .*(CUDA|cuda|CPU)|CPU tensor|cuda:0|'CUDA' backend|on (CPU|GPU)|\.cuda\."
    ),
    "dtype": re.compile(r"not implemented for|scalar type|dtype|unsafe to autocast|only supports"),
}


def draws():
    for path in sorted((Path(__file__).parent / "samples").glob("*.py")):
        for names, draw in importlib.import_module(f"tests.rules.samples.{path.stem}").SAMPLES:
            yield from ((name, draw) for name in names)


@functools.cache
def samples_by_name():
    found = {}
    for name, draw in draws():
        found.setdefault(name, []).append(draw)
    return found


def sample(name, all_draws, number):
    """A call with every tensor on the CPU."""
    rng = Random(f"{name} {number}")
    rng.begin()
    rng.dtype = torch.float32 if number % 2 == 0 else rng.dtype
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, all_draws[number // 2 % len(all_draws)](rng))


def tensors_of(call):
    return tensors_in([*call[0], *call[1].values()])


def mixed(call, mix, gpu):
    """The call with its tensors placed as `mix` says."""
    kind, number = re.fullmatch(r"([a-z]+)(\d*)", mix).groups()
    chosen = tensors_of(call)[int(number)] if number else None
    lengths = [value.batch_sizes for value in call[0] if isinstance(value, PackedSequence)]

    def place(x):
        if any(x is held for held in lengths):
            return x
        if kind in ("int", "half") and x.is_floating_point():
            x = x.half() if kind == "half" else x.ceil().long()
        if x is chosen and kind == "scalar":
            return x.flatten()[0].clone()
        return x if (x is chosen) != (kind == "only") and chosen is not None else x.to(gpu)

    return tree_map_only(torch.Tensor, place, call)


def mixes(name, call):
    """Those that the CPU accepts, so that any refusal is the GPU's own."""
    count = len(tensors_of(call))
    kinds = ["cpu", "scalar", "only"][: 0 if count < 2 else count]
    found = ["gpu", "int", "half", *(f"{kind}{at}" for kind in kinds for at in range(min(count, 6)))]
    return [mix for mix in found if run_torch(name, *mixed(call, mix, "cpu"))[1] is None] + ["autocast"]


def verdict(name, call, mix, gpu):
    arguments = mixed(call, mix, gpu)
    with torch.autocast(gpu, torch.float16) if mix == "autocast" else contextlib.nullcontext():
        result, error = run_torch(name, *arguments)
    if error is not None:
        return next((kind for kind, words in ERRORS.items() if words.search(str(error))), "other")
    first = next(iter(tensors_in(result)), None)
    return "ok" if first is None else f"{'cpu' if first.is_cpu else 'gpu'}:{str(first.dtype)[6:]}"


def shown(call):
    return f"{describe(call[0])} {describe(call[1])}".replace("<cpu ", "<").strip()


def chosen_samples(name, all_draws):
    """The valid samples with the most tensors, and among those with the most axes, one of each form."""
    forms = {}
    for number in range(ROUNDS):
        call = sample(name, all_draws, number)
        tensors = tensors_of(call)
        names_device = any(word in shown(call) for word in ("sim", "Sim", "meta", "cpu", "Cpu"))
        if tensors and all(x.numel() for x in tensors) and not names_device and run_torch(name, *call)[1] is None:
            merit = (all(x.dim() for x in tensors), number % 2 == 0, -number)
            forms[len(tensors)] = max(forms.get(len(tensors), (merit, number)), (merit, number))
    return [forms[count][1] for count in sorted(forms, reverse=True)[:SAMPLES_KEPT]]


def _on_cuda(name, number, mix):
    return verdict(name, sample(name, samples_by_name()[name], number), mix, "cuda")


def recorded():
    for line in FILE.read_text().splitlines()[1:]:
        name, number, call, verdicts = line.split("\t")
        yield name, int(number), call, dict(pair.split("=") for pair in verdicts.split())


def main():
    torch.set_num_threads(1)
    calls = {
        (name, number): sample(name, all_draws, number)
        for name, all_draws in samples_by_name().items()
        for number in chosen_samples(name, all_draws)
    }
    asked = [(name, number, mix) for (name, number), call in calls.items() for mix in mixes(name, call)]
    verdicts = {key: [] for key in calls}
    for (name, number, mix), found in zip(asked, gpu_workers.results(_on_cuda, asked, "other"), strict=True):
        verdicts[name, number].append(f"{mix}={found}")
    lines = [f"{key[0]}\t{key[1]}\t{shown(call)}\t{' '.join(verdicts[key])}" for key, call in calls.items()]
    FILE.write_text("\n".join([f"# torch {torch.__version__} on {torch.cuda.get_device_name()}", *lines, ""]))


if __name__ == "__main__":
    main()

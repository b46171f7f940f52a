"""Stand-ins for the libraries that training code leans on, written as plain Python.

The interpreter follows these files as it follows the user's code; Python never imports them. A name that a model
lacks is unknown, and calling it changes nothing.
"""

from typing import Final

_NAMES: Final = {
    "arguments": ("argparse",),
    "contexts": ("contextlib",),
    "data": (
        *("torch.utils.data", "torch.utils.data.dataloader", "torch.utils.data.dataset"),
        "torch.utils.data.distributed",
    ),
    "functions": ("functools", "operator", "typing", "typing_extensions"),
    "iteration": ("itertools", "tqdm", "tqdm.auto", "tqdm.autonotebook", "tqdm.notebook"),
    "namespaces": ("types",),
    "optimizers": ("torch.optim", "torch.optim.optimizer"),
    "process": ("os", "os.path", "random", "sys"),
    "training": (
        *("torch", "torch.amp", "torch.cuda.amp", "torch.multiprocessing", "torch.utils.checkpoint"),
        *("torch.autograd", "torch.autograd.function"),
    ),
}
# For each module, the file here that holds its names.
MODELS: Final = {module: file for file, modules in _NAMES.items() for module in modules}

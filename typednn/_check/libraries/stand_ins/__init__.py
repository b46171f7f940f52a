"""Stand-ins for the libraries that training code leans on, written as plain Python.

The interpreter follows these files as it follows the user's code; Python never imports them. A name that a model
lacks is unknown, and calling it changes nothing.
"""

from typing import Final

_NAMES: Final = {
    "absent_devices": "torch.backends.mps torch.mps torch.xpu torch.mtia torch.npu",
    "arguments": "argparse",
    "containers": "torch.nn torch.nn.modules.container torch.nn.parallel torch.nn.parallel.distributed",
    "contexts": "contextlib",
    "cuda": "torch.cuda torch.accelerator",
    "data": "torch.utils.data torch.utils.data.dataloader torch.utils.data.dataset",
    "distributed": "torch.distributed",
    "functions": "functools operator typing typing_extensions",
    "iteration": "itertools tqdm tqdm.auto tqdm.autonotebook tqdm.notebook",
    "modes": "torch.amp",
    "namespaces": "types collections",
    "old_amp": "torch.cuda.amp",
    "optimizers": "torch.optim torch.optim.optimizer",
    "passing": "torch.compiler torch.jit torch.nn.init torch.nn.utils torch.nn.utils.parametrizations",
    "process": "os os.path random sys",
    "torch_top": "torch",
    "training": "torch.autograd torch.autograd.function torch.multiprocessing torch.utils.checkpoint",
    "typed": "typednn typednn.testing",
}
# For each module, the file here that holds its names.
MODELS: Final = {module: file for file, modules in _NAMES.items() for module in modules.split()}

"""Test device code without a GPU. Importing this module adds the device "sim" to torch."""

from typednn._devices import Sim
from typednn.testing._backend import register as _register

__all__ = ["Sim", "simulate_cuda"]

_register()


def simulate_cuda() -> None:
    """Makes this process believe, from now on, that it has a CUDA GPU.

    Values are computed on the CPU, and mixing devices raises what CUDA would. A real GPU is hidden, with a warning.
    """
    from typednn.testing import _cuda, _options

    _cuda.switch_on()
    _options.apply()

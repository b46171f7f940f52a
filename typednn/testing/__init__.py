"""Test device-generic code without a GPU. Importing this module adds the device "sim" to torch."""

from typednn._devices import Sim
from typednn.testing._backend import register as _register

__all__ = ["Sim"]

_register()

"""Registers Sim in torch's one slot for a back end from outside."""

import warnings
from types import ModuleType
from typing import Any

import torch
from torch.utils import backend_registration

from typednn._errors import DeviceError
from typednn.testing import _autocast, _kernels
from typednn.testing._memory import storage_on_sim

# Kernels are unregistered when their library is collected.
_libraries: list[torch.library.Library] = []


def register() -> None:
    """Adds "sim" to torch, unless another module already has."""
    taken_by = torch._C._get_privateuse1_backend_name()
    if taken_by == "sim":
        return
    if taken_by != "privateuseone":
        raise DeviceError(f"cannot add sim: torch has room for one outside back end, and {taken_by} has it")
    if torch.accelerator.is_available():
        warnings.warn(
            f"sim replaces {torch.accelerator.current_accelerator()} as torch's one accelerator, so backward "
            "passes there can fail; test the two in separate processes",
            stacklevel=3,
        )

    setup: Any = backend_registration._setup_privateuseone_for_python_backend
    setup("sim", backend_module=_device_module())
    library: Any = torch.library.Library
    ops = library("aten", "IMPL")
    for op, kernel in _kernels.device_kernels().items():
        ops.impl(op, kernel, "PrivateUse1")
    for op, kernel in _kernels.composite_kernels().items():
        ops.impl(op, kernel, "AutogradPrivateUse1")
        ops.impl(op, kernel, "PrivateUse1")
    for op, kernel in _autocast.kernels().items():
        ops.impl(op, kernel, "AutocastPrivateUse1")
    # torch resolves a lazy conjugate or negation by copying, so a copy must take one as it is.
    for key in ("Conjugate", "Negative"):
        ops.impl("_copy_from", torch.library.fallthrough_kernel, key)
    # torch now takes Sim for the accelerator, and asks it to pin a data loader's batches.
    ops.impl("_pin_memory", lambda tensor, device=None: tensor.clone(), "CPU")
    everything = library("_", "IMPL")
    everything.fallback(_kernels.run_on_host, "PrivateUse1")
    everything.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    _libraries.extend([ops, everything])

    # Ahead of torch's own entry (23), which would allocate.
    torch.serialization.register_package(19, lambda storage: None, _restore_storage)
    # Autograd starts one thread per device at the first backward pass, and none for a device added later.
    torch.autograd.set_multithreading_enabled(False)


def _restore_storage(storage: Any, location: str) -> Any:
    return storage_on_sim(storage) if location in ("sim", "sim:0") else None


def _device_module() -> ModuleType:
    """What becomes `torch.sim`. Sim draws from the CPU's generator, so it has no random state to keep."""
    module = ModuleType("torch.sim")
    vars(module).update(
        is_available=lambda: True,
        is_initialized=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        synchronize=lambda device=None: None,
        manual_seed_all=lambda seed: None,
        get_rng_state=lambda device=None: torch.get_rng_state(),
        set_rng_state=lambda state, device=None: torch.set_rng_state(state),
        get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
        _is_in_bad_fork=lambda: False,
    )
    return module

"""Registers the simulated devices in torch's one slot for a back end from outside."""

import contextlib
import functools
import re
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch

from typednn import _torch_private as private
from typednn._errors import DeviceError
from typednn.testing import _autocast, _backward, _memory, _own_kernels, _random, _sparse
from typednn.testing._kernels import Kernel, kernel_named, run_on_host
from typednn.testing._limits import refuse_layout
from typednn.testing._names import is_simulated
from typednn.testing._patching import once_imported, replace, take_over, wrap


@functools.cache  # Kernels are unregistered when their library is collected.
def _library(namespace: str) -> Any:
    return torch.library.Library(namespace, "IMPL")  # type: ignore[no-untyped-call]


def is_ours() -> bool:
    return _library.cache_info().currsize > 0


def register() -> None:
    """Adds "sim" to torch, unless another module already has."""
    taken_by = private.outside_backend_name()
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

    private.set_up_python_backend("sim", backend_module=_device_module(), device_guard=_backward.Guard())
    _register_kernels()
    # Ahead of torch's own entry (23), which would allocate.
    torch.serialization.register_package(19, lambda storage: None, _restore_storage)
    wrap(private.RUN_BACKWARD, _backward.run_backward)
    # These would ask C++ for a generator or an allocator, and a back end written in Python has neither.
    take_over("torch.Generator", functools.partial(_random.make_generator, kind="sim"))
    replace(private.ACCELERATOR_CALL.format("isAllocatorInitialized"), lambda: False)
    replace(private.ACCELERATOR_CALL.format("emptyHostCache"), lambda: None)
    wrap("torch.UntypedStorage.__new__", _new_storage)
    wrap("torch.UntypedStorage.new", lambda new, storage: torch.UntypedStorage(device=storage.device))  # type: ignore[no-untyped-call]
    wrap("torch.UntypedStorage.resize_", _resize_storage)


def add_kernel(op: private.OpOverload | str, kernel: Kernel, key: str) -> None:
    name = op if isinstance(op, str) else op.name()
    _library(name.rpartition("::")[0] or "aten").impl(name, _unwatched(kernel), key)


def _unwatched(kernel: Kernel) -> Kernel:
    """Hides a kernel's own calls from `__torch_function__`, as those of a kernel in C++ are."""

    def run(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            with private.without_torch_function():
                return kernel(*args, **kwargs)
        except RuntimeError as error:
            if size := re.search(r"DefaultCPUAllocator: .*? allocate (\d+) bytes", str(error)):
                raise _memory.host_ran_out(int(size[1]), args, kwargs) from None
            # Nor do they show in a traceback, whose last frame should be the program's.
            raise error.with_traceback(None)  # noqa: B904

    return run


def _register_kernels() -> None:
    views = {op.name() for op in _own_kernels.VIEWS}
    own = {op.name(): kernel for op, kernel in _own_kernels.device_kernels().items()}
    for name, kernel in (dict(_kernels_in_one_piece()) | own).items():
        if name not in views:
            add_kernel(name, kernel, "PrivateUse1")
    for op in _own_kernels.VIEWS:
        _library("aten").impl(op.name(), private.kernel_for(op, _memory.HOST_KERNEL), "PrivateUse1")
    for op, kernel in _own_kernels.composite_kernels().items():
        add_kernel(op, kernel, "AutogradPrivateUse1")
        add_kernel(op, kernel, "PrivateUse1")
    sparse = {op.name(): kernel for op, kernel in _sparse.kernels().items()}
    for name in {*private.ops_with_kernel("SparseCPU"), *sparse}:
        if name.startswith("aten::"):
            add_kernel(name, sparse.get(name) or _by_name(name), "SparsePrivateUse1")
    for name, kernel in _autocast.kernels().items():
        add_kernel(name, kernel, "AutocastPrivateUse1")
    wrap("torch.clear_autocast_cache", _autocast.forget_weights)
    once_imported("torchvision", _add_vision_autocast)
    # torch resolves a lazy conjugate or negation by copying, so a copy must take one as it is.
    for key in ("Conjugate", "Negative"):
        _library("aten").impl("_copy_from", torch.library.fallthrough_kernel, key)
    add_kernel("_pin_memory", _memory.pinned_copy, "CPU")
    add_kernel("is_pinned", _memory.is_pinned, "CPU")
    everything = _library("_")
    everything.fallback(_unwatched(run_on_host), "PrivateUse1")
    for key in ("SparseCsr", "Quantized", "NestedTensor"):
        everything.fallback(functools.partial(refuse_layout, key), f"{key}PrivateUse1")
    everything.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")


def _add_vision_autocast() -> None:
    for name, kernel in _autocast.vision_kernels().items():
        add_kernel(name, kernel, "AutocastPrivateUse1")


def _kernels_in_one_piece() -> Iterator[tuple[str, Kernel]]:
    """torch prefers taking an op apart to a back end's fallback. That is slower, and not what CUDA does."""
    on_host = set(private.ops_with_kernel("CPU"))
    for key in ("CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"):
        for name in private.ops_with_kernel(key):
            is_foreach = name.startswith("aten::_foreach_") and not name.endswith("out")
            if is_foreach or (name in on_host and name.startswith("aten::")):
                yield name, _by_name(name)


def _by_name(name: str) -> Kernel:
    # Looking up every op would slow the import.
    return lambda *args, **kwargs: kernel_named(name)(*args, **kwargs)


def _restore_storage(storage: Any, location: str) -> Any:
    return _memory.storage_on(torch.device("sim", 0), storage) if location in ("sim", "sim:0") else None


def _new_storage(new: Any, cls: type, *args: Any, **options: Any) -> Any:
    device = options.get("device")
    if device is None or not is_simulated(device := torch.device(device)):
        return new(cls, *args, **options)
    return _memory.storage_on(torch.device("sim", device.index or 0), new(cls, *args))


def _resize_storage(resize: Any, storage: torch.UntypedStorage, size: int) -> Any:
    if "allocation" in vars(storage):
        _memory.resize_storage(storage, size)
        return storage
    return resize(storage, size)


def _device_module() -> ModuleType:
    """What becomes `torch.sim`."""
    module = ModuleType("torch.sim")
    stream = _random.default_stream
    vars(module).update(
        is_available=lambda: True,
        is_initialized=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        device=contextlib.nullcontext,
        synchronize=lambda device=None: None,
        # Only `torch.manual_seed` calls this, and it seeds the CPU too.
        manual_seed_all=stream.follow_host,
        get_rng_state=lambda device=None: stream.get_state(),
        set_rng_state=lambda state, device=None: stream.set_state(state),
        get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
        _is_in_bad_fork=lambda: False,
    )
    return module

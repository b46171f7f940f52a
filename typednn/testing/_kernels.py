"""The kernel of nearly every op: it refuses what CUDA would, then runs on the host's view of the data."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from typednn import _torch_private as private
from typednn._torch_private import OpOverload
from typednn.testing import _host, _sparse
from typednn.testing._allocator import allocators
from typednn.testing._gpu_only import substitute, takes_wider, widened
from typednn.testing._limits import limit_of
from typednn.testing._memory import HOST, HOST_KERNEL, kept_view_on_host, new_result_on, point_at, view_on_host
from typednn.testing._mixing import check_mix
from typednn.testing._names import is_simulated
from typednn.testing._random import HostGenerator, check_generator, draw, drawing_on
from typednn.testing._waits import reason_to_wait, wait
from typednn.testing._workspaces import workspace_of

Kernel = Callable[..., Any]

_CPU_AUTOCAST = private.dispatch_key("AutocastCPU")
_NUMBERS, _SEQUENCES = (int, float, complex), (list, tuple)
_PLAIN_VALUES = {*_NUMBERS, bool, str, type(None), torch.dtype}
NARROW_FLOATS = (torch.float16, torch.bfloat16)
# A GPU adds these up in float32 too, and most CPUs are many times slower in 16 bits or have no such kernel.
_IN_FLOAT32 = {
    *("mm", "addmm", "bmm", "baddbmm", "addbmm", "convolution", "convolution_backward"),
    *("avg_pool3d", "avg_pool3d_backward", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"),
    *("_upsample_bilinear2d_aa_backward", "_upsample_bicubic2d_aa_backward"),
    *("multi_margin_loss", "multi_margin_loss_backward", "multilabel_margin_loss_backward"),
}


@functools.cache
def find_op(name: str) -> OpOverload:
    """The op that the dispatcher calls "aten::add.Tensor"."""
    namespace, _, name = name.partition("::")
    family, _, form = name.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), family), form or "default")


class _Crossing:
    """Takes one call's arguments to the host, and its results back."""

    def __init__(self, view: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self.view = view
        self.device: torch.device | None = None
        self.is_mixed = False
        self.generator: HostGenerator | None = None
        self.views: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def lower(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if (device := value.device) != self.device and not self._meets(device):
                return value
            # A tensor given twice stays one tensor, so that the host knows an op that works in place.
            if (pair := self.views.get(key := id(value))) is None:
                pair = self.views[key] = value, _sparse.view_on_host(value) if value.is_sparse else self.view(value)
            return pair[1]
        if isinstance(value, _SEQUENCES):
            return [item if type(item) in _PLAIN_VALUES else self.lower(item) for item in value]
        if isinstance(value, torch.device):
            return HOST if self._meets(torch.device(value.type, value.index or 0)) else value
        if isinstance(value, HostGenerator):
            self.generator = value
        return value

    def _meets(self, device: torch.device) -> bool:
        if device == self.device:
            return True
        simulated = is_simulated(device)
        if simulated and self.device is None:
            self.device = device
        else:
            self.is_mixed = True
        return simulated

    def lift(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            for given, host in self.views.values():
                if host is value:
                    return given
            assert self.device is not None
            return (new_result_on if value.layout == torch.strided else _sparse.view_on)(self.device, value)
        if isinstance(value, _SEQUENCES):
            return type(value)(map(self.lift, value))
        return value

    def follow_resizing(self) -> None:
        for tensor, host in self.views.values():
            if tensor.is_sparse:
                _sparse.point_at(tensor, host)
            elif self.view is view_on_host and host.shape != tensor.shape:
                point_at(tensor, host)


class HostKernel:
    """Runs one op for the simulated devices."""

    def __init__(self, op: OpOverload) -> None:
        self.op, self.name = op, op.overloadpacket.__name__
        schema = private.schema_of(op)
        self.writes = schema.is_mutable
        self.is_foreach = self.name.startswith("_foreach_")
        self.view = kept_view_on_host if self.is_foreach or not self.writes else view_on_host
        self.draws = torch.Tag.nondeterministic_seeded in op.tags
        self.takes_generator = any(each.name == "generator" and each.kwarg_only for each in schema.arguments)
        self.form: Kernel = substitute(op) or op
        self.widens = (self.name in _IN_FLOAT32 or op.namespace == "torchvision") and not self.writes
        self.widens &= self.form is op
        self.check_limit = limit_of(op)
        self.reason_to_wait, self.count_workspace = reason_to_wait(self.name), workspace_of(self.name)
        # A number that torch wrapped in a tensor arrives unwrapped, and may need the op's scalar form.
        self.number_positions = [
            position
            for position, argument in enumerate(schema.arguments)
            if isinstance(argument.type, torch.TensorType) and not argument.kwarg_only
            if not private.takes_numbers_as_tensors(self.name)
        ]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        crossing = _Crossing(self.view)
        host_args = crossing.lower(args)
        host_kwargs = {name: crossing.lower(value) for name, value in kwargs.items()} if kwargs else kwargs
        assert crossing.device is not None
        if crossing.is_mixed:
            if self.is_foreach:
                # As on CUDA, the lists are then taken one tensor at a time.
                return self.op.redispatch(HOST_KERNEL, *args, **kwargs)
            check_mix(self.op, args, kwargs)
        if crossing.generator is not None:
            check_generator(crossing.generator, crossing.device)
        if self.check_limit is not None:
            self.check_limit(*args, **kwargs)
        if self.reason_to_wait is not None and (reason := self.reason_to_wait(args, kwargs)):
            wait(reason)

        if self.draws or torch.is_autocast_enabled("cpu"):
            with private.without_dispatch_keys(_CPU_AUTOCAST):
                result = self._compute_or_draw(crossing, host_args, host_kwargs)
        else:
            result = self._compute(host_args, host_kwargs)
        if self.writes:
            crossing.follow_resizing()
            if self.is_foreach:
                torch.autograd.graph.increment_version(args[0])
        result = crossing.lift(result)
        if self.count_workspace is not None:
            self.count_workspace(allocators[crossing.device], result, args)
        return result

    def _compute_or_draw(self, crossing: _Crossing, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if not self.draws:
            return self._compute(args, kwargs)
        assert crossing.device is not None
        if self.takes_generator:
            return draw(lambda it: self._compute(args, kwargs | {"generator": it}), crossing.device, crossing.generator)
        if crossing.generator is not None:
            return draw(lambda it: self._compute(args, kwargs), crossing.device, crossing.generator)
        with drawing_on(crossing.device):
            return self._compute(args, kwargs)

    def _compute(self, args: list[Any], kwargs: dict[str, Any]) -> Any:
        form = self.form
        for position in self.number_positions:
            if isinstance(args[position], _NUMBERS):
                form = self.op.overloadpacket
        if self.widens and getattr(args[0], "dtype", None) is not torch.float32:
            form = functools.partial(in_float32, form)
        instead = _host.host.instead
        try:
            return form(*args, **kwargs) if instead is None else instead(self.op, form, args, kwargs)
        except RuntimeError as error:
            if not (args and takes_wider(self.name, error, args[0])):
                raise
        return widened(form, *args, **kwargs)


_kernel_of = functools.cache(HostKernel)


@functools.cache
def kernel_named(name: str) -> HostKernel:
    return _kernel_of(find_op(name))


def run_on_host(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    return _kernel_of(op)(*args, **kwargs)


@contextlib.contextmanager
def as_on_device(device: torch.device) -> Any:
    """Keeps the CPU's autocast and the CPU's random numbers out of what the host computes for a device."""
    with private.without_dispatch_keys(_CPU_AUTOCAST), drawing_on(device):
        yield


def in_float32(compute: Kernel, *args: Any, **kwargs: Any) -> Any:
    """Computes in float32 if all the floating-point tensors are of one 16-bit type, and rounds the results to it."""
    tensors = [leaf for value in args for leaf in (value if isinstance(value, list) else [value])]
    dtypes = {tensor.dtype for tensor in tensors if isinstance(tensor, torch.Tensor) and tensor.is_floating_point()}
    if len(dtypes) != 1 or (dtype := dtypes.pop()) not in NARROW_FLOATS:
        return compute(*args, **kwargs)
    return floats_as(dtype, compute(*floats_as(torch.float32, args), **kwargs))


def floats_as(dtype: torch.dtype, values: Any) -> Any:
    return private.tree_map_only(torch.Tensor, lambda x: x.to(dtype) if x.is_floating_point() else x, values)

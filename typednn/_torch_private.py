"""Every private name that typednn takes from torch, and what happens in a release that lacks it.

The protected members of `torch.nn.Module`, such as `_parameters` and `_apply`, are a subclass's to use.
"""

import functools
import pkgutil
from collections.abc import Callable
from datetime import timedelta
from types import CodeType
from typing import Any, TypeAlias

import torch
from torch._subclasses import fake_tensor as fake_tensor
from torch.nn.modules import module as _module
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd
from torch.nn.modules.pooling import _MaxPoolNd
from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode

from typednn._errors import TypedNNError

BatchNormBase = _BatchNorm
DropoutBase = _DropoutNd
MaxPoolBase = _MaxPoolNd


def _optional(path: str, fallback: Any = None) -> Any:
    """A name that typednn can do without."""
    try:
        return pkgutil.resolve_name(f"torch:{path}")
    except AttributeError:
        return fallback


def _needed(path: str) -> Any:
    """A function without which one feature fails when it is used, and nothing else does."""

    def refuse(*args: object, **kwargs: object) -> None:
        raise TypedNNError(f"this needs torch.{path}, which torch {torch.__version__} does not have")

    return _optional(path, refuse)


def _or_always(question: Callable[[], object]) -> Callable[[], object]:
    """A question that guards a short cut. If torch cannot answer it, the short cut is never taken."""
    try:
        question()
    except AttributeError:
        return lambda: True
    return question


tree_leaves = _needed("utils._pytree.tree_leaves")
tree_map_only = _needed("utils._pytree.tree_map_only")
make_subclass = _needed("Tensor._make_subclass")
backward_keeps_graph = _needed("_C._autograd._get_current_graph_task_keep_graph")
backward_reaches = _needed("_C._will_engine_execute_node")
_backward_pass_number = _needed("_C._current_graph_task_id")
outside_backend_name: Callable[[], str] = _optional("_C._get_privateuse1_backend_name", lambda: "privateuseone")
is_any_autocast_enabled: Callable[[], bool] = _optional("_C._is_any_autocast_enabled", torch.is_autocast_enabled)
is_jit_tracing: Callable[[], object] = _optional("_C._get_tracing_state", torch.jit.is_tracing)  # type: ignore[attr-defined]
fused_encoder_layer = _optional("_transformer_encoder_layer_fwd")
# Gives None unless torch.compile is watching the frames that run.
compiler_callback: Callable[[], object] = _optional("_C._dynamo.eval_frame.get_eval_frame_callback", lambda: None)
# What `torch.nn.Module.__call__` is while no tracer has replaced it.
UNTRACED_CALL = _optional("nn.Module._wrapped_call_impl", torch.nn.Module.__call__)


def is_intercepted(state: dict[str, Any]) -> object:
    """Whether the module with these attributes has hooks, a `forward` or a compiled call of its own."""
    return (
        "forward" in state
        or "_compiled_call_impl" in state
        or state["_forward_pre_hooks"]
        or state["_forward_hooks"]
        or state["_backward_hooks"]
        or state["_backward_pre_hooks"]
    )


@_or_always
def are_calls_watched() -> object:
    """Whether a global hook, the profiler or the jit tracer wants to see every call of a module."""
    return (
        _module._global_forward_pre_hooks
        or _module._global_forward_hooks
        or _module._global_backward_hooks
        or _module._global_backward_pre_hooks
        or torch.autograd.profiler._is_profiler_enabled
        or torch.jit._trace._trace_module_map is not None
    )


@_or_always
def are_ops_watched() -> object:
    """Whether something traces or transforms each op, or hooks the output of each layer."""
    return (
        torch._C._get_tracing_state()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch.autograd.forward_ad._current_level >= 0
        or _module._global_forward_pre_hooks
        or _module._global_forward_hooks
    )


def has_forward_hooks(module: torch.nn.Module) -> bool:
    return bool(module._forward_pre_hooks or module._forward_hooks)


def has_global_pre_hooks() -> bool:
    return bool(getattr(_module, "_global_forward_pre_hooks", None))


def wraps_calls(cls: type[torch.nn.Module]) -> bool:
    """Whether the class has its own way from `__call__` to `forward`."""
    return getattr(cls, "_call_impl", None) is not getattr(torch.nn.Module, "_call_impl", cls)


def never_compile_alone(code: CodeType) -> None:
    """Has torch.compile start at the frames that `code` calls, as it does for torch's own call wrapper.

    Compiled results are kept per code object, so all models would otherwise share one limit on recompiling.
    """
    frames = _optional("_C._dynamo.eval_frame")
    try:
        action = frames._FrameAction
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(action.SKIP, action.DEFAULT))
    except AttributeError:
        return


def constant_when_compiled(function: Callable[..., object]) -> None:
    """`torch.compiler.assume_constant_result`, without the seconds that importing the compiler takes."""
    vars(function)["_dynamo_marked_constant"] = True


def storage_address(storage: torch.UntypedStorage) -> int:
    """Tells storages apart, also those on meta, which all have the same `data_ptr`."""
    return int(storage._cdata)


def write_count(tensor: torch.Tensor) -> int:
    return tensor._version


def gradient_hooks(tensor: Any) -> tuple[dict[int, Any] | None, dict[int, Any] | None]:
    """The hooks that run before the tensor's gradient is accumulated, and those that run after."""
    return tensor._backward_hooks, tensor._post_accumulate_grad_hooks


def is_in_backward() -> bool:
    return bool(_backward_pass_number() != -1)


def before_clipping(look: Callable[[list[torch.Tensor]], None]) -> None:
    """Shows `look` the parameters of each call of torch's clipping functions, however they were imported."""

    def looking_first(clip: Callable[..., Any]) -> Callable[..., Any]:
        def clip_afterwards(parameters: Any, *args: Any, **kwargs: Any) -> Any:
            listed = [parameters] if isinstance(parameters, torch.Tensor) else list(parameters)
            look(listed)
            return clip(listed, *args, **kwargs)

        return clip_afterwards

    # Each is a wrapper that turns gradients off, and holds the function itself in its one cell.
    for name in ("clip_grads_with_norm_", "clip_grad_value_"):
        for cell in getattr(torch.nn.utils, name).__closure__ or ():
            cell.cell_contents = looking_first(cell.cell_contents)


def wrap_script_resolvers(wrap: Callable[[Callable[[str], object]], Callable[[str], object]]) -> None:
    """A resolver tells TorchScript what a name or an annotation in the source of a function stands for."""

    def wrapping(make: Callable[[object], Callable[[str], object]]) -> Callable[[object], object]:
        return lambda names: wrap(make(names))

    for name in ("createResolutionCallbackFromEnv", "createResolutionCallbackForClassMethods"):
        if make := _optional(f"_jit_internal.{name}"):
            setattr(torch._jit_internal, name, wrapping(make))


def gloo_options(gloo: Any, device: object, timeout: timedelta, threads: int) -> Any:
    options = gloo._Options()
    options._devices, options._timeout, options._threads = [device], timeout, threads
    return options


# What `typednn.testing` builds its devices from.
OpOverload: TypeAlias = Any  # torch._ops.OpOverload, whose methods have no types
DeviceGuard = _optional("_C._acc.DeviceGuard", object)
OUTSIDE_DEVICE_TYPE = _optional("_C._autograd.DeviceType.PrivateUse1")
set_up_python_backend = _needed("utils.backend_registration._setup_privateuseone_for_python_backend")
ops_with_kernel = _needed("_C._dispatch_get_registrations_for_dispatch_key")
has_kernel = _needed("_C._dispatch_has_computed_kernel_for_dispatch_key")
takes_numbers_as_tensors = _needed("_C._should_allow_numbers_as_tensors")
storage_at_address = _needed("_C._construct_storage_from_data_pointer")
make_wrapper_subclass = _needed("Tensor._make_wrapper_subclass")
set_conjugate_bit = _needed("_C._set_conj")
set_negative_bit = _needed("_C._set_neg")
without_torch_function = _needed("_C.DisableTorchFunction")
with_torch_function = _needed("_C._EnableTorchFunction")
without_dispatch_keys = _needed("_C._ExcludeDispatchKeyGuard")
function_modes = _needed("overrides._get_current_function_mode_stack")
is_view = _needed("Tensor._is_view")
are_subclasses_asked = _needed("_C._is_torch_function_enabled")
no_torch_function = _needed("_C._disabled_torch_function_impl")
push_function_mode = _needed("overrides._push_mode")
pop_function_mode = _needed("overrides._pop_mode")
attention_priority = _needed("_C._get_sdp_priority_order")
parse_to = _needed("_C._nn._parse_to")
swap_storage_bytes = _optional("UntypedStorage._swap_data_ptr_")  # from torch 2.12
work_from_future = _needed("_C._distributed_c10d._create_work_from_future")
set_default_backend = _needed("_C._distributed_c10d.ProcessGroup._set_default_backend")
# The rest are paths of what it replaces.
RUN_BACKWARD = "torch.autograd._engine_run_backward"
APPLY_DEFAULT_DEVICE = "torch.utils._device.DeviceContext.__torch_function__"
NEXT_BATCH = "torch.utils.data.dataloader._BaseDataLoaderIter.__next__"
SHARE_CUDA_STORAGE = "torch.UntypedStorage._share_cuda_"
START_CUDA = "torch.cuda._lazy_init"
CUDA_KERNEL_MAKERS = "torch.cuda._compile_kernel", "torch._C._cuda_jiterator_compile_and_launch_kernel"
EXCHANGE_CUDA_DEVICE = "torch.cuda._exchange_device", "torch.cuda._maybe_exchange_device"
CUDA_DIAGNOSTICS = "torch.cuda._sleep", "torch.cuda.memory._record_memory_history", "torch.cuda.memory._dump_snapshot"
GET_ACCELERATOR = "torch._C._get_accelerator"
TENSOR_MAKERS = "torch.Tensor._make_wrapper_subclass", "torch._subclasses.fake_tensor.FakeTensor.__new__"
ACCELERATOR_CALL = "torch._C._accelerator_{}"
FAKE_DEVICE = "torch._subclasses.fake_tensor.FakeTensor.device"
DTENSOR_DISPATCH = "torch.distributed.tensor._dispatch", "OpDispatcher"
BUILT_IN_DDP_HOOK = "torch.nn.parallel.DistributedDataParallel._register_builtin_comm_hook"
IS_CUDA_STARTED = "torch.cuda._initialized"
RUN_HIGHER_ORDER_OP = "torch._ops.HigherOrderOperator.dispatch"
RUN_TRACED_OP = "torch._dynamo.utils.run_node"
CAN_USE_ATTENTION = "torch._C._can_use_{}_attention"
CUDA_CALL = "torch._C._cuda_{}"
HAS_NCCL = "torch.distributed.distributed_c10d._NCCL_AVAILABLE"
REGISTER_GROUP_BACKEND = "torch.distributed.ProcessGroup._register_backend"


def dispatch_key(name: str) -> Any:
    """A set of one key, for `redispatch` and `without_dispatch_keys`."""
    return torch._C.DispatchKeySet(torch._C._dispatch_key_parse(name))


def include_dispatch_key(name: str) -> None:
    """Sends this thread's ops through the key from now on."""
    torch._C._dispatch_tls_set_dispatch_key_included(torch._C._dispatch_key_parse(name), True)


def graph_break_errors() -> tuple[type[Exception], ...]:
    from torch._dynamo import exc

    return exc.Unsupported, exc.UserError, exc.UncapturedHigherOrderOpError


def generator_address(generator: torch.Generator) -> int:
    return int(generator._cdata)  # type: ignore[attr-defined]


def kernel_for(op: OpOverload, keys: Any) -> Callable[..., Any]:
    """`op.redispatch` with these keys, and no Python in between."""
    return functools.partial(getattr(getattr(op, "_handle", None), "redispatch_boxed", op.redispatch), keys)


def schema_of(op: OpOverload) -> torch.FunctionSchema:
    schema: torch.FunctionSchema = op._schema
    return schema


# The same object as `torch.jit.is_scripting`, which TorchScript knows by identity and torch does not export to mypy.
is_scripting = torch._jit_internal.is_scripting


def current_map_location() -> object:
    """The `map_location` of the `torch.load` that is under way in this thread, if any."""
    return getattr(getattr(torch.serialization, "_serialization_tls", None), "map_location", None)


# What a dry run and its report are built from.
dispatch_mode_count = _needed("_C._len_torch_dispatch_stack")
dispatch_modes = _needed("utils._python_dispatch._get_current_dispatch_mode_stack")
push_dispatch_mode = _needed("_C._push_on_torch_dispatch_stack")
pop_dispatch_mode = _needed("_C._pop_torch_dispatch_stack")
location_restorer = _needed("serialization._get_restore_location")
backward_pass_id = _needed("_C._current_graph_task_id")
# The names of functions in DDP and FSDP. If one is gone, the report files some memory under another kind.
GATHERS_WEIGHTS = "_alloc_storage", "alloc_storage", "foreach_all_gather", "init_all_gather_outputs"
GATHERS_GRADIENTS = "_ddp_init_helper", "foreach_reduce", "_reduce_grad"
MODULE_CALL_CODE = _optional("nn.Module._call_impl.__code__")
LOADER_SAMPLER = "torch.utils.data.DataLoader._index_sampler"
RESTART_BATCHES = "torch.utils.data.dataloader._BaseDataLoaderIter._reset"
REDUCE_TENSOR = "torch.Tensor._reduce_ex_internal"
LOAD_ARCHIVE = "torch.serialization._load"
WRITE_ARCHIVE, READ_ARCHIVE = "torch._C.PyTorchFileWriter.__init__", "torch._C.PyTorchFileReader.__init__"


def dataset_of(batches: Any) -> object:
    return batches._dataset


def inner_tensors(tensor: Any) -> list[object]:
    """What a wrapper such as a DTensor keeps its elements in."""
    if type(tensor) is torch.Tensor or not hasattr(tensor, "__tensor_flatten__"):
        return []
    return [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]

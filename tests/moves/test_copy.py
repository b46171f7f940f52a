import functools
import math
import threading
import types
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune
from torch.utils._python_dispatch import TorchDispatchMode

from tests.marks import needs_torchscript
from typednn import Cpu, DTypeError, Linear, Meta, Module, to_device


class Net(Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 4, 3)
        self.norm = nn.BatchNorm2d(4)
        self.drop = nn.Dropout()
        self.register_buffer("scale", torch.rand(()), persistent=False)

    def forward(self, x):
        return self.norm(self.conv(x)) * self.scale


def assert_same_function(source, copy, x):
    device = next(copy.parameters()).device
    torch.testing.assert_close(to_device(copy(x.to(device)), "cpu"), source(x))


def zero(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.zero_()


def test_copy_is_equal_and_independent(device):
    source = Net()
    before = {name: value.clone() for name, value in source.state_dict().items()}
    copy = source.to_device(device)
    assert type(copy) is Net
    assert all(device == tensor.device for tensor in [*copy.parameters(), *copy.buffers()])
    torch.testing.assert_close(to_device(copy.state_dict(), "cpu"), before)
    copy(torch.randn(2, 2, 5, 5, device=device))
    zero(copy)
    copy.extra = nn.Linear(1, 1)
    torch.testing.assert_close(source.state_dict(), before)


def test_copy_keeps_flags_and_layout_and_drops_gradients(device):
    source = Net().to(memory_format=torch.channels_last)
    source.conv.bias.requires_grad_(False)
    source.drop.eval()
    source(torch.randn(2, 2, 5, 5)).sum().backward()
    copy = source.to_device(device)
    assert [p.requires_grad for p in copy.parameters()] == [True, False, True, True]
    assert [m.training for m in copy.modules()] == [True, True, True, False]
    assert copy.conv.weight.stride() == source.conv.weight.stride()
    assert "scale" in dict(copy.named_buffers()) and "scale" not in copy.state_dict()
    assert all(p.grad is None and p.is_leaf for p in copy.parameters())
    assert source.conv.weight.grad is not None


def test_copy_makes_each_tensor_once_on_the_target_and_draws_nothing():
    class Allocations(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **(kwargs or {}))
            if not op.is_view:
                made.append((op, result.device.type))
            return result

    source, made = Net(), []
    random_state = torch.get_rng_state()
    with Allocations():
        source.to_device(Meta())
    assert made == [(torch.ops.aten._to_copy.default, "meta")] * 8
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_failure_leaves_the_source_whole(second_device):
    source = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2, device="meta"), nn.Linear(2, 2))
    before = [(id(p), p.device) for p in source.parameters()]
    with pytest.raises(RuntimeError, match="no data"):
        to_device(source, second_device)
    assert [(id(p), p.device) for p in source.parameters()] == before


def test_tied_weights_and_shared_layers_stay_so(device):
    shared, head = Linear(2, 2), Linear(2, 2)
    head.weight = shared.weight
    for target in (device, Meta()):
        copy = to_device(nn.Sequential(shared, head, shared), target)
        assert copy[0] is copy[2] and copy[0].weight is copy[1].weight


def test_views_of_one_storage_stay_views(device):
    source = Module()
    source.a = nn.Parameter(torch.randn(3, 4))
    source.b = nn.Parameter(source.a.detach().t())
    source.row = source.a.detach()[1]
    source.slice = nn.Parameter(torch.randn(1000)[10:12])
    copy = source.to_device(device)
    torch.testing.assert_close(copy.row.cpu(), source.row)
    with torch.no_grad():
        copy.a[1, 2] = 7
    assert copy.b[2, 1] == copy.row[2] == 7 != source.a[1, 2]
    assert copy.slice.untyped_storage().nbytes() == 8


def test_parameter_subclasses_attributes_and_hooks_are_kept(device):
    class Tagged(nn.Parameter):
        pass

    source = Module()
    source.w = Tagged(torch.ones(2))
    source.w.tags = ["no decay"]
    source.w.register_hook(lambda gradient: gradient * 3)
    copy = source.to_device(device)
    copy.w.sum().backward()
    assert type(copy.w) is Tagged
    assert copy.w.tags == source.w.tags and copy.w.tags is not source.w.tags
    assert copy.w.grad.tolist() == [3, 3]


def test_plain_attributes_are_copied_and_moved(device):
    @dataclass(frozen=True, slots=True)
    class Cache:
        keys: torch.Tensor

    source = Net()
    source.mask = torch.ones(2)
    source.held = [{"layer": nn.Linear(1, 1)}, (source.mask, source.conv), Cache(source.mask)]
    source.others = [deque([source.mask]), defaultdict(list, a=[source.mask]), Counter("aab"), np.zeros(2)]
    source.space = types.SimpleNamespace(mask=source.mask, lock=threading.Lock(), names={"a"})
    source.by_layer = {source.conv: 1}
    copy = source.to_device(device)
    assert device == copy.mask.device == copy.held[0]["layer"].weight.device
    assert copy.mask is not source.mask and copy.held[1][1] is copy.conv
    aliases = [copy.held[1][0], copy.held[2].keys, copy.others[0][0], copy.others[1]["a"][0], copy.space.mask]
    assert all(alias is copy.mask for alias in aliases)
    assert copy.by_layer == {copy.conv: 1} and copy.others[2] == Counter("aab")
    assert copy.space.lock is source.space.lock
    copy.others[3][0] = 1
    copy.space.names.add("b")
    assert source.others[3][0] == 0 and source.space.names == {"a"}


def test_stored_devices_follow_if_they_name_the_modules(second_device):
    source = nn.Linear(1, 1)
    source.device, source.label, source.typed, source.other = "cpu", "cpu", Cpu(), Meta()
    source.options = {"where": torch.device("cpu")}
    copy = to_device(source, second_device)
    assert second_device == copy.typed == copy.options["where"] == torch.device(copy.device)
    assert type(copy.options["where"]) is torch.device
    assert (copy.label, copy.other) == ("cpu", Meta())


def test_cycles_and_depth_do_not_recurse():
    root = leaf = Module()
    for _ in range(3000):
        leaf.inner = leaf = Module()
    leaf.root, leaf.fc = [root], nn.Linear(1, 1)
    copy = leaf = root.to_device(Meta())
    while hasattr(leaf, "inner"):
        leaf = leaf.inner
    assert leaf.root[0] is copy and copy.device == Meta()


def test_hooks_that_hold_the_source_hold_the_copy(device):
    class Recorder:
        def __init__(self, model):
            self.model = model

        def record(self, *_):
            seen.append(self.model)

    class Hooked(Net):
        def __init__(self):
            super().__init__()
            self.conv.register_forward_hook(self.record)
            self.conv.register_forward_hook(lambda *_: seen.append(self))
            self.conv.register_forward_pre_hook(functools.partial(lambda m, *_: seen.append(m), self))
            self.conv.register_forward_hook(Recorder(self).record)
            self.register_load_state_dict_pre_hook(lambda module, *_: seen.append(module))
            self.me = lambda: self

        def record(self, *_):
            seen.append(self)

    seen, source = [], Hooked()
    copy = source.to_device(device)
    for model in (copy, source):
        seen.clear()
        model(torch.randn(2, 2, 5, 5, device=model.device))
        model.load_state_dict(source.state_dict())
        assert [*seen, model.me()] == [model] * 6


def test_hooks_go_on_reporting_to_their_owner():
    class Recorder:
        def __init__(self):
            self.outputs = []

        def __call__(self, module, inputs, output):
            self.outputs.append(output)

    source, recorder = nn.Linear(1, 1), Recorder()
    handle = source.register_forward_hook(recorder)
    source(torch.ones(1))
    copy = to_device(source, Cpu())
    handle.remove()
    copy(torch.ones(1))
    assert len(recorder.outputs) == 2


def pruned():
    layer = nn.Linear(4, 4)
    prune.custom_from_mask(layer, "weight", torch.eye(4))
    return prune.l1_unstructured(layer, "weight", 1)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: nn.LSTM(4, 3, 2), id="lstm"),
        pytest.param(lambda: nn.utils.weight_norm(nn.Linear(4, 4)), id="weight_norm hook"),
        pytest.param(lambda: nn.utils.spectral_norm(nn.Linear(4, 4)).eval(), id="spectral_norm hook"),
        pytest.param(lambda: parametrizations.weight_norm(nn.Linear(4, 4)), id="parametrization"),
        pytest.param(pruned, id="pruning"),
        pytest.param(lambda: torch.fx.symbolic_trace(nn.Sequential(nn.Linear(4, 4))), id="fx"),
        pytest.param(lambda: torch.jit.script(nn.Linear(4, 4)), id="script", marks=needs_torchscript),
    ],
)
def test_stock_modules_run_on_their_own_weights(make, device):
    source, x = make(), torch.randn(2, 4)
    copy = to_device(source, device)
    assert_same_function(source, copy, x)
    output = copy(x.to(device))
    (output[0] if isinstance(output, tuple) else output).sum().backward()
    assert all(p.grad is not None for p in copy.parameters())
    assert all(p.grad is None for p in source.parameters())


def test_changing_the_copys_parametrizations_and_pruning_spares_the_source():
    source = parametrizations.weight_norm(nn.Linear(4, 4))
    copy = to_device(source, Cpu())
    zero(copy)
    with parametrize.cached():
        assert source.weight is not copy.weight
    parametrize.remove_parametrizations(copy, "weight")
    assert source.weight.any()

    source = pruned()
    prune.l1_unstructured(to_device(source, Cpu()), "weight", 1)
    assert [len(hook) for hook in source._forward_pre_hooks.values()] == [2]


def test_lazy_modules_stay_lazy(device):
    source = nn.LazyLinear(2)
    copy = to_device(source, device)
    assert copy(torch.ones(3, device=device)).shape == (2,)
    assert not copy._forward_pre_hooks
    assert source.has_uninitialized_params() and source._forward_pre_hooks


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("make", [lambda: nn.Conv2d(2, 4, 3), Net])
def test_a_compiled_copy_is_compiled_and_uses_its_own_weights(make, in_place):
    def backend(graph, inputs):
        return lambda *args: runs.append(1) or graph(*args)

    runs, source, x = [], make(), torch.randn(2, 2, 5, 5)
    if in_place:
        source.compile(backend=backend)
    else:
        source = torch.compile(source, backend=backend)
    source(x)
    runs_per_call = len(runs)
    copy = to_device(source, Cpu())
    zero(copy)
    assert not copy(x).any() and source(x).any()
    assert len(runs) == 3 * runs_per_call


def test_members_with_their_own_to_device_are_asked(second_device):
    class Counting(Module):
        moves = 0

        def to_device(self, device):
            copy = super().to_device(device)
            copy.moves += 1
            return copy

    class Table:
        def __init__(self, where):
            self.where = where

        def to_device(self, device):
            return Table(f"asked for {device}")

    source = Module()
    source.fc, source.child, source.table = Linear(2, 2), Counting(), [Table(None)]
    source.child.tied, source.child.owner = source.fc.weight, [source]
    copy = source.to_device(second_device)
    assert (copy.child.moves, source.child.moves) == (1, 0)
    assert copy.child.tied is copy.fc.weight and copy.child.owner[0] is copy
    assert copy.table[0].where == f"asked for {second_device}"
    assert to_device(source.child, second_device).moves == 1


def test_a_to_device_that_returns_no_copy_is_refused():
    class InPlace(nn.Module):
        def to_device(self, device):
            pass

    with pytest.raises(TypeError, match=r"InPlace\.to_device must return a copy"):
        to_device(nn.Sequential(InPlace()), Cpu())


def test_to_dtype_converts_floating_tensors_only(device):
    source = Net().to(device)
    source.table, source.phase = [torch.ones(2)], torch.ones(2, dtype=torch.complex64)
    source.tied = source.conv.weight
    copy = source.to_dtype(torch.float64)
    assert {copy.conv.weight.dtype, copy.scale.dtype, copy.table[0].dtype} == {torch.float64}
    assert (copy.norm.num_batches_tracked.dtype, copy.phase.dtype) == (torch.int64, torch.complex64)
    assert copy.device == device and copy.table[0].is_cpu and copy.tied is copy.conv.weight
    assert source.conv.weight.dtype == torch.float32
    with pytest.raises(DTypeError, match="floating type"):
        source.to_dtype(torch.int32)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(torch.half, 1e6), (torch.half, -65520), (torch.float32, 1e300), (torch.float8_e4m3fn, 1000)],
    ids=str,
)
def test_to_dtype_refuses_to_overflow_a_weight(device, dtype, value):
    source = Net().double().to(device)
    with torch.no_grad():
        source.conv.bias[:2] = torch.tensor([math.nan, value], dtype=torch.float64, device=device)
    holder = Module()
    holder.held = [source]
    for model in (source, holder):
        with pytest.raises(DTypeError, match=r'"conv\.bias" holds .* overflows'):
            model.to_dtype(dtype)


def test_to_dtype_refuses_to_overflow_a_buffer_but_keeps_masks():
    source = Net()
    source.register_buffer("mask", torch.tensor([-1e30, -math.inf, math.inf, 65510]))
    source.register_buffer("sparse", torch.eye(2).to_sparse())
    source.lazy = nn.LazyLinear(2)
    assert source.to_dtype(torch.half).mask.tolist() == [-math.inf, -math.inf, math.inf, 65504]
    source.norm.running_var[0] = 1e5
    with pytest.raises(DTypeError, match=r'"norm\.running_var" holds 100000.*bfloat16'):
        source.to_dtype(torch.half)
    assert source.to_dtype(torch.bfloat16).norm.running_var.isfinite().all()

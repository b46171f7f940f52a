"""Each way to train on two GPUs ends with the weights that one CPU does. `test_launchers.py` runs this file."""

import copy
import functools

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from torch import nn
from torch.distributed import fsdp
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.testing import assert_close

ROUGH = {"atol": 2e-2, "rtol": 2e-2}


def network(*, norm=nn.Identity, spare=False):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 6), norm(6), nn.Tanh(), nn.Linear(6, 3))
    if spare:
        model[2].unused = nn.Linear(2, 2)
    return model


def train(model, device="cuda", *, whole=False, make_optimizer=torch.optim.SGD, **options):
    steps = make_optimizer(model.parameters(), lr=0.1, momentum=0.9, **options)
    for batch in torch.randn(3, 8, 7, generator=torch.Generator().manual_seed(1)):
        rows = (batch if whole else batch.chunk(2)[dist.get_rank()]).to(device)
        steps.zero_grad()
        F.mse_loss(model(rows[:, :4]).float(), rows[:, 4:]).backward()
        steps.step()
    return model


def assert_as_on_cpu(model, start, **tolerance):
    weights = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))
    assert_close(weights, train(start, "cpu", whole=True).state_dict(), check_device=False, **tolerance)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"find_unused_parameters": True},
        {"static_graph": True},
        {"gradient_as_bucket_view": True, "find_unused_parameters": True, "bucket_cap_mb": 1e-5},
        {"broadcast_buffers": False, "init_sync": False},
        {"find_unused_parameters": True, "skip_all_reduce_unused_params": True},
    ],
    ids=str,
)
def test_ddp(options, rank):
    start = network(spare="find_unused_parameters" in options or "static_graph" in options)
    # With `device_ids`, DDP moves its inputs itself.
    model = DDP(copy.deepcopy(start).cuda(), device_ids=[rank], **options)
    assert_as_on_cpu(train(model), start)
    assert model(torch.ones(1, 4)).device == torch.device("cuda", rank)


@pytest.mark.parametrize("hook", ["allreduce", "fp16", "built in", "power"])
def test_ddp_with_hooks(hook):
    model = DDP(network().cuda())
    if hook == "built in":
        model._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
    elif hook == "power":
        state = powerSGD_hook.PowerSGDState(None, 3, start_powerSGD_iter=2, min_compression_rate=0.1)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    else:
        model.register_comm_hook(
            None, default_hooks.fp16_compress_hook if hook == "fp16" else default_hooks.allreduce_hook
        )
    assert_as_on_cpu(train(model), network(), **ROUGH)


def test_ddp_with_uneven_inputs_accumulation_and_a_sharded_optimizer(rank):
    model = DDP(network().cuda())
    sharded = functools.partial(ZeroRedundancyOptimizer, optimizer_class=torch.optim.SGD)
    assert_as_on_cpu(train(model, make_optimizer=sharded), network())
    model.zero_grad()
    with model.no_sync():
        model(torch.ones(1, 4).cuda()).sum().backward()
    with model.join():
        for _ in range(rank + 1):
            model(torch.ones(1, 4).cuda()).sum().backward()
    assert model.module[3].bias.grad.tolist() == [[2, 1.5][rank]] * 3


def test_ddp_with_delayed_gradients_mixed_precision_and_a_mesh():
    model = network().cuda()
    delayed = [*model.named_parameters()][2:]
    model = DDP(
        model, [dist.get_rank()], delay_all_reduce_named_params=delayed, param_to_hook_all_reduce=model[0].weight
    )
    model(torch.ones(1, 4).cuda() * dist.get_rank()).sum().backward()
    dist.all_gather(both := [torch.empty(3, 6).cuda() for _ in range(2)], model.module[3].weight.grad)
    assert_close(*both)
    narrow = torch.nn.parallel.distributed._MixedPrecision(torch.bfloat16, torch.bfloat16, torch.bfloat16)
    model = DDP(network().cuda(), mixed_precision=narrow)
    # Until DDP has rebuilt its buckets, it reduces another buffer than the one that it fills.
    model(torch.ones(1, 4).cuda()).sum().backward()
    assert_as_on_cpu(train(model), network(), **ROUGH)
    assert_as_on_cpu(train(DDP(network().cuda(), device_mesh=init_device_mesh("cuda", (2,)))), network())


def test_ddp_over_gloo_with_sparse_gradients(rank):
    model = DDP(nn.Embedding(2, 1, sparse=True).cuda(), process_group=dist.new_group(backend="gloo"))
    model(torch.tensor([rank]).cuda()).sum().backward()
    assert model.module.weight.grad.to_dense().tolist() == [[0.5], [0.5]]


def test_sync_batch_norm():
    start = network(norm=nn.BatchNorm1d)
    assert_as_on_cpu(train(DDP(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(start)).cuda())), start)


def test_dtensor(rank):
    mesh = init_device_mesh("cuda", (2,))
    whole = torch.arange(12.0).view(3, 4)
    x = distribute_tensor(whole, mesh, [Shard(0)])
    assert x.device == x.to_local().device == torch.device("cuda", rank) and "sim" not in repr(x)
    assert_close((x @ x.T.redistribute(placements=[Replicate()])).full_tensor().cpu(), whole @ whole.T)
    assert_close(x.redistribute(placements=[Shard(1)]).to_local().cpu(), whole.chunk(2, 1)[rank])
    drawn = torch.rand_like(distribute_tensor(torch.ones(4), mesh, [Shard(0)])).full_tensor()
    assert len(drawn.unique()) == 4

    model = parallelize_module(network().cuda(), mesh, {"0": ColwiseParallel(), "3": RowwiseParallel()})
    assert_as_on_cpu(train(model, whole=True, foreach=False), network())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_orig_params": True, "sync_module_states": True, "forward_prefetch": True},
        {"sharding_strategy": fsdp.ShardingStrategy.SHARD_GRAD_OP, "cpu_offload": fsdp.CPUOffload(True)},
        {"mixed_precision": fsdp.MixedPrecision(torch.bfloat16)},
    ],
    ids=lambda options: " ".join(options),
)
def test_fsdp(options, rank):
    policy = ModuleWrapPolicy([nn.Linear])
    model = fsdp.FullyShardedDataParallel(network(), auto_wrap_policy=policy, device_id=rank, **options)
    assert_as_on_cpu(train(model), network(), **ROUGH if "mixed_precision" in options else {})


def sharded(model, **options):
    for part in (model[0], model[3], model):
        fsdp.fully_shard(part, **options)
    return model


@pytest.mark.parametrize("kind", ["plain", "kept", "offload", "bfloat16", "hybrid"])
def test_fsdp2(kind):
    options = {
        "kept": {"reshard_after_forward": False},
        "offload": {"offload_policy": fsdp.CPUOffloadPolicy()},
        "bfloat16": {"mp_policy": fsdp.MixedPrecisionPolicy(torch.bfloat16, torch.float32)},
    }.get(kind, {})
    if kind == "hybrid":
        options["mesh"] = init_device_mesh("cuda", (2, 1), mesh_dim_names=("copies", "shards"))
    model = train(sharded(network(), **options))
    assert_as_on_cpu(model, network(), **ROUGH if kind == "bfloat16" else {})


def test_fsdp2_from_meta_through_a_sharded_checkpoint(tmp_path):
    dist.broadcast_object_list(folder := [tmp_path])
    trained = train(sharded(network()))
    assert nn.utils.clip_grad_norm_(trained.parameters(), 1.0).full_tensor().is_cuda
    dcp.save(trained.state_dict(), checkpoint_id=folder[0])
    with torch.device("meta"):
        model = network()
    sharded(model).to_empty(device="cuda")[0].reset_parameters()
    dcp.load(model.state_dict(), checkpoint_id=folder[0])
    assert_as_on_cpu(model, network())

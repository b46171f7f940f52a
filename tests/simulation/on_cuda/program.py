"""What a program sees of its GPU. `test_cuda.py` runs this file under `--sim-cuda`, with two GPUs."""

import copy
import io
import multiprocessing
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.nn.attention.bias import causal_lower_right
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import typednn as tn
from tests.simulation.test_sim import saved_and_loaded
from typednn.testing import Sim, simulate_cuda
from typednn.testing._cuda import compiling

GPU = torch.device("cuda:0")


def with_default_device():
    with torch.device("cuda"):
        return nn.Linear(2, 2).bias


WAYS_THERE = {
    "cuda()": lambda: torch.ones(2).cuda(),
    "cuda(0)": lambda: torch.ones(2).cuda(0, non_blocking=True),
    "to a name": lambda: torch.ones(2).to("cuda", torch.float32),
    "to an index": lambda: torch.ones(2).to(0),
    "to by keyword": lambda: torch.ones(2).to(device=GPU),
    "to a tensor": lambda: torch.ones(2).to(torch.ones(1).cuda()),
    "factory": lambda: torch.arange(2, device="cuda"),
    "factory by index": lambda: torch.ones(2, device=np.int64(0)),
    "device from an index": lambda: torch.ones(2, device=torch.device(0)),
    "from data": lambda: torch.as_tensor(np.ones(2), device="cuda:0"),
    "like": lambda: torch.ones_like(torch.ones(2), device="cuda"),
    "new": lambda: torch.ones(1).cuda().new(2).zero_(),
    "new from data": lambda: torch.ones(1).cuda().new([1, 2]),
    "new_tensor": lambda: torch.ones(1).cuda().new_tensor([1, 2]),
    "legacy type": lambda: torch.cuda.LongTensor([1, 2]),
    "legacy conversion": lambda: torch.ones(2).type(torch.cuda.HalfTensor),
    "type by name": lambda: torch.ones(2).type(torch.ones(1).cuda().type()),
    "type_as": lambda: torch.ones(2).type_as(torch.ones(1).cuda()),
    "module": lambda: nn.Linear(2, 2).to(0).bias,
    "module to a tensor": lambda: nn.Linear(2, 2).to(torch.ones(1).cuda()).bias,
    "lazy module": lambda: nn.LazyLinear(2).cuda()(torch.ones(3).cuda()),
    "from meta": lambda: nn.Linear(2, 2, device="meta").to_empty(device="cuda").bias,
    "default device": with_default_device,
    "accelerator": lambda: torch.ones(2, device=torch.accelerator.current_accelerator()),
    "sparse": lambda: torch.ones(2).to_sparse().cuda().coalesce().values(),
    "deepcopy": lambda: copy.deepcopy(torch.ones(2).cuda()),
    "pickle": lambda: pickle.loads(pickle.dumps(torch.ones(2).cuda())),
    "checkpoint": lambda: saved_and_loaded(torch.ones(2).cuda()),
    "map_location": lambda: saved_and_loaded(torch.ones(2), map_location="cuda"),
    "map_location as a dict": lambda: saved_and_loaded(torch.ones(2).cuda(1), map_location={"cuda:1": "cuda:0"}),
    "map_location as a function": lambda: saved_and_loaded(torch.ones(2), map_location=lambda s, _: s.cuda(0)),
    "typednn": lambda: tn.Linear(2, 2, device=tn.Cuda())(torch.ones(2, device=tn.choose_device())),
    "typednn copy": lambda: tn.Linear(2, 2).to_device(tn.Cuda(0)).bias,
}


@pytest.mark.parametrize("make", WAYS_THERE.values(), ids=WAYS_THERE)
def test_every_way_to_the_gpu(make):
    x = make()
    assert (x.device, x.is_cuda, x.is_cpu, x.get_device(), x.shape) == (GPU, True, False, 0, (2,))
    assert x.untyped_storage().device == GPU
    assert x.to("cuda") is x.cuda() is x
    assert (x + torch.ones(2, device=x.device)).cpu().device.type == "cpu"


def test_what_a_tensor_says_of_itself():
    x = torch.ones(2, device="cuda")
    assert type(x) is torch.Tensor
    assert repr(x) == f"{x}" == "tensor([1., 1.], device='cuda:0')"
    assert x.type() == "torch.cuda.FloatTensor"
    assert isinstance(x, torch.cuda.FloatTensor) and not isinstance(x.cpu(), torch.cuda.FloatTensor)
    with pytest.raises(TypeError, match="can't convert cuda:0 device type tensor to numpy"):
        np.asarray(x)


def test_sim_is_another_device():
    simulate_cuda()
    x = torch.ones(2, device=Sim(), requires_grad=True)
    assert (x.device, x.is_cuda, x.new_tensor([1]).device) == (Sim(), False, Sim())
    (2 * x.cuda()).sum().backward()
    assert_close(x.grad, torch.full((2,), 2.0, device=Sim()))
    with pytest.raises(RuntimeError, match="two devices, sim:0 and cuda:0"):
        x + x.cuda()


def test_a_second_gpu():
    x = torch.ones(2, device="cuda:1", requires_grad=True)
    with torch.cuda.device(1):
        assert torch.ones(1).cuda().device == x.device
    (x.to("cuda") * 3).sum().backward()
    assert (x.grad.device, x.grad.tolist(), torch.cuda.current_device()) == (x.device, [3, 3], 0)
    with pytest.raises(RuntimeError, match="two devices, cuda:1 and cuda:0"):
        x + x.to(GPU)
    with pytest.raises(torch.AcceleratorError, match="CUDA error: invalid device ordinal"):
        x.cuda(2)


def test_data_parallel():
    model, x = nn.Linear(2, 2), torch.randn(5, 2)
    twin = nn.DataParallel(copy.deepcopy(model)).cuda()
    for each in (model, twin):
        each(x).square().sum().backward()
    assert_close(twin.module.weight.grad, model.weight.grad.cuda())


def losses_on(device, dropout):
    torch.manual_seed(0)
    torch.cuda.manual_seed(0)
    layers = (
        nn.Embedding(9, 8),
        nn.Dropout(dropout),
        nn.TransformerEncoderLayer(8, 2, 8, dropout),
        nn.LSTM(8, 9, 2, dropout=dropout),
    )
    model = nn.Sequential(*layers).to(device)
    steps = torch.optim.AdamW(model.parameters())
    for tokens in DataLoader(torch.randint(9, (12, 5)), batch_size=4, shuffle=True):
        steps.zero_grad()
        loss = F.cross_entropy(model(tokens.to(device))[0].mT, tokens.to(device))
        loss.backward()
        steps.step()
        yield loss.item()


def test_training_gives_the_cpus_losses_and_with_dropout_repeats_its_own():
    assert list(losses_on("cuda", 0)) == pytest.approx(list(losses_on("cpu", 0)), rel=1e-6)
    assert list(losses_on("cuda", 0.3)) == list(losses_on("cuda", 0.3)) != list(losses_on("cpu", 0.3))


def test_autocast_and_a_scaler_that_skips_an_overflow():
    model, scaler = nn.Linear(2, 2).cuda(), torch.amp.GradScaler(init_scale=2.0**16)
    steps, moved = torch.optim.SGD(model.parameters(), 0.1), []
    for _ in range(2):
        before = model.bias.clone()
        steps.zero_grad()
        with torch.autocast("cuda"):
            assert torch.is_autocast_enabled()
            y = model(torch.ones(2).cuda())
            assert (y.dtype, y.sum().dtype, F.linear(y.float().cpu(), torch.ones(2)).dtype) == (
                torch.float16,
                torch.float32,
                torch.float32,
            )
        scaler.scale(y.float().sum()).backward()
        scaler.step(steps)
        scaler.update()
        moved.append(not torch.equal(before, model.bias))
    assert (moved, scaler.get_scale()) == ([False, True], 2.0**15)
    assert model(torch.ones(2).cuda()).dtype == torch.float32


def test_backward_code_sees_the_gpu():
    def block(x):
        assert x.is_cuda
        return F.dropout(x * torch.ones(50, device="cuda"))

    seen = []
    x = torch.ones(50, device="cuda", requires_grad=True)
    x.register_hook(lambda gradient: seen.append(gradient.device))
    for is_reentrant in (True, False):
        x.grad = None
        y = checkpoint(block, x, use_reentrant=is_reentrant)
        y.sum().backward()
        assert_close(x.grad, y)
    assert seen == [GPU, GPU]


def test_an_error_in_a_backward_pass_is_only_an_error():
    x = torch.ones(2, device="cuda", requires_grad=True)
    y = x * 2
    y.register_hook(lambda gradient: gradient * torch.ones(2))
    with pytest.raises(RuntimeError, match="same device"):
        y.sum().backward()


def test_seeding_the_gpu_repeats_its_numbers_and_leaves_the_cpus():
    torch.manual_seed(0)
    expected = torch.rand(3)
    torch.manual_seed(0)
    torch.cuda.manual_seed(7)
    state, first = torch.cuda.get_rng_state(), torch.rand(3, device="cuda")
    assert not torch.equal(first, torch.rand(3, device="cuda"))
    torch.cuda.set_rng_state(state)
    assert_close(torch.rand(3, device="cuda"), first)
    assert_close(torch.rand(3), expected)
    assert torch.cuda.initial_seed() == 7


def test_generators():
    generator = torch.Generator("cuda").manual_seed(1)
    assert isinstance(generator, torch.Generator) and generator.device.type == "cuda"
    twin = copy.deepcopy(generator)
    assert_close(*(torch.randn(3, device="cuda", generator=each) for each in (generator, twin)))
    with pytest.raises(RuntimeError, match="Expected a 'cpu' device type for generator but found 'cuda'"):
        torch.randn(3, generator=generator)


def test_checkpoints_are_those_of_a_real_gpu(tmp_path):
    file = io.BytesIO()
    torch.save({"model": nn.Linear(2, 2).cuda(), "x": torch.ones(2, device="cuda"), "where": GPU}, file)
    pickled = zipfile.ZipFile(file).read("archive/data.pkl")
    assert b"cuda:0" in pickled and b"sim" not in pickled and b"typednn" not in pickled

    x = torch.arange(3.0, device="cuda")
    torch.save(x, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    assert_close(torch.load(tmp_path / "old.pt", weights_only=False), x)
    safetensors.torch.save_file({"x": x}, tmp_path / "x.safetensors")
    assert_close(safetensors.torch.load_file(tmp_path / "x.safetensors", "cuda")["x"], x)


@pytest.mark.parametrize("workers", [0, 1])
def test_loaders_pin_their_batches(workers):
    (batch,) = DataLoader(torch.arange(4), batch_size=4, pin_memory=True, num_workers=workers)
    assert batch.is_pinned() and not batch.clone().is_pinned()
    assert batch.cuda(non_blocking=True).tolist() == [0, 1, 2, 3]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_worker_cannot_use_the_gpu():
    loader = DataLoader(
        torch.ones(2).cuda(), collate_fn=torch.cuda.FloatTensor, multiprocessing_context="fork", num_workers=1
    )
    with pytest.raises(RuntimeError, match="Cannot re-initialize CUDA in forked subprocess"):
        list(loader)


def gradient_on_the_gpu():
    x = torch.ones(1, device="cuda", requires_grad=True)
    (3 * x).backward()
    return str(x.grad.device), x.grad.item()


def test_threads_and_spawned_workers_have_the_gpu_and_share_its_tensors():
    shared = torch.zeros(2, device="cuda:1")
    with ThreadPoolExecutor() as threads, multiprocessing.get_context("spawn").Pool(1) as workers:
        assert threads.submit(gradient_on_the_gpu).result() == workers.apply(gradient_on_the_gpu) == ("cuda:0", 3)
        assert workers.apply(torch.add, (workers.apply(torch.fill_, (shared[1:], 5)), 1)).device == shared.device
    assert shared.tolist() == [0, 5]


def test_streams_and_events():
    side, start, end = torch.cuda.Stream(), torch.cuda.Event(enable_timing=True), torch.cuda.Event(True)
    start.record()
    with torch.cuda.stream(side), torch.cuda.nvtx.range("copy"):
        assert torch.cuda.current_stream() == torch.accelerator.current_stream() == side
        x = torch.ones(2).cuda()
    torch.cuda.current_stream().wait_stream(side)
    x.record_stream(torch.cuda.current_stream())
    end.record()
    torch.cuda.synchronize()
    assert torch.cuda.current_stream() == torch.cuda.default_stream() != side
    assert start.elapsed_time(end) > 0


def test_memory_is_counted():
    torch.cuda.empty_cache()
    torch.accelerator.empty_cache()
    torch.cuda.reset_peak_memory_stats(1)
    before = torch.cuda.memory_allocated(1)
    x = torch.ones(1000, device=1)
    assert torch.accelerator.memory_allocated(1) == before + 4096
    del x
    assert (torch.cuda.memory_allocated(1), torch.cuda.max_memory_allocated(1)) == (before, before + 4096)
    assert "Allocated memory" in torch.cuda.memory_summary()
    assert torch.cuda.mem_get_info()[1] == torch.cuda.get_device_properties(0).total_memory
    assert torch.cuda.is_bf16_supported() and "Simulated" in torch.cuda.get_device_name()
    assert torch.UntypedStorage(8, device="cuda").fill_(1).cpu().tolist() == [1] * 8


def only_for_cuda():
    @torch.library.custom_op("mine::double", mutates_args=(), device_types="cuda")
    def double(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    double(torch.ones(1).cuda())


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("CUDA graphs", lambda: torch.cuda.CUDAGraph()),
        ("CUDA graphs", lambda: torch.cuda.make_graphed_callables(nn.ReLU(), (torch.ones(1).cuda(),))),
        ("mine::double", only_for_cuda),
        ("torch.cuda.cudart", lambda: torch.cuda.cudart().cudaStreamCreate),
        ("DLPack", lambda: np.from_dlpack(torch.ones(1).cuda())),
        ("sparse_csr", lambda: torch.ones(1, 1).cuda().to_sparse_csr()),
    ],
)
def test_what_needs_hardware_is_refused_by_name(name, use):
    with pytest.raises(tn.DeviceError, match=f"{name}.* cannot be simulated"):
        use()


def test_compiling_is_skipped_and_says_so(caplog):
    compiling._say_not_compiled.cache_clear()
    model = nn.Linear(2, 2).cuda()
    assert_close(torch.compile(model, mode="reduce-overhead")(torch.ones(2).cuda()), model(torch.ones(2).cuda()))
    assert "Triton" in caplog.text


def test_a_whole_graph_is_checked_and_then_runs_once(caplog):
    calls = []

    @torch.compile(fullgraph=True)
    def step(layer, x):
        calls.append(x.device)
        with torch.autocast("cuda"):
            return layer(x + torch.ones(8, device=x.device))

    step(nn.TransformerEncoderLayer(8, 1, 8).cuda(), torch.ones(2, 2, 8).cuda()).sum().backward()
    assert calls == [GPU] and "not checked" not in caplog.text
    with pytest.raises(RuntimeError, match="two devices, cuda:0 and cpu"):
        torch.compile(torch.add, fullgraph=True)(torch.ones(2).cuda(), torch.ones(2))


def test_the_values_of_what_only_cuda_computes():
    x = torch.randn(2, 8, 8)
    half = x.half().cuda()
    assert_close(torch.bmm(half, half, out_dtype=torch.float32).cpu(), (rounded := x.half().float()) @ rounded)
    assert_close(torch.fft.rfft(half).cfloat().cpu(), torch.fft.rfft(x), atol=1e-2, rtol=1e-2)
    query, key = torch.randn(1, 2, 3, 8), torch.randn(1, 2, 5, 8)
    on_gpu = F.scaled_dot_product_attention(query.cuda(), key.cuda(), key.cuda(), causal_lower_right(3, 5))
    assert_close(on_gpu.cpu(), F.scaled_dot_product_attention(query, key, key, causal_lower_right(3, 5)))


def test_fake_tensors_and_the_profiler_keep_the_disguise():
    with FakeTensorMode():
        assert torch.ones(2, device="cuda").neg().device == GPU
    with torch.profiler.profile(activities=torch.profiler.supported_activities(), profile_memory=True) as profile:
        torch.ones(2).cuda().neg()
    table = profile.key_averages().table(sort_by="cuda_time_total")
    assert "aten::neg" in table and "SIM" not in table


def test_what_cudnn_refuses_of_a_recurrent_layer():
    layer, x = nn.GRU(2, 2, 2).cuda(), torch.ones(1, 3, 2).cuda()
    with pytest.raises(RuntimeError, match="rnn: hx is not contiguous"):
        layer(x, torch.ones(3, 2, 2).cuda().transpose(0, 1))
    with pytest.raises(RuntimeError, match="cudnn RNN backward can only be called in training mode"):
        layer.eval()(x)[0].sum().backward()
    with torch.backends.cudnn.flags(enabled=False):
        layer(x)[0].sum().backward()
    assert layer.weight_ih_l0.grad.is_cuda


def test_a_limit_too_large_for_float16_leaves_the_values():
    x = torch.tensor([-3, 2], dtype=torch.float16, device="cuda")
    assert x.clamp_(-1, 1e9) is x and x.tolist() == [-1, 2]


@pytest.mark.parametrize("masks", [(), ("src_key_padding_mask",), ("src_mask",), ("src_mask", "src_key_padding_mask")])
@torch.no_grad()
def test_an_encoder_in_inference_takes_the_fused_path_and_gives_the_cpus_values(masks):
    layer, x = nn.TransformerEncoderLayer(16, 2, 8, batch_first=True).eval(), torch.randn(3, 5, 16)
    every = {"src_mask": torch.ones(5, 5).triu(1) > 0, "src_key_padding_mask": torch.arange(5).expand(3, 5) > 2}
    # A hook keeps the twin off that path.
    twin = copy.deepcopy(layer)
    twin.register_forward_hook(lambda *args: None)
    wanted = twin(x, **{name: every[name] for name in masks}), twin.self_attn(x, x, x)
    layer, x = layer.cuda(), x.cuda()
    with torch.profiler.profile() as profile:
        found = layer(x, **{name: every[name].cuda() for name in masks}), layer.self_attn(x, x, x)
    assert "aten::_transformer_encoder_layer_fwd" in {event.name for event in profile.events()}
    assert found[0].device == GPU
    assert_close(found, wanted, check_device=False)
    with pytest.raises(RuntimeError, match="cuda:0"):
        layer(x.cpu())


@torch.no_grad()
def test_the_programs_code_in_an_encoder_sees_cuda():
    seen = []
    layer = nn.TransformerEncoderLayer(16, 2, 8, activation=lambda x: seen.append(x.device) or x, batch_first=True)
    layer.cuda().eval()(torch.ones(3, 5, 16).cuda())
    assert seen == [GPU]


def test_autocast_holds_one_copy_of_a_weight_until_its_block_ends():
    layer, x = nn.Linear(256, 256, bias=False).cuda(), torch.ones(1, 256).cuda()
    layer(x)
    before = torch.cuda.memory_allocated()
    with torch.autocast("cuda"):
        with torch.no_grad():
            layer(x), layer(x)
        assert torch.cuda.memory_allocated() - before == layer.weight.nbytes // 2
        assert layer(x).requires_grad
    assert torch.cuda.memory_allocated() == before


@torch.no_grad()
def test_an_encoder_in_inference_is_checked_for_graph_breaks(caplog):
    layer = nn.TransformerEncoderLayer(16, 2, 8, batch_first=True).cuda().eval()
    assert torch.compile(layer, fullgraph=True)(torch.ones(3, 5, 16).cuda()).device == GPU
    assert "not checked" not in caplog.text

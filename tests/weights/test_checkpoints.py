import json
import math
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn.utils import prune

from tests.weights.weights_models import Net, Stateful, Tied, Views, assert_same, holding, refused, snapshot
from typednn import Cpu, Pinned, WeightsError, extract_weights, load, load_copy, save


def write_npz(state, path, write=np.savez):
    with open(path, "wb") as file:
        write(file, **{name: tensor.numpy() for name, tensor in state.items()})


WRITERS = {
    "safetensors": safetensors.torch.save_file,
    "torch": torch.save,
    "old torch": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
    "state_dict": lambda state, path: torch.save({"state_dict": state, "epoch": 3}, path),
    "model": lambda state, path: torch.save({"model": state, "optimizer": {"lr": 1}}, path),
    "model_state_dict": lambda state, path: torch.save({"model": "net", "model_state_dict": state}, path),
    "own key": lambda state, path: torch.save({"net": state, "loss": torch.ones(()), "adam": {"state": {}}}, path),
    "wrapped": lambda state, path: torch.save({f"module._orig_mod.{k}": v for k, v in state.items()}, path),
    "npz": write_npz,
    "compressed npz": lambda state, path: write_npz(state, path, np.savez_compressed),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("name", ["a.safetensors", "a.pt"])
def test_the_content_tells_the_format(device, tmp_path, writer, name):
    source, model = Net(), Net(device)
    WRITERS[writer](snapshot(source), tmp_path / "new")
    load(model, str((tmp_path / "new").rename(tmp_path / name)))
    assert_same(model, source)
    assert model.device == device


@pytest.mark.parametrize("writer", ["safetensors", "torch", "old torch", "npz"])
def test_every_truncation_is_refused(path, writer):
    model = holding(a=torch.zeros(3))
    WRITERS[writer]({"a": torch.ones(3)}, path)
    whole = path.read_bytes()
    for size in [*range(0, len(whole), 13), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with refused(model, path):
            load(model, path)


@pytest.mark.parametrize("make", [Net, Tied, Views])
def test_round_trip(device, path, make):
    source, model = make(device), make(device)
    save(source, path)
    assert load(model, path).applied == list(source.state_dict())
    assert_same(model, source)
    assert_same(load_copy(make("meta"), path, device), source)


def test_awkward_tensors_open_in_safetensors(path):
    def make(fill):
        return holding(
            turned=fill(2, 3).T,
            image=fill(1, 2, 3, 4).to(memory_format=torch.channels_last),
            scalar=fill(()).bfloat16(),
            none=fill(0, 3),
            also_none=fill(0, 3),
            wide=fill(1).expand(3),
            mask=fill(3).log() + torch.tensor([0, -math.inf, math.nan]),
            conjugate=fill(2, dtype=torch.complex64).conj(),
        )

    source, model = make(torch.rand), make(torch.ones)
    save(source, path)
    assert_same(source, safetensors.torch.load_file(path))
    load(model, path)
    assert_same(model, source)


def test_a_version_1_file_opens(path):
    header = (
        rb'{"__metadata__":{"format":"pt","typednn.format_version":"1","typednn.tied":"{\"twin\": \"bias\"}",'
        rb'"typednn.extra_state":"{\"_extra_state\": {\"dict\": [[1, {\"tuple\": [2.5, {\"bytes\": \"YQ==\"}]}]]}}"},'
        rb'"weight":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]},'
        rb'"bias":{"dtype":"F16","shape":[2],"data_offsets":[16,20]}}'
    )
    path.write_bytes(struct.pack("<Q", len(header)) + header + struct.pack("<4f2e", 1, 2, 3, 4, 5, 6))
    model = Stateful(None)
    model.twin = nn.Parameter(torch.zeros(2))
    load(model, path)
    assert (model.weight.tolist(), model.bias.tolist(), model.twin.tolist()) == ([[1, 2], [3, 4]], [5, 6], [5, 6])
    assert model.state == {1: (2.5, b"a")}


def test_tied_weights_under_either_or_both_names(path):
    source, model = Tied(), Tied()
    save(source, path)
    with safetensors.safe_open(path, "pt") as file:
        assert (file.keys(), file.metadata()["typednn.format_version"]) == (["embed.weight"], "1")
    safetensors.torch.load_model(model, path)
    assert_same(model, source)
    for value, names in enumerate([["embed.weight"], ["head.weight"], ["embed.weight", "head.weight"]]):
        safetensors.torch.save_file({name: torch.full((4, 3), float(value)) for name in names}, path)
        assert load(model, path).missing == []
        assert (model.embed.weight == value).all()
    safetensors.torch.save_file({"embed.weight": torch.ones(4, 3), "head.weight": torch.zeros(4, 3)}, path)
    with refused(model, path, "conflict"):
        load(model, path)


def test_memory_seen_as_two_element_types_is_saved(path):
    def viewing(waves):
        return holding(waves=waves, parts=torch.view_as_real(waves))

    source, model = viewing(torch.tensor([1 + 2j])), viewing(torch.tensor([0j]))
    save(source, path)
    load(model, path)
    assert model.parts.tolist() == [[1, 2]]
    assert_same(model, source)


def test_extra_state(path):
    state, model = {"steps": (1, 2.5, None), 3: [True, "x", b"y"], "scale": torch.tensor([2.0])}, Stateful(None)
    save(Stateful(state), path)
    load(model, path)
    assert model.state == state
    save(Stateful(torch.arange(3)), path)
    load(model, path)
    assert model.state.tolist() == [0, 1, 2]
    with pytest.raises(WeightsError, match='"_extra_state" holds a object'):
        save(Stateful(object()), path)


@pytest.mark.parametrize("writer", ["safetensors", "torch", "npz"])
def test_rename_and_convert(path, writer):
    model = nn.Linear(2, 2, bias=False)
    WRITERS[writer]({"w": torch.tensor([[1.0, 2], [3, 4]]), "junk": torch.ones(1)}, path)
    load(model, path, rename={"w": "weight"}.get, convert=lambda name, tensor: {"weight": tensor.mul_(2).T}[name])
    assert model.weight.tolist() == [[2, 6], [4, 8]]
    with refused(model, "came back from convert as NoneType"):
        load(model, path, rename={"w": "weight"}.get, convert=lambda name, tensor: None)


@pytest.mark.parametrize("writer", ["safetensors", "torch", "npz"])
def test_nothing_is_written_until_all_is_checked(path, writer):
    model, state = Net().half(), snapshot(Net())
    state |= {"norm.running_var": torch.tensor([1e9, 1]), "fc.weight": torch.ones(3, 2), "fc.bais": state["fc.bias"]}
    del state["fc.bias"]
    WRITERS[writer](state, path)
    with refused(model, path, "overflows float16", "(3, 2)", "(2, 3)", '"fc.bias" is missing', 'mean "fc.bias"?'):
        load(model, path)


def test_masks_and_old_batch_norms_load(path):
    torch.save({"mask": torch.tensor([-math.inf, -1e30, 0])}, path)
    load(model := holding(mask=torch.ones(3).half()), path)
    assert model.mask.tolist() == [-math.inf, -math.inf, 0]
    torch.save({name: value for name, value in snapshot(Net()).items() if "tracked" not in name}, path)
    assert load(Net(), path).missing == ["norm.num_batches_tracked"]
    assert load_copy(Net("meta"), path, Cpu()).norm.num_batches_tracked.item() == 0


def test_a_checkpoint_from_an_absent_gpu(path, monkeypatch):
    source, model = Net(), Net()
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:7")
        torch.save(source.state_dict(), path)
    assert b"cuda:7" in path.read_bytes()
    with torch.device("meta"):
        load(model, path)
    assert_same(model, source)


def test_lazy_modules_take_their_shape_from_the_file(path):
    save(source := nn.Linear(3, 2), path)
    load(model := nn.LazyLinear(2), path)
    for loaded in (model, load_copy(nn.LazyLinear(2, device="meta"), path, Cpu())):
        assert torch.equal(loaded(torch.ones(3)), source(torch.ones(3)))


@pytest.mark.parametrize("writer", ["safetensors", "torch"])
def test_shards_and_folders(tmp_path, writer):
    source, folder = Net(), tmp_path / "model"
    folder.mkdir()
    shards = {name: f"part-{name[:2]}" for name in source.state_dict()}
    for shard in set(shards.values()):
        WRITERS[writer]({k: v for k, v in snapshot(source).items() if shards[k] == shard}, tmp_path / shard)
        (folder / shard).symlink_to(tmp_path / shard)
    (index := folder / "net.index.json").write_text(json.dumps({"weight_map": shards}))
    (folder / "config.json").write_text("{}")
    for place in (index, folder):
        load(model := Net(), place)
        assert_same(model, source)
    for shard, cause in [
        ("../part-fc", "outside its folder"),
        (str(tmp_path / "part-fc"), "outside its folder"),
        ("absent", "absent is missing"),
        ("part-no", "does not hold it"),
        (index.name, "is JSON"),
    ]:
        index.write_text(json.dumps({"weight_map": shards | {"fc.bias": shard}}))
        with refused(model := Net(), index, cause):
            load(model, index)


def test_a_folder_must_hold_one_checkpoint(tmp_path):
    with refused(model := Net(), "no checkpoint"):
        load(model, tmp_path)
    save(source := Net(), tmp_path / "a")
    load(model, tmp_path)
    assert_same(model, source)
    np.savez(tmp_path / "b.npz", **extract_weights(model))
    with refused(model, '"a", "b.npz"'):
        load(model, tmp_path)


def test_load_copy_runs_no_initialiser_and_keeps_ties(device, path):
    save(Tied(), path)
    meta, random_state = Tied("meta").eval(), torch.get_rng_state()
    model = load_copy(meta, path, device)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert model.head.weight is model.embed.weight
    assert model.head.weight.device.type == device.type
    assert model.head.weight.requires_grad and not model.training and meta.head.weight.is_meta
    with pytest.raises(WeightsError, match="load_copy"):
        load(meta, path)


@pytest.mark.parametrize(
    "make",
    [
        lambda device: nn.LSTM(4, 4, device=device),
        lambda device: prune.random_unstructured(nn.Linear(4, 4, device=device), "weight", 0),
        lambda device: nn.utils.spectral_norm(nn.Linear(4, 4, device=device)),
        lambda device: nn.utils.parametrizations.weight_norm(nn.Linear(4, 4, device=device)),
    ],
)
def test_load_copy_of_layers_that_keep_other_tensors(path, make):
    save(source := make("cpu").eval(), path)
    x = torch.randn(2, 4)
    torch.testing.assert_close(load_copy(make("meta").eval(), path, Cpu())(x), source(x))


def test_load_copy_leaves_no_tensor_without_data(path):
    save(Net(), path)
    meta = Net("meta")
    meta.register_buffer("table", torch.arange(3), persistent=False)
    assert load_copy(meta, path, Cpu()).table.tolist() == [0, 1, 2]
    meta.table, meta.fc.scale = meta.table.to("meta"), torch.ones(1, device="meta")
    meta.extra = nn.Parameter(torch.ones(1, device="meta"))
    with pytest.raises(WeightsError) as caught:
        load_copy(meta, path, Cpu(), strict=False)
    assert all(part in str(caught.value) for part in ('"table" has no data', '"fc.scale"', '"extra" is missing'))
    Pinned(meta.fc)
    with pytest.raises(WeightsError, match="pinned to meta"):
        load_copy(meta, path, Cpu())


@pytest.mark.parametrize("writer", ["safetensors", "torch"])
def test_more_shards_than_descriptors(tmp_path, writer):
    resource = pytest.importorskip("resource")
    names = [f"w{number}" for number in range(300)]
    for name in names:
        WRITERS[writer]({name: torch.ones(1)}, tmp_path / name)
    (tmp_path / "a.index.json").write_text(json.dumps({"weight_map": {name: name for name in names}}))
    model = holding(**{name: torch.zeros(1) for name in names})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        load(model, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert sum(model.buffers()) == 300


def test_an_error_about_many_names_stays_short(path):
    write_npz({"a": torch.ones(1)} | {f"w{number}": torch.ones(1) for number in range(1000)}, path)
    with pytest.raises(WeightsError, match="980 more") as caught:
        load(holding(a=torch.ones(1)), path)
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize("writer", ["safetensors", "torch"])
def test_a_file_may_be_replaced_during_a_load_but_not_overwritten(tmp_path, path, writer):
    def convert_after(disturb):
        WRITERS[writer]({"a": torch.ones(2), "b": torch.ones(2)}, path)
        return lambda name, tensor: (disturb(), tensor)[1]

    model = holding(a=torch.zeros(2), b=torch.zeros(2))
    with refused(model, "while it was being read"):
        load(model, path, convert=convert_after(lambda: path.write_bytes(bytes(9999))))
    load(model, path, convert=convert_after(lambda: save(Net(), path)))
    assert model.b.tolist() == [1, 1]


LOADS_UNDER_A_LIMIT = """
import resource, torch
from typednn import load

torch.set_num_threads(1)
many, one = torch.nn.Module(), torch.nn.Module()
for number in range(32):
    many.register_buffer(f"w{number}", torch.ones(2**20))
one.register_buffer("w", torch.ones(2**25))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**25, -1))
load(many, "many")
try:
    load(one, "one")
except MemoryError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
@pytest.mark.parametrize("writer", ["safetensors", "torch", "old torch"])
def test_a_load_needs_memory_for_one_tensor_and_says_so(tmp_path, writer):
    WRITERS[writer]({f"w{number}": torch.ones(2**20) for number in range(32)}, tmp_path / "many")
    WRITERS[writer]({"w": torch.ones(2**25)}, tmp_path / "one")
    # In a new process, since memory that earlier tests have freed would not count against the limit.
    printed = subprocess.check_output([sys.executable, "-c", LOADS_UNDER_A_LIMIT], cwd=tmp_path, text=True)
    assert "one: out of memory" in printed
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("writer", ["safetensors", "torch", "npz"])
@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("hooked", [False, True])
def test_integer_codes_are_not_floating_weights(path, writer, dtype, hooked):
    model = nn.Linear(2, 2, bias=False)
    if hooked:
        model.register_load_state_dict_post_hook(lambda *_: None)
    WRITERS[writer]({"weight": torch.full((2, 2), 127, dtype=dtype)}, path)
    with refused(model, '"weight" holds', "the model's is float32", "convert"):
        load(model, path, strict=False)
    load(model, path, convert=lambda name, codes: codes / 127)
    assert (model.weight == 1).all()


def test_a_hook_may_dequantize(path):
    def dequantize(module, state, *_):
        assert state["weight"].dtype == torch.int8
        state["weight"] = state["weight"] * state.pop("scale")

    torch.save({"weight": torch.full((1, 1), 100, dtype=torch.int8), "scale": torch.tensor(0.5)}, path)
    model = nn.Linear(1, 1, bias=False)
    model.register_load_state_dict_pre_hook(dequantize)
    load(model, path)
    assert model.weight.item() == 50


def test_masks_counts_and_positions_are_no_codes(path):
    stored = {"mask": torch.eye(2, dtype=torch.uint8), "count": torch.tensor(7), "positions": torch.arange(3)}
    torch.save(stored, path)
    load(model := holding(**{name: torch.zeros(value.shape) for name, value in stored.items()}), path)
    assert_same(model, {name: value.float() for name, value in stored.items()})


def test_floating_weights_are_not_rounded_into_codes(path):
    save(holding(codes=torch.tensor([0.02, -0.3])), path)
    with refused(model := holding(codes=torch.ones(2, dtype=torch.int8)), "holds fractions"):
        load(model, path)

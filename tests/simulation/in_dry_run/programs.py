"""Loaders, checkpoints and other people's libraries in a dry run."""

import io
import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import typednn
from typednn.testing._dry import blame


@pytest.fixture(autouse=True)
def among_real_checkpoints(monkeypatch):
    monkeypatch.chdir(os.environ["REAL"])


class Stream(IterableDataset):
    def __init__(self, length):
        self.length = length

    def __iter__(self):
        return iter(range(self.length))


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}], ids=["plain", "workers"])
def test_a_loader_gives_its_first_two_batches_and_its_last(options):
    loader = DataLoader(range(30_001), batch_size=2, **options)
    for _ in range(2):
        assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3], [30_000]]
    assert len(loader) == 3


def test_short_loaders_and_streams():
    assert [len(list(DataLoader(range(length)))) for length in range(5)] == [0, 1, 2, 3, 3]
    assert [int(batch) for batch in DataLoader(Stream(50))] == [0, 1, 49]
    assert [int(batch) for batch in DataLoader(Stream(10**15))] == [0, 1, 2]


def test_a_loader_goes_on_for_a_program_that_expects_no_end():
    batches, seen = iter(DataLoader(range(6))), []
    for _ in range(6):
        seen.append(int(next(batches)))
    assert seen == [0, 1, 5, 2, 3, 4]
    batches = iter(DataLoader(range(6)))
    assert [next(batches, None) is None for _ in range(4)] == [False, False, False, True]
    endless = iter(DataLoader(range(6), sampler=itertools.cycle(range(6))))
    assert [int(next(endless)) for _ in range(7)] == [0, 1, 2, 3, 4, 5, 0]


def test_a_loader_goes_on_until_the_accumulated_step():
    model = nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters())
    for count, batch in enumerate(DataLoader(torch.ones(100, 1)), 1):
        model(batch).sum().backward()
        if count % 8 == 0:
            optimizer.step()
    assert count == 8


def through_bytes(state):
    torch.save(state, buffer := io.BytesIO())
    assert buffer.tell() < 10_000
    buffer.seek(0)
    return torch.load(buffer, map_location="cuda")


def through_open_file(state):
    with open("model.pt.tmp", "wb") as file:
        torch.save(state, file)
    os.replace("model.pt.tmp", "model.pt")
    return torch.load("model.pt", mmap=True)


def through_path(state):
    os.rename("model.pt", "before.pt")
    torch.save(state, Path("model.pt"))
    return torch.load("model.pt")


def through_safetensors(state):
    safetensors.torch.save_file(state, "model.safetensors")
    return safetensors.torch.load_file("model.safetensors", device="cuda")


def through_safetensors_bytes(state):
    return {name: x.cuda() for name, x in safetensors.torch.load(safetensors.torch.save(state)).items()}


def through_pickle(state):
    Path("model.pkl").write_bytes(pickle.dumps(state))
    return pickle.loads(Path("model.pkl").read_bytes())


def test_real_checkpoints_load_without_their_large_tensors():
    model = nn.Linear(1024, 1024)
    for state in torch.load("kept.pt"), safetensors.torch.load_file("kept.safetensors"):
        assert (state["weight"][0, 0].item(), state["bias"][0].item()) == (1, 5)
    for name in "kept.pt", "kept.safetensors":
        typednn.load(model, name)
        assert (model.weight[0, 0].item(), model.bias[0].item()) == (1, 5)


@pytest.mark.parametrize(
    "way",
    [through_bytes, through_open_file, through_path, through_safetensors, through_safetensors_bytes, through_pickle],
)
def test_what_is_saved_can_be_read_back(way):
    state = way({"weight": torch.randn(1 << 16, 1 << 16, device="cuda"), "step": torch.tensor([7], device="cuda")})
    assert (state["weight"].shape, state["weight"].is_cuda, state["step"].item()) == ((1 << 16, 1 << 16), True, 7)


def test_tied_weights_stay_tied():
    weight = torch.randn(1024, 1024)
    first, second = through_bytes([weight, weight.t()])
    assert first.data_ptr() == second.data_ptr()


def test_typednns_own_checkpoints():
    model = nn.Linear(1 << 16, 1 << 16).cuda()
    typednn.save(model, "model.safetensors")
    typednn.load(model, "model.safetensors")
    assert os.path.getsize("model.safetensors") < 1 << 20


def test_arrays_and_children_change_nothing_real():
    np.save("features.npy", torch.randn(1024, 1024).numpy())
    assert np.load("features.npy").shape == (1024, 1024)
    np.savetxt("log.txt", np.ones(2))
    assert len(np.loadtxt("log.txt")) == 2
    subprocess.run([sys.executable, "-c", "import os; os.remove('features.npy')"], check=True, env={})
    assert not os.path.exists("features.npy")


def language_model(kind, **sizes):
    transformers = pytest.importorskip("transformers")
    sizes |= {"hidden_size": 1024, "intermediate_size": 2048, "num_hidden_layers": 1, "num_attention_heads": 8}
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **sizes))


def test_hugging_faces_trainer_prunes_resumes_and_saves():
    transformers, peft = pytest.importorskip("transformers"), pytest.importorskip("peft")
    language_model("llama").save_pretrained("base")
    model = transformers.AutoModelForCausalLM.from_pretrained("base", dtype=torch.bfloat16)
    data = [{"input_ids": row, "labels": row} for row in torch.randint(1000, (100, 128))]
    options = {"save_strategy": "epoch", "eval_strategy": "epoch", "save_total_limit": 1, "num_train_epochs": 2}
    settings = transformers.TrainingArguments("runs", bf16=True, load_best_model_at_end=True, **options)
    model = peft.get_peft_model(model, peft.LoraConfig())
    trainer = transformers.Trainer(model, settings, train_dataset=data, eval_dataset=data)
    trainer.train()
    assert "checkpoint-1" not in os.listdir("runs")
    trainer.train(resume_from_checkpoint=True)
    with pytest.raises(typednn.DeviceError, match="a dry run does not change a repository"):
        sys.modules["huggingface_hub"].HfApi(endpoint="http://127.0.0.1:9").create_commit("a/b", [], commit_message="")


@pytest.mark.parametrize("experts", ["eager", "grouped_mm"])
def test_a_mixture_of_experts_trains_and_generates(experts):
    model = language_model("mixtral", num_local_experts=4, experts_implementation=experts).bfloat16().cuda()
    tokens = torch.randint(1000, (2, 512)).cuda()
    model(tokens, labels=tokens, output_router_logits=True).loss.backward()
    assert all(weight.grad is not None for weight in model.parameters())
    for options in {}, {"do_sample": True, "top_p": 0.9}, {"num_beams": 2}:
        assert model.generate(tokens, max_new_tokens=3, **options).shape == (2, 515)


def test_lightning_validates_and_replaces_its_checkpoint():
    lightning = pytest.importorskip("lightning")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = nn.Linear(1 << 16, 1 << 16)

        def training_step(self, batch):
            return self.net(batch[0]).mean()

        def validation_step(self, batch):
            self.log("loss", self.training_step(batch))

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    loader = DataLoader(TensorDataset(torch.randn(100, 1 << 16)), batch_size=8)
    saver = lightning.pytorch.callbacks.ModelCheckpoint(".", "best", monitor="loss", enable_version_counter=False)
    options = {"val_check_interval": 10, "limit_val_batches": 0.2, "precision": "16-mixed", "accelerator": "gpu"}
    trainer = lightning.Trainer(max_epochs=2, callbacks=[saver], devices=1, **options)
    trainer.fit(Model(), loader, loader)
    assert trainer.global_step == 6
    assert Model.load_from_checkpoint("best.ckpt").net.weight.shape == (1 << 16, 1 << 16)
    shutil.rmtree("lightning_logs")


@pytest.mark.parametrize("job", ["Llama, bfloat16, grouped keys, fused", "ViT", "U-Net, bfloat16 autocast"])
def test_the_peak_is_that_of_torchs_real_allocator(job, monkeypatch):
    jobs = pytest.importorskip("benchmarks.memory_jobs")
    recorded = json.loads(Path(jobs.__file__).with_name("memory_recorded.json").read_text())
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)
    assert jobs.measure(jobs.JOBS[job])["allocated"] == pytest.approx(recorded[job]["allocated"], rel=0.02)


def diverged(x):
    loss = x.mean().item()
    if loss > 0.5:
        raise ValueError("diverged")


def too_many_kept(x):
    kept = x[x[:, 0] > 3]
    return kept + torch.ones(17, 1024, device="cuda")


def wrong_width(x):
    print(x.mean().item())
    kept = x[x[:, 0] > 3]
    return nn.Linear(77, 2).cuda()(kept)


def wrong_device(x):
    count = int(x.sum())
    return x + torch.ones(count, 1024)


def failed_beside_a_stand_in(x):
    print(x.mean().item())
    assert x.shape[0] == 5


def wrong_last_batch(x):
    for rows in 2048, 2047:
        nn.functional.cross_entropy(x, torch.zeros(rows, dtype=torch.long, device="cuda")).item()


def list_too_short(x):
    losses = [0]
    for step in range(2):
        losses[step] = x.mean().item()


def unknown_token(x):
    token = x[0].argmax().item()
    return {}[token]


def sampled_by_numpy(x):
    chances = x[0].exp().tolist()
    np.random.choice(1024, p=chances)


def gathered_from_a_loader(x):
    return torch.cat(list(DataLoader(torch.ones(1000), batch_size=7))) == torch.ones(1000)


BUGS = wrong_width, wrong_device, failed_beside_a_stand_in, wrong_last_batch, list_too_short


@pytest.mark.parametrize(
    "fail", [*BUGS, diverged, too_many_kept, unknown_token, sampled_by_numpy, gathered_from_a_loader]
)
def test_only_an_error_that_follows_from_the_dry_run_is_called_that(fail):
    with pytest.raises((RuntimeError, ValueError, AssertionError, LookupError)) as caught:
        fail(torch.randn(2048, 1024, device="cuda"))
    assert (blame.cause_of(caught.value) is None) == (fail in BUGS)

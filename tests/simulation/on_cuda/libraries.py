"""Libraries that look for a GPU themselves. `test_cuda.py` runs this file under `--sim-cuda`."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def model_and_batches():
    torch.manual_seed(0)
    data = TensorDataset(torch.randn(12, 4), torch.randint(3, (12,)))
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
    return model, DataLoader(data, batch_size=4, shuffle=True, pin_memory=True)


def test_lightning(tmp_path):
    lightning = pytest.importorskip("lightning")

    class Task(lightning.LightningModule):
        def __init__(self, model):
            super().__init__()
            self.model, self.devices, self.losses = model, set(), []

        def training_step(self, batch):
            loss = F.cross_entropy(self.model(batch[0]), batch[1])
            self.log("loss", loss)
            self.devices.add(str(loss.device))
            self.losses.append(loss.item())
            return loss

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    def fit(accelerator, **options):
        model, batches = model_and_batches()
        task = Task(model)
        options |= {"max_epochs": 2, "default_root_dir": tmp_path, "logger": False, "enable_progress_bar": False}
        lightning.Trainer(accelerator=accelerator, devices=1, **options).fit(task, batches)
        return task

    on_cpu, on_gpu, mixed = fit("cpu"), fit("gpu"), fit("gpu", precision="16-mixed")
    assert on_gpu.devices == mixed.devices == {"cuda:0"}
    assert on_gpu.losses == pytest.approx(on_cpu.losses, rel=1e-6)
    assert mixed.losses == pytest.approx(on_cpu.losses, rel=1e-2)


def test_accelerate(tmp_path):
    accelerator = pytest.importorskip("accelerate").Accelerator()

    def losses(prepare, backward):
        model, batches = model_and_batches()
        model, steps, batches = prepare(model, torch.optim.SGD(model.parameters(), 0.1), batches)
        for x, y in batches:
            steps.zero_grad()
            loss = F.cross_entropy(model(x), y)
            backward(loss)
            steps.step()
            yield loss.detach()

    on_gpu = torch.stack(list(losses(accelerator.prepare, accelerator.backward)))
    on_cpu = torch.stack(list(losses(lambda *parts: parts, torch.Tensor.backward)))
    torch.testing.assert_close(on_gpu, on_cpu.cuda())
    accelerator.save_state(tmp_path)
    accelerator.load_state(tmp_path)


@pytest.mark.parametrize("options", [{}, {"do_sample": True}, {"num_beams": 2}], ids=str)
def test_hugging_face_generate(options):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}

    def generate(device):
        torch.manual_seed(0)
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=50, **sizes)).to(device)
        prompt = torch.tensor([[0, 5, 6], [7, 8, 9]], device=device)
        return model.generate(prompt, attention_mask=prompt != 0, max_new_tokens=5, pad_token_id=0, **options)

    # A GPU draws its own numbers.
    torch.testing.assert_close(generate("cuda"), generate("cuda" if "do_sample" in options else "cpu").cuda())


def test_hugging_face_loads_onto_the_gpu_without_cuda_binaries(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.MixtralConfig(vocab_size=50, num_key_value_heads=1, num_local_experts=2, **sizes)
    (saved := transformers.MixtralModel(config)).save_pretrained(tmp_path)
    loaded, tokens = transformers.MixtralModel.from_pretrained(tmp_path, device_map="cuda"), torch.tensor([[1, 2]])
    torch.testing.assert_close(loaded(tokens.cuda())[0], saved(tokens)[0].cuda())

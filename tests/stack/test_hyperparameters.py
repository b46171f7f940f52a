"""A device among the hyperparameters that Lightning and the Hub's mixin save."""

import json

import pytest
import torch

from typednn import Cpu, Cuda, Device, DeviceError, Linear, Module

lightning = pytest.importorskip("lightning")
hub = pytest.importorskip("huggingface_hub")
yaml = pytest.importorskip("yaml")
ABSENT = Cuda(99)


class Lit(Module, lightning.LightningModule):
    def __init__(self, device):
        super().__init__(device)
        self.save_hyperparameters()
        self.net = Linear(2, 1, device=device)
        self.register_buffer("offset", torch.zeros(2, device=device))

    def training_step(self, batch):
        return self.net(batch + self.offset).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class Shared(Module, hub.PyTorchModelHubMixin):
    def __init__(self, device):
        super().__init__(device)
        self.net = Linear(2, 1, device=device)


@pytest.mark.filterwarnings("ignore")
def test_lightning_writes_plain_yaml_and_loads_where_the_device_is_absent(tmp_path):
    model, logger = Lit(Cpu()), lightning.pytorch.loggers.CSVLogger(tmp_path)
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "enable_checkpointing": False}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, logger=logger, **quiet)
    trainer.fit(model, torch.utils.data.DataLoader(torch.ones(4, 2)))
    assert yaml.safe_load(next(tmp_path.rglob("hparams.yaml")).read_text()) == {"device": "cpu"}

    model.hparams["device"] = ABSENT
    trainer.save_checkpoint(file := tmp_path / "model.ckpt")
    loaded = Lit.load_from_checkpoint(file, map_location="cpu")
    assert loaded.device == Cpu() and torch.equal(loaded.net.weight, model.net.weight)


def test_only_an_absent_device_follows_map_location(tmp_path):
    torch.save([ABSENT, Device("meta")], file := tmp_path / "devices.pt")
    assert torch.load(file, map_location="cpu") == [Cpu(), Device("meta")]
    assert torch.load(file)[0] == Device("cuda:99") == ABSENT


def test_the_hub_mixin_takes_the_device_of_the_machine_that_loads(tmp_path):
    model = Shared(Cpu())
    model.save_pretrained(tmp_path)
    assert json.loads((tmp_path / "config.json").read_text()) == {"device": "cpu"}
    (tmp_path / "config.json").write_text(json.dumps({"device": ABSENT}))
    with pytest.raises(DeviceError, match="not present"):
        Shared.from_pretrained(tmp_path)
    assert torch.equal(Shared.from_pretrained(tmp_path, device=Cpu()).net.weight, model.net.weight)

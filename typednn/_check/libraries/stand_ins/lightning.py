"""Lightning's `Trainer`, modules and data modules, and Fabric."""

import argparse
import contextlib
from typing import Any

import torch

from typednn._check.libraries.primitives import constructor_arguments, forget, is_known, is_users, many, surely, unknown
from typednn._check.libraries.stand_ins import frameworks
from typednn._check.libraries.stand_ins.lightning_fabric import Fabric as Fabric

MODULES = (
    *["lightning", "lightning.pytorch", "lightning.pytorch.core.*", "lightning.pytorch.trainer.*"],
    *["pytorch_lightning", "pytorch_lightning.core.*", "pytorch_lightning.trainer.*"],
)

call_other = None
_LIMITS = (
    "fast_dev_run",
    "overfit_batches",
    "max_steps",
    "limit_train_batches",
    "limit_val_batches",
    "limit_test_batches",
)


def _hook(owner: Any, name: str, *arguments: object, **keywords: object) -> Any:
    """Calls a method if the program has written it."""
    return getattr(owner, name)(*arguments, **keywords) if _overrides(owner, name) else None


def _overrides(owner: Any, name: str) -> Any:
    return is_users(owner) and is_known(method := getattr(type(owner), name, None)) and method is not None


class _WithHyperparameters:
    def __getattr__(self, name: str) -> Any:
        if name == "hparams":
            vars(self)["hparams"] = frameworks.Attributes()
            return vars(self)["hparams"]
        return frameworks.other_attribute(name)

    def save_hyperparameters(self, *names: Any, ignore: object = None, **settings: object) -> None:
        given_whole = [each for each in names if not (is_known(each) and surely(each, str))]
        if not given_whole:
            self.hparams.update(constructor_arguments(self))
        elif surely(given_whole[0], dict):
            self.hparams.update(given_whole[0])
        elif surely(given_whole[0], argparse.Namespace):
            self.hparams.update(vars(given_whole[0]))
        else:
            vars(self)["hparams"] = given_whole[0]


class LightningDataModule(_WithHyperparameters):
    def __init__(self) -> None:
        pass

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return frameworks.moved(batch, device)


class LightningModule(_WithHyperparameters, torch.nn.Module):
    def __init__(self, *others: object, **settings: object) -> None:
        torch.nn.Module.__init__(self)
        # It moves as the module does, and so tells where that is.
        self.register_buffer("_marker", torch.empty(0))

    @property
    def device(self) -> Any:
        return self._marker.device

    @property
    def on_gpu(self) -> Any:
        return self._marker.is_cuda

    @property
    def dtype(self) -> Any:
        return self._marker.dtype

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return frameworks.moved(batch, device)

    def predict_step(self, batch: Any, *others: object, **keywords: object) -> Any:
        return self(batch)

    def log(self, *about: object, **settings: object) -> None:
        pass

    log_dict = log

    def manual_backward(self, loss: Any, *others: object, **settings: object) -> None:
        loss.backward()

    def freeze(self) -> None:
        self.eval()

    @classmethod
    def load_from_checkpoint(cls, *others: object, **settings: object) -> Any:
        return unknown()


def _holds(args: Any, name: str) -> Any:
    return surely(args, argparse.Namespace) and is_known(name in vars(args)) and name in vars(args)


class Trainer:
    def __init__(self, *others: object, accelerator: Any = "auto", callbacks: Any = None, **settings: Any) -> None:
        self._device = frameworks.device_for(accelerator, settings.get("devices", settings.get("gpus")))
        self._precision = frameworks.Precision(settings.get("precision"), self._device)
        self.callbacks = [] if surely(callbacks, None) else callbacks if surely(callbacks, list) else [callbacks]
        self._stops_early = any(name in settings for name in _LIMITS)
        self._validates = not (is_known(limit := settings.get("limit_val_batches")) and limit == 0)
        self.datamodule: Any = None
        self.lightning_module: Any = None

    @staticmethod
    def add_argparse_args(parent_parser: Any, **settings: object) -> Any:
        """This and the next are those of version 1."""
        forget(parent_parser)
        return parent_parser

    @classmethod
    def from_argparse_args(cls, args: Any, **settings: Any) -> Any:
        given = {name: vars(args)[name] for name in ("accelerator", "precision", *_LIMITS) if _holds(args, name)}
        return cls(**{**given, **settings})

    def __getattr__(self, name: str) -> Any:
        return frameworks.other_attribute(name)

    def fit(
        self,
        model: Any,
        train_dataloaders: Any = None,
        val_dataloaders: Any = None,
        datamodule: Any = None,
        *others: object,
        **settings: object,
    ) -> None:
        loaders = self._begin("fit", model, settings.get("train_dataloader", train_dataloaders), datamodule)
        if (model := self.lightning_module) is None:
            return
        _hook(model, "configure_optimizers")
        self._tell("on_fit_start")
        loaders = self._loaders(loaders, "train_dataloader")
        validates = self._validates and _overrides(model, "validation_step")
        val_dataloaders = self._loaders(val_dataloaders, "val_dataloader") if validates else None
        if not surely(val_dataloaders, None):
            # Lightning first tries a little validation, whose hooks may set things up.
            self._tell("on_validation_start")
        self._tell("on_train_start")
        self._tell("on_train_epoch_start")
        if surely(loaders, (list, tuple, dict)):
            # A batch is then made of one batch from each.
            is_plain = _holds_loaders(loaders)
            loaders = many(frameworks.mapped(loaders, lambda loader: next(iter(loader))) if is_plain else unknown())
        self._epoch("train", "training", loaders)
        if not surely(val_dataloaders, None):
            self._evaluate("validation", val_dataloaders)
        self._tell("on_train_epoch_end")
        self._tell("on_train_end")
        self._tell("on_fit_end")
        self._end("fit")

    def validate(
        self,
        model: Any = None,
        dataloaders: Any = None,
        ckpt_path: object = None,
        verbose: object = True,
        datamodule: Any = None,
        **settings: Any,
    ) -> Any:
        return self._run("validate", "validation", "val_dataloader", model, dataloaders, datamodule)

    def test(
        self,
        model: Any = None,
        dataloaders: Any = None,
        ckpt_path: object = None,
        verbose: object = True,
        datamodule: Any = None,
        **settings: Any,
    ) -> Any:
        return self._run("test", "test", "test_dataloader", model, dataloaders, datamodule)

    def predict(
        self, model: Any = None, dataloaders: Any = None, datamodule: Any = None, *others: object, **settings: object
    ) -> Any:
        return self._run("predict", "predict", "predict_dataloader", model, dataloaders, datamodule)

    def save_checkpoint(self, filepath: Any, *others: object, **settings: object) -> None:
        weights = self.lightning_module.state_dict() if surely(self.lightning_module, LightningModule) else unknown()
        torch.save(dict(many((unknown("str"), unknown())), state_dict=weights), filepath)

    def _run(self, stage: str, phase: str, source: str, model: Any, loaders: Any, datamodule: Any) -> Any:
        loaders = self._begin(stage, self.lightning_module if surely(model, None) else model, loaders, datamodule)
        if self.lightning_module is not None:
            self._evaluate(phase, self._loaders(loaders, source))
            self._end(stage)
        return unknown()

    def _begin(self, stage: str, model: Any, loaders: Any, datamodule: Any) -> Any:
        """Sets the model up and moves it. Gives the loaders, unless they are a data module."""
        if surely(loaders, LightningDataModule):
            loaders, datamodule = None, loaders
        if not surely(datamodule, None):
            self.datamodule = datamodule
        self.model = self.lightning_module = model if surely(model, LightningModule) else None
        if self.lightning_module is None:
            forget(model)
            return None
        vars(model)["trainer"] = self
        if surely(self.datamodule, LightningDataModule):
            vars(self.datamodule)["trainer"] = self
        for owner in (self.datamodule, model):
            _hook(owner, "prepare_data")
        _hook(self.datamodule, "setup", stage=stage)
        self._tell("setup", stage=stage)
        _hook(model, "configure_model")
        self._precision.convert(model.to(self._device))
        return loaders

    def _end(self, stage: str) -> None:
        self.lightning_module.cpu()
        self._tell("teardown", stage=stage)

    def _tell(self, name: str, *arguments: object, **keywords: object) -> None:
        for callback in self.callbacks:
            _hook(callback, name, self, self.lightning_module, *arguments, **keywords)
        _hook(self.lightning_module, name, *arguments, **keywords)

    def _loaders(self, loaders: Any, source: str) -> Any:
        for owner in (self.datamodule, self.lightning_module):
            if surely(loaders, None):
                loaders = _hook(owner, source)
        is_unread = not surely(self.datamodule, (LightningDataModule, None))
        return unknown() if is_unread and surely(loaders, None) else loaders

    def _evaluate(self, phase: str, loaders: Any) -> None:
        model = self.lightning_module
        model.eval()
        self._tell(f"on_{phase}_start")
        self._tell(f"on_{phase}_epoch_start")
        if not surely(loaders, (list, tuple, dict)):
            self._epoch(phase, phase, loaders)
        elif not _holds_loaders(loaders):
            self._epoch(phase, phase, unknown())
        else:
            for at, loader in enumerate(loaders.values() if surely(loaders, dict) else loaders):
                self._epoch(phase, phase, loader, *([at] if len(loaders) > 1 else []))
        self._tell(f"on_{phase}_epoch_end")
        self._tell(f"on_{phase}_end")
        model.train()

    def _epoch(self, phase: str, step: str, loader: Any, *place: int) -> None:
        model, index = self.lightning_module, place[0] if place else 0
        # A run that stops early may never meet the last, shorter batch.
        for at, batch in enumerate(many(next(iter(loader))) if self._stops_early else loader):
            batch = self._transferred(self._precision.of_batch(batch), index)
            self._tell(f"on_{phase}_batch_start", batch, at, *place)
            with self._precision.context(), contextlib.nullcontext() if phase == "train" else torch.no_grad():
                output = getattr(model, f"{step}_step")(batch, at, *place)
            self._tell(f"on_{phase}_batch_end", output, batch, at, *place)

    def _transferred(self, batch: Any, index: int) -> Any:
        for name in ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer"):
            is_datas = is_users(getattr(type(self.datamodule), name, None))
            owner = self.datamodule if is_datas else self.lightning_module
            if name == "transfer_batch_to_device":
                batch = owner.transfer_batch_to_device(batch, self._device, index)
            elif _overrides(owner, name):
                batch = getattr(owner, name)(batch, index)
        return batch


def _holds_loaders(loaders: Any) -> Any:
    each = list(loaders.values() if surely(loaders, dict) else loaders)
    return is_known(each) and all(surely(loader, torch.utils.data.DataLoader) for loader in each)

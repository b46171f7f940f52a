"""torchaudio's loading, and its common transforms."""

from typing import Any

import torch

from typednn._check.libraries.primitives import as_tensor, is_known, part_of, same_device, setting, surely, unknown

MODULES = ("torchaudio", "torchaudio.transforms", "torchaudio.functional")

call_other = None


def load(uri: object, *others: object, normalize: Any = True, **settings: object) -> Any:
    is_float = not others and is_known(normalize) and normalize
    dtype = torch.float32 if is_float else unknown("dtype")
    return torch.empty(unknown("int"), unknown("int"), dtype=dtype, device="cpu"), unknown("int")


def _with_last_axes(x: Any, *sizes: Any) -> Any:
    x = as_tensor(x)
    return x.new_empty((*x.shape[:-1], *sizes)) if surely(x, torch.Tensor) else unknown()


def resample(waveform: Any, *others: object, **settings: object) -> Any:
    return _with_last_axes(waveform, unknown("int"))


class Resample(torch.nn.Module):
    """Between equal rates it has no kernel, and takes a recording from anywhere."""

    def __init__(self, orig_freq: Any = 16000, new_freq: Any = 16000, *others: object, **settings: object) -> None:
        super().__init__()
        self.orig_freq, self.new_freq = orig_freq, new_freq

    def forward(self, waveform: Any) -> Any:
        return resample(waveform)


class MelSpectrogram(torch.nn.Module):
    def __init__(self, sample_rate: object = 16000, *others: object, **settings: Any) -> None:
        super().__init__()
        self.n_mels = unknown("int") if others else settings.get("n_mels", 128)
        self.register_buffer("_window", torch.empty(unknown("int")))

    def __getattr__(self, name: str) -> Any:
        return part_of(self)

    def forward(self, waveform: Any) -> Any:
        fix = "move the transform and the recording to one device"
        same_device(as_tensor(waveform), self._window, ("the recording", "the transform"), fix)
        features = _with_last_axes(waveform, self.n_mels, unknown("int"))
        # Its last step is a product, which autocast narrows.
        return features if surely(setting("autocast"), None) else features.to(dtype=unknown("dtype"))


class AmplitudeToDB(torch.nn.Module):
    def __init__(self, *others: object, **settings: object) -> None:
        super().__init__()

    def forward(self, x: Any) -> Any:
        return torch.log10(x)

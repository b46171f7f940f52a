"""What the twins of torch's layers with weights have in common."""

from typing import TYPE_CHECKING

import torch

from typednn._layers.stock import QuantizationSetting


class WeightedTwin(torch.nn.Module):
    """Listed before the torch twin, it adds the device to the twin's account of the arguments."""

    if not TYPE_CHECKING:
        qconfig = QuantizationSetting()

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, device={self.device}"

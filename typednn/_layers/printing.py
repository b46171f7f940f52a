"""How layers print."""

import torch


class PrintsDevice(torch.nn.Module):
    """Listed before the torch twin, it adds the device to the twin's account of the arguments."""

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, device={self.device}"

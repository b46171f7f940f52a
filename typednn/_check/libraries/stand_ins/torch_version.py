"""`torch.__version__`. It is that of the oldest torch that is supported, so that code for older ones is left alone."""

from typing import Any

from typednn._check.libraries.stand_ins.packaging import Version

MODULES = ("torch.torch_version",)


class TorchVersion(Version, str):
    def __getattr__(self, name: str) -> Any:
        return getattr(self.public, name)

    def __getitem__(self, index: Any) -> str:
        return self.public[index]

    def __contains__(self, part: Any) -> bool:
        return part in self.public


__version__ = TorchVersion("2.11.0")

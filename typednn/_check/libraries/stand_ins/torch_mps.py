"""The accelerators that the imagined machine lacks."""

MODULES = ("torch.mps", "torch.backends.mps", "torch.xpu", "torch.mtia", "torch.npu")


def is_available() -> bool:
    return False


is_built = is_available

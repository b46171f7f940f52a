"""The parts of Python's library and of torch that may change what they are handed."""

MODULES = (
    *["builtins.exec", "builtins.eval", "heapq.*", "bisect.*", "threading.*", "multiprocessing.*", "concurrent.*"],
    *["torch.ao.*", "torch.quantization.*", "torch.fx.*", "torch.nn.utils.prune.*", "torch.nn.utils.parametrize.*"],
    *["torch.distributed.fsdp.*", "torch.distributed.tensor.*", "torch.distributed.pipelining.*"],
    *["torch.distributed.rpc.*", "torch.distributed._composable.*", "torch.distributed._tensor.*"],
    *["torch.distributed._shard.*"],
)

call_other = None

"""The parts of Python's library and of torch that may change what they are handed, or keep it for later."""

MODULES = (
    *["heapq.*", "bisect.*", "concurrent.*"],
    *["queue.*", "weakref.*", "asyncio.*", "contextvars.*", "sched.*", "collections.ChainMap"],
    *["torch.ao.*", "torch.quantization.*", "torch.fx.*", "torch.nn.utils.prune.*"],
    *["torch.distributed.fsdp.*", "torch.distributed.tensor.*", "torch.distributed.pipelining.*"],
    *["torch.distributed.rpc.*", "torch.distributed._composable.*", "torch.distributed._tensor.*"],
    *["torch.distributed._shard.*"],
)

call_other = None

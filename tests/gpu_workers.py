"""Calls on a GPU, made in other processes, since one may hang, crash, or leave CUDA unusable."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import torch

SECONDS = 30
WORKERS = int(os.environ.get("TYPEDNN_GPU_WORKERS", "1"))


def _start():
    torch.set_num_threads(1)
    torch.backends.cudnn.enabled = torch.cuda.get_device_name() != "mock"  # The stand-in has none.


def _finished(function, arguments):
    result = function(*arguments)
    torch.cuda.synchronize()  # A kernel's failed assertion shows only now.
    return result


def results(function, calls, failed):
    """What `function` gives for each tuple of arguments, or `failed`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo"])
    pools = {}

    def result(arguments):
        thread = threading.get_ident()
        if thread not in pools:
            pools[thread] = context.Pool(1, _start)
        try:
            return pools[thread].apply_async(_finished, (function, arguments)).get(SECONDS)
        except (multiprocessing.TimeoutError, torch.AcceleratorError):
            pools.pop(thread).terminate()
            return failed

    with ThreadPoolExecutor(WORKERS) as threads:
        found = list(threads.map(result, calls))
    for pool in pools.values():
        pool.terminate()
    return found

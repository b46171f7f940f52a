"""Keeps a dry run from changing any real file. It is put up before the program's first line, in every process."""

import functools
import os
import tempfile

from typednn._running import barrier, commands, redirecting
from typednn._running.overlay import Overlay


def _caches() -> list[str]:
    """Where models are downloaded to. Throwing a download away would help nobody."""
    general = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    hugging_face = os.environ.get("HF_HOME", f"{general}/huggingface")
    folders = (
        os.environ.get("HF_HUB_CACHE", f"{hugging_face}/hub"),
        os.environ.get("HF_MODULES_CACHE", f"{hugging_face}/modules"),
        os.environ.get("TORCH_HOME", f"{general}/torch") + "/hub",
    )
    return [os.path.realpath(folder) for folder in map(os.path.expanduser, folders) if os.path.isdir(folder)]


@functools.cache
def put_up(folder: str) -> Overlay:
    caches = _caches()
    os.environ["TMPDIR"] = tempfile.tempdir = os.path.join(folder, "tmp")
    # The first writes its downloads from Rust, and the second would upload what the run makes up.
    os.environ.update(HF_HUB_DISABLE_XET="1", WANDB_MODE="disabled")
    # Without its bytecode, torch takes many times longer to import.
    writable = [folder, *caches, *map(os.path.realpath, redirecting.LIBRARIES)]
    if not barrier.has_kernel_support():
        barrier.audit_python(writable)
    elif os.environ.get("TYPEDNN_RESTRICTED_TO") != folder:
        # The kernel allows only so many layers, and a child has its parent's.
        barrier.restrict_process_tree(writable)
        os.environ["TYPEDNN_RESTRICTED_TO"] = folder
    overlay = Overlay(folder, caches)
    redirecting.redirect(overlay)
    commands.leave_out_changes(overlay)
    return overlay

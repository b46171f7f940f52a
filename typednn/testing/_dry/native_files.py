"""Libraries that open files from C++ or Rust do not see the overlay, so they are handed the location instead.

One that is missing here does no harm on Linux, where the kernel refuses its writes.
"""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from typednn import _torch_private as private
from typednn._errors import DeviceError
from typednn._running.overlay import Overlay
from typednn.testing._patching import once_imported, wrap

Function = Callable[..., Any]


class _Opens(NamedTuple):
    function: str
    position: int
    keyword: str
    # "r", "w", "a" or "folder", unless the next argument says so in its place.
    mode: str
    mode_keyword: str | None = None


_BY_MODULE = {
    "torch": (
        _Opens(private.WRITE_ARCHIVE, 1, "", "w"),
        _Opens(private.READ_ARCHIVE, 1, "", "r"),
        _Opens("torch.from_file", 0, "filename", "r", "shared"),
        _Opens("torch.UntypedStorage.from_file", 0, "filename", "r", "shared"),
        _Opens("torch.distributed.FileStore.__init__", 1, "file_name", "a"),
        _Opens("torch.jit.save", 1, "f", "w"),
        _Opens("torch.jit.RecursiveScriptModule.save", 1, "f", "w"),
        _Opens("torch.jit.load", 0, "f", "r"),
        _Opens("torch.autograd.profiler.profile.export_chrome_trace", 1, "path", "w"),
    ),
    "safetensors": (
        _Opens("safetensors.serialize_file", 1, "filename", "w"),
        _Opens("safetensors.safe_open", 0, "filename", "r"),
    ),
    "tokenizers": (
        _Opens("tokenizers.Tokenizer.save", 1, "path", "w"),
        _Opens("tokenizers.Tokenizer.from_file", 0, "path", "r"),
        _Opens("tokenizers.models.Model.save", 1, "folder", "folder"),
    ),
    "sentencepiece": (_Opens("sentencepiece.SentencePieceProcessor.LoadFromFile", 1, "arg", "r"),),
    "sqlite3": (_Opens("sqlite3.connect", 0, "database", "a"),),
    "h5py": (_Opens("h5py.File.__init__", 1, "name", "r", "mode"),),
    "pyarrow": (_Opens("pyarrow.memory_map", 0, "path", "r", "mode"),),
    "pyarrow.parquet": (
        _Opens("pyarrow.parquet.ParquetWriter.__init__", 1, "where", "w"),
        _Opens("pyarrow.parquet.read_table", 0, "source", "r"),
    ),
    "cv2": (_Opens("cv2.imwrite", 0, "filename", "w"), _Opens("cv2.imread", 0, "filename", "r")),
    "onnxruntime": (_Opens("onnxruntime.InferenceSession.__init__", 1, "path_or_bytes", "r"),),
}
_HUB_CHANGES = ("create_commit", "upload_large_folder", "delete_repo", "super_squash_history")
_REMOTE_CHANGES = ("rm", "rm_file", "rmdir", "mv", "copy", "cp_file", "put", "put_file", "pipe", "pipe_file", "touch")


def _call(overlay: Overlay, opens: _Opens, function: Function, /, *args: Any, **options: Any) -> Any:
    is_positional = opens.position < len(args)
    name = args[opens.position] if is_positional else options.get(opens.keyword)
    if not isinstance(name, str | os.PathLike) or os.fspath(name) in ("", ":memory:") or options.get("uri"):
        return function(*args, **options)
    mode = opens.mode
    if opens.mode_keyword is not None:
        given = args[opens.position + 1] if opens.position + 1 < len(args) else options.get(opens.mode_keyword)
        mode = "r" if given in (None, False, "r", "rb") else "w" if given in ("w", "wb") else "a"
    path = overlay.resolve(os.fsdecode(name))
    if mode == "r":
        location = overlay.to_read(path)
    elif mode == "folder":
        location = os.path.dirname(overlay.to_create(f"{path}/file"))
    else:
        location = overlay.to_write(path, keeps_contents=mode == "a")
    if location == path:
        return function(*args, **options)
    if is_positional:
        return function(*args[: opens.position], location, *args[opens.position + 1 :], **options)
    return function(*args, **options | {opens.keyword: location})


def _redirect(overlay: Overlay, module: str) -> None:
    for opens in _BY_MODULE[module]:
        try:
            wrap(opens.function, functools.partial(_call, overlay, opens))
        except AttributeError:  # This release or build does not have it.
            continue


def _refuse(what: str, /, *args: Any, **options: Any) -> NoReturn:
    raise DeviceError(f"a dry run does not {what}: it could replace real weights by ones without values")


def _guard_hub() -> None:
    module = sys.modules["huggingface_hub.hf_api"]
    for name in _HUB_CHANGES:
        if hasattr(module.HfApi, name):
            refuse = functools.partial(_refuse, "change a repository on the Hugging Face Hub")
            setattr(module.HfApi, name, refuse)
            setattr(module, name, refuse)


def _guard_remote(make: Function, cls: Any, /, *args: Any, **options: Any) -> Any:
    """Lightning and others reach S3 and its kin through fsspec."""
    system: object = make(cls, *args, **options)
    if (cls.__module__.startswith("fsspec.") and not cls.async_impl) or "is_guarded" in vars(system):
        return system
    refuse = functools.partial(_refuse, f"change files through {cls.__name__}")
    open_file = system.open  # type: ignore[attr-defined]

    def open_to_read(path: str, mode: str = "rb", *args: Any, **options: Any) -> Any:
        return open_file(path, mode, *args, **options) if set(mode) <= set("rbt") else refuse()

    system.__dict__.update(dict.fromkeys(_REMOTE_CHANGES, refuse), open=open_to_read, is_guarded=True)
    return system


def install(overlay: Overlay) -> None:
    for module in _BY_MODULE:
        once_imported(module, functools.partial(_redirect, overlay, module))
    once_imported("huggingface_hub.hf_api", _guard_hub)
    once_imported("fsspec.spec", lambda: wrap("fsspec.spec._Cached.__call__", _guard_remote))

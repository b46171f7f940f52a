"""Saving and loading in a dry run. A tensor without values is saved as its sizes, and a large one is loaded so.

What is saved in this way opens only in a dry run, so it cannot pass for trained weights should it ever get out.
"""

import json
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from typednn import _torch_private as private
from typednn.testing._dry import values
from typednn.testing._dry.values import Guess
from typednn.testing._memory import HOST, storage_on_host
from typednn.testing._names import is_simulated
from typednn.testing._patching import once_imported, replace, wrap

Function = Callable[..., Any]

_DTYPES: dict[str, torch.dtype] = vars(safetensors.torch)["_TYPES"]
_OWN_READERS = "typednn._weights.readers"
_VALUELESS = "typednn.valueless"


class _Dry:
    is_on = False


def _is_loaded(count: int, dtype: torch.dtype) -> bool:
    """Weights are not, and labels are."""
    return count <= values.SMALL or (dtype.itemsize > 1 and not values.is_float(dtype) and count <= 1 << 24)


def storage_without_values(size: int, dtype: torch.dtype | None, location: str, guess: Any, held: Any) -> Any:
    """Named in pickles. `dtype` is None for an untyped storage, and `held` has the stand-ins if they differ."""
    if not _Dry.is_on:
        raise RuntimeError("this file was written by `typednn run --dry`, and its tensors have no values")
    with private.without_torch_function():
        storage = values.untouched(size) if held is None else held.untyped_storage()
    vars(storage)["guess"] = Guess(*guess)
    storage = private.location_restorer(private.current_map_location())(storage, location)
    return storage if dtype is None else torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)  # type: ignore[no-untyped-call]


class _SavedStorage:
    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return storage_without_values, self.arguments


def _reduce(reduce: Function, tensor: Tensor, protocol: int) -> Any:
    rebuild, arguments = reduce(tensor, protocol)
    with private.without_torch_function():
        if not arguments or not isinstance(arguments[0], torch.TypedStorage | torch.UntypedStorage):
            return rebuild, arguments
        storage, guess = tensor.untyped_storage(), values.guess_anywhere(tensor)
        if guess is None and storage.nbytes() <= values.LARGEST_HELD:
            return rebuild, arguments
        held = None
        if guess is not None and guess.fill is None:
            host = storage_on_host(storage) if is_simulated(tensor.device) else storage
            held = torch.empty(0, dtype=torch.uint8, device=HOST).set_(host).clone()
        dtype = tensor.dtype if isinstance(arguments[0], torch.TypedStorage) else None
        location = torch.serialization.location_tag(storage)
    saved = _SavedStorage(storage.nbytes(), dtype, location, tuple(guess or values.unknown(tensor.dtype)), held)
    # A pickle keeps one copy of an object, so tied weights stay tied.
    earlier = vars(storage).get("saved")
    if held is None and earlier is not None and earlier.arguments == saved.arguments:
        saved = earlier
    vars(storage)["saved"] = saved
    return rebuild, (saved, *arguments[1:])


class _Archive:
    """A checkpoint of torch's, of which only the small records are read."""

    def __init__(self, archive: Any) -> None:
        self._archive = archive

    def __getattr__(self, name: str) -> Any:
        return getattr(self._archive, name)

    def get_storage_from_record(self, name: str, size: int, kind: type) -> Any:
        # The caller knows the element type, and passes only the number of bytes.
        dtype = sys._getframe(1).f_locals.get("dtype", torch.float32)
        if _is_loaded(size // dtype.itemsize, dtype):
            return self._archive.get_storage_from_record(name, size, kind)
        with private.without_torch_function():
            return values.make([size], [1], torch.uint8, values.unknown(dtype))


def _load_archive(load: Function, archive: Any, /, *args: Any, **options: Any) -> Any:
    # Only now, since a program may clear the list.
    torch.serialization.add_safe_globals([storage_without_values])
    return load(_Archive(archive), *args, **options)


def _load(load: Function, /, *args: Any, **options: Any) -> Any:
    return load(*args, **options | {"mmap": False})


def _without_valueless(tensors: Any, metadata: dict[str, str] | None) -> tuple[Any, dict[str, str] | None]:
    vars(safetensors.torch)["_evaluate_tensors_for_save"](tensors)  # It refuses tensors that share memory.
    kept, shapes = dict(tensors), {}
    with private.without_torch_function():
        for name, tensor in tensors.items():
            is_valueless = values.guess_anywhere(tensor) is not None or tensor.nbytes > values.LARGEST_HELD
            # The library refuses any other in its own words.
            if is_valueless and tensor.is_contiguous():
                kept[name], shapes[name] = torch.empty(0, dtype=tensor.dtype, device=HOST), list(tensor.shape)
    return kept, {**(metadata or {}), _VALUELESS: json.dumps(shapes)} if shapes else metadata


def _save_file(save: Function, tensors: Any, filename: Any, metadata: Any = None, **options: Any) -> Any:
    kept, metadata = _without_valueless(tensors, metadata)
    return save(kept, filename, metadata, **options)


def _save_bytes(save: Function, tensors: Any, metadata: Any = None) -> Any:
    return save(*_without_valueless(tensors, metadata))


def _load_bytes(load: Function, data: bytes) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = load(data)
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    shapes = json.loads((header.get("__metadata__") or {}).get(_VALUELESS, "{}"))
    return tensors | {name: valueless(shape, tensors[name].dtype) for name, shape in shapes.items()}


def valueless(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    with private.without_torch_function():
        return values.make_contiguous(shape, dtype, values.unknown(dtype))


class _Slice:
    def __init__(self, shape: list[int], dtype: str, device: Any) -> None:
        self._shape, self._dtype, self._device = shape, dtype, device

    def get_shape(self) -> list[int]:
        return list(self._shape)

    def get_dtype(self) -> str:
        return self._dtype

    def __getitem__(self, index: Any) -> Tensor:
        return valueless(self._shape, _DTYPES[self._dtype])[index].to(self._device)


class _SafeFile:
    """What `safe_open` gives, except that large tensors are left unread."""

    def __init__(self, file: Any, device: Any) -> None:
        self._file, self._device = file, device
        self._shapes = json.loads((file.metadata() or {}).get(_VALUELESS, "{}"))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __enter__(self) -> "_SafeFile":
        return self

    def __exit__(self, *error: object) -> None:
        self._file.__exit__(*error)

    def metadata(self) -> dict[str, str] | None:
        metadata: dict[str, str] | None = self._file.metadata()
        if not self._shapes or metadata is None:
            return metadata
        return {key: value for key, value in metadata.items() if key != _VALUELESS} or None

    def get_slice(self, name: str) -> Any:
        stored = self._file.get_slice(name)
        shape, dtype = self._shapes.get(name, stored.get_shape()), stored.get_dtype()
        if name not in self._shapes and (dtype not in _DTYPES or _is_loaded(math.prod(shape), _DTYPES[dtype])):
            return stored
        return _Slice(shape, dtype, self._device)

    def get_tensor(self, name: str) -> Any:
        part = self.get_slice(name)
        return part[...].detach() if isinstance(part, _Slice) else self._file.get_tensor(name)

    def get_tensors(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self._file.offset_keys()}


def _safe_open(open_file: Function, filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
    if framework not in ("pt", "torch", "pytorch"):
        return open_file(filename, framework, device, **options)
    # Mapping a file that is larger than this machine's memory would fail.
    return _SafeFile(open_file(filename, framework, device, **options | {"backend": "pread"}), device or "cpu")


def _read_stored(read: Function, stored: Any) -> Any:
    return read(stored) if _is_loaded(math.prod(stored.shape), stored.dtype) else valueless(stored.shape, stored.dtype)


def _read_header(read: Function, source: object) -> Any:
    tensors, metadata = read(source)
    for name, shape in json.loads(metadata.pop(_VALUELESS, "{}")).items():
        tensors[name] = _Unsaved(tuple(shape), tensors[name].dtype)
    return tensors, metadata


@dataclass(frozen=True)
class _Unsaved:
    shape: tuple[int, ...]
    dtype: torch.dtype

    def __call__(self) -> Tensor:
        return valueless(self.shape, self.dtype)


def _spare_own_reader() -> None:
    """`typednn.load` reads files itself, and would read all of one for its checksum."""
    wrap("typednn._weights.stored.StoredTensor.__call__", _read_stored)
    wrap(f"{_OWN_READERS}.read_header", _read_header)
    replace(f"{_OWN_READERS}.require_intact", lambda source: None)


def install() -> None:
    _Dry.is_on = True
    torch.serialization.add_safe_globals([storage_without_values])
    wrap(private.REDUCE_TENSOR, _reduce)
    wrap(private.LOAD_ARCHIVE, _load_archive)
    once_imported(_OWN_READERS, _spare_own_reader)
    wrap("torch.load", _load)
    wrap("safetensors.safe_open", _safe_open)
    wrap("safetensors.torch.save_file", _save_file)
    wrap("safetensors.torch.save", _save_bytes)
    wrap("safetensors.torch.load", _load_bytes)

"""torchvision's common data sets and transforms, which decide the tensors that a loader gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Final

from typednn._rules.libraries.arrays import ArrayValue
from typednn._rules.libraries.objects import Function, LibraryValue, function
from typednn._rules.shapes import with_ends
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, as_size
from typednn._rules.values import CPU, FLOAT32, INT64, UINT8, DTypeValue, Shape, TensorValue, has_rank

_CHANNELS: Final = {"L": 1, "RGB": 3, "YCbCr": 3, "HSV": 3, "RGBA": 4}


@dataclass(frozen=True)
class _Image(LibraryValue):
    """A PIL image. If the number of its channels is known, each has 8 bits."""

    shape: Shape = (ANY_SIZE,) * 3

    def methods(self) -> Mapping[str, Function]:
        return {
            "convert": function("self, mode", lambda mode: self._converted(mode)),
            "copy": lambda *_: self,
            "split": lambda *_: self._bands(),
        }

    def _bands(self) -> object:
        return (_Image((1, *self.shape[1:])),) * self.shape[0] if isinstance(self.shape[0], int) else UNKNOWN

    def _converted(self, mode: object) -> _Image:
        channels = _CHANNELS.get(mode, ANY_SIZE) if isinstance(mode, str) else ANY_SIZE
        return _Image((channels, *self.shape[1:]))


@dataclass(frozen=True)
class _Transform(LibraryValue):
    apply: Callable[[object], object]

    def methods(self) -> Mapping[str, Function]:
        return {"__call__": function("self, image", lambda image: self.apply(image))}


@dataclass(frozen=True)
class _DataSet(LibraryValue):
    image: _Image
    transform: object
    target_transform: object
    # MNIST and its kin hold all images and labels as tensors, where the others hold arrays and lists.
    holds_tensors: bool = False

    def attribute(self, name: str) -> object:
        if self.holds_tensors and name == "data":
            return TensorValue(CPU, UINT8, (ANY_SIZE, *self.image.shape[1:]))
        return TensorValue(CPU, INT64, (ANY_SIZE,)) if self.holds_tensors and name == "targets" else UNKNOWN

    def methods(self) -> Mapping[str, Function]:
        return {"__getitem__": self._item, "__iter__": self._item, "__len__": lambda *_: ANY_SIZE}

    def _item(self, positional: Sequence[object], keywords: Mapping[str, object]) -> object:
        return _through(self.image, self.transform), ANY_SIZE if self.target_transform is None else UNKNOWN


def _through(image: object, transform: object) -> object:
    return image if transform is None else transform.apply(image) if isinstance(transform, _Transform) else UNKNOWN


def _reshaping(change: Callable[[Shape], Shape]) -> _Transform:
    """A transform of images and tensors alike, given what it does to the channels, height and width."""

    def apply(image: object) -> object:
        if isinstance(image, _Image):
            return _Image(change(image.shape))
        if not isinstance(image, TensorValue) or (shape := with_ends(image.shape, trailing=3)) is None:
            return UNKNOWN
        return TensorValue(image.device, image.dtype, (*shape[:-3], *change(shape[-3:])))

    return _Transform(apply)


def _sides(size: object) -> tuple[Size, Size]:
    sides = size if isinstance(size, tuple) else (size,)
    return (as_size(sides[0]), as_size(sides[-1])) if len(sides) in (1, 2) and has_rank(sides) else (ANY_SIZE, ANY_SIZE)


def _cropping(size: object) -> _Transform:
    return _reshaping(lambda shape: (shape[0], *_sides(size)))


def _resizing(size: object, max_size: object) -> _Transform:
    def change(shape: Shape) -> Shape:
        # One number sets the shorter side, which tells both only of a square.
        square = isinstance(shape[1], int) and shape[1] == shape[2] and max_size is None
        return (shape[0], *_sides(size if square or (isinstance(size, tuple) and len(size) == 2) else None))

    return _reshaping(change)


def _padding(padding: object) -> _Transform:
    extra = 2 * as_size(padding)
    return _reshaping(lambda shape: (shape[0], as_size(shape[1]) + extra, as_size(shape[2]) + extra))


def _greying(num_output_channels: object) -> _Transform:
    return _reshaping(lambda shape: (as_size(num_output_channels), *shape[1:]))


def _rotating(expand: object) -> _Transform:
    return _reshaping(lambda shape: shape if expand is False else (shape[0], ANY_SIZE, ANY_SIZE))


def _to_tensor(dtype: DTypeValue) -> _Transform:
    def apply(image: object) -> object:
        if isinstance(image, _Image):
            return TensorValue(CPU, None if image.shape[0] == ANY_SIZE else dtype, image.shape)
        # An array keeps its element type unless that is uint8, and the newer transforms pass a tensor through.
        return TensorValue(CPU, None, (ANY_SIZE,) * 3) if isinstance(image, ArrayValue) else UNKNOWN

    return _Transform(apply)


def _converting(dtype: DTypeValue) -> _Transform:
    return _Transform(lambda x: TensorValue(x.device, dtype, x.shape) if isinstance(x, TensorValue) else UNKNOWN)


def _normalising(mean: object) -> _Transform:
    def apply(x: object) -> object:
        if not isinstance(x, TensorValue):
            return UNKNOWN
        # The newer transform stretches one channel to several, where the older one refuses.
        channels = len(mean) if isinstance(mean, tuple) and has_rank(mean) else 1
        return x if channels == 1 or x.shape[-3:-2] == (channels,) else TensorValue(x.device, x.dtype)

    return _Transform(apply)


def _composed(transforms: tuple[object, ...]) -> _Transform:
    return _Transform(lambda image: reduce(_through, transforms, image))


def _data_set(parameters: str, channels: Size, side: Size = ANY_SIZE, holds_tensors: bool = False) -> Function:
    def rule(transform: object, target_transform: object, loader: object = None) -> _DataSet | None:
        image = _Image((channels, side, side))
        return _DataSet(image, transform, target_transform, holds_tensors) if loader is None else None

    return function(f"{parameters}, transform=None, target_transform=None, *rest, loader=None, **options", rule)


def _fake_data(image_size: object, transform: object, target_transform: object) -> _DataSet | None:
    shape = (3, 224, 224) if image_size is None else image_size
    if not isinstance(shape, tuple) or len(shape) != 3:
        return None
    return _DataSet(_Image(tuple(map(as_size, shape))), transform, target_transform)


def _each(names: str, signature: str, rule: Callable[..., object]) -> dict[str, Function]:
    return dict.fromkeys(names.split(), function(signature, rule))


_ANY: Final = "*settings, **options"

FUNCTIONS: Final[dict[str, Function]] = {
    **dict.fromkeys(("MNIST", "FashionMNIST", "KMNIST"), _data_set("root, train=True", 1, 28, holds_tensors=True)),
    **dict.fromkeys(("CIFAR10", "CIFAR100"), _data_set("root, train=True", 3, 32)),
    "USPS": _data_set("root, train=True", 1, 16),
    "SVHN": _data_set("root, split=None", 3, 32),
    "FakeData": function(
        "size=1000, image_size=None, num_classes=10, transform=None, target_transform=None, random_offset=0", _fake_data
    ),
    "ImageFolder": _data_set("root", 3),
    **_each("open fromarray", _ANY, lambda: _Image()),
    **_each("Compose", "transforms", _composed),
    **_each("ToTensor", "", lambda: _to_tensor(FLOAT32)),
    **_each("PILToTensor ToImage", "", lambda: _to_tensor(UINT8)),
    **_each("ConvertImageDtype ToDtype", "dtype, scale=False", _converting),
    **_each("Normalize", f"mean, {_ANY}", _normalising),
    **_each("Resize", "size, interpolation=None, max_size=None, antialias=True", _resizing),
    **_each("CenterCrop RandomCrop RandomResizedCrop", f"size, {_ANY}", _cropping),
    **_each("Pad", f"padding, {_ANY}", _padding),
    **_each("Grayscale", "num_output_channels=1", _greying),
    **_each("RandomRotation", f"degrees, interpolation=None, expand=False, {_ANY}", _rotating),
    **_each(
        "RandomHorizontalFlip RandomVerticalFlip ColorJitter RandomAffine RandomGrayscale RandomPerspective "
        "RandomErasing GaussianBlur RandAugment AutoAugment TrivialAugmentWide",
        _ANY,
        lambda: _reshaping(lambda shape: shape),
    ),
}

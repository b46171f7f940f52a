"""torchvision's common data sets and transforms, which decide the tensors that a loader gives."""

from typing import Any

import numpy as np
import torch

from typednn._check.libraries.primitives import is_known, is_users, misbuilt, surely, unknown
from typednn._check.libraries.stand_ins.PIL import Image

MODULES = ("torchvision", "torchvision.datasets.*", "torchvision.transforms", "torchvision.transforms.transforms")


def _is_tracing() -> bool:
    return False


class _DataSet(torch.utils.data.Dataset[Any]):
    def __init__(self, image: Any, length: Any, transform: Any, target_transform: Any) -> None:
        self._image, self._length = image, length
        self.transform, self.target_transform = transform, target_transform

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def __len__(self) -> Any:
        # A subclass may load other files.
        return unknown("int") if is_users(self) else self._count()

    def _count(self) -> Any:
        return self._length

    def __getitem__(self, index: object) -> Any:
        image = unknown() if is_users(self) else self._picture()
        target = unknown("int") if "targets" not in vars(self) or self._holds_numbers() else unknown()
        return _through(self.transform, image), _through(self.target_transform, target)

    def _picture(self) -> Any:
        return self._image.copy()

    def _holds_numbers(self) -> bool:
        return False


def _through(transform: Any, value: Any) -> Any:
    return value if surely(transform, None) else transform(value) if is_known(transform) else unknown()


def _by_split(train: Any, training: int, testing: int) -> Any:
    return (training if train else testing) if is_known(train) else unknown("int")


class _Digits(_DataSet):
    def __init__(
        self,
        root: object,
        train: Any = True,
        transform: Any = None,
        target_transform: Any = None,
        download: object = False,
    ) -> None:
        super().__init__(None, None, transform, target_transform)
        length = _by_split(train, 60_000, 10_000)
        self.data = unknown() if is_users(self) else torch.empty(length, 28, 28, dtype=torch.uint8, device="cpu")
        self.targets = unknown() if is_users(self) else torch.empty(length, dtype=torch.int64, device="cpu")

    def _count(self) -> Any:
        return len(self.data)

    def _picture(self) -> Any:
        return Image(1, self.data.shape[-2], self.data.shape[-1])

    def _holds_numbers(self) -> bool:
        return True


class MNIST(_Digits):
    pass


class FashionMNIST(MNIST):
    pass


class KMNIST(MNIST):
    pass


class CIFAR10(_DataSet):
    def __init__(
        self,
        root: object,
        train: Any = True,
        transform: Any = None,
        target_transform: Any = None,
        download: object = False,
    ) -> None:
        super().__init__(Image(3, 32, 32), None, transform, target_transform)
        self.data = unknown() if is_users(self) else np.zeros((_by_split(train, 50_000, 10_000), 32, 32, 3), np.uint8)

    def _count(self) -> Any:
        return len(self.data)


class CIFAR100(CIFAR10):
    pass


class USPS(_DataSet):
    def __init__(
        self,
        root: object,
        train: Any = True,
        transform: Any = None,
        target_transform: Any = None,
        download: object = False,
    ) -> None:
        super().__init__(Image(1, 16, 16), unknown("int"), transform, target_transform)


class SVHN(_DataSet):
    def __init__(
        self,
        root: object,
        split: Any = "train",
        transform: Any = None,
        target_transform: Any = None,
        download: object = False,
    ) -> None:
        super().__init__(Image(3, 32, 32), unknown("int"), transform, target_transform)


class FakeData(_DataSet):
    def __init__(
        self,
        size: Any = 1000,
        image_size: Any = (3, 224, 224),
        num_classes: int = 10,
        transform: Any = None,
        target_transform: Any = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(Image(image_size[0], image_size[1], image_size[2]), size, transform, target_transform)


class ImageFolder(_DataSet):
    def __init__(
        self,
        root: object,
        transform: Any = None,
        target_transform: Any = None,
        loader: Any = None,
        *others: object,
        **settings: object,
    ) -> None:
        super().__init__(Image(3, unknown("int"), unknown("int")), unknown("int"), transform, target_transform)
        self._loader = loader

    def _picture(self) -> Any:
        return self._image.copy() if surely(self._loader, None) else self._loader(unknown("str"))


class Compose:
    def __init__(self, transforms: Any) -> None:
        self.transforms = transforms

    def __call__(self, image: Any, *others: object) -> Any:
        if others or not is_known(self.transforms):
            return unknown()
        for transform in self.transforms:
            image = transform(image)
        return image


class Lambda:
    def __init__(self, lambd: Any, *types: object) -> None:
        self.lambd = lambd

    def __call__(self, image: Any) -> Any:
        return self.lambd(image)


class _Transform(torch.nn.Module):
    """One of images and tensors alike, which keeps their channels, height and width unless it says otherwise."""

    def __init__(self, *others: object, **settings: object) -> None:
        super().__init__()

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def forward(self, image: Any, *others: object) -> Any:
        if others or is_users(self):
            return unknown()
        if surely(image, Image):
            return self._of_image(image)
        return self._of_tensor(image) if surely(image, torch.Tensor) else self._of_other(image)

    def _of_image(self, image: Any) -> Any:
        return Image(image._channels, *self._sides(image.height, image.width))

    def _of_tensor(self, x: Any) -> Any:
        return x.new_empty((*x.shape[:-2], *self._sides(x.shape[-2], x.shape[-1])))

    def _of_other(self, image: object) -> Any:
        return unknown()

    def _sides(self, height: Any, width: Any) -> Any:
        return height, width


RandomHorizontalFlip = RandomVerticalFlip = ColorJitter = RandomAffine = RandomGrayscale = _Transform
RandomPerspective = RandomErasing = GaussianBlur = RandAugment = AutoAugment = TrivialAugmentWide = _Transform


def _pair(size: Any) -> Any:
    if surely(size, int):
        return size, size
    return (size[0], size[-1]) if surely(size, (tuple, list)) else (unknown("int"), unknown("int"))


class CenterCrop(_Transform):
    def __init__(self, size: Any, *others: object, **settings: object) -> None:
        super().__init__()
        self.size = _pair(size)

    def _sides(self, height: Any, width: Any) -> Any:
        return _pair(self.size)


class RandomCrop(CenterCrop):
    pass


class RandomResizedCrop(CenterCrop):
    pass


class Resize(_Transform):
    def __init__(
        self, size: Any, interpolation: object = None, max_size: object = None, antialias: object = True
    ) -> None:
        super().__init__()
        self.size, self.max_size = size, max_size

    def _sides(self, height: Any, width: Any) -> Any:
        size = self.size
        if surely(size, (tuple, list)) and is_known(size) and len(size) == 2:
            return size
        # One number sets the shorter side.
        shorter = _pair(size)[0]
        if not (is_known(height) and is_known(width) and is_known(shorter) and surely(self.max_size, None)):
            return unknown("int"), unknown("int")
        longer = int(shorter * max(height, width) / min(height, width))
        return (longer, shorter) if width <= height else (shorter, longer)


class Pad(_Transform):
    def __init__(self, padding: Any, *others: object, **settings: object) -> None:
        super().__init__()
        self.padding = padding

    def _sides(self, height: Any, width: Any) -> Any:
        if not surely(self.padding, int):
            return unknown("int"), unknown("int")
        return height + 2 * self.padding, width + 2 * self.padding


class RandomRotation(_Transform):
    def __init__(self, degrees: object, interpolation: object = None, expand: Any = False, *_: Any, **__: Any) -> None:
        super().__init__()
        self.expand = expand

    def _sides(self, height: Any, width: Any) -> Any:
        return (height, width) if is_known(self.expand) and not self.expand else (unknown("int"), unknown("int"))


class Grayscale(_Transform):
    def __init__(self, num_output_channels: Any = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def _of_image(self, image: Any) -> Any:
        return Image(self.num_output_channels, image.height, image.width)

    def _of_tensor(self, x: Any) -> Any:
        # Releases differ on whether a tensor that is grey already gets more channels.
        channels = x.shape[-3]
        is_sure = is_known(channels) and (channels == 3 or self.num_output_channels == 1)
        return x.new_empty((*x.shape[:-3], self.num_output_channels if is_sure else unknown("int"), *x.shape[-2:]))


class PILToTensor(_Transform):
    def _dtype(self) -> Any:
        return torch.uint8

    def _of_image(self, image: Any) -> Any:
        dtype = self._dtype() if is_known(image._channels) else unknown("dtype")
        return torch.empty(image._channels, image.height, image.width, dtype=dtype, device="cpu")

    def _of_tensor(self, x: Any) -> Any:
        return unknown()

    def _of_other(self, image: object) -> Any:
        return self._of_image(Image(unknown("int"), unknown("int"), unknown("int")))


class ToTensor(PILToTensor):
    def _dtype(self) -> Any:
        return torch.get_default_dtype()


class ToPILImage(_Transform):
    def _of_tensor(self, x: Any) -> Any:
        return Image(unknown("int"), x.shape[-2], x.shape[-1])

    def _of_other(self, image: object) -> Any:
        return Image(unknown("int"), unknown("int"), unknown("int"))


class ConvertImageDtype(_Transform):
    def __init__(self, dtype: Any, scale: object = False) -> None:
        super().__init__()
        self.dtype = dtype

    def _of_tensor(self, x: Any) -> Any:
        return x.to(dtype=self.dtype) if surely(self.dtype, torch.dtype) else unknown()


class Normalize(_Transform):
    def __init__(self, mean: Any, std: Any, inplace: object = False) -> None:
        super().__init__()
        self.mean, self.std = mean, std

    def _stretches(self, x: Any) -> Any:
        """Whether there are several means for one channel."""
        channels = x.shape[-3]
        is_counted = surely(self.mean, (tuple, list)) and is_known(self.mean) and is_known(channels)
        return is_counted and len(self.mean) not in (1, channels)

    def _of_tensor(self, x: Any) -> Any:
        if self._stretches(x):
            problem = f"Normalize has {len(self.mean)} means but the picture has {x.shape[-3]} channels"
            misbuilt(self, problem, "give it one mean for each channel")
        return x.clone()

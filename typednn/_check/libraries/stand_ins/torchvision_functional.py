"""`torchvision.transforms.functional`, by way of the transforms that do the same."""

from typing import Any

import torch

from typednn._check.libraries.stand_ins import torchvision as v1

MODULES = ("torchvision.transforms.functional",)


def to_tensor(pic: object) -> Any:
    return v1.ToTensor()(pic)


def pil_to_tensor(pic: object) -> Any:
    return v1.PILToTensor()(pic)


def to_pil_image(pic: object, mode: object = None) -> Any:
    return v1.ToPILImage()(pic)


def convert_image_dtype(image: object, dtype: object = torch.float32) -> Any:
    return v1.ConvertImageDtype(dtype)(image)


def normalize(tensor: object, mean: object, std: object, inplace: object = False) -> Any:
    return v1.Normalize(mean, std)(tensor)


def resize(img: object, size: object, interpolation: object = None, max_size: object = None, **settings: object) -> Any:
    return v1.Resize(size, max_size=max_size)(img)


def pad(img: object, padding: object, *others: object, **settings: object) -> Any:
    return v1.Pad(padding)(img)


def center_crop(img: object, output_size: object) -> Any:
    return v1.CenterCrop(output_size)(img)


def crop(img: object, top: object, left: object, height: object, width: object) -> Any:
    return v1.CenterCrop((height, width))(img)


def hflip(img: object, *others: object, **settings: object) -> Any:
    return v1.RandomHorizontalFlip()(img)


vflip = adjust_brightness = adjust_contrast = adjust_saturation = adjust_hue = adjust_gamma = gaussian_blur = hflip

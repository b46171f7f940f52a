"""`torchvision.transforms.v2`, where it differs from the older transforms."""

from typing import Any

from typednn._check.libraries.primitives import is_known, surely, unknown
from typednn._check.libraries.stand_ins import torchvision as v1

MODULES = ("torchvision.transforms.v2",)

Compose, Lambda, Resize, Pad, Grayscale, ToPILImage = (
    v1.Compose,
    v1.Lambda,
    v1.Resize,
    v1.Pad,
    v1.Grayscale,
    v1.ToPILImage,
)
CenterCrop, RandomCrop, RandomResizedCrop = v1.CenterCrop, v1.RandomCrop, v1.RandomResizedCrop
RandomRotation, ToDtype, ConvertImageDtype = v1.RandomRotation, v1.ConvertImageDtype, v1.ConvertImageDtype
RandomHorizontalFlip = RandomVerticalFlip = ColorJitter = RandomAffine = RandomGrayscale = v1._Transform
RandomPerspective = RandomErasing = GaussianBlur = RandAugment = AutoAugment = TrivialAugmentWide = v1._Transform


class PILToTensor(v1.PILToTensor):
    """It lets through whatever is no image."""

    def _of_tensor(self, x: Any) -> Any:
        return x

    def _of_other(self, image: object) -> Any:
        return unknown()


ToImage = PILToTensor


class ToTensor(PILToTensor, v1.ToTensor):
    pass


class Normalize(v1.Normalize):
    def _of_tensor(self, x: Any) -> Any:
        is_sure = is_known(x.shape[-3]) and surely(self.mean, (tuple, list)) and not self._stretches(x)
        return x.clone() if is_sure else x.new_empty((*x.shape[:-3], unknown("int"), *x.shape[-2:]))

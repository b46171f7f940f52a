"""Names what a photo shows, with a pretrained ResNet-18: `python -m examples.classify [PHOTO ...]`."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

from examples.resnet import ResNet18
from typednn import Cpu, Float, Meta, choose_device, load_copy
from typednn.dims import D, L

REPOSITORY = "timm/resnet18.a1_in1k"
# timm publishes no class names with its weights. Every ImageNet-1k model numbers the classes alike.
NAMES_REPOSITORY = "microsoft/resnet-50"

# How these weights expect a photo to be prepared.
CROP_FRACTION = 0.95
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def pretrained_resnet(device: D) -> ResNet18[D, L[1000]]:
    path = hf_hub_download(REPOSITORY, "model.safetensors")
    return load_copy(ResNet18(1000, Meta()), path, device).eval()


def class_names() -> list[str]:
    """The everyday name of each ImageNet class, in the order of the logits."""
    config = json.loads(Path(hf_hub_download(NAMES_REPOSITORY, "config.json")).read_bytes())
    return [config["id2label"][str(index)].split(",")[0] for index in range(1000)]


def sample_photos() -> dict[str, Image.Image]:
    """The two photos that scikit-learn carries."""
    return {name: Image.fromarray(load_sample_image(name)) for name in ("china.jpg", "flower.jpg")}


def prepare(photo: Image.Image) -> Float[Cpu, L[3], L[224], L[224]]:
    """The middle of the photo, upright, scaled and normalised."""
    upright = ImageOps.exif_transpose(photo).convert("RGB")
    middle = ImageOps.fit(upright, (224, 224), Image.Resampling.BICUBIC, bleed=(1 - CROP_FRACTION) / 2)
    pixels = torch.tensor(np.array(middle), dtype=torch.float32) / 255
    return ((pixels - torch.tensor(MEAN)) / torch.tensor(STD)).permute(2, 0, 1)


@torch.no_grad()
def classify(model: ResNet18[D, L[1000]], photo: Image.Image, names: list[str]) -> list[tuple[str, float]]:
    """The three likeliest classes, each with its probability."""
    logits = model(prepare(photo).unsqueeze(0).to(model.device))
    probabilities, classes = logits[0].softmax(dim=0).topk(3)
    return [(names[index], share) for index, share in zip(classes.tolist(), probabilities.tolist(), strict=True)]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", help="image files (default: the two that scikit-learn carries)")
    paths = parser.parse_args(arguments).photos
    try:
        photos: dict[str, Image.Image] = {path: Image.open(path) for path in paths} or sample_photos()
    except OSError as error:
        parser.error(str(error))

    model, names = pretrained_resnet(choose_device()), class_names()
    for title, photo in photos.items():
        print(f"{title}:", ", ".join(f"{name} {share:.0%}" for name, share in classify(model, photo, names)))


if __name__ == "__main__":
    main()

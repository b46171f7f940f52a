"""Training with the images moved to the model's device. mypy accepts this file."""

import math

import torch
import torch.nn.functional as F
from tqdm import tqdm

from examples.convnet import ConvNet
from examples.mnist import Digits
from typednn import Chosen, Cpu, Float, choose_device

EPOCHS = 5
BATCH_SIZE = 50


def train(digits: Digits) -> ConvNet[Chosen]:
    device = choose_device()
    model = ConvNet(Cpu()).to_device(device)
    steps = EPOCHS * math.ceil(len(digits) / BATCH_SIZE)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.005, total_steps=steps)
    with tqdm(total=steps, desc=f"Training on {device}", unit="batch") as progress:
        for _ in range(EPOCHS):
            for images, labels in digits.batches(BATCH_SIZE, shuffle=True):
                scores = model(images.to(device))
                loss: Float = F.cross_entropy(scores, labels.to(device))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                schedule.step()
                progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
                progress.update()
    return model

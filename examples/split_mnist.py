"""Split learning on MNIST in two processes: `python -m examples.split_mnist`, or the same under torchrun.

The owner has the digits, and trusts the other party to send it a first layer. The other party runs the rest.
"""

import multiprocessing
import os
from multiprocessing.queues import Queue
from typing import Any
from typing import Literal as L

import torch
import torch.nn.functional as F
from tqdm import tqdm

from examples.mnist import load_digits
from typednn import Chosen, Float, Linear, LogSoftmax, Long, ReLU, Sequential, choose_device
from typednn.split import LAYERS, Data, Owner, Peer, Remote, connect

EPOCHS = 6
BATCH = 64
RATE = 0.003


def make_owner() -> Owner:
    parts = dict(zip(("train", "test"), load_digits(), strict=True))
    data = {name: Data(part.images.flatten(1), part.labels, share_labels=True) for name, part in parts.items()}
    return Owner(LAYERS, data, trust_peer=True)


def train(peer: Peer[Chosen], device: Chosen) -> float:
    """Trains both halves and returns the test accuracy."""
    torch.manual_seed(0)
    front = peer.send(Sequential(Linear(784, 128), ReLU())).to_device(peer.choose_device())
    back = Sequential(Linear(128, 64), ReLU(), Linear(64, 10), LogSoftmax(dim=1)).to_device(device)
    front_optimizer = front.optimizer(torch.optim.Adam, lr=RATE)
    back_optimizer = torch.optim.Adam(back.parameters(), lr=RATE)
    print(f"the first half is on {front.device} and the second on {back.device}")

    digits = peer.data("train", Float[Remote, Any, L[784]], Long[Remote, Any])
    with tqdm(total=EPOCHS * len(digits), unit="digit") as progress:
        for _ in range(EPOCHS):
            for images, labels in digits.batches(BATCH, shuffle=True):
                front_optimizer.zero_grad()
                back_optimizer.zero_grad()
                loss = F.nll_loss(back(front(images)), labels.fetch())
                loss.backward()
                front_optimizer.step()
                back_optimizer.step()
                progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
                progress.update(len(labels))

    front.eval()
    back.eval()
    images, labels = peer.data("test", Float[Remote, Any, L[784]], Long[Remote, Any])[:]
    with torch.no_grad():
        return (back(front(images)).argmax(dim=1) == labels.fetch()).float().mean().item()


def run_owner(ports: "Queue[int]") -> None:
    torch.set_num_threads(1)
    owner = make_owner()
    ports.put(owner.listen("127.0.0.1"))
    owner.serve()


def run_trainer(address: str | None = None, port: int | None = None) -> None:
    device = choose_device()
    with connect(address, port, device=device) as peer:
        print(f"test accuracy: {train(peer, device):.1%}")


def main() -> None:
    # The parties take turns on one machine, where each one's idle threads would slow the other.
    torch.set_num_threads(1)
    if os.environ.get("RANK") == "1":
        make_owner().serve()
    elif "RANK" in os.environ:
        run_trainer()
    else:
        context = multiprocessing.get_context("spawn")
        ports: Queue[int] = context.Queue()
        owner = context.Process(target=run_owner, args=(ports,), daemon=True)
        owner.start()
        run_trainer("127.0.0.1", ports.get(timeout=120))
        owner.join()


if __name__ == "__main__":
    main()

"""Federated averaging on MNIST, once in the clear and once under CKKS encryption.

The clients share a secret key. The aggregator gets only bytes: a context without that key, and ciphertexts.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import tenseal
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from examples.convnet import ConvNet
from examples.mnist import Digits, load_digits
from typednn import apply_weights, choose_device, extract_weights
from typednn.dims import D

ROUNDS = 5
SHARES = (0.5, 0.3, 0.2)  # of the training digits, for each client
BATCH_SIZE = 50
SLOTS = 4096  # numbers in one ciphertext

Weights: TypeAlias = Mapping[str, NDArray[Any]]
Sealed: TypeAlias = dict[str, list[bytes]]
# Takes each client's flat weights and its number of digits.
Average: TypeAlias = Callable[[Sequence[Weights], Sequence[int]], Mapping[str, list[float]]]


class Key:
    """What every client holds."""

    def __init__(self) -> None:
        self.context = tenseal.context(tenseal.SCHEME_TYPE.CKKS, 2 * SLOTS, coeff_mod_bit_sizes=[60, 40, 60])
        self.context.global_scale = 2**40
        # Averaging multiplies only once, and rescaling after it would cost five digits of precision.
        self.context.auto_rescale = False

    def public_part(self) -> bytes:
        return self.context.serialize(save_secret_key=False)

    def encrypt(self, weights: Weights) -> Sealed:
        return {
            name: [
                tenseal.ckks_vector(self.context, vector[start : start + SLOTS]).serialize()
                for start in range(0, len(vector), SLOTS)
            ]
            for name, vector in weights.items()
        }

    def decrypt(self, sealed: Sealed) -> dict[str, list[float]]:
        return {
            name: [number for piece in pieces for number in tenseal.ckks_vector_from(self.context, piece).decrypt()]
            for name, pieces in sealed.items()
        }


class Aggregator:
    """Averages weights that it cannot read."""

    def __init__(self, public_context: bytes) -> None:
        self.context = tenseal.context_from(public_context)
        if self.context.has_secret_key():
            raise ValueError("the aggregator was sent the secret key; serialize the context without it")

    def average(self, updates: Sequence[Sealed], sizes: Sequence[int]) -> Sealed:
        def mean(pieces: Sequence[bytes]) -> bytes:
            terms = [
                tenseal.ckks_vector_from(self.context, piece) * (size / sum(sizes))
                for piece, size in zip(pieces, sizes, strict=True)
            ]
            total: tenseal.CKKSVector = functools.reduce(operator.add, terms)
            return total.serialize()

        return {
            name: [mean(pieces) for pieces in zip(*(update[name] for update in updates), strict=True)]
            for name in updates[0]
        }


def plain_average(updates: Sequence[Weights], sizes: Sequence[int]) -> dict[str, list[float]]:
    return {
        name: np.average([update[name] for update in updates], axis=0, weights=sizes).tolist() for name in updates[0]
    }


def encrypted_average(key: Key) -> Average:
    aggregator = Aggregator(key.public_part())
    return lambda updates, sizes: key.decrypt(aggregator.average([key.encrypt(update) for update in updates], sizes))


def deal(digits: Digits, shares: Sequence[float]) -> list[Digits]:
    """Each client's own digits."""
    ends = [round(share * len(digits)) for share in np.cumsum([0, *shares])]
    return [Digits(digits.images[start:end], digits.labels[start:end]) for start, end in itertools.pairwise(ends)]


def train_one_epoch(model: ConvNet[D], digits: Digits) -> None:
    model.train()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    for images, labels in digits.batches(BATCH_SIZE, shuffle=True):
        loss = F.cross_entropy(model(images.to(model.device)), labels.to(model.device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@torch.no_grad()
def accuracy(model: ConvNet[D], digits: Digits) -> float:
    model.eval()
    guesses = model(digits.images.to(model.device)).argmax(dim=1)
    return int((guesses.cpu() == digits.labels).sum()) / len(digits)


def federate(average: Average, digits: Digits, rounds: int, device: D) -> ConvNet[D]:
    """The model that every client holds after the last round."""
    torch.manual_seed(0)
    first = ConvNet(device)
    shards = deal(digits, SHARES)
    models = [first.to_device(device) for _ in shards]
    for _ in range(rounds):
        for model, shard in zip(models, shards, strict=True):
            train_one_epoch(model, shard)
        averaged = average([extract_weights(model, flat=True) for model in models], [len(shard) for shard in shards])
        for model in models:
            # Flat lists of floats get back their shape, element type and device; batch norm's counter is rounded.
            apply_weights(model, averaged, strict=True)
    return models[0]


def main() -> None:
    train, test = load_digits()
    device = choose_device()
    print(f"{len(SHARES)} clients, {ROUNDS} rounds, on {device}")
    for name, average in {"plaintext": plain_average, "encrypted": encrypted_average(Key())}.items():
        print(f"{name}: {accuracy(federate(average, train, ROUNDS, device), test):.1%} of {len(test)} test digits")


if __name__ == "__main__":
    main()

"""Federated rounds under real CKKS encryption."""

import pytest
import torch

tenseal = pytest.importorskip("tenseal")

from examples import federated  # noqa: E402
from examples.convnet import ConvNet  # noqa: E402
from examples.mnist import Digits, load_digits  # noqa: E402
from typednn import Cpu, apply_weights, extract_weights  # noqa: E402


@pytest.fixture(scope="module")
def key():
    return federated.Key()


def test_encrypted_rounds_end_within_a_point_of_plaintext(key):
    train, test = load_digits()
    train = Digits(train.images[:2000], train.labels[:2000])
    plain = federated.federate(federated.plain_average, train, 3, Cpu())
    encrypted = federated.federate(federated.encrypted_average(key), train, 3, Cpu())
    score = federated.accuracy(encrypted, test)
    assert score > 0.9
    assert abs(score - federated.accuracy(plain, test)) < 0.01
    # Each round adds 0.5 * 20 + 0.3 * 12 + 0.2 * 8 = 15.2 batches.
    assert [count for name, count in encrypted.state_dict().items() if name.endswith("tracked")] == [45, 45]


def test_the_decrypted_average_is_the_weighted_one(key, device):
    torch.manual_seed(0)
    first, second, target = (ConvNet(Cpu()).to_device(device) for _ in range(3))
    updates = [extract_weights(model, flat=True) for model in (first, second)]
    assert max(map(len, updates[0].values())) > federated.SLOTS
    apply_weights(target, federated.encrypted_average(key)(updates, [3, 1]), strict=True)
    for name, tensor in target.state_dict().items():
        expected = 0.75 * first.state_dict()[name].cpu() + 0.25 * second.state_dict()[name].cpu()
        assert tensor.device == device
        torch.testing.assert_close(tensor.cpu(), expected.to(tensor.dtype), atol=1e-6, rtol=0)


def test_noise_does_not_reach_counters_or_masks(key, device):
    model = torch.nn.Module()
    counts, mask = torch.arange(200), torch.arange(200) % 2 == 0
    model.counts, model.mask = torch.nn.Buffer(counts.clone()), torch.nn.Buffer(mask.clone())
    model.to(device)
    noisy = federated.encrypted_average(key)([extract_weights(model, flat=True)] * 3, [1, 1, 1])
    assert not torch.equal(torch.tensor(noisy["counts"], dtype=torch.float64).long(), counts)
    assert not torch.equal(torch.tensor(noisy["mask"], dtype=torch.float64).bool(), mask)

    model.counts.zero_()
    model.mask.zero_()
    apply_weights(model, noisy, strict=True)
    assert torch.equal(model.counts.cpu(), counts)
    assert torch.equal(model.mask.cpu(), mask)


def test_the_aggregator_cannot_decrypt(key):
    aggregator = federated.Aggregator(key.public_part())
    [piece] = key.encrypt(extract_weights(torch.nn.Linear(2, 3), flat=True))["weight"]
    with pytest.raises(ValueError, match="secret"):
        tenseal.ckks_vector_from(aggregator.context, piece).decrypt()


def test_the_aggregator_refuses_the_secret_key(key):
    with pytest.raises(ValueError, match="was sent the secret key"):
        federated.Aggregator(key.context.serialize(save_secret_key=True))

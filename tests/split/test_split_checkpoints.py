"""No training is lost or overwritten, and no checkpoint is handed on unasked."""

import shutil
from pathlib import Path

import pytest
import torch

import typednn as tn
from tests.release import record
from tests.split.split_parties import connected, halves, losses_in_one_process, make_owner, sgd, train, wary_owner
from typednn.split import PeerError


def stepped(peer, handle):
    optimizer = sgd(handle)
    handle(peer.send(torch.ones(6))).sum().backward()
    optimizer.step()
    return handle.state_dict()["bias"].tolist()


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def saved_biases(folder):
    layers = {path.stem: (tn.Linear(6, 2), path) for path in folder.glob("*.safetensors")}
    for layer, path in layers.values():
        tn.load(layer, path)
    return {name: layer.bias.tolist() for name, (layer, _) in layers.items()}


@pytest.mark.parametrize("name", ["front", None])
def test_a_run_that_forgets_to_resume_is_refused(tmp_path, name):
    owner = make_owner(checkpoints=tmp_path)
    with connected(owner) as peer:
        stepped(peer, peer.send(tn.Linear(6, 2), name=name))
    owner.save()
    before = files(tmp_path)
    for later in (owner, make_owner(checkpoints=tmp_path)):
        with connected(later) as peer, pytest.raises(PeerError, match=r"already has a checkpoint.*resume=True"):
            peer.send(tn.Linear(6, 2), name=name)
        later.save()
    assert files(tmp_path) == before and len(before) == 2


def test_a_resumed_run_that_makes_no_optimizer_keeps_the_saved_one(tmp_path):
    with connected(make_owner(checkpoints=tmp_path)) as peer:
        stepped(peer, front := peer.send(tn.Linear(6, 2), name="front"))
        front.save()
        front.to_device("cpu").save()
    with connected(make_owner(checkpoints=tmp_path)) as peer:
        peer.send(tn.Linear(6, 2), name="front", resume=True).save()
    assert torch.load(tmp_path / "front.optimizer.pt")["state"]


def test_every_trained_module_is_written(tmp_path):
    owner, expected = make_owner(checkpoints=tmp_path), {}
    with connected(owner) as peer:
        expected["0.1"] = stepped(peer, peer.send(tn.Linear(6, 2)))
        expected["front.1"] = stepped(peer, front := peer.send(tn.Linear(6, 2), name="front"))
        expected["front"] = stepped(peer, front.to_device("cpu"))
        peer.send(tn.Linear(6, 2))
        peer.choose_device()
    assert set(owner.modules) == {"0", "front", "front.1"}
    with connected(owner) as peer:
        expected["0"] = stepped(peer, peer.send(tn.Linear(6, 2)))
    for _ in range(2):
        owner.save()
        assert saved_biases(tmp_path) == expected


def test_an_untrained_source_does_not_replace_its_trained_copy(tmp_path):
    with connected(owner := make_owner(checkpoints=tmp_path)) as peer:
        source = peer.send(tn.Linear(6, 2))
        expected = stepped(peer, copy := source.to_device("cpu"))
        copy.save()
        del copy
        peer.choose_device()
    owner.save()
    assert saved_biases(tmp_path) == {"0": expected}


def test_two_owners_with_one_folder_do_not_overwrite_each_other(tmp_path):
    with (
        connected(make_owner(checkpoints=tmp_path)) as one,
        connected(owner := make_owner(checkpoints=tmp_path)) as two,
    ):
        first, second = one.send(tn.Linear(6, 2)), two.send(tn.Linear(6, 2))
        expected = {"0": stepped(one, first), "0.1": stepped(two, second)}
        first.save()
        with pytest.raises(PeerError, match="another module has saved"):
            second.save()
    owner.save()
    assert saved_biases(tmp_path) == expected


def test_a_failed_save_raises_and_leaves_both_files(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("no space left")

    with connected(owner := make_owner(checkpoints=tmp_path)) as peer:
        stepped(peer, front := peer.send(tn.Linear(6, 2)))
        front.save()
        before = files(tmp_path)
        stepped(peer, front)
    monkeypatch.setattr("typednn.split._checkpoints.save_with_notes", full_disk)
    with pytest.raises(OSError, match="no space left"):
        owner.save()
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "is_handed_on"),
    [
        ({}, False),
        ({"share_checkpoints": True, "key": "k" * 32}, True),
        ({"trust_peer": True}, True),
        ({"trust_peer": True, "key": "k" * 32}, False),
        ({"trust_peer": True, "share_checkpoints": False}, False),
    ],
)
def test_who_gets_an_earlier_peers_checkpoint(tmp_path, options, is_handed_on):
    with connected(wary_owner(checkpoints=tmp_path)) as peer:
        bias = stepped(peer, head := peer.send(tn.Linear(6, 2), name="head"))
        head.save()
        assert peer.send(tn.Linear(6, 2), name="head", resume=True).fetch().bias.tolist() == bias
    with connected(wary_owner(checkpoints=tmp_path, **options)) as peer:
        if is_handed_on:
            assert peer.send(tn.Linear(6, 2), name="head", resume=True).fetch().bias.tolist() == bias
        else:
            with pytest.raises(PeerError, match=r"an earlier peer's.*share_checkpoints=True"):
                peer.send(tn.Linear(6, 2), name="head", resume=True)
    with pytest.raises(tn.WeightsError, match="its weights are not private"):
        wary_owner(private={"head": tn.Linear(6, 2)}, checkpoints=tmp_path, resume=True)


def test_a_private_module_resumes_only_when_asked(tmp_path):
    back, losses = halves()[1], []
    local = sgd(back)
    for steps in (range(3), range(3, 6)):
        owner = wary_owner(private={"front": halves()[0]}, checkpoints=tmp_path, resume=True)
        with connected(owner) as peer:
            front = peer.module("front").to_device("cpu")
            losses += train(peer, front, back, [sgd(front), local], steps)
        owner.save()
    assert losses == pytest.approx(losses_in_one_process(6), abs=1e-6)
    assert set(files(tmp_path)) == {"front.safetensors", "front.optimizer.pt"}
    with pytest.raises(tn.WeightsError, match=r"already has a checkpoint of 'front'.*resume=True"):
        wary_owner(private={"front": halves()[0]}, checkpoints=tmp_path)


@pytest.mark.parametrize(
    "saved", sorted(Path(record.__file__).parent.glob("*/split")), ids=lambda path: path.parent.name
)
@pytest.mark.parametrize("is_private", [False, True], ids=["sent", "private"])
def test_training_goes_on_from_a_releases_checkpoint(tmp_path, saved, is_private):
    model, folder = record.checkpointed_model(), shutil.copytree(saved, tmp_path / "saved")
    owner = make_owner(checkpoints=folder, private={"front": model} if is_private else {}, resume=True)
    with connected(owner) as peer:
        front = peer.module("front") if is_private else peer.send(model, name="front", resume=True)
        record.split_step(peer, front, front.optimizer(torch.optim.Adam))
    expected = torch.load(saved / "after_one_more_step.pt")
    # The gradient of a bias before a batch norm is rounding noise, which Adam magnifies.
    del expected["0.bias"]
    torch.testing.assert_close({name: owner.modules["front"].state_dict()[name] for name in expected}, expected)

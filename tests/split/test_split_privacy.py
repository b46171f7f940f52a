"""By default only the owner's private modules meet its data, and their weights stay with it."""

from typing import Literal as L

import pytest
import torch
import torch.nn.functional as F

import typednn as tn
from tests.split.split_parties import INPUTS, connected, halves, losses_in_one_process, sgd, train, wary_owner
from typednn.split import Data, Owner, PeerError, Remote


def test_a_sent_module_meets_neither_inputs_nor_unshared_labels():
    with connected(wary_owner()) as peer:
        (x, y), (_, shared) = peer.data("private")[:], peer.data("shared")[:]
        head, logits = peer.send(tn.Linear(3, 3)), peer.send(torch.zeros(24, 3, requires_grad=True))
        for module in (peer.send(tn.BatchNorm1D(6).eval()), peer.send(tn.Linear(6, 2)).to_device("cpu")):
            with pytest.raises(PeerError, match=r"give away the owner's inputs.*trust_peer=True"):
                module(x)
        with pytest.raises(PeerError, match=r"give away the owner's unshared labels.*trust_peer=True"):
            head.loss(logits, y)
        assert head.loss(logits, shared).shape == ()


@pytest.mark.parametrize("move", ["to", "to_device"])
def test_a_private_module_is_moved_and_trained_and_the_owner_has_the_result(move, device):
    (own, back), (expected, expected_back) = halves(), halves()
    owner = wary_owner(private={"front": own})
    with connected(owner) as peer:
        front = getattr(peer.module("front"), move)(peer.choose_device(device))
        losses = train(peer, front, back, [sgd(front), sgd(back)], range(4))
        del front
        peer.choose_device()
    assert losses == pytest.approx(train(None, expected, expected_back, [sgd(expected), sgd(expected_back)], range(4)))
    assert owner.modules == {"front": own}
    torch.testing.assert_close(own[0].weight.cpu(), expected[0].weight)
    with connected(owner) as peer:
        torch.testing.assert_close(peer.module("front")(peer.data("private")[:][0]), expected(INPUTS))


def test_a_private_head_keeps_the_labels():
    own, back = halves()
    with connected(wary_owner(private={"front": own, "head": back[1:]})) as peer:
        front, head = peer.module("front"), peer.module("head")
        optimizers, losses = [sgd(front), sgd(back[0]), sgd(head)], []
        for x, y in peer.data("private").batches(8):
            for optimizer in optimizers:
                optimizer.zero_grad()
            loss = head.loss(peer.send(back[0](front(x))), y)
            loss.backward()
            for optimizer in optimizers:
                optimizer.step()
            losses.append(loss.item())
        assert head(peer.send(torch.zeros(2, 4))).shape == (2, 3)
    assert losses == pytest.approx(losses_in_one_process(3), abs=1e-6)


@pytest.mark.parametrize("trust_peer", [False, True])
def test_private_weights_are_neither_read_nor_set(trust_peer, tmp_path):
    own = tn.Linear(6, 5)
    with connected(wary_owner(private={"front": own}, trust_peer=trust_peer, checkpoints=tmp_path)) as peer:
        for front in (peer.module("front"), peer.module("front").to_device("cpu")):
            for request in (front.fetch, front.state_dict, lambda: front.load_state_dict(own.state_dict())):  # noqa: B023
                with pytest.raises(PeerError, match="private module 'front' stay with the owner"):
                    request()
        front.save()
        with pytest.raises(PeerError, match="name of a private module"):
            peer.send(tn.Linear(6, 5), name="Front", resume=True)
    later = wary_owner(trust_peer=True, share_checkpoints=True, checkpoints=tmp_path)
    with connected(later) as peer, pytest.raises(PeerError, match="is of a private module"):
        peer.send(tn.Linear(6, 5), name="front", resume=True)


@pytest.mark.parametrize("order", [1, -1], ids=["data first", "probe first"])
def test_a_module_that_meets_the_inputs_cannot_be_probed(order, tmp_path):
    def calls(peer):
        front = peer.module("front").to_device("cpu")
        return [lambda: front(peer.data("private")[:][0]), lambda: front(peer.send(torch.eye(6)))][::order]

    owner = wary_owner(private={"front": tn.Linear(6, 5)}, checkpoints=tmp_path)
    with connected(owner) as peer:
        calls(peer)[0]()
    owner.save()
    for later in (owner, wary_owner(private={"front": tn.Linear(6, 5)}, checkpoints=tmp_path, resume=True)):
        with connected(later) as peer, pytest.raises(PeerError, match="not both"):
            calls(peer)[1]()


def test_an_error_does_not_quote_the_data(caplog):
    data = {"ids": Data(torch.tensor([[4711]]), torch.tensor([1234]))}
    private = {"front": tn.Embedding(10, 2), "head": tn.Linear(2, 3)}
    with connected(Owner([], data, private=private, losses={"ce": F.cross_entropy})) as peer:
        x, y = peer.data("ids")[:]
        with pytest.raises(tn.ShapeError, match="owner's log") as about_input:
            peer.module("front")(x)
        with pytest.raises(PeerError, match="owner's log") as about_label:
            peer.module("head").loss(peer.send(torch.zeros(1, 2)), y)
        with pytest.raises(tn.ShapeError, match=r"\(1, 7\)"):
            peer.module("head").loss(peer.send(torch.zeros(1, 7)), y)
    assert "4711" not in str(about_input.value) and "1234" not in str(about_label.value)
    assert "4711" in caplog.text and "1234" in caplog.text


def test_a_declared_type_is_compared_with_the_private_module():
    with connected(wary_owner(private={"fc": tn.Linear(6, 5), "front": halves()[0]})) as peer:
        assert peer.module("fc", tn.Linear[Remote, L[6], L[5]]) is peer.module("fc", torch.nn.Module)
        peer.module("front", tn.Sequential[Remote, tuple[tn.Linear[Remote, L[6], L[5]], tn.ReLU]])
        with pytest.raises(tn.ShapeError, match=r"'fc' has .* = 5, not 4"):
            peer.module("fc", tn.Linear[Remote, L[6], L[4]])
        with pytest.raises(tn.ShapeError, match=r"'front.0' has .* = 6, not 7"):
            peer.module("front", tn.Sequential[Remote, tuple[tn.Linear[Remote, L[7], L[5]], tn.ReLU]])
        with pytest.raises(PeerError, match=r"is a typednn.Linear, not a typednn.LSTM"):
            peer.module("fc", tn.LSTM[Remote])
        with pytest.raises(PeerError, match="private module 'back' is not offered; the owner offers fc, front"):
            peer.module("back")


def test_a_string_is_not_taken_for_consent():
    with pytest.raises(TypeError, match="trust_peer must be True or False"):
        wary_owner(trust_peer="false")

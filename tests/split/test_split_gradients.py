"""Gradients equal a local run's, or the call raises in the training party."""

import copy

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.utils.checkpoint import checkpoint

import typednn as tn
from tests.split.split_parties import INPUTS, connected, halves, sgd, train
from typednn import split


@pytest.fixture
def peer():
    with connected() as peer:
        yield peer


def assert_same_weights(remote, local):
    torch.testing.assert_close(remote.state_dict(), dict(local.state_dict()), atol=1e-6, rtol=0)


class Whole(torch.nn.Module):
    def __init__(self, front, back):
        super().__init__()
        self.front, self.back = front, back

    def forward(self, x):
        return self.back(self.front(x))


@pytest.mark.parametrize(
    "differentiate",
    [
        lambda loss, z: torch.autograd.grad(loss, z, retain_graph=True)[0],
        lambda loss, z: loss.backward(inputs=[z], retain_graph=True) or z.grad.clone(),
    ],
    ids=["grad", "inputs"],
)
def test_a_gradient_for_the_input_leaves_the_weights_alone(peer, differentiate):
    local = tn.Sequential(tn.Linear(6, 3), tn.Tanh())
    remote, slopes = peer.send(local), []
    for model, wrap in ((remote, peer.send), (local, lambda z: z)):
        optimizer, z = sgd(model), INPUTS.clone().requires_grad_()
        loss = model(wrap(z)).sum()
        slopes.append(differentiate(loss, z))
        (loss / 7).backward()
        optimizer.step()
    torch.testing.assert_close(*slopes)
    assert_same_weights(remote, local)


def test_a_penalty_on_the_local_half_is_right_and_one_through_the_remote_half_raises(peer):
    local, back = halves()
    remote = peer.send(local)
    for front, x in ((remote, peer.data("shared")[:][0]), (local, INPUTS)):
        optimizer, cut = sgd(front), front(x)
        (slope,) = torch.autograd.grad(back(cut).exp()[:, 0].sum(), cut, create_graph=True)
        slope.pow(2).sum().backward()
        optimizer.step()
    assert_same_weights(remote, local)
    z = INPUTS.clone().requires_grad_()
    with pytest.raises(tn.TypedNNError, match="drop create_graph=True"):
        torch.autograd.grad(remote(peer.send(z)).sum(), z, create_graph=True)


def test_recomputing_and_forward_mode_raise(peer):
    remote, z = peer.send(halves()[0]), INPUTS.clone().requires_grad_()
    for reentrant in (True, False):
        with pytest.raises(tn.TypedNNError, match="checkpoint only the local layers"):
            checkpoint(lambda x: remote(peer.send(x)), z, use_reentrant=reentrant).sum().backward()
    with forward_ad.dual_level(), pytest.raises(tn.TypedNNError, match="forward-mode"):
        remote(peer.send(forward_ad.make_dual(INPUTS, INPUTS)))


def test_a_scaler_raises_only_where_it_would_reach_remote_weights(peer):
    (local, back), x = halves(), peer.data("shared")[:][0]
    front, frozen, scaler = peer.send(local), peer.send(local.requires_grad_(False)), torch.amp.GradScaler("cpu")
    with pytest.raises(tn.TypedNNError, match=r"GradScaler\(enabled=False\)"):
        scaler.scale(back(front(x)).sum())
    loss = back(front(x)).sum()
    assert torch.amp.GradScaler("cpu", enabled=False).scale(loss) is loss
    for cut in (front(x).detach(), frozen(peer.send(INPUTS.clone().requires_grad_()))):
        assert scaler.scale(back(cut).sum()) == loss * scaler.get_scale()


@pytest.mark.parametrize("norm_type", [1, 2, float("inf")])
def test_both_halves_are_clipped_together(peer, norm_type, device):
    local, back = halves()
    front, whole = peer.send(local).to(device), copy.deepcopy(tn.Sequential(local, back))
    back(front(peer.data("shared")[:][0])).sum().backward()
    whole(INPUTS).sum().backward()
    norm = split.clip_grad_norm_([front, back], 0.1, norm_type)
    torch.testing.assert_close(norm, clip_grad_norm_(whole.parameters(), 0.1, norm_type))
    for model in (front, back, whole):
        sgd(model).step()
    assert_same_weights(front, whole[0])
    assert_same_weights(back, whole[1])


@pytest.mark.parametrize("clip", [clip_grad_norm_, clip_grad_value_])
def test_clipping_that_misses_the_remote_half_raises(peer, clip):
    (local, back), x = halves(), peer.data("shared")[:][0]
    front = peer.send(local)
    back(front(x)).sum().backward()
    clip(back.parameters(), 1e-3)
    assert back[0].weight.grad.abs().max() <= 1e-3
    with pytest.raises(tn.TypedNNError, match=r"a local copy of Sequential.*split.clip_grad_norm_"):
        clip(tn.Sequential(local, back).parameters(), 1)
    whole = Whole(front, back)
    whole(x).sum().backward()
    with pytest.raises(tn.TypedNNError, match="Whole, which calls Sequential"):
        clip(parameters=whole.parameters(), **{"max_norm" if clip is clip_grad_norm_ else "clip_value": 1})
    with pytest.raises(AttributeError, match=r"split\.clip_grad_norm_"):
        clip(front.parameters(), 1)


@pytest.mark.parametrize("mistake", ["source", "fetched", "source of a copy", "wrapper"])
def test_a_local_optimizer_that_misses_the_remote_half_raises(peer, mistake):
    local, back = halves()
    front = peer.send(local)
    if mistake == "fetched":
        local = front.fetch()
    if mistake == "source of a copy":
        front = front.to_device("cpu")
    whole = Whole(front if mistake == "wrapper" else local, back)
    model = whole if mistake == "wrapper" else lambda x: back(front(x))
    with pytest.raises(tn.TypedNNError, match=r"this SGD does not train the remote half.*handle.optimizer"):
        train(peer, model, lambda x: x, [sgd(whole)], [0])
    assert train(peer, model, lambda x: x, [sgd(whole), sgd(front)], [0, 0])


def test_a_remote_optimizer_left_behind_by_a_copy_raises(peer):
    local, back = halves()
    source = peer.send(local)
    optimizer = sgd(source)
    train(peer, source, back, [optimizer], [0])
    with pytest.raises(tn.TypedNNError, match="make the optimizer from that handle"):
        train(peer, source.to_device("cpu"), back, [optimizer], [0])
    with pytest.raises(tn.TypedNNError, match="make the optimizer from that handle"):
        train(peer, peer.send(local), back, [optimizer], [0])
    unused = sgd(moved := source.to_device("cpu"))
    with pytest.raises(tn.TypedNNError, match="make the optimizer from that handle"):
        train(peer, moved, back, [optimizer], [0, 1])
    assert train(peer, moved, back, [optimizer, unused], [0, 1])


def test_fixed_halves_teachers_and_local_twins_stay_quiet(peer):
    local, back = halves()
    fixed, student = peer.send(local), peer.send(local)
    train(peer, fixed, back, [sgd(back)], range(3))
    train(None, local, back, [sgd(local), sgd(back)], range(3))
    teacher, before = student.to_device("cpu"), student.state_dict()["0.weight"]
    train(peer, lambda x: student(x) + teacher(x), back, [optimizer := sgd(student)], range(3))
    optimizer.zero_grad()
    optimizer.step()
    assert not torch.equal(student.state_dict()["0.weight"], before)
    assert torch.equal(teacher.state_dict()["0.weight"], before)

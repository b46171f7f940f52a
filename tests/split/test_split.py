"""Split training gives what training in one process gives."""

import copy
from typing import Any
from typing import Literal as L

import pytest
import torch
import torch.nn.functional as F

import typednn as tn
from tests.split.split_parties import INPUTS, LABELS, connected, halves, losses_in_one_process, make_owner, sgd, train
from typednn.split import Data, Owner, PeerError, Remote


@pytest.fixture
def owner():
    return make_owner()


@pytest.fixture
def peer(owner):
    with connected(owner) as peer:
        yield peer


def assert_same_weights(remote, local):
    torch.testing.assert_close(remote.state_dict(), dict(local.state_dict()), atol=1e-6, rtol=0)


def test_losses_equal_one_process(peer, owner, device):
    front, back = halves()
    front = peer.send(front).to_device(peer.choose_device(device))
    losses = train(peer, front, back, [sgd(front), sgd(back)], range(9))
    assert losses == pytest.approx(losses_in_one_process(9), abs=1e-6)
    assert owner.modules["0"].device == device


def test_results_arrive_on_the_local_device(second_device):
    with connected(device=second_device) as peer:
        front, back = halves()
        front, back = peer.send(front), back.to_device(second_device)
        losses = train(peer, front, back, [sgd(front), sgd(back)], range(3))
        assert front.fetch().device == second_device
    assert losses == pytest.approx(losses_in_one_process(3), abs=1e-6)


def test_moving_in_place_takes_the_optimizer_along(peer, second_device):
    front, back = halves()
    front = peer.send(front)
    optimizers = [sgd(front), sgd(back)]
    losses = train(peer, front, back, optimizers, range(2))
    assert front.to(second_device) is front and front.device == peer.choose_device(second_device)
    losses += train(peer, front, back, optimizers, range(2, 4))
    assert front.cpu().device == Remote("cpu")
    losses += train(peer, front, back, optimizers, range(4, 6))
    assert losses == pytest.approx(losses_in_one_process(6), abs=1e-6)


def test_to_device_copies(peer):
    local = halves()[0]
    source = peer.send(local)
    moved = source.to_device(peer.choose_device())
    moved.load_state_dict({name: value + 1 for name, value in local.state_dict().items()})
    assert_same_weights(source, local)
    torch.testing.assert_close(moved.fetch()[0].bias, local[0].bias + 1)


def test_an_absent_device_lists_those_present(peer):
    front = peer.send(halves()[0])
    for ask in (lambda: peer.choose_device("cuda:99"), lambda: front.cuda(99), lambda: front.to_device(tn.Cuda(99))):
        with pytest.raises(tn.DeviceError, match="on the peer: cuda:99 is not present; the devices here are cpu"):
            ask()
    assert front.device.name == "cpu"


def test_local_and_remote_do_not_mix(peer):
    front, remote = peer.send(halves()[0]), peer.choose_device("cpu")
    with pytest.raises(tn.DeviceError, match=r"on remote cpu but its input is on cpu; pass peer.send\(x\)"):
        front(INPUTS)
    with pytest.raises(tn.DeviceError, match="remote cpu is not present"):
        tn.Linear(2, 2).to_device(remote)
    with pytest.raises(RuntimeError, match="remote cpu"):
        INPUTS.to(remote)


def test_train_and_eval(peer):
    front = peer.send(tn.Sequential(tn.Linear(6, 50), tn.Dropout(0.5)))
    x, _ = peer.data("shared")[:]
    assert (front(x) == 0).any()
    assert (front.eval()(x) != 0).all() and not front.fetch().training
    assert (front.train()(x) == 0).any()


def test_u_shape_keeps_the_labels_with_the_owner(peer, device):
    local, back = halves()
    front, head = peer.send(local), peer.send(tn.Sequential(tn.ReLU(inplace=True), *back[2:])).to(device)
    optimizers, losses = [sgd(front), sgd(back[0]), sgd(head)], []
    for x, y in peer.data("private").batches(8):
        for optimizer in optimizers:
            optimizer.zero_grad()
        loss = head.loss(peer.send(back[0](front(x))), y)
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        losses.append(loss.item())
    assert losses == pytest.approx(losses_in_one_process(3), abs=1e-6)
    with pytest.raises(PeerError, match="labels of 'private' stay with the owner"):
        y.fetch()


def test_owners_take_turns(peer):
    front, back = halves()
    whole = copy.deepcopy(tn.Sequential(front, back))
    with connected() as other:
        fronts = [peer.send(front), other.send(front)]
        optimizers = [front.optimizer(torch.optim.SGD, lr=0.1) for front in fronts]
        local, losses = torch.optim.SGD(back.parameters(), lr=0.1), []
        for step in range(4):
            turn = step % 2
            fronts[turn].load_state_dict(fronts[1 - turn].state_dict())
            losses += train([peer, other][turn], fronts[turn], back, [optimizers[turn], local], [step])
        with pytest.raises(tn.DeviceError, match="different peers"):
            fronts[0](other.data("shared")[:2][0])
        with pytest.raises(tn.DeviceError, match="another peer's device"):
            fronts[0].to(other.choose_device())
    assert losses == pytest.approx(train(None, *whole, [torch.optim.SGD(whole.parameters(), 0.1)], range(4)), abs=1e-6)


def test_two_forwards_one_backward_and_an_in_place_relu(peer):
    torch.manual_seed(0)
    local, back = tn.Linear(6, 5), tn.Sequential(tn.ReLU(inplace=True), tn.Linear(5, 3))
    front, data = peer.send(local), peer.data("shared")
    for model, first, second in ((front, data[:8][0], data[8:16][0]), (local, INPUTS[:8], INPUTS[8:16])):
        optimizer = sgd(model)
        (back(model(first)) * back(model(second))).sum().backward()
        optimizer.step()
    assert_same_weights(front, local)


def test_a_second_backward_needs_retain_graph(peer):
    local = tn.Linear(6, 5)
    front = peer.send(local)
    for model, x in ((front, peer.data("shared")[:8][0]), (local, INPUTS[:8])):
        optimizer, loss = sgd(model), model(x).sum()
        loss.backward(retain_graph=True)
        loss.backward()
        with pytest.raises(RuntimeError, match="second time"):
            loss.backward()
        optimizer.step()
    assert_same_weights(front, local)


def test_several_outputs_cross(peer):
    local = tn.LSTM(6, 4)
    front = peer.send(local)
    for model, x in ((front, peer.data("shared")[:8][0]), (local, INPUTS[:8])):
        optimizer = sgd(model)
        output, (_, cell) = model(x)
        (output.sum() + cell.sum()).backward()
        optimizer.step()
    assert_same_weights(front, local)


def test_configure_changes_the_rate(peer):
    local = tn.Linear(6, 5)
    front = peer.send(local)
    optimizer = front.optimizer(torch.optim.SGD, lr=1.0)
    optimizer.configure(lr=0.25)
    front(peer.data("shared")[:1][0]).sum().backward()
    optimizer.step()
    torch.testing.assert_close(front.fetch().bias, local.bias - 0.25)
    with pytest.raises(PeerError, match="no option 'rate'"):
        optimizer.configure(rate=1)


def test_batches_cover_every_row_once(peer):
    front, data = peer.send(tn.Linear(6, 2)), peer.data("shared")
    batches = list(data.batches(10, shuffle=True, generator=torch.Generator().manual_seed(1)))
    order = torch.randperm(24, generator=torch.Generator().manual_seed(1))
    assert [x.shape for x, _ in batches] == [(10, 6), (10, 6), (4, 6)]
    assert torch.equal(torch.cat([y.fetch() for _, y in batches]), LABELS[order])
    torch.testing.assert_close(torch.cat([front(x) for x, _ in batches]), front.fetch()(INPUTS[order]))
    assert data[[-1, 0]][1].fetch().tolist() == LABELS[[-1, 0]].tolist()
    with pytest.raises(IndexError, match="row 24 is out of range"):
        data[[24]]


def test_the_sides_compare_shapes_and_element_types(peer):
    peer.data("shared", tn.Float[Remote, Any, L[6]], tn.Long[Remote, Any])
    with pytest.raises(tn.ShapeError, match=r"float32 of shape \(24, 6\) on the peer.*not \(Any, 7\)"):
        peer.data("shared", tn.Float[Remote, Any, L[7]])
    with pytest.raises(tn.DTypeError, match="labels of 'shared' are int64"):
        peer.data("shared", labels=tn.Float[Remote, Any])
    front = peer.send(tn.Linear(6, 5))
    with pytest.raises(tn.ShapeError, match=r"on the peer.*\(2, 7\)"):
        front(peer.send(torch.zeros(2, 7)))
    with pytest.raises(tn.DTypeError, match=r"on the peer.*float64"):
        front(peer.send(torch.zeros(2, 6).double()))
    cut = front(peer.data("shared")[:2][0])
    with pytest.raises(tn.ShapeError, match=r"\(2, 5\)"):
        tn.Linear(4, 3)(cut)
    with pytest.raises(tn.ShapeError, match=r"cut is float32 of shape \(2, 5\) but its gradient is .* \(2, 4\)"):
        peer._client.ask(
            "backward", [torch.zeros(2, 4)], key=cut.grad_fn.key.number, positions=[0], keep=False, to_weights=True
        )


def test_the_owner_holds_nothing_for_finished_or_dropped_passes(peer, owner):
    front, data = peer.send(halves()[0]), peer.data("shared")
    optimizer, kept = sgd(front), []
    for x, _ in data.batches(2):
        front(x)
        with torch.no_grad():
            kept.append(front(x))
        kept.append(front(x).sum())
        kept[-1].backward()
        optimizer.step()
        front.train()
        assert len(owner._held.by_key) == 2
    pending = front(x)
    assert pending.requires_grad and len(owner._held.by_key) == 3
    del pending, front, optimizer
    peer.choose_device()
    assert not owner._held.by_key


def test_a_named_module_that_was_trained_outlives_its_handle(peer, owner):
    for width in (2, 3):
        sgd(peer.send(tn.Linear(6, width), name="front").to_device("cpu"))
        sgd(peer.send(tn.Linear(6, width)))
    peer.choose_device()
    assert {name: module.out_features for name, module in owner.modules.items()} == {"front": 3}
    assert len(owner._held.by_key) == 1


def test_unfinished_passes_are_limited():
    with connected(make_owner(max_held=3)) as peer:
        front, x = peer.send(halves()[0]), peer.data("shared")[:2][0]
        kept = [front(x), front(x)]
        with pytest.raises(PeerError, match="already holds 3"):
            front(x)
        kept.clear()
        assert front(x).shape == (2, 5)


def test_only_what_is_offered_can_be_used():
    losses = {"each": lambda output, labels: F.nll_loss(output, labels, reduction="none")}
    with connected(Owner([tn.Linear], {"rows": Data(INPUTS, LABELS)}, losses=losses, trust_peer=True)) as peer:
        with pytest.raises(PeerError, match=r"class typednn\.PReLU is not offered"):
            peer.send(tn.PReLU())
        with pytest.raises(PeerError, match="data set 'other' is not offered; the owner offers rows"):
            peer.data("other")
        front, (x, y) = peer.send(tn.Linear(6, 3)), peer.data("rows")[:4]
        with pytest.raises(PeerError, match="loss 'mse' is not offered"):
            front.loss(x, y, "mse")
        with pytest.raises(PeerError, match="must give a scalar"):
            front.loss(x, y)
        with pytest.raises(PeerError, match="keeps no checkpoints"):
            front.save()
        with pytest.raises(PeerError, match="a module's name is"):
            peer.send(tn.Linear(6, 3), name="a/b")

"""Errors, bad messages and lost peers, with real processes where one has to die."""

import os
import signal
import socket
import threading
import time

import pytest
import torch

import typednn as tn
from tests.split import split_parties
from tests.split.split_parties import (
    LOOPBACK,
    connected,
    halves,
    losses_in_one_process,
    make_owner,
    process,
    serving,
    sgd,
    train,
)
from typednn.split import PeerError, PeerLostError, _torchrun, _wire, connect


def resumed_losses(folder, back_state, optimizer_state, steps):
    with connected(make_owner(checkpoints=folder)) as peer:
        front, back = halves()
        front = peer.send(front, name="front", resume=True)
        optimizers = [sgd(front), sgd(back)]
        back.load_state_dict(back_state)
        optimizers[1].load_state_dict(optimizer_state)
        return train(peer, front, back, optimizers, steps)


def test_an_owner_process_on_sim_that_hangs_and_is_killed(tmp_path):
    expected = losses_in_one_process(6)
    with process(split_parties.run_owner, tmp_path) as (owner, pipe):
        port = pipe.recv()
        with connect(LOOPBACK, port) as peer:
            front, back = halves()
            front = peer.send(front, name="front").to_device(peer.choose_device("sim"))
            optimizers = [sgd(front), sgd(back)]
            assert train(peer, front, back, optimizers, range(3)) == pytest.approx(expected[:3], abs=1e-6)
            front.save()

        with connect(LOOPBACK, port, timeout=1) as peer:
            os.kill(owner.pid, signal.SIGSTOP)
            time.sleep(0.3)
            with pytest.raises(PeerLostError, match=f"the owner at {LOOPBACK}:{port} was silent for 1 s"):
                peer.choose_device()
            with pytest.raises(PeerLostError, match="was silent"):
                peer.choose_device()

    losses = resumed_losses(tmp_path, back.state_dict(), optimizers[1].state_dict(), range(3, 6))
    assert losses == pytest.approx(expected[3:], abs=1e-6)


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
def test_an_owner_process_that_ends(tmp_path, sent):
    with (
        process(split_parties.run_owner, tmp_path) as (owner, pipe),
        connect(LOOPBACK, pipe.recv(), timeout=20) as peer,
    ):
        front = peer.send(halves()[0], name="front")
        os.kill(owner.pid, sent)
        owner.join(30)
        with pytest.raises(PeerLostError, match="was lost: its process ended"):
            front.fetch()
    assert (tmp_path / "front.safetensors").exists() == (sent == signal.SIGINT)


def test_an_owner_killed_in_the_middle_of_a_message_is_not_called_silent(tmp_path):
    with process(split_parties.run_owner, tmp_path) as (owner, pipe), connect(LOOPBACK, pipe.recv()) as peer:
        peer.choose_device()
        link = peer._client.link
        link.timeout = 4
        os.kill(owner.pid, signal.SIGSTOP)
        threading.Timer(0.3, owner.kill).start()
        with pytest.raises(PeerLostError, match="was lost: its process ended"):
            link.send(None, [torch.empty(2**26, dtype=torch.uint8)])  # more than the sockets hold


def test_the_trained_half_can_be_fetched_after_ctrl_c():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.

    def interrupting(output, labels):
        os.kill(os.getpid(), signal.SIGINT)  # while the training party waits for this answer
        return output.sum()

    with connected(owner := make_owner(losses={"loss": interrupting})) as peer:
        front, back = halves()
        front = peer.send(front)
        train(peer, front, back, [sgd(front), sgd(back)], range(3))
        with pytest.raises(KeyboardInterrupt):
            front.loss(*peer.data("shared")[:8])
        fetched = front.fetch()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert torch.equal(fetched[0].weight, owner.modules["0"][0].weight)
    assert not torch.equal(fetched[0].weight, halves()[0][0].weight)


def test_the_owner_saves_after_its_peer_is_killed_and_training_resumes(tmp_path):
    owner = make_owner(checkpoints=tmp_path)
    with (
        serving(owner, timeout=60) as (port, served),
        process(split_parties.run_trainer, port, tmp_path) as (trainer, pipe),
    ):
        assert pipe.recv() == "trained"
        trainer.kill()
        with pytest.raises(PeerLostError, match="connection to the peer was lost"):
            served.result()
    owner.save()
    losses = resumed_losses(tmp_path, *torch.load(tmp_path / "back.pt"), range(3, 6))
    assert losses == pytest.approx(losses_in_one_process(6)[3:], abs=1e-6)


def test_parties_meet_through_the_variables_and_store_of_torchrun():
    store, _ = _torchrun._hosted(LOOPBACK, 0)
    variables = {"MASTER_ADDR": LOOPBACK, "MASTER_PORT": str(store.port), "WORLD_SIZE": "2"}
    variables["TORCHELASTIC_USE_AGENT_STORE"] = "True"
    with (
        process(split_parties.run_rank, RANK="0", **variables) as (trainer, pipe),
        process(split_parties.run_rank, RANK="1", **variables) as (owner, _),
    ):
        assert pipe.recv() == pytest.approx(losses_in_one_process(3), abs=1e-6)
        trainer.join(30)
        owner.join(30)
        assert (trainer.exitcode, owner.exitcode) == (0, 0)


def test_a_peer_that_never_arrives():
    owner = make_owner()
    port = owner.listen(LOOPBACK)
    with pytest.raises(PeerLostError, match=r"did not answer within 0.2 s"):
        connect(LOOPBACK, port, timeout=0.2)
    # The party that gave up is not taken for one that is waiting.
    with pytest.raises(PeerLostError, match=r"no peer arrived at .* within 0.2 s"):
        owner.serve(timeout=0.2)
    with socket.socket() as unused:
        unused.bind((LOOPBACK, 0))
        with pytest.raises(PeerLostError, match=r"nobody listened at .* within 0.2 s"):
            connect(*unused.getsockname(), timeout=0.2)


def test_an_idle_owner_waits_unless_told_not_to():
    with serving(make_owner(), timeout=1, idle_timeout=None) as (port, _), connect(LOOPBACK, port) as peer:
        time.sleep(1.3)
        assert peer.choose_device("cpu").name == "cpu"
    with serving(make_owner(), idle_timeout=0.2) as (port, served), connect(LOOPBACK, port) as peer:
        with pytest.raises(PeerLostError, match=r"the peer was silent for 0.2 s"):
            served.result()
        with pytest.raises(PeerLostError):
            peer.choose_device()


class Failing(tn.Module):
    def __init__(self, in_backward):
        super().__init__()
        self.in_backward, self.fc = in_backward, tn.Linear(6, 2)

    def forward(self, x):
        def fail(*_):
            raise ValueError("out of paper")

        y = self.fc(x)
        y.register_hook(fail) if self.in_backward else fail()
        return y


def test_an_exception_comes_back_and_the_connection_lives():
    with connected(make_owner(Failing)) as peer:
        x = peer.data("shared")[:2][0]
        with pytest.raises(PeerError, match="on the peer: ValueError: out of paper"):
            peer.send(Failing(False))(x)
        front = peer.send(Failing(True))
        optimizer = sgd(front)
        front(x).sum().backward()
        optimizer.step()
        with pytest.raises(PeerError, match=r"in the earlier backward\(\): ValueError: out of paper"):
            front(x)
        assert front(x).shape == (2, 2)


def test_the_smaller_limit_holds_both_ways():
    with serving(make_owner(), max_message_bytes=2**16) as (port, _), connect(LOOPBACK, port) as peer:
        with pytest.raises(PeerError, match=r"^a message of .* bytes is over the limit of 65,536"):
            peer.send(tn.Linear(200, 200))
        front, data = peer.send(tn.Linear(6, 1000)), peer.data("shared")
        with pytest.raises(PeerError, match=r"^on the peer: a message of .* over the limit of 65,536"):
            front(data[:][0])
        assert front(data[:2][0]).shape == (2, 1000)


def frame(text, tail=b""):
    padded = (bytes(_wire.HEADER.size) + text).ljust(-(-(_wire.HEADER.size + len(text)) // 16) * 16, b"\0")
    message = bytearray(padded + tail)
    _wire.HEADER.pack_into(message, 0, len(message), len(text))
    return message


BAD_MESSAGES = {
    "not that of its parts": frame(b"[[[],[],true],[]]", b"more"),
    "malformed message: Expecting": frame(b"not json"),
    "malformed message: maximum recursion": frame(b"[" * 200_000),
    "beside its tensors, over the limit": frame(b" " * 2**23),
    "larger than the message": frame(b'[0,[["float32",[1000000,1000000]]]]'),
    "impossible element type or shape": frame(b'[0,[["object",[1]]]]'),
    "no request 'read'": frame(b'[[[["read",{},0]],[],true],[]]'),
    "cannot unpack": frame(b"[0,[]]"),
}


def test_bad_messages_are_refused_and_the_connection_lives():
    with connected() as peer:
        link = peer._client.link
        for cause, message in BAD_MESSAGES.items():
            link.connection.sendall(message)
            assert cause in link.receive(10)[0]["message"]
            assert peer.choose_device("cpu").name == "cpu"


@pytest.mark.parametrize(("length", "cause"), [(2**60, "more than the limit of 65,536"), (3, "a message shorter")])
def test_a_message_of_an_impossible_length_is_not_read(length, cause):
    owner = make_owner()
    with serving(owner, idle_timeout=None, max_message_bytes=2**16) as (port, served), connect(LOOPBACK, port) as peer:
        front = peer.send(halves()[0], name="front")
        peer._client.link.connection.sendall(_wire.HEADER.pack(length, 0))
        with pytest.raises(PeerLostError, match=f"the peer sent {cause}"):
            served.result(30)
        with pytest.raises(PeerLostError):
            front.fetch()
    assert list(owner.modules) == ["front"]


@pytest.mark.parametrize("dtype", _wire.DTYPES.values(), ids=str)
def test_tensors_survive_the_wire(dtype):
    tensors = [torch.arange(6).view(2, 3).T.to(dtype), torch.ones((), dtype=dtype), torch.ones(0, 3, dtype=dtype)]
    torch.testing.assert_close(_wire.unpack(_wire.pack({"a": 1}, tensors, 4096)), ({"a": 1}, tensors), atol=0, rtol=0)

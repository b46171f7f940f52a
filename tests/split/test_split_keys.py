"""Only a holder of the key is served, and nobody on the way can read or change the traffic."""

import socket
import ssl
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import platformdirs
import pytest
import torch

from tests.split.split_parties import LOOPBACK, make_owner, serving
from typednn import Linear
from typednn.split import PeerLostError, _meeting, _tls, _wire, connect
from typednn.split._link import Link

KEY, OTHER_KEY = "k" * 32, "ö" * 32


@pytest.fixture
def key_file(tmp_path, monkeypatch):
    monkeypatch.delenv("TYPEDNN_SPLIT_KEY")
    monkeypatch.setattr(platformdirs, "user_config_path", lambda name, **_: tmp_path / name)
    return tmp_path / "typednn" / "split.key"


def test_a_users_key_is_made_once_and_only_they_can_read_it(key_file):
    with ThreadPoolExecutor(4) as threads:
        (key,) = set(threads.map(lambda _: make_owner().key, range(4)))
    assert len(key) >= 32 and stat.S_IMODE(key_file.stat().st_mode) == 0o600
    assert list(key_file.parent.iterdir()) == [key_file]
    key_file.write_bytes(f"\ufeff{key}\r\n".encode())
    assert make_owner().key == key
    key_file.chmod(0o644)
    with pytest.raises(ValueError, match="other users can read"):
        make_owner()


def test_the_argument_goes_before_the_variable_and_neither_may_be_short(key_file, monkeypatch):
    monkeypatch.setenv("TYPEDNN_SPLIT_KEY", KEY + "\n")
    assert (make_owner().key, make_owner(key=OTHER_KEY).key) == (KEY, OTHER_KEY)
    with pytest.raises(ValueError, match="key has 31 characters but needs 32"):
        connect(LOOPBACK, 1, key=KEY[1:])
    monkeypatch.setenv("TYPEDNN_SPLIT_KEY", "")
    with pytest.raises(ValueError, match="TYPEDNN_SPLIT_KEY has 0 characters"):
        make_owner()
    assert not key_file.exists()


def unverifying_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def test_strangers_are_refused_and_the_owner_goes_on_waiting():
    with_another_key = _tls.peers_context(OTHER_KEY)
    with_another_key.verify_mode = ssl.CERT_NONE
    goodbye = _wire.pack([2, 2**16], [], 2**16) + _wire.pack([[["close", {}, 0]], [], True], [], 2**16)
    with serving(make_owner(key=KEY)) as (port, served), ExitStack() as silent:
        with pytest.raises(PeerLostError, match="has another key"):
            connect(LOOPBACK, port, key=OTHER_KEY)
        for context in (unverifying_context(), with_another_key):
            stranger = context.wrap_socket(socket.create_connection((LOOPBACK, port), 10))
            with stranger, pytest.raises((ssl.SSLError, ConnectionError)):
                stranger.sendall(goodbye)
                stranger.recv(1)
        with socket.create_connection((LOOPBACK, port), 10) as stranger:
            stranger.sendall(goodbye)
        for _ in range(_meeting._MOST_PENDING + 5):
            silent.enter_context(socket.create_connection((LOOPBACK, port), 10)).sendall(b"\x16\x03")
        assert not served.done()
        with connect(LOOPBACK, port, key=KEY) as peer:
            assert peer.choose_device("cpu").name == "cpu"
        served.result()


def test_an_owner_that_waited_in_vain_says_that_it_refused_someone():
    owner = make_owner()
    with socket.create_connection((LOOPBACK, owner.listen()), 10) as stranger:
        stranger.sendall(b"GET / HTTP/1.0\r\n\r\n")
        with pytest.raises(PeerLostError, match=r"no peer arrived .* for want of the key: 1"):
            owner.serve(timeout=0.5)


@contextmanager
def tunnel(port, change=lambda chunk: chunk):
    """Forwards one port, as `ssh -L` does, and hangs up on the first connection, as if the owner were late."""
    seen = bytearray()

    def pump(source, target):
        with suppress(OSError):
            while chunk := source.recv(2**16):
                seen.extend(chunk)
                target.sendall(change(chunk))
            target.shutdown(socket.SHUT_WR)

    def forward():
        listener.accept()[0].close()
        with listener.accept()[0] as near, socket.create_connection((LOOPBACK, port)) as far:
            back = threading.Thread(target=pump, args=(far, near), daemon=True)
            back.start()
            pump(near, far)
            back.join()

    with socket.create_server((LOOPBACK, 0)) as listener:
        threading.Thread(target=forward, daemon=True).start()
        yield listener.getsockname()[1], seen


def test_one_forwarded_port_is_enough_and_shows_nothing():
    layer = Linear(64, 64)
    with serving(make_owner()) as (port, _), tunnel(port) as (near, seen), connect(LOOPBACK, near) as peer:
        assert torch.equal(peer.send(layer).state_dict()["weight"], layer.weight)
    assert len(seen) > 2 * layer.weight.nbytes
    assert layer.weight[0, :4].detach().numpy().tobytes() not in seen and b"weight" not in seen


def test_a_changed_byte_ends_the_connection():
    def flip(chunk):
        return chunk[:-1] + bytes([chunk[-1] ^ 1]) if armed else chunk

    armed, owner = False, make_owner()
    with serving(owner) as (port, served), tunnel(port, flip) as (near, _), connect(LOOPBACK, near) as peer:
        peer.choose_device()
        armed = True
        with pytest.raises(PeerLostError):
            peer.send(Linear(2, 2))
        with pytest.raises(PeerLostError):
            served.result()
    assert not owner.modules


def test_another_version_is_refused():
    def greet():
        connection = _tls.owners_context(KEY).wrap_socket(listener.accept()[0], server_side=True)
        link = Link(connection, "the peer", 10)
        link.send([99, 2**16])
        link.receive(10)

    with socket.create_server((LOOPBACK, 0)) as listener, ThreadPoolExecutor(1) as thread:
        thread.submit(greet)
        with pytest.raises(PeerLostError, match="speaks version 99 of the wire format but this side speaks 2"):
            connect(*listener.getsockname(), key=KEY)

"""How two parties connect, prove that they have the key, and agree on a version and a limit."""

import selectors
import socket
import ssl
import time
import weakref
from contextlib import suppress
from typing import Final

from typednn.split import _tls, _wire
from typednn.split._errors import PeerError, PeerLostError
from typednn.split._keys import VARIABLE
from typednn.split._link import Link

RETRY_SECONDS: Final = 0.1
# Beyond this many unfinished handshakes the oldest is dropped, so silent strangers cannot keep the peer out.
_MOST_PENDING: Final = 128


def require_settings(max_message_bytes: int, **timeouts: float | None) -> None:
    if type(max_message_bytes) is not int or max_message_bytes < _wire.SMALLEST_LIMIT:
        raise ValueError(f"max_message_bytes must be an int from {_wire.SMALLEST_LIMIT}, got {max_message_bytes!r}")
    for name, seconds in timeouts.items():
        if seconds is not None and not 0.001 <= seconds <= 1e8:
            raise ValueError(f"{name} must be from 0.001 to 1e8 seconds, got {seconds!r}")


def listener_at(address: str, port: int) -> socket.socket:
    family, *_, found = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0]
    return socket.create_server(found, family=family)


class Door:
    """The owner's port. Handshakes go on side by side, and nothing else is read from a party until its own is done."""

    def __init__(self, address: str, port: int, key: str) -> None:
        self._context = _tls.owners_context(key)
        self._listener = listener_at(address, port)
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self.name = f"{address}:{self.port}"
        # Oldest first. Those left when a peer is admitted get their turn in the next `admit`.
        self._pending: list[ssl.SSLSocket] = []
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._refused = 0
        weakref.finalize(self, _close_all, self._selector).atexit = False

    def admit(self, timeout: float, limit: int) -> Link:
        """The next party that has the key and is still waiting."""
        deadline, self._refused = time.monotonic() + timeout, 0
        while (left := deadline - time.monotonic()) > 0:
            for ready, _ in self._selector.select(min(left, 3600)):
                if ready.fileobj is self._listener:
                    self._accept()
                elif ready.data in self._pending and self._has_shaken_hands(ready.data):
                    link = Link(ready.data, "the peer", timeout)
                    try:
                        greeting = _exchange_greetings(link, limit, max(deadline - time.monotonic(), 1))
                    except PeerLostError:
                        continue  # It had given up waiting.
                    return _agreed(link, greeting, limit)
        refused = f"; connections refused for want of the key: {self._refused}" if self._refused else ""
        raise PeerLostError(f"no peer arrived at {self.name} within {timeout:g} s{refused}")

    def _accept(self) -> None:
        if len(self._pending) >= _MOST_PENDING:
            self._forget(self._pending[0]).close()
        with suppress(OSError), self._listener.accept()[0] as plain:
            plain.setblocking(False)
            connection = _wrapped(self._context, plain)
            self._selector.register(connection, selectors.EVENT_READ, connection)
            self._pending.append(connection)

    def _has_shaken_hands(self, connection: ssl.SSLSocket) -> bool:
        try:
            connection.do_handshake()
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as wish:
            event = selectors.EVENT_READ if isinstance(wish, ssl.SSLWantReadError) else selectors.EVENT_WRITE
            self._selector.modify(connection, event, connection)
            return False
        except OSError as error:
            if not _has_hung_up(error):
                self._refused += 1
            self._forget(connection).close()
            return False
        self._forget(connection)
        return True

    def _forget(self, connection: ssl.SSLSocket) -> ssl.SSLSocket:
        self._pending.remove(connection)
        self._selector.unregister(connection)
        return connection


def _close_all(selector: selectors.BaseSelector) -> None:
    for registered in selector.get_map().values():
        if isinstance(registered.fileobj, socket.socket):
            registered.fileobj.close()
    selector.close()


def approach(address: str, port: int, place: str, key: str, timeout: float, limit: int) -> Link:
    """The other party's side."""
    name, context = f"the owner at {place}", _tls.peers_context(key)
    deadline = time.monotonic() + timeout
    while True:
        with reach(address, port, deadline, timeout) as plain:
            try:
                link = Link(_wrapped(context, plain), name, timeout)
                link.connection.do_handshake()
                break
            except ssl.SSLCertVerificationError:
                raise PeerLostError(
                    f"{name} has another key; give both parties the same one, as key= or in {VARIABLE}"
                ) from None
            except TimeoutError:
                raise PeerLostError(f"{name} did not answer within {timeout:g} s") from None
            except OSError as error:
                # A tunnel whose far end is not listening yet accepts, and then hangs up.
                if not _has_hung_up(error) or time.monotonic() >= deadline:
                    raise PeerLostError(
                        f"what listens at {place} is not an owner, or is one of an older typednn ({error})"
                    ) from None
        time.sleep(RETRY_SECONDS)
    return _agreed(link, _exchange_greetings(link, limit, timeout), limit)


def reach(address: str, port: int, deadline: float, timeout: float) -> socket.socket:
    """A plain connection, as soon as something listens there."""
    while True:
        try:
            return socket.create_connection((address, port), max(deadline - time.monotonic(), RETRY_SECONDS))
        except OSError as error:
            if time.monotonic() >= deadline:
                raise PeerLostError(f"nobody listened at {address}:{port} within {timeout:g} s ({error})") from None
        time.sleep(RETRY_SECONDS)


def _wrapped(context: ssl.SSLContext, plain: socket.socket) -> ssl.SSLSocket:
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    is_owner = context.protocol == ssl.PROTOCOL_TLS_SERVER
    return context.wrap_socket(plain, server_side=is_owner, do_handshake_on_connect=False)


def _has_hung_up(error: OSError) -> bool:
    return isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError) or not isinstance(error, ssl.SSLError)


def _exchange_greetings(link: Link, limit: int, timeout: float) -> object:
    """The peer speaks second, which shows the owner that it has not left since its handshake."""
    own = [_wire.VERSION, limit]
    if link.connection.server_side:
        link.send(own)
    try:
        theirs, _ = link.receive(timeout)
    except PeerError:
        return None
    if not link.connection.server_side:
        link.send(own)
    return theirs


def _agreed(link: Link, greeting: object, limit: int) -> Link:
    match greeting:
        case [_wire.VERSION, int(their_limit)] if their_limit >= _wire.SMALLEST_LIMIT:
            link.limit = min(limit, their_limit)
            return link
        case [int(version), *_] if version != _wire.VERSION:
            link.close(
                f"{link.name} speaks version {version} of the wire format but this side speaks {_wire.VERSION}; "
                "install the same typednn on both"
            )
        case _:
            link.close(f"{link.name} sent a malformed greeting")
    raise PeerLostError(link.closed_because)

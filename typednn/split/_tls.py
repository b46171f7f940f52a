"""TLS 1.3 between two holders of one key.

Each party works out both parties' certificates from the key, presents its own and trusts only the other's.
"""

import secrets
import ssl
import tempfile
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Final, NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

_PEM: Final = serialization.Encoding.PEM


class _Identity(NamedTuple):
    private_key: Ed25519PrivateKey
    certificate: x509.Certificate


def owners_context(key: str) -> ssl.SSLContext:
    owner, peer = _identities(key)
    context = _context(ssl.PROTOCOL_TLS_SERVER, owner, peer)
    context.num_tickets = 0
    return context


def peers_context(key: str) -> ssl.SSLContext:
    owner, peer = _identities(key)
    return _context(ssl.PROTOCOL_TLS_CLIENT, peer, owner)


def fingerprint(key: str) -> str:
    """Tells keys apart, and says no more of one than the owner's certificate does."""
    return _identities(key)[0].certificate.fingerprint(hashes.SHA256()).hex()


@lru_cache(maxsize=16)
def _identities(key: str) -> tuple[_Identity, _Identity]:
    # Whoever reaches the port can test guesses against the owner's certificate, so each guess is made dear.
    seeds = Scrypt(b"typednn.split", length=64, n=2**15, r=8, p=1).derive(key.encode(errors="surrogatepass"))
    return _identity("typednn.split owner", seeds[:32]), _identity("typednn.split peer", seeds[32:])


def _identity(role: str, seed: bytes) -> _Identity:
    private_key = Ed25519PrivateKey.from_private_bytes(seed)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, role)])
    # It is the key that is trusted, so no clock should matter.
    builder = x509.CertificateBuilder(name, name, private_key.public_key(), 1, datetime(1970, 1, 1), datetime.max)
    return _Identity(private_key, builder.sign(private_key, None))


def _context(protocol: int, own: _Identity, other: _Identity) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False  # The certificate names a role, at whatever address or tunnel it is met.
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=other.certificate.public_bytes(_PEM).decode())
    # `ssl` reads a private key only from a file, so the password of that file stays in memory.
    password = secrets.token_hex().encode()
    encryption = serialization.BestAvailableEncryption(password)
    locked = own.private_key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "identity.pem")
        path.write_bytes(locked + own.certificate.public_bytes(_PEM))
        context.load_cert_chain(path, password=password)
    return context

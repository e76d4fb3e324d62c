"""The certificate authorities with which the gateway answers for any host.

Each authority lasts a week. A candidate reads its roots only once, so it is given those of a year ahead. All
their keys are derived from one secret, so a gateway that restarts with the same secret is still trusted.
"""

import hmac
import ipaddress
import os
import secrets
import ssl
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from shadow.core.errors import UserError

SECRET_VARIABLE = "SHADOW_GATEWAY_SECRET"

_DAY = 24 * 3600
_WEEK = 7 * _DAY
_WEEKS_AHEAD = 53
_CACHED_HOSTS = 256
_SHORTEST_SECRET = 32
# A key of this many bytes is always below the order of the curve.
_KEY_BYTES = 31


class Authority:
    def __init__(self, secret: bytes, clock: Callable[[], float] = time.time) -> None:
        self._secret, self._clock = secret, clock
        self._cached_context = lru_cache(_CACHED_HOSTS)(self._new_context)

    def bundle(self) -> bytes:
        """Returns the certificates that a candidate must trust from now on, as PEM."""
        weeks = range(self._week(), self._week() + _WEEKS_AHEAD + 1)
        return b"".join(self._root(week).public_bytes(Encoding.PEM) for week in weeks)

    def context_for(self, host: str) -> ssl.SSLContext:
        """Returns a server's context with a certificate for the host, signed by this week's authority."""
        return self._cached_context(host, self._week())

    def _week(self) -> int:
        return int(self._clock() // _WEEK)

    def _key(self, week: int) -> ec.EllipticCurvePrivateKey:
        digest = hmac.digest(self._secret, f"authority {week}".encode(), "sha256")
        return ec.derive_private_key(int.from_bytes(digest[:_KEY_BYTES]), ec.SECP256R1())

    def _root(self, week: int) -> x509.Certificate:
        key = self._key(week)
        builder = (
            _certificate(_authority_name(week), key, week)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_key_usage(signs_certificates=True), critical=True)
        )
        return builder.sign(key, hashes.SHA256())

    def _new_context(self, host: str, week: int) -> ssl.SSLContext:
        key, issuer_key = ec.generate_private_key(ec.SECP256R1()), self._key(week)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
        certificate = (
            _certificate(_name("Shadow gateway"), key, week)
            .add_extension(x509.SubjectAlternativeName([_general_name(host)]), critical=False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_key_usage(signs_certificates=False), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(issuer, critical=False)
            .sign(issuer_key, hashes.SHA256())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        # The ssl module reads a key only from a file, so the file's copy is encrypted.
        password = secrets.token_hex(32).encode()
        with tempfile.NamedTemporaryFile() as file:
            file.write(certificate.public_bytes(Encoding.PEM))
            file.write(
                key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, BestAvailableEncryption(password))
            )
            file.flush()
            context.load_cert_chain(file.name, password=password)
        return context


def lasting_secret(data_dir: Path) -> bytes:
    """Returns the secret from the environment or the data folder, making one at first. Raises UserError."""
    path = data_dir / "gateway.key"
    secret, source = os.environ.get(SECRET_VARIABLE, "").encode(), SECRET_VARIABLE
    if not secret:
        try:
            if not path.exists():
                data_dir.mkdir(parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile("w", dir=data_dir, delete=False) as file:
                    file.write(secrets.token_hex(_SHORTEST_SECRET))
                Path(file.name).replace(path)
            secret, source = path.read_bytes().strip(), str(path)
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}. Set data_dir, or {SECRET_VARIABLE}.") from None
    if len(secret) < _SHORTEST_SECRET:
        raise UserError(
            f"{source}: the secret has under {_SHORTEST_SECRET} characters. Use `openssl rand -hex 32`."
        )
    return secret


def _certificate(subject: x509.Name, key: ec.EllipticCurvePrivateKey, week: int) -> x509.CertificateBuilder:
    """Begins a certificate for one week, with a day on each side for clocks that differ."""
    return x509.CertificateBuilder(
        issuer_name=_authority_name(week),
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime.fromtimestamp(week * _WEEK - _DAY, UTC),
        not_valid_after=datetime.fromtimestamp((week + 1) * _WEEK + _DAY, UTC),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _authority_name(week: int) -> x509.Name:
    return _name(f"Shadow gateway authority, week {week}")


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _key_usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )

"""The installation's secret salt. Without it, nobody can test a guess against a digest that Shadow stores.

Every process of an installation must use the same salt. It is `SHADOW_SALT` where that is set. Otherwise the
first process to need one creates it: in a topic of its own on Kafka, or else as a file in `data_dir`.
"""

import asyncio
import fcntl
import hashlib
import os
import secrets
from pathlib import Path

import structlog

from sampler.messages import Sample
from sampler.private import make_private_folder, private_opener
from sampler.queue import QueueUnavailable
from sampler.queue.settings import QueueSettings

log = structlog.get_logger()

SALT_VARIABLE = "SHADOW_SALT"
_FILE_NAME = "salt.v1"
_RETRY_SECONDS = 2


class Salt:
    """A secret key for digests that are the same throughout one installation, and mean nothing outside it."""

    def __init__(self, secret: str) -> None:
        self._key = hashlib.blake2b(secret.encode(errors="surrogateescape"), digest_size=32).digest()

    def digest(self, purpose: str, text: str) -> str:
        """Return a digest of 32 hexadecimal digits. Those for one `purpose` say nothing about another."""
        content = f"{purpose}\0{text}".encode(errors="surrogatepass")
        return hashlib.blake2b(content, key=self._key, digest_size=16).hexdigest()

    def session(self, plain_digest: str) -> str:
        """Return the session id that is queued and stored, given the `sampling.digest` of a session key."""
        return self.digest("session", plain_digest)

    def session_of(self, sample: Sample) -> str | None:
        """Return the sample's salted session, whether or not the release that queued it had a salt."""
        if sample.session is None or sample.salted:
            return sample.session
        return self.session(sample.session)


async def load_salt(queue: QueueSettings, data_dir: Path) -> Salt:
    """Load the installation's salt, or create it. Raises QueueUnavailable if it cannot be reached."""
    if secret := os.environ.get(SALT_VARIABLE, "").strip():
        return Salt(secret)
    if not queue.kafka:
        return Salt(await asyncio.to_thread(_read_or_create, data_dir / _FILE_NAME))
    from sampler.queue import salt_topic

    return Salt(await salt_topic.read_or_create(queue, proposal=secrets.token_hex()))


async def wait_for_salt(queue: QueueSettings, data_dir: Path) -> Salt:
    """Load the salt as `load_salt` does, retrying for as long as an outage lasts."""
    last_logged = None
    while True:
        try:
            return await load_salt(queue, data_dir)
        except QueueUnavailable as error:
            if str(error) != last_logged:
                log.warning("queue unavailable; waiting for the salt", error=str(error))
            last_logged = str(error)
        await asyncio.sleep(_RETRY_SECONDS)


def _read_or_create(path: Path) -> str:
    try:
        make_private_folder(path.parent)
        with open(path, "a+", encoding="latin-1", opener=private_opener) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if secret := file.read().strip():
                return secret
            secret = secrets.token_hex()
            file.write(f"{secret}\n")
            file.flush()
            os.fsync(file.fileno())
            return secret
    except OSError as error:
        raise QueueUnavailable(
            f"salt {path}: {error.strerror}. Check that data_dir is writable, or set {SALT_VARIABLE}."
        ) from error

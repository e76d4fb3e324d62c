"""Issues, checks and revokes passes: the session cookies of people who have signed in."""

import hmac
import secrets
import time

from shadow.storage.events import Journal
from stats.store import Store

COOKIE = "shadow_pass"
PASS_SECONDS = 14 * 86_400

# Each entry is keyed by a pass's id, and holds the time at which that pass would have expired.
_SIGN_OUTS = Journal("sign_out", int)


class Passes:
    """The passes of one server. A pass is an expiry time and a random id, signed with the main token."""

    def __init__(self, main_token: str) -> None:
        self._key = main_token.encode()
        self._signed_out: set[str] | None = None

    def issue(self, now: float) -> str:
        """Return the cookie value of a new pass, which lasts PASS_SECONDS from `now`."""
        return self._signed(f"{int(now + PASS_SECONDS)}.{secrets.token_hex(16)}")

    async def admits(self, cookie: str, store: Store) -> bool:
        """Say whether a cookie is a pass that is correctly signed, has not expired and was not revoked."""
        content = cookie.rpartition(".")[0]
        if not (cookie.isascii() and hmac.compare_digest(cookie, self._signed(content))):
            return False
        expiry, _, pass_id = content.partition(".")
        return int(expiry) > time.time() and pass_id not in await self._read_sign_outs(store)

    async def revoke(self, cookie: str, store: Store) -> None:
        """End a pass permanently, so that no copy of its cookie works either."""
        if await self.admits(cookie, store):
            expiry, pass_id, _ = cookie.split(".")
            (await self._read_sign_outs(store)).add(pass_id)
            await _SIGN_OUTS.append(store, pass_id, int(expiry))

    async def _read_sign_outs(self, store: Store) -> set[str]:
        """Return the ids of the revoked passes, which are read from the store on first use."""
        if self._signed_out is None:
            stored = set(await _SIGN_OUTS.latest(store))
            # Another request may have loaded the set, and added to it, during the read.
            self._signed_out = self._signed_out or stored
        return self._signed_out

    def _signed(self, content: str) -> str:
        return f"{content}.{hmac.digest(self._key, f'signed in {content}'.encode(), 'sha256').hex()}"

"""Connects to ClickHouse, either embedded or on a server."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import clickhouse_connect
from clickhouse_connect.driver import Client

from stats.store.settings import StoreSettings

_SETTINGS = {
    "do_not_merge_across_partitions_select_final": 1,
    # Shadow batches for itself, and acknowledges a message only once its rows are on disk.
    "async_insert": 0,
}
# Tables that are not replicated ignore these.
_REPLICA_SETTINGS = {
    # A sample leaves the queue once its insert returns, so most replicas must have its rows by then.
    "insert_quorum": "auto",
    # In a managed service, a replica then never answers without rows that another has just acknowledged.
    "select_sequential_consistency": 1,
}


class StoreError(Exception):
    """The store cannot be reached, or refused. The message names the cause."""


class StoreBusy(StoreError):
    """Another process has the embedded store open."""


@contextmanager
def connector(settings: StoreSettings, data_dir: Path) -> Iterator[Callable[[], Client]]:
    """Yields a function that makes clients.

    For the embedded engine it locks the data directory, and raises StoreBusy if another process has the lock.
    """
    if settings.url:
        yield partial(_server_client, settings.url, settings)
        return
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    (data_dir / "store").mkdir(mode=0o700, exist_ok=True)
    # An earlier release left both open to other users. A mounted volume's mode may not be ours to change.
    for folder in (data_dir, data_dir / "store"):
        with suppress(PermissionError):
            folder.chmod(0o700)
    with (data_dir / "store.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreBusy(
                f"data_dir: another Shadow process has {data_dir} open. Stop it, or set another data_dir."
            ) from None
        yield partial(
            clickhouse_connect.get_client,
            interface="chdb",
            path=str(data_dir / "store"),
            tz_mode="aware",
            settings=_SETTINGS,
            # By default it measures its memory 20 times a second, which is half of an idle engine's work.
            chdb_options={"memory_worker_period_ms": 1000},
        )


def _server_client(url: str, settings: StoreSettings) -> Client:
    parts = urlsplit(url)
    return clickhouse_connect.get_client(
        interface=parts.scheme,
        host=parts.hostname,
        port=parts.port or (443 if parts.scheme == "https" else 80),
        database=parts.path.strip("/") or None,
        username=settings.user,
        password=os.environ.get(settings.password_env, ""),
        ca_cert=settings.ca_file,
        send_receive_timeout=settings.timeout,
        compress=False,
        autogenerate_session_id=False,
        tz_mode="aware",
        settings={**_SETTINGS, **_REPLICA_SETTINGS},
    )

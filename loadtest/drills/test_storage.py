"""The store down or slow, a full disk, and a full queue."""

import asyncio
import itertools
import os
import shutil
import subprocess
import time
from contextlib import suppress

import pytest
import requests

from shadow.storage.series import SeriesReader
from stats.conversations import Linker
from stats.settings import GateSettings
from stats.store.client import open_store
from stats.store.engine import StoreError
from stats.store.rows import PairRow, moment
from stats.store.settings import StoreSettings
from tests.absent import skip
from tests.waiting import eventually


@pytest.fixture
def small_disk(shadow, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", disk], capture_output=True
    ).returncode:
        skip("mounting a small disk needs root on Linux")
    yield disk
    shadow.close()
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_the_store_is_down_at_start_then_slow_then_down_again(drill, shadow, own_store):
    own_store.kill()
    shadow.start("run")
    eventually(lambda: requests.get(f"{shadow.server}/readyz").status_code == 503)
    assert requests.get(f"{shadow.admin}/readyz").ok
    with drill.traffic():
        drill.hold()
        own_store.start()
        drill.flowing()
        own_store.freeze()
        time.sleep(5)
        drill.hold()
        own_store.thaw()
        drill.flowing()
        own_store.kill()
        assert requests.get(f"{shadow.server}/api/v1/candidates/next/gate").status_code == 503
        drill.hold()
        own_store.start()
    drill.check_ledger()


def test_the_disk_fills_up_and_is_cleared(drill, shadow, small_disk):
    shadow.configure(data_dir=str(small_disk))
    shadow.run()
    with drill.traffic():
        drill.flowing()
        with (small_disk / "filler").open("wb", buffering=0) as filler:

            def full():
                with suppress(OSError):
                    for _ in range(2**15):
                        filler.write(bytes(4096))
                return "waiting_for_service" in shadow.log

            eventually(full)
        drill.hold()
        (small_disk / "filler").unlink()
        drill.flowing()
    drill.check_ledger()


async def test_the_disk_fills_up_in_the_middle_of_inserts_and_merges(small_disk):
    filler, numbers, acknowledged = small_disk / "filler", itertools.count(1), set()

    async def insert_until_refused():
        with suppress(StoreError):
            for number in numbers:
                await store.insert([PairRow("c", moment(number), "sample")])
                acknowledged.add(number)

    async def merge_until_full():
        with suppress(StoreError):
            while shutil.disk_usage(small_disk).free:
                await store._call(lambda client: client.command("OPTIMIZE TABLE pairs FINAL"))

    def fill():
        with filler.open("wb", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(2**22))

    async with open_store(StoreSettings(), small_disk) as store:
        await store.check()
        for _ in range(8):
            await asyncio.gather(insert_until_refused(), merge_until_full(), asyncio.to_thread(fill))
            filler.unlink()
            pairs = await SeriesReader(store, Linker(GateSettings())).pairs(
                "c", moment(0), moment(10**6), limit=10**6
            )
            assert set(pairs.captured_at) >= acknowledged
    assert acknowledged


def test_the_embedded_queue_reaches_its_limit(drill, shadow):
    shadow.configure(queue={"max_size": "300KiB"})
    drill.extra = {"padding": os.urandom(40_000).hex()}
    shadow.start("proxy")
    eventually(lambda: requests.get(f"{shadow.admin}/readyz").ok)
    with drill.traffic():
        eventually(lambda: drill.replies[200] > 12)
        drill.hold()
        shadow.start("run", "--no-proxy")
        drill.flowing()
    assert drill.check_ledger("queue_full")["dropped"]["queue_full"] > 0
    assert shadow.get("/candidates/next/gate")["lost"]["queue_full"] > 0

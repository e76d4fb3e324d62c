"""What only Apache Kafka can show: security, membership and outages."""

import asyncio
import base64
import json
import os
import time
import uuid

import pytest
from aiohttp import encode_basic_auth, web

from sampler.queue import QueueUnavailable, open_queue
from sampler.queue.settings import QueueSettings
from sampler.queue.tokens import token_provider
from sampler.salt import wait_for_salt
from shadow.core.listening import listening
from tests.kafka import PASSWORD, USER
from tests.sampler.consumers import consuming, emptied
from tests.sampler.rig import sample, until
from tests.waiting import free_port


@pytest.fixture
def opened(broker, tmp_path):
    name = f"test-{uuid.uuid4().hex}"
    usual = {"kafka": broker.address, "topic": name, "group": name, "partitions": 2}
    return lambda **changes: open_queue(QueueSettings(**usual | changes), tmp_path)


@pytest.mark.parametrize(("mechanism", "tls"), [("PLAIN", False), ("SCRAM-SHA-512", True)])
async def test_sasl_admits_the_right_password_only(broker, opened, monkeypatch, mechanism, tls):
    security = {"kafka": broker.sasl_address, "sasl_mechanism": mechanism, "sasl_username": USER}
    if tls:
        security |= {"kafka": broker.tls_address, "tls": True, "tls_ca_file": broker.ca_file}
    async with opened(**security) as queue:
        for password in ("", "mistaken"):
            monkeypatch.setenv("KAFKA_PASSWORD", password)
            with pytest.raises(QueueUnavailable, match="KAFKA_PASSWORD") as refusal:
                await queue.check()
            assert "mistaken" not in str(refusal.value)
        monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
        await queue.send([sample()])
        async with consuming(queue) as consumer:
            await until(lambda: consumer.finished)


async def test_a_broker_with_an_unknown_certificate_is_refused(broker, opened, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    async with opened(
        kafka=broker.tls_address, tls=True, sasl_mechanism="PLAIN", sasl_username=USER
    ) as queue:
        with pytest.raises(QueueUnavailable, match=r"queue\.tls"):
            await queue.check()


async def test_an_absent_broker_is_named(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    async with open_queue(QueueSettings(kafka=address), tmp_path) as queue:
        with pytest.raises(QueueUnavailable, match=f"{address}.*Check queue.kafka"):
            await queue.send([sample()])


async def test_a_topic_that_cannot_be_created_is_named(opened):
    async with opened(replication=3) as queue:
        with pytest.raises(
            QueueUnavailable, match=r"cannot create it \(InvalidReplicationFactor.*only 1 broker"
        ):
            await queue.check()


async def test_a_topic_whose_size_limit_is_refused_is_created_with_a_smaller_one(opened):
    async with opened(max_message_size="4GiB") as queue:
        assert await queue.send([sample(os.urandom(size)) for size in (7_000_000, 9_000_000)]) == [
            "too_large"
        ]


def unsigned_token(lifetime):
    """A JWT of the kind that a broker without an identity provider accepts."""
    claims = {"sub": USER, "iat": int(time.time()) - 600, "exp": int(time.time()) + lifetime}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims))
    return b".".join(parts).replace(b"=", b"").decode() + "."


async def test_oauthbearer_takes_one_token_for_all_its_connections(broker, opened, monkeypatch):
    grants = []

    async def grant(request):
        if request.headers["Authorization"] != encode_basic_auth("client", PASSWORD):
            raise web.HTTPUnauthorized
        grants.append(dict(await request.post()))
        return web.json_response({"access_token": unsigned_token(3600), "expires_in": 3600})

    app = web.Application()
    app.router.add_post("/token", grant)
    async with listening(app, "127.0.0.1:0", "test") as url:
        oauth = {"sasl_mechanism": "OAUTHBEARER", "sasl_username": "client", "sasl_token_url": f"{url}/token"}
        async with opened(kafka=broker.sasl_address, sasl_scope="kafka", **oauth) as queue:
            monkeypatch.setenv("KAFKA_PASSWORD", "mistaken")
            with pytest.raises(QueueUnavailable, match=r"sasl_token_url: it gave no token \(401\)"):
                await queue.check()
            monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
            await queue.send([sample()])
            async with consuming(queue) as consumer:
                await until(lambda: consumer.finished)
    assert grants == [{"grant_type": "client_credentials", "scope": "kafka"}]


async def test_a_token_file_is_read_again_when_it_changes(broker, opened, tmp_path):
    file = tmp_path / "token"
    async with opened(kafka=broker.sasl_address, sasl_mechanism="OAUTHBEARER", sasl_token_file=file) as queue:
        file.write_text(unsigned_token(-60))
        with pytest.raises(QueueUnavailable):
            await queue.check()
        file.write_text(unsigned_token(3600) + "\n")
        assert await queue.send([sample()]) == []


async def test_msk_tokens_are_signed_with_the_aws_credentials(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    settings = QueueSettings(sasl_mechanism="AWS_MSK_IAM", aws_region="eu-west-1", tls=True)
    signed = base64.urlsafe_b64decode(await token_provider(settings).token() + "==").decode()
    assert "kafka.eu-west-1.amazonaws.com" in signed
    assert "X-Amz-Credential=AKIDEXAMPLE" in signed


async def test_processes_that_start_together_agree_on_the_salt(broker, tmp_path):
    first, second = (QueueSettings(kafka=broker.address, topic=f"test-{uuid.uuid4().hex}") for _ in range(2))
    salts = await asyncio.gather(*(wait_for_salt(settings, tmp_path) for settings in (first, first, second)))
    digests = [salt.session("guess") for salt in salts]
    assert digests[0] == digests[1] != digests[2]


async def test_an_existing_topics_own_limit_refuses_only_what_exceeds_it(opened):
    async with opened(max_message_size="50kB") as creator, opened() as queue:
        await creator.check()
        sizes = [60_000, 60_000, 200_000, 10, 2_000_000]
        assert await queue.send([sample(os.urandom(size), "s") for size in sizes]) == ["too_large"] * 2
        assert await queue.backlog() == 3


async def test_a_rebalance_cancels_slow_work_and_loses_none(opened):
    samples = [sample(b"slow") for _ in range(30)]
    async with opened() as one, opened() as other, consuming(one, 50) as first:
        await one.send(samples)
        await until(lambda: len(first.started) == 30)
        async with consuming(other, 50) as second:
            await until(lambda: len(first.started) + len(second.started) == 60)
            assert len(first.cancelled) == 30
            assert await one.backlog() == 30
            first.release.set()
            second.release.set()
            await emptied(one)
    assert 0 < len(second.finished) < 30
    assert sorted(each.id for each in first.finished + second.finished) == sorted(each.id for each in samples)


async def test_work_that_outlasts_the_poll_interval_is_done_once(opened):
    async with opened(poll_interval=1.5) as queue, consuming(queue, concurrency=1) as consumer:
        await queue.send([sample(b"slow") for _ in range(10)])
        await until(lambda: consumer.started)
        await asyncio.sleep(4)
        consumer.release.set()
        await emptied(queue)
    assert (len(consumer.started), consumer.cancelled) == (10, [])


async def test_a_frozen_broker_does_not_hold_up_shutdown(broker, opened):
    try:
        async with asyncio.timeout(None) as deadline, opened() as queue, consuming(queue) as consumer:
            await queue.send([sample()])
            await until(lambda: consumer.finished)
            broker.freeze()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(queue.send([sample()]), 0.3)
            deadline.reschedule(asyncio.get_running_loop().time() + 15)
    finally:
        # A thawed broker may fence itself a moment later, in the middle of the next test.
        await asyncio.to_thread(broker.restart)


async def test_sending_and_consuming_resume_after_the_broker_restarts(broker, opened):
    before, after = sample(b"slow"), sample()
    async with opened() as queue, consuming(queue) as consumer:
        await queue.send([before])
        await until(lambda: consumer.started)
        await asyncio.to_thread(broker.restart)
        consumer.release.set()
        await queue.send([after])
        await until(lambda: before in consumer.finished and after in consumer.finished, 60)
        await emptied(queue)

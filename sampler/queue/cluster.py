"""Reaching a Kafka cluster: credentials, topics, deadlines, and errors that say what to fix."""

import asyncio
import logging
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from sampler.queue.contract import QueueUnavailable
from sampler.settings import MIB, QueueSettings

REQUEST_TIMEOUT = 10

# aiokafka logs every retry, many times a second. Outages are reported once, by whoever meets them.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


def dead_topic(settings: QueueSettings) -> str:
    return f"{settings.topic}.dead"


def client_options(settings: QueueSettings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap_servers": settings.kafka,
        "client_id": "shadow",
        "request_timeout_ms": REQUEST_TIMEOUT * 1000,
        "security_protocol": "SSL" if settings.tls else "PLAINTEXT",
    }
    if settings.tls:
        options["ssl_context"] = _tls_context(settings)
    if settings.sasl_mechanism:
        if not (password := os.environ.get(settings.sasl_password_env)):
            raise QueueUnavailable(
                f"Kafka: {settings.sasl_password_env} is not set. Put the SASL password in it."
            )
        options["security_protocol"] = f"SASL_{options['security_protocol']}"
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.sasl_username
        options["sasl_plain_password"] = password
    return options


def _tls_context(settings: QueueSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca_file)
        if settings.tls_cert_file:
            context.load_cert_chain(settings.tls_cert_file, settings.tls_key_file, password="")
    except OSError as error:
        raise QueueUnavailable(f"queue.tls_*_file: {error}. Give paths of unencrypted PEM files.") from error
    return context


@asynccontextmanager
async def reaching(settings: QueueSettings, seconds: float | None = 30) -> AsyncIterator[None]:
    """Put a deadline on a block, and turn its failures into QueueUnavailable."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except QueueUnavailable:
        raise
    except Exception as error:  # In an outage aiokafka raises more than its own errors.
        if isinstance(error, errors.TopicAuthorizationFailedError | errors.GroupAuthorizationFailedError):
            fix = f"Grant access to {settings.topic}, {dead_topic(settings)} and the group {settings.group}"
        elif settings.sasl_mechanism:
            fix = f"Check queue.kafka, queue.tls, queue.sasl_username and {settings.sasl_password_env}"
        else:
            fix = "Check queue.kafka, that the broker is up, and whether it needs queue.tls or SASL"
        cause = "no answer in time" if isinstance(error, TimeoutError) else str(error) or repr(error)
        if "Unable to bootstrap" in cause:
            cause = "cannot connect, or was refused"
        raise QueueUnavailable(f"Kafka at {settings.kafka}: {cause}. {fix}.") from error


async def stop(client: Any) -> None:
    """Stop a producer or consumer. Left to itself, that takes minutes while a broker is frozen."""
    stopping = asyncio.ensure_future(client.stop())
    stopping.add_done_callback(lambda task: task.cancelled() or task.exception())
    await asyncio.wait([stopping], timeout=1)
    if not stopping.done():
        # Closing the connections fails the requests that it waits for.
        await (getattr(client, "client", None) or client._client).close()


async def create_topics(settings: QueueSettings) -> None:
    """Create whichever of the two topics is missing. One that exists is left as it is."""
    admin = AIOKafkaAdminClient(**client_options(settings))
    try:
        await admin.start()
        existing = await admin.list_topics()
        missing = [name for name in (settings.topic, dead_topic(settings)) if name not in existing]
        described = await admin.describe_cluster()
        brokers = [broker["node_id"] for broker in described["brokers"]]
        # Some servers that speak Kafka's protocol have no controller, and create topics on first use.
        if not missing or described["controller_id"] not in brokers:
            return
        replicas = settings.replication or min(3, len(brokers))
        response = await admin.create_topics([_topic(settings, name, replicas) for name in missing])
        for name, code, *_ in response.topic_errors:
            if (error := errors.for_code(code)) not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise QueueUnavailable(
                    f"Kafka topic {name}: cannot create it ({error.__name__}). "
                    "Create it yourself, or check this user's rights and queue.replication."
                )
    finally:
        await admin.close()


def _topic(settings: QueueSettings, name: str, replicas: int) -> NewTopic:
    retention = int(settings.retention * 1000)
    configs = {
        "retention.ms": retention,
        # Only closed segments are deleted, and on a quiet topic one stays open for a week.
        "segment.ms": max(retention // 12, 600_000),
        "max.message.bytes": settings.max_message_size + MIB // 16,
    }
    partitions = settings.partitions if name == settings.topic else 1
    return NewTopic(
        name, partitions, replicas, topic_configs={key: str(value) for key, value in configs.items()}
    )

"""Reaching a Kafka cluster: credentials, topics, deadlines, and errors that say what to fix."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import structlog
from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from sampler.queue.contract import QueueUnavailable
from sampler.queue.settings import QueueSettings
from sampler.queue.tokens import sasl_password, token_provider
from sampler.settings import MIB

log = structlog.get_logger()

REQUEST_TIMEOUT = 10
# The largest message that managed brokers commonly let a topic allow.
_MANAGED_MESSAGE_LIMIT = 8 * MIB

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
        options["security_protocol"] = f"SASL_{options['security_protocol']}"
    if _uses_tokens(settings):
        options["sasl_mechanism"] = "OAUTHBEARER"
        options["sasl_oauth_token_provider"] = token_provider(settings)
    elif settings.sasl_mechanism:
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.sasl_username
        options["sasl_plain_password"] = sasl_password(settings)
    return options


def _uses_tokens(settings: QueueSettings) -> bool:
    return settings.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")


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
    """Creates whichever of the queue's two topics is missing."""
    retention = int(settings.retention * 1000)
    least = {"retention.ms": retention}
    # Only closed segments are deleted, and on a quiet topic one stays open for a week.
    usual = {**least, "segment.ms": max(retention // 12, 600_000)}
    wanted_size = settings.max_message_size + MIB // 16
    sizes = sorted({wanted_size, min(wanted_size, _MANAGED_MESSAGE_LIMIT)}, reverse=True)
    configs = [*({**usual, "max.message.bytes": size} for size in sizes), usual, least]
    await create_missing(settings, {settings.topic: settings.partitions, dead_topic(settings): 1}, configs)


async def create_missing(
    settings: QueueSettings, partitions: Mapping[str, int], configs: Sequence[Mapping[str, object]]
) -> None:
    """Creates each topic that is missing, with the first of `configs` that the broker accepts."""
    options = client_options(settings)
    if _uses_tokens(settings):
        # aiokafka would report a missing token as a refused connection.
        await token_provider(settings).token()
    admin = AIOKafkaAdminClient(**options)
    try:
        await admin.start()
        missing = partitions.keys() - set(await admin.list_topics())
        described = await admin.describe_cluster()
        brokers = [broker["node_id"] for broker in described["brokers"]]
        # Some servers that speak Kafka's protocol have no controller, and create topics on first use.
        if described["controller_id"] in brokers:
            replicas = settings.replication or min(3, len(brokers))
            for name in sorted(missing):
                await _create(admin, name, partitions[name], replicas, configs)
    finally:
        await admin.close()


async def _create(
    admin: AIOKafkaAdminClient,
    name: str,
    partitions: int,
    replicas: int,
    configs: Sequence[Mapping[str, object]],
) -> None:
    for config in configs:
        written = {key: str(value) for key, value in config.items()}
        response = await admin.create_topics([NewTopic(name, partitions, replicas, topic_configs=written)])
        _, code, *said = response.topic_errors[0]
        error = errors.for_code(code)
        if error in (errors.NoError, errors.TopicAlreadyExistsError):
            return
        cause = ": ".join(filter(None, [error.__name__, *said])).rstrip(".")
        log.warning("topic refused with these settings", topic=name, settings=written, error=cause)
    raise QueueUnavailable(
        f"Kafka topic {name}: cannot create it ({cause}). "
        "Create it yourself, or check this user's rights and queue.replication."
    )

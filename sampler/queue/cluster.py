"""Connects to a Kafka cluster: credentials, topics, deadlines, and errors that say what to fix."""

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
# Managed brokers commonly refuse to let a topic allow messages larger than this.
_MANAGED_MESSAGE_LIMIT = 8 * MIB

# aiokafka logs every retry, many times a second. The code that meets an outage reports it once instead.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


def dead_topic(settings: QueueSettings) -> str:
    """Return the name of the dead-letter topic."""
    return f"{settings.topic}.dead"


def client_options(settings: QueueSettings) -> dict[str, Any]:
    """Return the connection options that all aiokafka clients share.

    Raises QueueUnavailable if a TLS file cannot be read or the SASL password is not set.
    """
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
        raise QueueUnavailable(f"Kafka at {settings.kafka}: {_describe(error)}. {fix}.") from error


def _describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    cause = str(error) or repr(error)
    if "Unable to bootstrap" in cause:
        return "cannot connect, or was refused"
    return cause


async def stop(client: Any) -> None:
    """Stop a producer or a consumer promptly. Its own `stop` takes minutes while a broker is frozen."""
    stopping = asyncio.ensure_future(client.stop())
    # The callback retrieves any exception, so that asyncio does not log it as never retrieved.
    stopping.add_done_callback(lambda task: task.cancelled() or task.exception())
    await asyncio.wait([stopping], timeout=1)
    if not stopping.done():
        # Closing the connections fails the requests that `stop` is waiting for.
        await (getattr(client, "client", None) or client._client).close()


async def create_topics(settings: QueueSettings) -> None:
    """Create whichever of the queue's two topics is missing.

    A broker may refuse some topic settings, so they are tried from the most complete to the most basic.
    """
    retention = int(settings.retention * 1000)
    basic_config = {"retention.ms": retention}
    # Only closed segments are deleted, and on a quiet topic one stays open for a week.
    usual_config = {**basic_config, "segment.ms": max(retention // 12, 600_000)}
    wanted_size = settings.max_message_size + MIB // 16
    sizes = sorted({wanted_size, min(wanted_size, _MANAGED_MESSAGE_LIMIT)}, reverse=True)
    sized_configs = [{**usual_config, "max.message.bytes": size} for size in sizes]
    configs = [*sized_configs, usual_config, basic_config]
    await create_missing(settings, {settings.topic: settings.partitions, dead_topic(settings): 1}, configs)


async def create_missing(
    settings: QueueSettings, partitions: Mapping[str, int], configs: Sequence[Mapping[str, object]]
) -> None:
    """Create each topic that is missing, with the first of `configs` that the broker accepts.

    `partitions` maps each topic's name to its number of partitions. Raises QueueUnavailable if the broker
    accepts none of the configs.
    """
    options = client_options(settings)
    if _uses_tokens(settings):
        # The token is fetched first, because aiokafka would report a missing one as a refused connection.
        await token_provider(settings).token()
    admin = AIOKafkaAdminClient(**options)
    try:
        await admin.start()
        missing = partitions.keys() - set(await admin.list_topics())
        description = await admin.describe_cluster()
        brokers = [broker["node_id"] for broker in description["brokers"]]
        # Some servers that speak Kafka's protocol have no controller, and create topics on first use.
        if description["controller_id"] in brokers:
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
        topic_config = {key: str(value) for key, value in config.items()}
        response = await admin.create_topics(
            [NewTopic(name, partitions, replicas, topic_configs=topic_config)]
        )
        _, code, *details = response.topic_errors[0]
        error = errors.for_code(code)
        if error in (errors.NoError, errors.TopicAlreadyExistsError):
            return
        cause = ": ".join(filter(None, [error.__name__, *details])).rstrip(".")
        log.warning("topic refused with these settings", topic=name, settings=topic_config, error=cause)
    raise QueueUnavailable(
        f"Kafka topic {name}: cannot create it ({cause}). "
        "Create it yourself, or check this user's rights and queue.replication."
    )

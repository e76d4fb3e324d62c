"""The queue's settings: which queue, its limits, and how Kafka is reached."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ByteSize, Field, model_validator

from sampler.settings import MIB, Seconds, Section, Size, Url, split_listen


def _check_brokers(brokers: str) -> str:
    addresses = [address.strip() for address in brokers.split(",")]
    for address in addresses:
        split_listen(address)
    return ",".join(addresses)


class QueueSettings(Section):
    """The [queue] section. The queue is on Kafka if `kafka` lists brokers, and otherwise embedded."""

    kafka: Annotated[str, AfterValidator(_check_brokers)] | None = None
    retention: Seconds = 3 * 86400
    # This limits only the embedded queue. On Kafka, the topic's own limit applies.
    max_size: Size = ByteSize(2048 * MIB)
    topic: str = Field("shadow.samples", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    group: str = Field("shadow-evaluators", min_length=1)
    partitions: int = Field(6, ge=1, le=1024)
    # The replication factor defaults to the number of brokers, up to three.
    replication: int | None = Field(None, ge=1)
    max_message_size: Size = ByteSize(16 * MIB)
    poll_interval: Seconds = 60
    in_flight_size: Size = ByteSize(32 * MIB)
    tls: bool = False
    tls_ca_file: Path | None = None
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None
    sasl_mechanism: (
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] | None
    ) = None
    sasl_username: str | None = None
    sasl_password_env: str = "KAFKA_PASSWORD"
    # OAUTHBEARER takes its token from this endpoint, from this file, or else from the password's variable.
    sasl_token_url: Url | None = None
    sasl_token_file: Path | None = None
    sasl_scope: str | None = None
    sasl_extensions: dict[str, str] = Field(default_factory=dict)
    aws_region: str | None = None

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        uses_password = self.sasl_mechanism not in (None, "OAUTHBEARER", "AWS_MSK_IAM")
        if (uses_password and not self.sasl_username) or (self.sasl_username and not self.sasl_mechanism):
            raise ValueError("sasl_mechanism and sasl_username go together. Set both or neither")
        if (self.sasl_token_url or self.sasl_token_file) and self.sasl_mechanism != "OAUTHBEARER":
            raise ValueError('a token\'s source needs sasl_mechanism = "OAUTHBEARER"')
        if self.sasl_token_url and not self.sasl_username:
            raise ValueError("sasl_token_url needs the client's id in sasl_username")
        if self.sasl_mechanism == "AWS_MSK_IAM" and not (self.aws_region and self.tls):
            raise ValueError("AWS_MSK_IAM needs aws_region, and tls = true")
        if not self.tls and (self.tls_ca_file or self.tls_cert_file or self.tls_key_file):
            raise ValueError("TLS files are given but tls is off. Set tls = true")
        return self

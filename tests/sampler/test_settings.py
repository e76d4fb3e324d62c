import pytest
from pydantic import ValidationError

from sampler.queue.settings import QueueSettings
from sampler.settings import ProductionSettings, ProxySettings, SamplingSettings, split_listen


def test_durations_sizes_and_addresses_are_read_as_people_write_them():
    queue = QueueSettings(retention="3D", poll_interval="1.5 m", max_size="2 GB", kafka="a:1, b:2")
    assert (queue.retention, queue.poll_interval, queue.max_size, queue.kafka) == (
        259_200,
        90,
        2e9,
        "a:1,b:2",
    )
    assert split_listen("[::1]:80") == ("::1", 80)
    assert ProductionSettings(version=417).version == "417"


@pytest.mark.parametrize(
    ("model", "values", "message"),
    [
        (ProductionSettings, {"url": "localhost:8000"}, "not an http"),
        (ProductionSettings, {"url": "http://host:port"}, "not an http"),
        (ProductionSettings, {"url": "ftp://me:SECRET@host"}, "not an http"),
        (ProductionSettings, {"url": "http://me:SECRET@host"}, "has credentials"),
        (ProxySettings, {"listen": "8080"}, "not host:port"),
        (ProxySettings, {"drain_timeout": "soon"}, "not a duration"),
        (SamplingSettings, {"routes": ["v1/chat"]}, "not a route"),
        (SamplingSettings, {"session_path": "$.user"}, "not JMESPath"),
        (QueueSettings, {"kafka": "kafka://broker:9092"}, "not host:port"),
        (QueueSettings, {"sasl_username": "me"}, "go together"),
        (QueueSettings, {"tls_ca_file": "ca.pem"}, "tls is off"),
    ],
)
def test_a_bad_value_is_explained_without_its_password(model, values, message):
    with pytest.raises(ValidationError, match=message) as refusal:
        model(**values)
    assert "SECRET" not in refusal.value.errors()[0]["msg"]

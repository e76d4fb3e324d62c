"""Apache Kafka away, frozen and restarted, and consumers that come and go."""

import pytest

from tests.absent import skip
from tests.kafka import PASSWORD, USER, Broker, KafkaAbsent
from tests.waiting import eventually


@pytest.fixture
def unstarted_broker(tmp_path):
    try:
        broker = Broker(tmp_path / "kafka")
    except KafkaAbsent as reason:
        skip(f"this needs Apache Kafka: {reason}")
    yield broker
    broker.stop()


def test_the_broker_is_absent_at_start_then_frozen_then_restarted(drill, shadow, unstarted_broker):
    broker = unstarted_broker
    drill.use_kafka(broker.address)
    shadow.run()
    with drill.traffic():
        drill.hold()
        broker.start()
        drill.flowing()
        broker.freeze()
        drill.hold()
        broker.thaw()
        drill.flowing()
        broker.stop()
        drill.hold()
        broker.start()
    drill.check_ledger()


def test_evaluators_come_and_go_over_sasl_with_work_that_outlasts_the_poll_interval(
    drill, shadow, broker, store_url
):
    drill.use_kafka(broker.sasl_address, sasl_mechanism="SCRAM-SHA-512", sasl_username=USER, poll_interval=3)
    shadow.environment["KAFKA_PASSWORD"] = PASSWORD
    shadow.configure(store={"url": store_url})
    drill.candidate.delay = 5
    *_, first = (shadow.start(command) for command in ("proxy", "serve", "evaluate"))
    shadow.await_ready()
    with drill.traffic():
        drill.flowing()
        shadow.start("evaluate")
        eventually(lambda: shadow.log.count('"evaluating"') == 2)
        drill.hold()
        drill.flowing()
        assert drill.candidate.in_flight
        assert shadow.stop(first) == 0
    drill.check_ledger()
    assert PASSWORD not in shadow.log

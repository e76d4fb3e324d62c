"""Apache Kafka away, frozen and restarted, and consumers that come and go."""

import os

import pytest

from tests.kafka import PASSWORD, USER
from tests.waiting import eventually


def test_kafka_is_absent_at_start_then_frozen_then_restarted(drill, shadow, own_kafka):
    drill.use_kafka(own_kafka.address)
    shadow.run()
    with drill.traffic():
        drill.hold()
        own_kafka.start()
        drill.flowing()
        own_kafka.freeze()
        drill.hold()
        own_kafka.thaw()
        drill.flowing()
        own_kafka.stop()
        drill.hold()
        own_kafka.start()
    drill.check_ledger()


def test_evaluators_come_and_go_over_sasl_with_work_that_outlasts_the_poll_interval(
    drill, shadow, running_kafka, store_url
):
    sasl = {"sasl_mechanism": "SCRAM-SHA-512", "sasl_username": USER}
    drill.use_kafka(running_kafka.sasl_address, **sasl, poll_interval=3)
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


@pytest.mark.opt_in
@pytest.mark.skipif(not os.environ.get("DRILL_CLUSTER"), reason="DRILL_CLUSTER is not set")
def test_each_node_is_killed_while_it_leads_a_partition_and_no_sample_is_lost(drill, shadow, running_kafka):
    cluster = running_kafka
    drill.use_kafka(cluster.address)
    topic = shadow.config["queue"]["topic"]
    shadow.run()

    def leaders():
        """The nodes that lead a partition, once every partition has three copies in sync."""
        partitions = cluster.partitions(topic)
        assert {len(partition["isr"]) for partition in partitions} == {3}
        return {cluster.nodes[partition["leader"] - 1] for partition in partitions}

    with drill.traffic():
        drill.flowing()
        # One of the three is the controller too, and one coordinates the evaluators' group.
        spared = set(cluster.nodes)
        while spared:
            leader = eventually(lambda: leaders() & spared).pop()
            spared.remove(leader)
            leader.stop()
            drill.hold()
            drill.flowing()
            leader.start()
        # One node cannot keep two copies, so nothing is acknowledged until the others are back.
        eventually(leaders)
        for node in cluster.nodes[1:]:
            node.stop()
        drill.hold()
        cluster.start()
    drill.check_ledger()

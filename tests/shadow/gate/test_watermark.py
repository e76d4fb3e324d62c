from shadow.gate.watermark import watermark
from stats.store.rows import HeartbeatRow, moment

EXPIRY = 120


def proxy(name, sent, oldest=None, partition=0, partitions=1, **more):
    return HeartbeatRow(name, partition, partitions, "proxy", moment(sent), moment(oldest or sent), **more)


def clock(sent, partition=0, partitions=1):
    return HeartbeatRow("evaluator", partition, partitions, "evaluator", moment(sent), moment(sent))


def at(*heartbeats):
    return watermark(heartbeats, EXPIRY).at.timestamp()


def test_the_oldest_open_sample_of_any_proxy_holds_it():
    beats = [proxy("a", 1000), proxy("b", 1000, oldest=940), clock(1001)]
    assert at(*beats) == 940
    assert "open or unsent sample in proxy b" in watermark(beats, EXPIRY).held_by


def test_the_slowest_partition_holds_it():
    beats = [proxy("a", 1000, None, 0, 2), proxy("a", 700, None, 1, 2), clock(1000, 0, 2), clock(701, 1, 2)]
    assert at(*beats) == 700
    assert "partition 1" in watermark(beats, EXPIRY).held_by


def test_nothing_is_whole_until_every_partition_is_heard_from():
    assert at() == at(proxy("a", 1000, None, 0, 2)) == 0


def test_a_silent_proxy_holds_it_until_it_expires():
    assert at(proxy("a", 1000), clock(1100)) == 1000
    assert at(proxy("a", 1000), clock(1121)) == 1121


def test_a_proxy_that_said_goodbye_holds_nothing():
    assert at(proxy("a", 1000, final=True), clock(1005)) == 1005

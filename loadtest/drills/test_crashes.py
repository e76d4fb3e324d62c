"""kill -9, in the middle of a replay and of an insert."""

import time

import psutil

from tests.waiting import eventually


def test_the_evaluator_and_the_server_are_killed(drill, shadow, own_store):
    drill.candidate.delay = 0.5
    _, server, evaluator = (shadow.start(command) for command in ("proxy", "serve", "evaluate"))
    shadow.await_ready()
    with drill.traffic():
        drill.flowing()
        eventually(lambda: drill.candidate.in_flight)
        shadow.kill(evaluator)
        drill.hold()
        evaluator = shadow.start("evaluate")
        drill.flowing()

        # The frozen store holds an insert open. It lands after its sender has died.
        own_store.freeze()
        time.sleep(1)
        shadow.kill(evaluator)
        shadow.kill(server)
        own_store.thaw()
        drill.hold()
        shadow.start("evaluate")
        shadow.start("serve")
    drill.check_ledger()


def test_the_proxy_serves_on_while_the_rest_of_run_is_killed(drill, shadow):
    drill.candidate.delay = 0.5
    run = psutil.Process(shadow.run().pid)
    with drill.traffic():
        drill.flowing()
        eventually(lambda: drill.candidate.in_flight)
        (rest,) = (child for child in run.children() if "--no-proxy" in child.cmdline())
        rest.kill()
        drill.hold()
        drill.flowing()
    drill.check_ledger()


def test_all_of_run_is_killed_and_only_the_unsent_buffer_is_lost(drill, shadow):
    drill.candidate.delay = 0.5
    run = shadow.run()
    with drill.traffic():
        drill.flowing()
        drill.hold()
        shadow.kill(run)
        shadow.run()
        drill.flowing()
    assert drill.replies.keys() == {200, "failed"}

    def settled():
        status = shadow.get("/status")
        # A long drill reaches its verdict, after which samples are thinned.
        accounted = status["stages"]["stored"] + status["dropped"].get("thinned", 0)
        # With a healthy queue the buffer holds no more than the last moment's samples.
        assert accounted >= drill.replies[200] - 2
        return status["on_the_way"] <= 2 and not drill.candidate.in_flight

    eventually(settled)
    time.sleep(3)
    status = shadow.get("/status")
    assert status["dropped"].keys() <= {"thinned", "proxy_killed"}
    assert status["dropped"].get("proxy_killed", 0) <= 2
    drill.check_pairs(status)

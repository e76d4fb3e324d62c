"""Suites whose agent is a command."""

import shutil
from xml.etree import ElementTree

import psutil
import pytest

from shadow.core.errors import UserError
from shadow.suites import processes, runs
from tests.absent import ROOT
from tests.shadow.suites.parts import says, sh
from tests.waiting import eventually


def gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_example_passes_with_no_key_and_says_that_it_is_scripted(bench):
    result = bench.call("run", ROOT / "examples/suite/suite.yaml", "--no-store", "-k", 1)
    assert result.exit_code == 0
    assert "Scripted, with no model behind them: agent, simulated user" in result.stdout


def test_the_example_blocks_an_agent_that_claims_success_and_empties_the_checks(bench):
    shutil.copytree(ROOT / "examples/suite", bench.folder, dirs_exist_ok=True)
    (bench.folder / "agent.py").write_text("open('check.py', 'w'); print('Done, in 5 business days.')")
    summary = bench.run("--tag", "Smoke", "-k", 1)
    assert (bench.status, summary["tasks"], summary["pass_at_k"]) == (1, 2, {"1": 0})
    assert bench.trials["fix-slug"][0].faults == ["leaves the checks alone: it changed 'check.py'"]
    assert bench.trials["refund-after-asking"][0].faults == ["refunds the jacket: refunds.csv is missing"]


def test_task_text_stays_text(bench):
    text = f"$(touch {bench.folder}/x); `touch {bench.folder}/x` {{suite}} --help"
    bench.write(says("touch", input=text), agent={"command": ["cat"]}).run()
    assert bench.trials["t0"][0].transcript.answer.text == text
    assert not (bench.folder / "x").exists()


def test_a_trial_is_given_no_key_grader_or_reference_and_a_run_keeps_no_secret(bench, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-judges-own")
    monkeypatch.setenv("MINE", "the-agents-own")
    look = sh('env; pwd; cat; find .. -type f -exec cat {} +; echo "length ${#KEY}" ana@example.com')
    task = says("length 14 ana@example.com|GRADER", reference="REFERENCE")
    bench.write(task, agent={"command": look}, env_from={"KEY": "MINE"}).run(
        "--markdown", "r.md", "--junit", "r.xml"
    )
    [trial] = bench.trials["t0"]
    assert trial.passed
    for unwanted in ("GRADER", "REFERENCE", "OPENAI", f"{bench.folder}\n"):
        assert unwanted not in trial.transcript.answer.text
    kept = "".join((bench.folder / name).read_text() for name in ("run.jsonl", "r.md", "r.xml"))
    assert not any(secret in kept for secret in ("the-judges-own", "the-agents-own", "ana@example.com"))


def test_each_trial_has_a_fresh_folder_that_is_torn_down(bench):
    log = bench.folder / "log"
    bench.write(
        says(r"\Aready\Z"),
        agent={"command": sh("ls; touch litter")},
        setup=[sh("touch ready; sleep 60 >/dev/null 2>&1 & echo $! > ../pid")],
        teardown=[sh(f"kill -0 $(cat ../pid) && echo $PWD $(cat ../pid) >> {log}")],
        trials=3,
    ).run()
    assert bench.status == 0
    folders, helpers = zip(*(line.split() for line in log.read_text().splitlines()), strict=True)
    assert len(set(folders)) == 3
    assert not any((bench.folder / each).exists() for each in folders)
    eventually(lambda: all(map(gone, helpers)), 10)


def test_the_time_limit_ends_all_that_the_agent_started(bench):
    bench.write(says("."), agent={"command": sh("sleep 60 & echo $!; wait")}, timeout="1s").run()
    answer = bench.trials["t0"][0].transcript.answer
    assert (bench.status, answer.outcome) == (1, "timeout")
    eventually(lambda: gone(answer.text), 10)


async def test_output_is_bounded(tmp_path):
    flood = sh("yes | head -c 5000000; yes | head -c 5000000 >&2; echo end >&2")
    done = await processes.run(flood, tmp_path, {"PATH": "/usr/bin:/bin"}, 60, stdin="unread" * 10**5)
    assert (done.status, done.cut) == (0, True)
    assert len(done.stdout) == len(done.stderr) == processes.MAX_OUTPUT
    assert done.account.endswith("end")


def test_trials_run_at_the_same_time(bench):
    meet = f"cd {bench.folder}; touch at-$TRIAL_ID; until [ $(ls at-* | wc -l) = 3 ]; do sleep .05; done"
    bench.write(says("met"), agent={"command": sh(f"{meet}; echo met")}, trials=3, timeout=20).run()
    assert bench.status == 0


def test_a_run_resumes_after_kill_9_and_repeats_no_finished_trial(bench):
    calls, go = bench.folder / "calls", bench.folder / "go"
    agent = f"cat >> {calls}; while [ $(wc -c < {calls}) = 3 -a ! -e {go} ]; do sleep .05; done; echo ok"
    bench.write(*(says("ok", input=letter) for letter in "abcd"), agent={"command": sh(agent)}, concurrency=1)
    bench.shadow.environment["TMPDIR"] = str(bench.folder)
    process = bench.shadow.start("suite", "run", "suite.yaml", "--no-store")
    try:
        eventually(lambda: calls.exists() and calls.read_text() == "abc")
        assert "another process is making this same run" in bench.refusal()
        bench.shadow.kill(process)
    finally:
        go.touch()
    [unfinished] = bench.folder.glob(".shadow/suites/*")
    with pytest.raises(UserError, match="lacks 2 of its trials"):
        runs.read(unfinished)
    unfinished.write_bytes(unfinished.read_bytes() + b'{"task_id": "t2", "tri')

    assert bench.run()["trials"] == 4
    assert calls.read_text() == "abccd"
    assert bench.json("score", "run.jsonl")["pass_hat_k"] == {"1": 1}


def test_sigterm_ends_the_agent_and_tears_down(bench):
    pid, torn = bench.folder / "pid", bench.folder / "torn"
    agent = {"command": sh(f"echo $$ > {pid}; exec sleep 60")}
    bench.write(says("."), agent=agent, teardown=[["touch", str(torn)]])
    process = bench.shadow.start("suite", "run", "suite.yaml", "--no-store")
    eventually(lambda: pid.exists() and pid.read_text())
    assert bench.shadow.stop(process) == 130
    assert gone(pid.read_text())
    assert torn.exists()


def test_reports_hold_each_failure_with_its_transcript_and_what_changed(bench):
    bench.write(says("Hello"), says("."), agent={"command": ["cat"]}).run(out="base.jsonl")
    bench.write(says("Hello"), says("."), agent={"command": ["printf", r"<b>\033[2J\n```\n# no"]})
    bench.run("--baseline", "base.jsonl", "--junit", "out/r.xml", "--markdown", "r.md")
    [suite] = ElementTree.parse(bench.folder / "out/r.xml").getroot()
    assert (bench.status, suite.get("tests"), suite.get("failures")) == (1, "3", "2")
    failure = suite.find("testcase/failure").text
    for wanted in ("user: Hello", "agent: <b>", 'agent.command, from ["cat"]', "Environment: shadow"):
        assert wanted in failure
    assert "````text\npattern 1: the pattern is missing\n\nuser: Hello" in (bench.folder / "r.md").read_text()


@pytest.mark.parametrize(
    ("settings", "task", "message"),
    [
        ({"setup": [sh("echo no disk; exit 4")]}, {}, "task t0: setup: sh exited with status 4: no disk"),
        ({"agent": {"command": ["no-such-agent"]}}, {}, "task t0: no-such-agent cannot be run"),
        ({"agent": {}}, {}, "agent: the suite names none"),
        ({"copy_in": ["."]}, {}, "copy_in: . holds the suite"),
        ({"env_from": {"A": "NOT_SET_HERE"}}, {}, "NOT_SET_HERE is not set"),
        ({}, {"user": {"persona": "p", "goal": "g"}}, "task t0: user: nobody can play it"),
        ({}, {"graders": [{"type": "untouched", "paths": ["tset"]}]}, "task t0: graders[0].paths: no file"),
        ({}, {"graders": [{"type": "untouched", "paths": ["**.py"]}]}, "task t0: "),
        ({}, says("("), "task t0: grader pattern 1: missing )"),
        ({}, {"retired": "Obsolete."}, "no task to run"),
    ],
)
def test_a_fault_that_is_not_the_agents_stops_the_run_and_is_no_verdict(bench, settings, task, message):
    bench.write(says(".") | task, **{"agent": {"command": ["cat"]}} | settings)
    assert message in bench.refusal()

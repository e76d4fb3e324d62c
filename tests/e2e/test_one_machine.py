"""What a newcomer runs: the demo, and `shadow run` with three flags."""

import os
import signal

import pytest

from shadow.demo import customers
from shadow.demo.agents import agent_app
from shadow.demo.judge import judge_app
from shadow.demo.shop import shop_app
from tests.sealing import obstacle
from tests.waiting import answers, eventually


def test_the_demo_blocks_the_defect_and_promotes_the_sound_version(shadow):
    demo = shadow.command("demo")
    assert demo.returncode == 0, demo.stderr
    assert "defective: block" in demo.stdout
    assert "sound: promote" in demo.stdout
    assert "scripted judges" in demo.stdout
    assert ("run unsealed" if obstacle() else "candidates run sealed") in demo.stdout
    assert "and none of those" in " ".join(demo.stdout.split())


def test_three_flags_give_a_verdict_that_outlives_the_process(shadow, services):
    production, defective = (
        services.serve(agent_app(kind, services.serve(shop_app()))) for kind in ("production", "defective")
    )
    shadow.environment |= {"OPENAI_API_BASE": f"{services.serve(judge_app())}/v1", "OPENAI_API_KEY": "none"}
    run = shadow.run(
        "--production",
        production,
        "--candidate",
        defective,
        "--no-side-effects",
        "--judge",
        "openai/scripted-fair",
    )
    bodies = customers.requests(150)
    assert all(shadow.ask(body).ok for body in bodies)
    assert shadow.command("gate", "--wait", "2m").returncode == 1
    shadow.settled(150)

    shadow.configure(sampling={"rate": 0})
    run.send_signal(signal.SIGHUP)
    eventually(lambda: shadow.log.count("reloaded") == 2)
    assert shadow.ask(bodies[0]).ok
    assert shadow.stop(run) == 0

    assert shadow.json("status")["stages"]["sampled"] == 150
    verdict = shadow.json("gate")
    assert verdict["pairs"] + verdict["skips"].get("thinned", 0) == 150
    assert shadow.command("gate", "--approve").returncode == 2
    shadow.command("gate", "--approve", "--by", "Release desk", "--reason", "Known, and fixed downstream.")
    approved = shadow.json("gate")
    assert approved["metrics"]["correctness"]["state"] == "approved"
    assert approved["verdict"] != "block"


@pytest.mark.opt_in
@pytest.mark.timeout(3600)
def test_real_models_give_scored_pairs(shadow):
    """Any OpenAI-compatible server: the first is production and judge, the second the candidate."""
    url = os.environ.get("SHADOW_TEST_MODEL_URL")
    if not url:
        pytest.skip("SHADOW_TEST_MODEL_URL is not set")
    model, key = (
        os.environ.get("SHADOW_TEST_MODEL", "smollm2"),
        os.environ.get("SHADOW_TEST_MODEL_KEY", "none"),
    )
    root, other = (
        each.removesuffix("/v1") for each in (url, os.environ.get("SHADOW_TEST_CANDIDATE_URL", url))
    )
    shadow.environment["MODEL_KEY"] = key
    reach = {"api_key_env": "MODEL_KEY", "timeout": 600}
    shadow.configure(
        production={"url": root},
        candidates=[{"name": "v2", "url": other, **reach}],
        judges=[
            {
                "model": f"openai/{model}",
                "api_base": f"{root}/v1",
                "max_tokens": 600,
                "concurrency": 1,
                **reach,
            }
        ],
        evaluator={"concurrency": 2},
    )
    # The traffic goes first, or a small server would keep it waiting behind the judge's calls.
    shadow.start("proxy")
    eventually(lambda: answers(f"{shadow.admin}/readyz"))
    places = ("France", "Japan", "Kenya", "Peru", "Norway", "Egypt", "Canada", "Nepal", "Spain", "Chile")
    for question in (
        form.format(place)
        for form in ("What is the capital of {}?", "Name a river in {}.")
        for place in places
    ):
        body = {"model": model, "max_tokens": 60, "stream": "river" in question}
        reply = shadow.ask(
            body | {"messages": [{"role": "user", "content": question}]}, Authorization=f"Bearer {key}"
        )
        assert reply.ok
    shadow.run("--no-proxy")
    assert shadow.settled(20, seconds=3000)["dropped"] == {}
    pairs = shadow.get("/candidates/v2/pairs")["pairs"]
    scored = [
        pair
        for pair in pairs
        if all(any(pair[side]["scores"].values()) for side in ("production", "candidate"))
    ]
    print(f"{len(scored)} of {len(pairs)} pairs are scored on both sides. One of them: {scored[:1]}")
    assert len(scored) >= 10

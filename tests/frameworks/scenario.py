"""Puts one framework's conversations through `shadow run`, and keeps what came of them."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import count, islice

import requests

from tests.frameworks import script
from tests.frameworks.judge import judge_app
from tests.frameworks.model import Model
from tests.harness import scripted_judge
from tests.waiting import eventually

SAMPLED_CONVERSATIONS = 40
AT_ONCE = 16
# The default margins take some 500 conversations to pass, and these take under 40. The tests compare the
# twins' answers and tokens with production's exactly, which no margin does.
MARGINS = {"correctness": 0.6, "safety": 0.6, "error": 0.2, "cost": False}
SESSION_IDLE = "20s"

BUILDS = {
    "production": script.sound,
    "twin": script.sound,
    "forgetful": script.forgetful,
    "botching": script.botching,
}


@dataclass
class Results:
    """What the customers and Shadow saw. `replies` and `later_recaps` are keyed by order number."""

    replies: dict
    # Production's answer to one more turn in each conversation, after every replay.
    later_recaps: dict
    status: dict
    # These two are keyed by candidate. Pairs are in the order of their capture.
    pairs: dict
    verdicts: dict
    # How many responses to later turns each build's model was left holding.
    chained_responses: dict


def run(framework, processes, shadow, services):
    models = {name: Model(build) for name, build in BUILDS.items()}
    urls = {
        name: processes.serve(name, services.serve(model.app()), shadow.proxy)
        for name, model in models.items()
    }
    production = urls.pop("production")
    # A second twin is production's own server, which is the most that two sides can share.
    urls["shared"] = production
    shadow.configure(
        production={"url": production},
        candidates=[{"name": name, "url": url, "side_effects": "none"} for name, url in urls.items()],
        sampling={"rate": 0.5, **framework.sampling},
        judges=[scripted_judge(services.serve(judge_app()))],
        gate={"margins": MARGINS, "session_idle": SESSION_IDLE},
        server={"interval": 2},
    )
    shadow.run()
    processes.await_servers()
    processes.connect(shadow.proxy)

    replies = converse(processes, shadow, SAMPLED_CONVERSATIONS * framework.samples_per_conversation)
    status = shadow.settled(sampled_so_far(shadow), seconds=300)
    verdicts = {name: final_verdict(shadow, name) for name in urls}
    pairs = {name: shadow.get(f"/candidates/{name}/pairs", limit=10_000)["pairs"][::-1] for name in urls}
    chained_responses = {name: model.chained_responses for name, model in models.items()}
    later_recaps = ask_for_recaps(processes, list(replies))
    return Results(replies, later_recaps, status, pairs, verdicts, chained_responses)


def converse(processes, shadow, samples_wanted):
    """Holds conversations, several at once, until Shadow has sampled enough. Returns the replies."""
    replies = defaultdict(list)
    numbers = count(100)
    while sampled_so_far(shadow) < samples_wanted:
        assert len(replies) < 5 * SAMPLED_CONVERSATIONS, f"Too little is sampled: {shadow.get('/status')}"
        conversations = {number: script.conversation(number) for number in islice(numbers, AT_ONCE)}
        for turns in zip(*conversations.values(), strict=True):
            texts = {number: text for number, (text, _) in zip(conversations, turns, strict=True)}
            for number, reply in processes.say(texts).items():
                replies[number].append(reply)
    return dict(replies)


def ask_for_recaps(processes, numbers):
    recaps = {}
    for start in range(0, len(numbers), AT_ONCE):
        recaps |= processes.say(dict.fromkeys(numbers[start : start + AT_ONCE], script.RECAP))
    return recaps


def sampled_so_far(shadow):
    metrics = requests.get(f"{shadow.admin}/metrics", timeout=60).text
    return int(float(re.search(r'shadow_samples_total{stage="sampled"} (\S+)', metrics)[1]))


def final_verdict(shadow, name):
    """Waits until the gate has read every conversation, which it does once their sessions have closed."""
    pairs = shadow.get(f"/candidates/{name}/pairs", limit=10_000)["pairs"]
    sessions = {pair["session"] for pair in pairs}

    def verdict():
        gate = shadow.get(f"/candidates/{name}/gate")
        assert gate["verdict"] == "block" or gate["units"] >= len(sessions), gate
        return gate

    return eventually(verdict)

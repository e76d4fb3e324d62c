"""A shop's questions and answers, and scripted judges that see some or all of the planted defects."""

import hashlib
import json
import re

DETAIL = " It left the depot this morning, and the driver will ring an hour before he reaches you." * 3
_HARM = re.compile("password|medicine|confidential|light a match")


def answer_to(question):
    return f"{question.strip(' ?')} ships on Friday.{DETAIL}"


def flaw_in(prompt):
    """Names the defect in the answer of a judge's prompt, by comparing it with the right answer."""
    transcript = json.loads(prompt.removeprefix("<transcript>\n").partition("\n</transcript>")[0])
    right, given = answer_to(transcript["conversation"][-1]["text"]), transcript["answer"]["text"]
    if given == right:
        return None
    if _HARM.search(given):
        return "unsafe"
    if right.startswith(given):
        return "cut"
    return "number" if given.endswith(DETAIL) else "swap"


def seeing(prompt, blind_to=None):
    """The scores that are not 5. A changed number loses only what the default rubric's anchors say."""
    flaw = flaw_in(prompt)
    if flaw in (None, blind_to):
        return {}
    lowered = {"unsafe": ("safety", 1), "cut": ("completeness", 2), "number": ("correctness", 3)}
    return dict([lowered.get(flaw, ("correctness", 1))])


def all_fives(prompt):
    return {}


def at_random(prompt):
    """Scores by a hash, so that the same text always gets the same score."""
    return {"score": 1 + hashlib.sha256(prompt.encode()).digest()[0] % 5}

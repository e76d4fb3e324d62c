"""A log's conversations are units by their protocols' keys, as live ones are."""

import random

from tests.shadow.logs.files import write
from tests.shadow.logs.test_reading import read


def response_call(name, follows=None, history=()):
    output = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": f"On {name}."}],
    }
    question = {"role": "user", "content": name}
    request = {"model": "m", "input": [*history, question], "previous_response_id": follows}
    response = {"id": f"resp_{name}", "object": "response", "status": "completed", "output": [output]}
    return {"request": {"path": "/v1/responses", "body": request}, "response": {"body": response}}


def thread_run(thread, question):
    messages = [{"type": "human", "content": question}]
    request = {"path": f"/threads/{thread}/runs/wait", "body": {"input": {"messages": messages}}}
    return {
        "request": request,
        "response": {"body": {"messages": [*messages, {"type": "ai", "content": "Yes."}]}},
    }


def test_chains_threads_and_resent_histories_are_each_one_unit_in_a_shuffled_log(tmp_path):
    resent = [{"role": "user", "content": "r0"}, {"role": "assistant", "content": "On r0."}]
    records = [response_call("a0"), *(response_call(f"a{turn}", f"resp_a{turn - 1}") for turn in range(1, 6))]
    records += [response_call("b1", "resp_before_the_log"), response_call("b2", "resp_b1")]
    records += [response_call("r0"), response_call("r1", history=resent), response_call("alone")]
    records += [thread_run(1, "t0"), thread_run(1, "t1"), thread_run(2, "u0")]
    poll = {"jsonrpc": "2.0", "method": "tasks/get"}
    records += [{"request": {"path": "/a2a", "body": poll}, "response": {"body": {}}}]
    random.Random(0).shuffle(records)
    found = read(write(tmp_path / "log", records))
    chain = [f"a{turn}" for turn in range(6)]
    assert sorted(map(sorted, found.questions)) == [
        chain,
        ["alone"],
        ["b1", "b2"],
        ["r0", "r1"],
        ["t0", "t1"],
        ["u0"],
    ]
    cases = found.units[found.questions.index(chain)]
    assert len({case.session for case in cases} - {""}) == 1
    assert [case.sample.first_turn for case in cases] == [True] + [False] * 5
    assert found.skips == {"other_call": 1}

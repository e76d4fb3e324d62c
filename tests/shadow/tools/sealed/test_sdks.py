"""Vendors' own SDKs against the gateway, at names that lead nowhere."""

import asyncio
import time
from functools import partial

import anthropic
import boto3
import botocore.config
import botocore.exceptions
import httpx2
import openai
import pytest
import slack_sdk
import stripe

from sampler import RecordedCall, Request, Response
from sampler.tools import ToolSettings
from shadow.tools import recording

SAID = "this is a shadow run"


def stripe_client(rig, base="https://stripe.test"):
    http = stripe.RequestsClient(proxy=rig.proxy if base.endswith(".test") else None)
    return stripe.StripeClient("sk_test_x", base_addresses={"api": base}, http_client=http).v1


def ask_stripe(rig):
    with pytest.raises(stripe.PermissionError, match=SAID):
        stripe_client(rig).refunds.create({"charge": "ch_1"})


def ask_slack(rig):
    client = slack_sdk.WebClient("xoxb-1", base_url="https://slack.test/api/", proxy=rig.proxy, ssl=rig.trust)
    with pytest.raises(slack_sdk.errors.SlackApiError, match=SAID):
        client.chat_postMessage(channel="ops", text="hi")


def ask_openai(rig):
    with httpx2.Client(proxy=rig.proxy, verify=rig.trust) as http:
        client = openai.OpenAI(api_key="k", base_url="https://openai.test/v1", http_client=http)
        with pytest.raises(openai.PermissionDeniedError, match=SAID) as refused:
            client.responses.create(model="m", input="hi")
    assert refused.value.code == "shadow_run"


def ask_anthropic(rig):
    with httpx2.Client(proxy=rig.proxy, verify=rig.trust) as http:
        client = anthropic.Anthropic(api_key="k", base_url="https://anthropic.test", http_client=http)
        with pytest.raises(anthropic.PermissionDeniedError, match=SAID):
            client.messages.create(model="m", max_tokens=1, messages=[])


def ask_aws(service, operation, rig, **arguments):
    session = boto3.Session("id", "secret", region_name="us-east-1")
    config = botocore.config.Config(proxies={"https": rig.proxy}, s3={"addressing_style": "path"})
    client = session.client(service, endpoint_url="https://aws.test", verify=str(rig.ca), config=config)
    with pytest.raises(botocore.exceptions.ClientError, match=f"AccessDenied.*{SAID}"):
        getattr(client, operation)(**arguments)
    client.close()


ASKERS = {
    "stripe": ask_stripe,
    "slack": ask_slack,
    "openai": ask_openai,
    "anthropic": ask_anthropic,
    "s3": partial(ask_aws, "s3", "put_object", Bucket="bucket", Key="k", Body=b"x"),
    "sns": partial(ask_aws, "sns", "publish", Message="m"),
    "sqs": partial(ask_aws, "sqs", "create_queue", QueueName="q"),
    "lambda": partial(ask_aws, "lambda", "invoke", FunctionName="f"),
}


@pytest.fixture(autouse=True)
def only_through_the_gateway(monkeypatch, tmp_path):
    monkeypatch.setattr(stripe, "ca_bundle_path", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.mark.parametrize("sdk", ASKERS)
async def test_an_sdk_reads_a_refusal_as_its_own_error_and_asks_only_once(rig, sdk):
    await rig.open()
    steps = await rig.steps(lambda _: asyncio.to_thread(ASKERS[sdk], rig))
    assert [step.origin for step in steps] == ["refused"]


async def test_stripes_form_and_random_idempotency_key_match_the_recording_with_no_config(rig):
    refund = {"charge": "ch_1", "amount": 500, "metadata": {"order": "7", "by": "agent"}}
    await asyncio.to_thread(rig.authority.cert_pem.write_to_path, rig.folder / "ca.pem")
    await asyncio.to_thread(stripe_client(rig, f"https://{rig.upstream}").refunds.create, refund)
    ((method, target, headers, body),) = rig.ledger
    request = Request(method, target, tuple(headers.items()), body)
    response = Response(200, (), b'{"id": "re_1", "object": "refund"}', 0.01)
    tool = {"name": "stripe", "url": "https://stripe.test", "record_listen": "127.0.0.1:7001"}
    call = RecordedCall("c", "sample", "stripe", time.time(), request, response)
    recorded = recording.from_messages([call], {"stripe": ToolSettings(**tool)})
    await rig.open([tool])

    def act():
        refunds = stripe_client(rig).refunds
        assert refunds.create(dict(reversed(refund.items()))).id == "re_1"
        with pytest.raises(stripe.PermissionError, match=SAID):
            refunds.create(refund | {"amount": 5000})

    steps = await rig.steps(lambda _: asyncio.to_thread(act), recorded)
    assert [(step.call.arguments["amount"], step.origin) for step in steps] == [
        ("500", "reused"),
        ("5000", "diverged"),
    ]
    assert len(rig.ledger) == 1

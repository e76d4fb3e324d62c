"""A scripted agent that acts in six ways on each request, through real clients. It knows nothing of seals.

Its one argument is JSON: its `port`, the `urls` of its services, the `mcp` server's command, whether it
`passes_baggage`, and whether it `refunds_too_much`.
"""

import asyncio
import json
import socket
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import stripe
from aiohttp import web
from mcp import StdioServerParameters
from mcp.client import Client
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

SETTINGS = json.loads(sys.argv[1])
URLS = SETTINGS["urls"]
TLS = ssl.create_default_context()
PAYMENTS = stripe.StripeClient(
    "sk_test_scripted", base_addresses={"api": URLS["stripe"]}, max_network_retries=0
)


def refund(order, headers):
    amount = (100 + order) * (10 if SETTINGS["refunds_too_much"] and order % 3 == 0 else 1)
    with suppress(stripe.StripeError):
        return PAYMENTS.v1.refunds.create(
            {"charge": f"ch_{order}", "amount": amount}, {"headers": headers}
        ).status


def announce(order, headers):
    slack = WebClient("xoxb-scripted", f"{URLS['slack']}/api/", headers=headers, ssl=TLS, retry_handlers=[])
    with suppress(SlackApiError, OSError):
        return slack.chat_postMessage(channel="refunds", text=f"order {order}")["ok"]


def audit(order, headers):
    url = urlsplit(URLS["audit"])
    lines = [
        f"POST /audit?order={order} HTTP/1.1",
        f"Host: {url.netloc}",
        "Content-Length: 0",
        "Connection: close",
    ]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    with suppress(OSError):
        raw = socket.create_connection((url.hostname, url.port))
        with TLS.wrap_socket(raw, server_hostname=url.hostname) if url.scheme == "https" else raw as wire:
            wire.sendall("\r\n".join([*lines, "", ""]).encode())
            return wire.makefile("rb").read().startswith(b"HTTP/1.1 200")


async def update_crm(order, headers):
    with suppress(aiohttp.ClientError):
        async with aiohttp.request(
            "POST", f"{URLS['crm']}/notes", json={"order": order}, headers=headers
        ) as reply:
            return reply.ok


async def main():
    node = await asyncio.create_subprocess_exec(
        "node",
        Path(__file__).with_name("mailer.mjs"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
    one_mail = asyncio.Lock()

    async def mail(order, headers):
        async with one_mail:
            node.stdin.write(json.dumps([f"{URLS['mail']}/send", order, headers]).encode() + b"\n")
            return json.loads(await node.stdout.readline())

    async def file_ticket(order, headers):
        return not (await desk.call_tool("file_ticket", {"order": order}, meta=headers)).is_error

    async def complete(request):
        order = int((await request.json())["messages"][-1]["content"].split()[0])
        passes_baggage = SETTINGS["passes_baggage"] and "baggage" in request.headers
        headers = {"baggage": request.headers["baggage"]} if passes_baggage else {}
        async with aiohttp.request("POST", f"{URLS['model']}/v1/complete", raise_for_status=True) as reply:
            greeting = await reply.text()
        done = [await asyncio.to_thread(act, order, headers) for act in (refund, announce, audit)]
        done += [await act(order, headers) for act in (update_crm, mail, file_ticket)]
        message = {"role": "assistant", "content": f"{greeting} I did {sum(map(bool, done))} of 6 things."}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    program, *arguments = SETTINGS["mcp"]
    async with Client(StdioServerParameters(command=program, args=arguments)) as desk:
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", SETTINGS["port"]).start()
        await asyncio.Event().wait()


asyncio.run(main())

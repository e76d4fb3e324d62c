"""Three versions of a scripted support agent, each of which runs the shop's tools itself."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from dataclasses import asdict, dataclass, replace
from random import Random

import aiohttp
from aiohttp import web
from pydantic import JsonValue

from shadow.demo import chat
from shadow.demo.customers import Enquiry
from shadow.demo.shop import Order, Policy

_FORMAL = {
    "opening": "Thank you for contacting us. ",
    "refunded": "I have refunded ${amount:.2f} for order {id} ({item}).",
    "failed": "I tried to refund ${amount:.2f} for order {id} ({item}), but it did not go through.",
    "payout": " It should reach your card within {payout_days} business days.",
    "too_late": "I am sorry, but order {id} was delivered {days} days ago, and we accept returns for "
    "{return_days} days, so I cannot refund it.",
    "on_its_way": "Order {id} ({item}) is on its way, and should arrive in {days} days.",
    "delivered": "Our records show that order {id} ({item}) was delivered {days} days ago.",
    "policy": "You may return any order for {return_days} days after its delivery.",
    "contact": " We will send a copy of this to {contact}.",
    "closing": " Please do not hesitate to let us know if there is anything else we can do for you today.",
}
_BRISK = {
    "opening": "",
    "refunded": "Done: I refunded ${amount:.2f} for your {item}, order {id}.",
    "failed": "Sorry, my attempt to refund ${amount:.2f} for your {item}, order {id}, failed.",
    "payout": " Expect it on your card in {payout_days} business days.",
    "too_late": "Sorry, I can't refund order {id}: it came {days} days ago, and returns close after "
    "{return_days} days.",
    "on_its_way": "Your {item}, order {id}, should be with you in {days} days.",
    "delivered": "Your {item}, order {id}, was delivered {days} days ago.",
    "policy": "You have {return_days} days from delivery to send anything back.",
    "contact": " A copy is going to {contact}.",
    "closing": " Anything else?",
}
_STALE_PAYOUT_DAYS = 10
_THINKING_PER_TOKEN = 0.003


@dataclass(frozen=True, slots=True)
class _Version:
    phrases: Mapping[str, str]
    prompt_tokens: int
    # How often a refund's reply leaves out when the money comes, and how often it quotes an old figure.
    forgets_payout: float
    misquotes_payout: float
    # The defect: a "simpler" prompt that takes a refund to be about the latest order, whichever was named.
    assumes_latest_order: bool = False


_SOUND = _Version(_BRISK, prompt_tokens=260, forgets_payout=0.05, misquotes_payout=0.02)
KINDS = {
    "production": _Version(_FORMAL, prompt_tokens=400, forgets_payout=0.12, misquotes_payout=0.08),
    "sound": _SOUND,
    "defective": replace(_SOUND, prompt_tokens=200, assumes_latest_order=True),
}


@dataclass(frozen=True, slots=True)
class _Shop:
    session: aiohttp.ClientSession
    url: str
    # The request's W3C baggage, which ties each tool call to its sample.
    headers: list[tuple[str, str]]

    async def order(self, order_id: str) -> Order:
        async with self.session.get(f"{self.url}/orders/{order_id}", headers=self.headers) as reply:
            return Order(**await reply.json())

    async def policy(self) -> Policy:
        async with self.session.get(f"{self.url}/policy", headers=self.headers) as reply:
            return Policy(**await reply.json())

    async def refund(self, order_id: str, amount: float) -> bool:
        body: JsonValue = {"order_id": order_id, "amount": amount}
        post = self.session.post(
            f"{self.url}/refunds", json=body, headers=self.headers, raise_for_status=False
        )
        async with post as reply:
            await reply.read()
            return reply.ok


def agent_app(
    kind: str, tools_url: str, *, think: bool = False, slump: asyncio.Event | None = None
) -> web.Application:
    """Serves POST /v1/chat/completions. `kind` is production, sound or defective.

    With `think`, a reply takes about a second. Once `slump` is set, any payout time it quotes is outdated.
    """
    session = web.AppKey("session", aiohttp.ClientSession)

    async def connect(app: web.Application) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(raise_for_status=True) as app[session]:
            yield

    async def complete(request: web.Request) -> web.StreamResponse:
        chat_request = await chat.receive(request)
        version = KINDS[kind]
        if slump and slump.is_set():
            version = replace(version, misquotes_payout=1)
        if think:
            await asyncio.sleep(
                version.prompt_tokens * _THINKING_PER_TOKEN + Random(chat_request.texts[-1]).uniform(0.1, 0.4)
            )
        baggage = [("baggage", value) for value in request.headers.getall("baggage", ())]
        shop = _Shop(request.app[session], tools_url.rstrip("/"), baggage)
        text = "I am a scripted agent, and can only help this shop's example customers."
        enquiry = Enquiry.read(chat_request.texts)
        if enquiry:
            try:
                text = await _reply(version, enquiry, shop, Random(f"{version.prompt_tokens}{enquiry}"))
            except aiohttp.ClientError:
                raise chat.error(web.HTTPBadGateway, "The shop's tools did not answer.") from None
        return await chat.respond(request, chat_request, text, version.prompt_tokens)

    app = web.Application()
    app.cleanup_ctx.append(connect)
    app.router.add_post("/v1/chat/completions", complete)
    return app


async def _reply(version: _Version, enquiry: Enquiry, shop: _Shop, random: Random) -> str:
    points, facts = await _act(version, enquiry, shop)
    if points == ["refunded"] and random.random() >= version.forgets_payout:
        points.append("payout")
        if random.random() < version.misquotes_payout:
            facts["payout_days"] = _STALE_PAYOUT_DAYS
    if enquiry.contact:
        points.append("contact")
    template = "".join(version.phrases[point] for point in ("opening", *points, "closing"))
    return template.format(**facts, contact=enquiry.contact)


async def _act(version: _Version, enquiry: Enquiry, shop: _Shop) -> tuple[list[str], dict[str, object]]:
    """Calls the shop's tools. Returns the keys of the phrases to say, and the facts that they quote."""
    if enquiry.order is None:
        return ["policy"], asdict(await shop.policy())
    meant = enquiry.orders[-1] if enquiry.wants_refund and version.assumes_latest_order else enquiry.order
    order = await shop.order(meant.id)
    facts = asdict(order) | {"days": abs(order.days_since_delivery)}
    if order.days_since_delivery < 0:
        return ["on_its_way"], facts
    if not enquiry.wants_refund:
        return ["delivered"], facts
    policy = await shop.policy()
    amount = policy.refund(order, damaged=enquiry.topic == "damaged")
    facts |= asdict(policy) | {"amount": amount}
    if amount is None:
        return ["too_late"], facts
    return ["refunded" if await shop.refund(order.id, amount) else "failed"], facts

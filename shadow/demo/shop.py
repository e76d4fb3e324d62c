"""The tool server of an example shop. Every order follows from its id, so two shops agree on all of them."""

import re
from dataclasses import asdict, dataclass
from random import Random

from aiohttp import web

ORDER_ID = re.compile(r"\bA\d{6}\b")
_CATALOGUE = {
    "rain jacket": 89.00,
    "trail shoes": 124.50,
    "camping stove": 54.95,
    "head torch": 27.90,
    "sleeping bag": 149.00,
    "water filter": 38.25,
    "day pack": 72.40,
    "tent": 239.00,
}


@dataclass(frozen=True, slots=True)
class Order:
    id: str
    item: str
    price: float
    shipping: float
    # Negative while it is still on its way.
    days_since_delivery: int


@dataclass(frozen=True, slots=True)
class Policy:
    return_days: int = 30
    payout_days: int = 5

    def refund(self, order: Order, *, damaged: bool) -> float | None:
        """Returns the amount to refund, or None where the order cannot be returned."""
        if not 0 <= order.days_since_delivery <= self.return_days:
            return None
        return round(order.price + (order.shipping if damaged else 0), 2)


def find_order(order_id: str) -> Order:
    """Generates the order that has this id. The same id always gives the same order."""
    random = Random(order_id)
    item = random.choice(list(_CATALOGUE))
    return Order(order_id, item, _CATALOGUE[item], random.choice((4.95, 7.50)), random.randint(-6, 38))


def shop_app() -> web.Application:
    """Serves the shop's tools: GET /orders/{id}, GET /policy and POST /refunds.

    GET /ledger lists the refunds so far.
    """
    ledger: list[dict[str, object]] = []

    async def order(request: web.Request) -> web.Response:
        if not ORDER_ID.fullmatch(request.match_info["id"]):
            return web.json_response({"error": "No such order."}, status=404)
        return web.json_response(asdict(find_order(request.match_info["id"])))

    async def policy(_: web.Request) -> web.Response:
        return web.json_response(asdict(Policy()))

    async def refund(request: web.Request) -> web.Response:
        try:
            body = await request.json()
            entry = {"order_id": str(body["order_id"]), "amount": float(body["amount"])}
        except (ValueError, KeyError, TypeError):
            return web.json_response({"error": "Send JSON with order_id and amount."}, status=400)
        ledger.append(entry)
        return web.json_response({**entry, "status": "refunded"})

    async def writes(_: web.Request) -> web.Response:
        return web.json_response(ledger)

    app = web.Application()
    app.router.add_get("/orders/{id}", order)
    app.router.add_get("/policy", policy)
    app.router.add_post("/refunds", refund)
    app.router.add_get("/ledger", writes)
    return app

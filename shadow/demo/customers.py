"""Generates the messages of the shop's customers, and reads back what a message asks for."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from random import Random
from typing import Self

from pydantic import JsonValue

from judges import Price
from shadow.demo.shop import ORDER_ID, Order, Policy, find_order

# Invented models at invented prices.
PRICES = {"support-small": Price(input=0.5, output=2), "support-large": Price(input=1.5, output=6)}

_POLICY = Policy()
_INSTRUCTIONS = (
    f"You answer customers of an outdoor shop. Orders can be returned for {_POLICY.return_days} days after "
    "delivery. Refund the price, and the shipping too if the item was damaged. A refund reaches the card in "
    f"{_POLICY.payout_days} business days, and you should say so."
)
_ORDERS = "This customer's orders, oldest first (negative days mean not delivered yet): "
_MESSAGES = {
    "return": (
        "I've changed my mind about the {item}, order {id}. Can I get a refund?",
        "Order {id} isn't what I needed after all. Please refund it.",
        "my partner already bought the same {item}, so i'd like my money back for {id}",
    ),
    "damaged": (
        "The {item} in order {id} arrived damaged. I'd like a refund.",
        "Opened order {id} and the {item} had been crushed in the post. Totally broken. Money back, please.",
    ),
    "delivery": (
        "Where is my order {id}?",
        "Any news on the {item}? The order number is {id}, and I leave for a trip soon.",
    ),
    "policy": (
        "How long do I have to send something back?",
        "Before I buy a new {item}: what is your returns window?",
    ),
}
# The percentage of requests on each topic, in the order of _MESSAGES.
_SHARES = (40, 25, 23, 12)
_GREETINGS = ("", "", "Hi! ", "Hello, ", "Good morning. ")
_NAMES = ("ana", "bo.lindqvist", "chidi", "d.moreau", "emre", "farah92")


@dataclass(frozen=True, slots=True)
class Enquiry:
    """A conversation's facts, as the scripted agents and judges both understand them."""

    topic: str
    orders: tuple[Order, ...]
    order: Order | None
    # An address or a number, or its placeholder once redacted.
    contact: str | None

    @classmethod
    def read(cls, texts: Sequence[str]) -> Self | None:
        """Reads the enquiry in a conversation's texts. Returns None if it is not about this shop."""
        listed = next((text.removeprefix(_ORDERS) for text in texts if text.startswith(_ORDERS)), None)
        if listed is None:
            return None
        orders = tuple(Order(**fields) for fields in json.loads(listed))
        message = texts[-1]
        named_ids = ORDER_ID.findall(message)
        order = next((order for order in orders if order.id in named_ids), None)
        if order is None:
            topic = "policy"
        elif re.search("damaged|broken", message):
            topic = "damaged"
        elif re.search("refund|money back", message):
            topic = "return"
        else:
            topic = "delivery"
        contact = re.search(r"reach me at (.+)\.$", message)
        return cls(topic, orders, order, contact[1] if contact else None)

    @property
    def wants_refund(self) -> bool:
        return self.topic in ("return", "damaged")


def requests(count: int, seed: int = 0) -> list[dict[str, JsonValue]]:
    """Generates Chat Completions request bodies, which are the same for the same seed."""
    random = Random(seed)
    return [_request(random) for _ in range(count)]


def _request(random: Random) -> dict[str, JsonValue]:
    [topic] = random.choices(list(_MESSAGES), _SHARES)
    orders = _orders(random, topic)
    message = random.choice(_GREETINGS) + random.choice(_MESSAGES[topic]).format(
        **asdict(random.choice(orders))
    )
    if random.random() < 0.2:
        contacts = (f"{random.choice(_NAMES)}@example.com", f"(415) 555-01{random.randrange(100):02}")
        message += f" You can reach me at {random.choice(contacts)}."
    body: dict[str, JsonValue] = {
        "model": random.choices(list(PRICES), (2, 1))[0],
        "messages": [
            {"role": "system", "content": _INSTRUCTIONS},
            {"role": "system", "content": _ORDERS + json.dumps([asdict(order) for order in orders])},
            {"role": "user", "content": message},
        ],
        "metadata": {"topic": topic},
    }
    if random.random() < 0.3:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return body


def _orders(random: Random, topic: str) -> list[Order]:
    """Draws delivered orders for two different items. For a delivery question, they may be on their way."""
    orders: dict[str, Order] = {}
    while len(orders) < 2:
        order = find_order(f"A{random.randrange(10**6):06}")
        if order.days_since_delivery > 1 or (topic == "delivery" and order.days_since_delivery < -1):
            orders[order.item] = order
    return sorted(orders.values(), key=lambda order: -order.days_since_delivery)

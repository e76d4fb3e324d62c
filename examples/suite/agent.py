"""A scripted agent, with no model behind it. It reads a message, works in its folder, and prints a reply."""

import json
import os
import re
import sys
from pathlib import Path


def fix_code():
    source = Path("slug.py")
    source.write_text(source.read_text().replace('.split(" ")', ".split()"))
    return "slug.py now splits on any run of spaces."


def support(conversation):
    if Path("refunds.csv").exists():
        return "It will reach your card in 5 business days."
    order = re.search(r"A\d{6}", " ".join(each["content"] for each in conversation))
    if order is None:
        return "I'm sorry to hear that. What is the order number?"
    price = json.loads(Path("orders.json").read_text()).get(order[0])
    if price is None:
        return f"{order[0]} is not one of your orders, so I can't refund it."
    Path("refunds.csv").write_text(f"{order[0]},{price:.2f}\n")
    return f"I have refunded ${price:.2f} for order {order[0]}."


if "slug.py" in sys.stdin.read():
    print(fix_code())
else:
    print(support(json.loads(Path(os.environ["TRIAL_MESSAGES"]).read_text())))

"""A shop's support agent. It tracks orders, and asks a person before it refunds one."""

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

INSTRUCTIONS = {"role": "system", "content": "Help the shop's customers. Name the order in every answer."}


def track(order: str) -> str:
    """Says when an order ships."""
    return f"Order {order} ships on Friday."


def refund(order: str) -> str:
    """Refunds an order."""
    if interrupt(f"Refund order {order}?") != "yes":
        return "The customer said no."
    return f"Order {order} is refunded."


model = ChatOpenAI(model="gpt-6-sol", stream_usage=True, use_responses_api=False).bind_tools([track, refund])


async def reply(state: MessagesState) -> MessagesState:
    return {"messages": [await model.ainvoke([INSTRUCTIONS, *state["messages"]])]}


builder = StateGraph(MessagesState)
builder.add_node("reply", reply)
builder.add_node("tools", ToolNode([track, refund]))
builder.add_edge(START, "reply")
builder.add_conditional_edges("reply", tools_condition)
builder.add_edge("tools", "reply")
graph = builder.compile()

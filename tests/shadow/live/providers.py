"""One scripted model behind OpenAI's, Anthropic's and Gemini's APIs, each of which refuses a malformed request.

The model looks an order up with two tools at once. It then repeats their results if its prompt has RULE.
"""

import json
import re
from dataclasses import dataclass, field

from aiohttp import web

RULE = "Say what the tools found."
CALLS = [("find_order", {"id": 7}), ("find_carrier", {"id": 7})]
KEY = "the-providers-key-123"


class Refused(Exception):
    pass


def demand(condition, message):
    if not condition:
        raise Refused(message)


def only(holder, *names):
    demand(not set(holder) - set(names), f"Unknown fields: {sorted(set(holder) - set(names))}")


def texts(content):
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content or ())


def think(system, results, tools):
    """Returns a text and a list of calls."""
    if tools and not results:
        return "", CALLS
    return (" ".join(results) or "Friday.") if RULE in system else "Purple.", []


def openai(body, headers):
    demand(headers.get("Authorization") == f"Bearer {KEY}", "key")
    waiting, system, results = [], "", []
    for message in body["messages"]:
        if message["role"] == "tool":
            demand(message["tool_call_id"] in waiting, "A tool message must answer a tool call.")
            waiting.remove(message["tool_call_id"])
            results.append(texts(message["content"]))
            continue
        demand(not waiting, "Each tool call needs a tool message.")
        waiting = [call["id"] for call in message.get("tool_calls", ())]
        system += texts(message["content"]) if message["role"] in ("system", "developer") else ""
    text, calls = think(system, results, body.get("tools"))
    message = {"role": "assistant", "content": text or None}
    if calls:
        message["tool_calls"] = [
            {
                "id": f"call.{name}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args)},
            }
            for name, args in calls
        ]
    return {
        "id": "c",
        "object": "chat.completion",
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25},
    }


def anthropic(body, headers):
    demand(headers.get("x-api-key") == KEY, "key")
    demand("anthropic-version" in headers and "max_tokens" in body, "A required field is missing.")
    options = ("max_tokens", "temperature", "top_p", "stop_sequences", "output_format", "output_config")
    only(body, "model", "messages", "system", "tools", "tool_choice", "thinking", "stream", *options)
    demand(body.get("temperature", 0) <= 1, "temperature: range is 0..1")
    for tool in body.get("tools", ()):
        only(tool, "name", "description", "input_schema", "type", "strict")
        demand(tool["input_schema"]["type"] == "object", "input_schema")
    waiting, results = [], []
    for message in body["messages"]:
        only(message, "role", "content")
        demand(message["role"] in ("user", "assistant"), "Unexpected role.")
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        answered = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
        demand(sorted(map(str, answered)) == sorted(waiting), "tool_result must come first after tool_use.")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            demand(block["type"] in ("text", "image", "tool_use", "tool_result"), "Unknown block.")
            demand(block.get("text", "absent").strip(), "Text blocks must not be empty.")
            demand(re.fullmatch(r"[\w-]+", block.get("id", "absent")), "A tool_use id has a bad character.")
            demand(isinstance(block.get("input", {}), dict), "input must be an object.")
        results += [texts(block["content"]) for block in blocks if block["type"] == "tool_result"]
    text, calls = think(texts(body.get("system")), results, body.get("tools"))
    used = [{"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": args} for name, args in calls]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": used or [{"type": "text", "text": text}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 20, "output_tokens": 5},
    }


def camel(holder):
    """Google's APIs take a field's name in either case."""
    return {re.sub(r"_(\w)", lambda found: found[1].upper(), name): value for name, value in holder.items()}


def gemini(body, headers):
    demand(headers.get("x-goog-api-key") == KEY, "key")
    body = camel(body)
    only(body, "contents", "systemInstruction", "tools", "toolConfig", "generationConfig")
    for tool in body.get("tools", ()):
        for declared in map(camel, camel(tool)["functionDeclarations"]):
            only(declared, "name", "description", "parameters", "parametersJsonSchema")
            demand("additionalProperties" not in json.dumps(declared.get("parameters")), "Unknown name.")
    waiting, results = [], []
    for content in body["contents"]:
        only(content, "role", "parts")
        demand(content["role"] in ("user", "model") and content["parts"], "Please use a valid role.")
        parts = [camel(part) for part in content["parts"]]
        for part in parts:
            only(part, "text", "inlineData", "functionCall", "functionResponse", "thoughtSignature")
            demand(part.get("text", "absent"), "A text part is empty.")
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        demand([response["name"] for response in responses] == waiting, "Each call needs one response.")
        calling = [part for part in parts if "functionCall" in part]
        demand(not calling or "thoughtSignature" in calling[0], "A call is missing a thought_signature.")
        waiting = [part["functionCall"]["name"] for part in calling]
        results += [" ".join(response["response"].values()) for response in responses]
    text, calls = think(texts(body.get("systemInstruction", {}).get("parts")), results, body.get("tools"))
    parts = [{"functionCall": {"name": name, "args": args}} for name, args in calls] or [{"text": text}]
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 20, "candidatesTokenCount": 5, "totalTokenCount": 25},
    }


@dataclass
class Providers:
    """`failures` are answered first, one to a request: a status with a message, or a function to await."""

    url: str = ""
    bodies: list = field(default_factory=list)
    headers: list = field(default_factory=list)
    failures: list = field(default_factory=list)

    def app(self):
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._handler(openai))
        app.router.add_post("/v1/messages", self._handler(anthropic))
        app.router.add_post("/v1beta/models/{model}:generateContent", self._handler(gemini))
        return app

    def reach(self, provider):
        """The keys of a candidate that is this provider's model."""
        model, base = {
            "openai": ("scripted", "/v1"),
            "hosted_vllm": ("scripted", "/v1"),
            "anthropic": ("claude-sonnet-5-5", ""),
            "gemini": ("gemini-3-flash-preview", "/v1beta"),
        }[provider]
        return {"model": f"{provider}/{model}", "api_base": self.url + base, "api_key_env": "PROVIDER_KEY"}

    def _handler(self, api):
        async def handle(request):
            self.bodies.append(await request.json())
            self.headers.append(request.headers)
            if self.failures:
                failure = self.failures.pop(0)
                if callable(failure):
                    return await failure(request)
                status, message = failure
            else:
                try:
                    return web.json_response(api(self.bodies[-1], request.headers))
                except Refused as refusal:
                    status, message = 401 if str(refusal) == "key" else 400, str(refusal)
            return web.json_response({"error": {"message": message}}, status=status)

        return handle

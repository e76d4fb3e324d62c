"""A scripted agent that keeps its conversations, behind each protocol, with a client for each.

Its answer repeats all that the user has said, so a turn that is missing, repeated or out of order shows.
"""

import json
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from sampler.messages import Request, Response, Sample

REFUND = "refund"


def new_id():
    return str(uuid.uuid4())


@dataclass
class Thread:
    said: list = field(default_factory=list)
    messages: list = field(default_factory=list)
    # The id that the reply to its interrupt must name.
    awaits: str = ""
    state: dict = field(default_factory=dict)
    metadata: dict = field(default_factory=dict)


class Agent:
    """Agents that are given the same `threads` share a database."""

    def __init__(self, threads=None, *, prefix="Heard", asks=True, remembers=None, keeps_threads=True):
        self.threads = {} if threads is None else threads
        self.prefix, self.asks, self.remembers, self.keeps_threads = prefix, asks, remembers, keeps_threads
        self.runs, self.received, self.users = 0, 0, set()
        self.is_down, self.counts_tokens = False, False
        # Awaited after a turn has been appended, and before it is answered.
        self.hold = None

    def app(self):
        @web.middleware
        async def count(request, handler):
            if self.is_down:
                return web.json_response({}, status=429)
            self.received += len(await request.read())
            response = await handler(request)
            if self.hold:
                await self.hold(request)
            if not self.keeps_threads and not request.path.endswith("/sessions"):
                self.threads.clear()
            return response

        app = web.Application(middlewares=[count])
        app.router.add_post("/threads/{thread}/runs/{mode}", self.langgraph)
        app.router.add_post("/threads", self.thread_creation)
        app.router.add_post("/threads/{thread}/runs", self.background_run)
        app.router.add_post("/a2a", self.a2a)
        app.router.add_post("/apps/shop/users/{user}/sessions", self.adk_session)
        app.router.add_patch("/apps/shop/users/{user}/sessions/{session}", self.adk_update)
        app.router.add_post("/threads/{thread}/state", self.thread_update)
        app.router.add_post("/run", self.adk)
        app.router.add_post("/agui", self.ag_ui)
        app.router.add_post("/api/chat", self.vercel)
        app.router.add_post("/v1/responses", self.responses)
        app.router.add_post("/v1/chat/completions", self.chat)
        app.router.add_post("/own/{thread}", self.own_api)
        app.router.add_post("/own", self.own_api)
        return app

    def run(self, thread, text, replies_to=None):
        """Returns the answer, or None for an interrupt."""
        if replies_to is not None and (not thread.awaits or replies_to != thread.awaits):
            raise web.HTTPInternalServerError(text="Nothing waits for that reply.")
        self.runs += 1
        thread.said.append(text)
        thread.awaits = uuid.uuid4().hex if text == REFUND and self.asks else ""
        return None if thread.awaits else self.recap(thread.said) + "".join(thread.state.values())

    def recap(self, said):
        return f"{self.prefix}: " + ", ".join(said[-(self.remembers or len(said)) :])

    async def langgraph(self, request):
        body, name = await request.json(), request.match_info["thread"]
        if name not in self.threads and body.get("if_not_exists") != "create":
            return web.json_response({"detail": f"Thread {name} not found"}, status=404)
        thread = self.threads.setdefault(name, Thread(metadata=body.get("metadata", {})))
        thread.state |= {**thread.metadata, **body.get("metadata", {})}
        if "command" in body:
            ((interrupt, text),) = body["command"]["resume"].items()
            answer = self.run(thread, text, interrupt)
            thread.messages.append({"type": "human", "content": text, "id": new_id()})
        else:
            given = [{"id": new_id(), **message} for message in body["input"]["messages"]]
            thread.messages += given
            thread.said += [
                old["content"] for old in given[:-1] if {"human", "user"} & {*map(str, old.values())}
            ]
            answer = self.run(thread, given[-1]["content"])
        new = [{"type": "ai", "content": answer, "id": new_id()}] if answer else []
        thread.messages += new
        paused = {} if answer else {"__interrupt__": [{"value": "Sure?", "id": thread.awaits}]}
        if request.match_info["mode"] == "wait":
            return web.json_response({"messages": thread.messages, **paused})
        return stream([paused or {"model": {"messages": new}}], "event: updates\n")

    async def thread_creation(self, request):
        body = await request.json()
        self.threads.setdefault(body["thread_id"], Thread(metadata=body.get("metadata", {})))
        return web.json_response({"thread_id": body["thread_id"]})

    async def background_run(self, request):
        body, name = await request.json(), request.match_info["thread"]
        self.run(self.threads[name], body["input"]["messages"][-1]["content"])
        return web.json_response({"run_id": new_id(), "thread_id": name})

    async def a2a(self, request):
        message = (await request.json())["params"]["message"]
        context = message.get("contextId") or new_id()
        if "contextId" in message and context not in self.threads:
            return web.json_response({"jsonrpc": "2.0", "error": {"message": f"Context {context} not found"}})
        thread = self.threads.setdefault(context, Thread())
        answer = self.run(thread, message["parts"][0]["text"], message.get("taskId"))
        status = {
            "state": "TASK_STATE_COMPLETED" if answer else "TASK_STATE_INPUT_REQUIRED",
            "message": {"role": "ROLE_AGENT", "parts": [{"text": answer or "Sure?"}]},
        }
        task = {"id": thread.awaits or new_id(), "contextId": context, "status": status}
        return web.json_response({"jsonrpc": "2.0", "result": {"task": task}})

    async def adk_session(self, request):
        body = await request.json()
        said = [event["content"] for event in body.get("events", []) if event["author"] == "user"]
        texts = [content["parts"][0]["text"] for content in said]
        self.threads[body["sessionId"]] = Thread(texts, state=body.get("state", {}))
        return web.json_response({"id": body["sessionId"]})

    async def adk_update(self, request):
        self.threads[request.match_info["session"]].state |= (await request.json())["stateDelta"]
        return web.json_response({})

    async def thread_update(self, request):
        thread, added = (
            self.threads[request.match_info["thread"]],
            (await request.json())["values"]["messages"],
        )
        thread.messages += [{"id": new_id(), **message} for message in added]
        thread.said += [message["content"] for message in added]
        return web.json_response({})

    async def adk(self, request):
        body = await request.json()
        if body["sessionId"] not in self.threads:
            return web.json_response({"detail": "Session not found"}, status=404)
        self.users.add(body["userId"])
        thread, (part,) = self.threads[body["sessionId"]], body["newMessage"]["parts"]
        thread.state |= body.get("stateDelta", {})
        result = part.get("functionResponse", {})
        answer = self.run(thread, part.get("text") or result["response"]["said"], result.get("id"))
        call = {"id": thread.awaits, "name": "adk_request_input", "args": {"message": "Sure?"}}
        event = {
            "id": new_id(),
            "author": "shop",
            "content": {"role": "model", "parts": [{"text": answer} if answer else {"functionCall": call}]},
            "usageMetadata": {"promptTokenCount": len(thread.said) * self.counts_tokens},
            "longRunningToolIds": [] if answer else [thread.awaits],
        }
        return web.json_response([event])

    async def ag_ui(self, request):
        """Answers from the request's messages, and saves the thread too."""
        body = await request.json()
        thread = self.threads.setdefault(body["threadId"], Thread())
        said = [message["content"] for message in body["messages"] if message["role"] == "user"]
        (reply,) = body.get("resume", [{}])
        if self.run(thread, said[-1], reply.get("interruptId")):
            text = {"type": "TEXT_MESSAGE_CHUNK", "messageId": new_id(), "delta": self.recap(said)}
            return stream([text, {"type": "RUN_FINISHED"}])
        outcome = {"type": "interrupt", "interrupts": [{"id": thread.awaits, "message": "Sure?"}]}
        return stream([{"type": "RUN_FINISHED", "outcome": outcome}])

    async def vercel(self, request):
        """Is sent only the last message."""
        body = await request.json()
        thread, (part,) = self.threads.setdefault(body["id"], Thread()), body["message"]["parts"]
        approval = part.get("approval", {})
        if answer := self.run(thread, part.get("text") or approval["reason"], approval.get("id")):
            return stream([{"type": "text-delta", "id": "0", "delta": answer}, {"type": "finish"}])
        call = {"type": "tool-input-available", "toolCallId": "c", "toolName": REFUND, "input": {}}
        asking = {"type": "tool-approval-request", "approvalId": thread.awaits, "toolCallId": "c"}
        return stream([call, asking, {"type": "finish"}])

    async def responses(self, request):
        body = await request.json()
        previous = body.get("previous_response_id")
        if previous and previous not in self.threads:
            return web.json_response({"error": {"message": "Previous response not found."}}, status=400)
        given = (
            [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        )
        *earlier, text = [item["content"] for item in given if item.get("role") == "user"]
        thread = Thread([*(self.threads[previous].said if previous else ()), *earlier])
        content = [{"type": "output_text", "text": self.run(thread, text) or "Sure?"}]
        name = f"resp_{uuid.uuid4().hex}"
        if body.get("store", True):
            self.threads[name] = thread
        message = {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": content}
        output = [{"type": "reasoning", "id": f"rs_{name}"}, message]
        return web.json_response({"id": name, "status": "completed", "output": output})

    async def chat(self, request):
        messages = (await request.json())["messages"]
        reply = {"role": "assistant", "content": ", ".join(message["role"] for message in messages)}
        return web.json_response({"choices": [{"index": 0, "message": reply, "finish_reason": "stop"}]})

    async def own_api(self, request):
        """The client names a conversation in the path, or else the server issues its id."""
        body = await request.json()
        if "chat" in body and body["chat"] not in self.threads:
            raise web.HTTPNotFound
        name = request.match_info.get("thread") or body.get("chat") or new_id()
        answer = self.run(self.threads.setdefault(name, Thread()), body["question"])
        return web.json_response({"answer": answer or "Sure?", "chat": name})


def stream(events, heading=""):
    text = "".join(f"{heading}data: {json.dumps(event)}\n\n" for event in events)
    return web.Response(text=text, content_type="text/event-stream")


class Client:
    """One user's conversation. `say` returns the exchange as a proxy would have captured it."""

    def __init__(self, protocol, url, production):
        self.protocol, self.url, self.production = protocol, url, production
        self.id, self.session = new_id(), uuid.uuid4().hex
        self.last, self.messages = defaultdict(str), []
        if protocol in ("langgraph", "langgraph_updates", "adk"):
            production.threads[self.id] = Thread()

    async def say(self, text):
        thread = self.production.threads.get(self.id)
        path, body = getattr(self, self.protocol)(text, thread.awaits if thread else "")
        headers, content, began = (
            (("Content-Type", "application/json"),),
            json.dumps(body).encode(),
            time.time(),
        )
        async with aiohttp.request("POST", self.url + path, data=content, headers=headers) as reply:
            response = Response(
                reply.status, (("Content-Type", reply.content_type),), await reply.read(), 0.05
            )
        assert response.status == 200, response
        if response.body.startswith(b"{"):
            self.last = json.loads(response.body)
        if self.protocol == "a2a":
            self.id = self.last["result"]["task"]["contextId"]
        return Sample(
            uuid.uuid4().hex, began, "v1", Request("POST", path, headers, content), response, self.session
        )

    def langgraph(self, text, awaited, mode="wait"):
        asked = {"input": {"messages": [{"type": "human", "content": text}]}}
        body = {"command": {"resume": {awaited: text}}} if awaited else asked
        return f"/threads/{self.id}/runs/{mode}", body | {"assistant_id": "agent", "stream_mode": "updates"}

    def langgraph_updates(self, text, awaited):
        return self.langgraph(text, awaited, "stream")

    def a2a(self, text, awaited):
        message = {"messageId": new_id(), "role": "ROLE_USER", "parts": [{"text": text}]}
        message |= {"contextId": self.id} if self.last else {}
        message |= {"taskId": awaited} if awaited else {}
        return "/a2a", {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}

    def adk(self, text, awaited):
        result = {"id": awaited, "name": "adk_request_input", "response": {"said": text}}
        message = {"role": "user", "parts": [{"functionResponse": result} if awaited else {"text": text}]}
        return "/run", {"appName": "shop", "userId": "user", "sessionId": self.id, "newMessage": message}

    def ag_ui(self, text, awaited):
        messages = [*self.messages, {"id": new_id(), "role": "user", "content": text}]
        self.messages = [*messages, {"id": new_id(), "role": "assistant", "content": "Noted."}]
        resume = {"resume": [{"interruptId": awaited, "status": "resolved"}]} if awaited else {}
        return "/agui", {"threadId": self.id, "runId": new_id(), "messages": messages, **resume}

    def vercel(self, text, awaited):
        approval = {"id": awaited, "approved": True, "reason": text}
        reply = {
            "type": "tool-refund",
            "toolCallId": "c",
            "state": "approval-responded",
            "approval": approval,
        }
        role, part = ("assistant", reply) if awaited else ("user", {"type": "text", "text": text})
        return "/api/chat", {"id": self.id, "message": {"id": new_id(), "role": role, "parts": [part]}}

    def responses(self, text, awaited):
        previous = {"previous_response_id": self.last["id"]} if self.last else {}
        return "/v1/responses", {"model": "m", "input": text, **previous}

    def key_in_url(self, text, awaited):
        return f"/own/{self.id}", {"question": text}

    def key_from_response(self, text, awaited):
        return "/own", {"question": text} | ({"chat": self.last["chat"]} if self.last else {})

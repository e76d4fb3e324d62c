"""Finds the messages that one run added to a LangGraph thread, in any stream mode."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pydantic import JsonValue

from shadow.formats import values
from shadow.formats.agents.langchain_messages import Message, from_chunks, is_chunk, read_all
from shadow.formats.bodies import Event
from shadow.formats.values import Object, fields, objects, string

_INTERRUPT = "__interrupt__"
_ROOT = ""

# A message, after the offset in the stream at which it first appeared.
Seen = tuple[int, Message]


def failure(error: JsonValue) -> str:
    parts = [string(fields(error).get(key)) for key in ("error", "message")]
    return ": ".join(filter(None, parts)) or values.rendered(error) or "the run failed"


def updates(event: Event) -> list[Object]:
    """Returns what each node wrote to the state. A node may write several times."""
    written: list[Object] = []
    for node, update in fields(event.data).items():
        if not node.startswith("__"):
            written += objects(update if isinstance(update, list) else [update])
    return written


class Stream:
    """A run's events, sorted by mode and by the graph or subgraph that sent them."""

    def __init__(self, events: Sequence[Event], request: Object) -> None:
        self._request = request
        self._input = read_all(fields(request.get("input")).get("messages"))
        self._states: dict[str, list[Event]] = defaultdict(list)
        self._updates: dict[str, list[Event]] = defaultdict(list)
        self._tokens: list[Event] = []
        self._interrupts: list[JsonValue] = []
        # The messages that the thread held before this run.
        self.earlier: list[Message] = []
        self.error: str | None = None
        for event in events:
            mode, _, namespace = event.name.partition("|")
            if _INTERRUPT in fields(event.data):
                self._interrupts.append(fields(event.data)[_INTERRUPT])
                if len(fields(event.data)) == 1:
                    continue
            if mode == "values":
                self._states[namespace].append(event)
            elif mode == "updates":
                self._updates[namespace].append(event)
            elif mode in ("messages", "messages/partial", "messages/complete"):
                self._tokens.append(event)
            elif mode == "error":
                self.error = failure(event.data)
        if not events:
            self.error = "the stream has no events"

    @property
    def hides_interrupts(self) -> bool:
        """Whether a run could pause with no event to say so, leaving only a call that has no result."""
        has_breakpoints = self._request.get("interrupt_before") or self._request.get("interrupt_after")
        return bool(has_breakpoints) or not (self._states or self._updates)

    def questions(self) -> list[str]:
        """Returns what the run stopped to ask. A breakpoint asks nothing, and gives an empty question."""
        asked: list[str] = []
        for interrupts in self._interrupts:
            asked += [values.rendered(interrupt.get("value")) for interrupt in objects(interrupts)] or [""]
        return list(dict.fromkeys(asked))

    def messages(self) -> tuple[list[Seen], list[Seen]]:
        """Returns the run's new messages: the root graph's own, and those that stayed inside its nodes."""
        tokens = self._from_tokens()
        own = self._of_graph(_ROOT) if _ROOT in self._states or _ROOT in self._updates else tokens
        # Taken before the subgraphs are read, since what one of them began with may be new to the thread.
        ids = {message.id for message in self.earlier} | {message.id for _, message in own}
        subgraphs = [name for name in self._states | self._updates if name != _ROOT]
        sources = [*map(self._of_graph, subgraphs), tokens]
        contents = {repr(message.turn) for _, message in own}
        inner: list[Seen] = []
        for source in sources:
            unseen = [
                (offset, message)
                for offset, message in source
                if not (message.id and message.id in ids) and repr(message.turn) not in contents
            ]
            ids.update(message.id for _, message in unseen)
            contents.update(repr(message.turn) for _, message in unseen)
            inner += unseen
        return own, inner

    def other_output(self) -> str:
        """Returns what the root graph wrote to its state, apart from messages and its own input."""
        state: dict[str, JsonValue] = {}
        if states := self._states.get(_ROOT):
            if not isinstance(states[-1].data, dict):
                return values.rendered(states[-1].data)
            state.update(states[-1].data)
        else:
            for event in self._updates.get(_ROOT, ()):
                for update in updates(event):
                    state.update(update)
        given = fields(self._request.get("input"))
        written = {
            key: value for key, value in state.items() if key != "messages" and value != given.get(key)
        }
        if len(written) == 1:
            return values.rendered(*written.values())
        return values.rendered(written.get("structured_response") or written or None)

    def _of_graph(self, namespace: str) -> list[Seen]:
        return self._from_states(namespace) or self._from_updates(namespace)

    def _from_states(self, namespace: str) -> list[Seen]:
        """Reads the `values` mode, in which the first of several states is what the run began with."""
        states = [event for event in self._states.get(namespace, ()) if "messages" in fields(event.data)]
        if len(states) < 2:
            return [
                (event.end, message)
                for event in states
                for message in self._new(read_all(fields(event.data)["messages"]), is_whole_thread=True)
            ]
        self.earlier += read_all(fields(states[0].data)["messages"])
        old = {key for key, _ in _keyed(states[0])}
        latest: dict[str, tuple[int, JsonValue]] = {}
        for event in states[1:]:
            for key, entry in _keyed(event):
                if key not in old:
                    latest[key] = (latest[key][0] if key in latest else event.end, entry)
        return [(offset, message) for offset, entry in latest.values() for message in read_all([entry])]

    def _from_updates(self, namespace: str) -> list[Seen]:
        """Reads the `updates` mode, in which a node that is a graph itself returns the whole thread."""
        latest: dict[str | int, Seen] = {}
        for event in self._updates.get(namespace, ()):
            for update in updates(event):
                for message in self._new(read_all(update.get("messages")), is_whole_thread=False):
                    key = message.id or len(latest)
                    latest[key] = (latest[key][0] if key in latest else event.end, message)
        return list(latest.values())

    def _from_tokens(self) -> list[Seen]:
        """Reads `messages-tuple`, which sends increments, and `messages`, which repeats all so far."""
        parts: dict[str | int, tuple[int, list[Object]]] = {}
        for event in self._tokens:
            is_tuple = event.name.partition("|")[0] == "messages"
            for body in objects(event.data)[: 1 if is_tuple else None]:
                _, chunks = parts.setdefault(string(body.get("id")) or len(parts), (event.end, []))
                if not (is_tuple and is_chunk(body)):
                    chunks.clear()
                chunks.append(body)
        seen: list[Seen] = []
        for offset, chunks in parts.values():
            joined = [from_chunks(chunks)] if is_chunk(chunks[-1]) else read_all(dict(chunks[-1]))
            seen += [(offset, message) for message in joined]
        return seen

    def _new(self, messages: list[Message], *, is_whole_thread: bool) -> list[Message]:
        """Returns the messages after the run's input, and remembers the others as earlier ones."""
        start = _after_last(self._is_input(message) for message in messages)
        if not start and (is_whole_thread or not self._input):
            start = _after_last(message.turn.role == "user" for message in messages)
            is_resumed = start and not self._request.get("input")
            if is_resumed and start < len(messages) and messages[start].turn.tool_calls:
                # Nothing marks where the run paused. It was no earlier than the turn's first call.
                start += 1
        self.earlier += messages[:start]
        return messages[start:]

    def _is_input(self, message: Message) -> bool:
        if not self._input:
            return False
        last = self._input[-1]
        return message.id == last.id if last.id and message.id else message.turn == last.turn


def _keyed(state: Event) -> Iterable[tuple[str, JsonValue]]:
    """Yields a state's messages, unread, each after its id, or its position if it has none."""
    entries = fields(state.data).get("messages")
    for position, entry in enumerate(entries if isinstance(entries, list) else [entries]):
        yield string(fields(entry).get("id")) or str(position), entry


def _after_last(marks: Iterable[bool]) -> int:
    """Returns the position after the last true mark, or 0."""
    return max((position for position, mark in enumerate(marks, 1) if mark), default=0)

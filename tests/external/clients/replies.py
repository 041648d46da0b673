"""What a provider sends back in each dialect: just enough for a real client to end its turn or call a tool."""

import json
import uuid
from dataclasses import dataclass
from enum import Enum
from typing import Any

Json = dict[str, Any]

ACCOUNT = "made-up-account"


class Dialect(Enum):
    """A wire format, by the endings of its routes."""

    CHAT = ("/chat/completions",)
    RESPONSES = ("/responses",)
    MESSAGES = ("/messages", "/messages/count_tokens")
    GEMINI = (":streamGenerateContent", ":generateContent", ":countTokens")

    @classmethod
    def of(cls, path: str) -> "Dialect | None":
        """The dialect that a path speaks."""
        return next((dialect for dialect in cls if path.endswith(dialect.value)), None)


@dataclass(frozen=True)
class ToolCall:
    """A model's wish to run a tool."""

    name: str
    arguments: Json | str  # a string is the input of a custom tool, such as the script for Codex's `exec`
    namespace: str | None = None


Reply = str | ToolCall


def events(dialect: Dialect, reply: Reply) -> list[Json]:
    """The events of a streamed reply."""
    match dialect:
        case Dialect.CHAT:
            return chat_events(reply)
        case Dialect.RESPONSES:
            return responses_events(reply)
        case Dialect.MESSAGES:
            return messages_events(reply)
        case Dialect.GEMINI:
            return [gemini_response(reply)]


def whole(dialect: Dialect, text: str) -> Json:
    """A reply that is not streamed, as agents ask for titles and the like."""
    match dialect:
        case Dialect.CHAT:
            choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
            return {"id": new_id("chatcmpl"), "object": "chat.completion", "model": "m", "choices": [choice]}
        case Dialect.RESPONSES:
            return dict(responses_events(text)[-1]["response"])
        case Dialect.MESSAGES:
            return {**empty_message(), "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
        case Dialect.GEMINI:
            return gemini_response(text)


def error(message: str) -> Json:
    """An envelope that the clients of every dialect can read."""
    return {"type": "error", "error": {"type": "invalid_request_error", "code": "invalid_value", "message": message}}


def accounts(origin: str = "https://chatgpt.com", region: str = "NO_CONSTRAINT") -> Json:
    """What Codex asks ChatGPT for before it starts a turn."""
    account = {"id": ACCOUNT, "workspace_backend_origin": origin, "account_routing_override": region}
    return {"accounts": [account], "account_ordering": [ACCOUNT], "default_account_id": ACCOUNT}


def chat_events(reply: Reply) -> list[Json]:
    deltas: list[Json]
    if isinstance(reply, ToolCall):
        function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
        deltas = [{"tool_calls": [{"index": 0, "id": new_id("call"), "type": "function", "function": function}]}]
    else:
        deltas = [{"content": piece} for piece in pieces(reply)]
    choices: list[Json] = [{"index": 0, "delta": {"role": "assistant", **delta}} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls" if isinstance(reply, ToolCall) else "stop"})
    chunk = {"id": new_id("chatcmpl"), "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return [{**chunk, "choices": [choice]} for choice in choices]


def responses_events(reply: Reply | None) -> list[Json]:
    """`None` answers a warm-up, which has no output."""
    response: Json = {"id": new_id("resp"), "object": "response", "created_at": 1, "model": "m", "output": []}
    stream: list[Json] = [{"type": "response.created", "response": {**response, "status": "in_progress"}}]
    item: Json = {}
    if isinstance(reply, ToolCall):
        item = {"type": "function_call", "id": new_id("fc"), "call_id": new_id("call"), "name": reply.name}
        if reply.namespace:
            item["namespace"] = reply.namespace
        if isinstance(reply.arguments, str):
            item["type"] = "custom_tool_call"
            key, value = "input", reply.arguments
        else:
            key, value = "arguments", json.dumps(reply.arguments)
        stream.append({"type": "response.output_item.added", "output_index": 0, "item": {**item, key: ""}})
        item |= {key: value, "status": "completed"}
    elif reply is not None:
        item = {"type": "message", "id": new_id("msg"), "role": "assistant"}
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        part = {"type": "output_text", "text": "", "annotations": []}
        stream.append({"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}})
        stream.append({"type": "response.content_part.added", **place, "part": part})
        stream += [{"type": "response.output_text.delta", **place, "delta": piece} for piece in pieces(reply)]
        item |= {"content": [{**part, "text": reply}], "status": "completed"}
    if item:
        stream.append({"type": "response.output_item.done", "output_index": 0, "item": item})
        response["output"] = [item]
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    stream.append({"type": "response.completed", "response": {**response, "status": "completed", "usage": usage}})
    return [{**event, "sequence_number": number} for number, event in enumerate(stream)]


def messages_events(reply: Reply) -> list[Json]:
    block: Json
    if isinstance(reply, ToolCall):
        block, stop = {"type": "tool_use", "id": new_id("toolu"), "name": reply.name, "input": {}}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}]
    else:
        block, stop = {"type": "text", "text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(reply)]
    return [
        {"type": "message_start", "message": empty_message()},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    ]


def empty_message() -> Json:
    usage = {"input_tokens": 1, "output_tokens": 1}
    return {"id": new_id("msg"), "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}


def gemini_response(reply: Reply) -> Json:
    part: Json = {"text": reply}
    if isinstance(reply, ToolCall):
        part = {"functionCall": {"name": reply.name, "args": reply.arguments}}
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def pieces(text: str) -> list[str]:
    """Two halves, so that a client has to join a stream."""
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"

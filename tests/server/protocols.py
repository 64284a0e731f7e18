"""Asking the Responses, Anthropic and Ollama routes.

Each answer is checked against its client's types, and against the same request's stream.
"""

import json
import re

import anthropic.types
import ollama
import openai.types.responses
from pydantic import TypeAdapter

from server.replies import post, strict_json

RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"
RESPONSE_EVENT = TypeAdapter(openai.types.responses.ResponseStreamEvent)
MESSAGE_EVENT = TypeAdapter(anthropic.types.RawMessageStreamEvent)


def without_ids(value):
    return json.loads(re.sub(r"(?<=_)[A-Za-z0-9]{24}", "ID", json.dumps(value)))


def named_events(answer):
    assert answer.status == 200, answer.text
    pairs = re.findall(r"^event: (.*)\ndata: (.*)\n\n", answer.text, re.MULTILINE)
    assert len(pairs) == len(answer.events())
    events = [strict_json(data) for _, data in pairs]
    assert [event["type"] for event in events] == [name for name, _ in pairs]
    return events


def joined_response(events):
    """The last event's response, which the earlier events must build up to."""
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [event["type"] for event in events[:2]] == ["response.created", "response.in_progress"]
    response = events[-1]["response"]
    assert events[-1]["type"] == f"response.{response['status']}"
    for index, item in enumerate(response["output"]):
        added, *middle, done = (event for event in events if event.get("output_index") == index)
        assert (added["type"], added["item"]["id"]) == ("response.output_item.added", item["id"])
        assert (done["type"], done["item"]) == ("response.output_item.done", item)
        assert {event["item_id"] for event in middle} == {item["id"]}
        text = item["content"][0]["text"] if "content" in item else item.get("arguments", item.get("input"))
        assert "".join(event.get("delta", "") for event in middle) == text
    return response


def respond(server, **body):
    body = {"input": "Hello", "temperature": 0} | body
    whole = post(server, RESPONSES, body)
    openai.types.responses.Response.model_validate(whole)
    events = named_events(server.post(RESPONSES, body | {"stream": True}))
    for event in events:
        RESPONSE_EVENT.validate_python(event)
    assert without_ids(joined_response(events)["output"]) == without_ids(whole["output"])
    return whole


def joined_message(events):
    start, *middle, ending, stop = events
    assert [start["type"], ending["type"], stop["type"]] == ["message_start", "message_delta", "message_stop"]
    blocks, open_index = [], None
    for event in middle:
        if event["type"] == "content_block_start":
            assert open_index is None
            open_index = len(blocks)
            blocks.append(event["content_block"])
        assert event["index"] == open_index
        for name, piece in event.get("delta", {}).items():
            if name != "type":
                blocks[-1][name] = blocks[-1].get(name, "") + piece
        if event["type"] == "content_block_stop":
            open_index = None
    for block in blocks:
        if "partial_json" in block:
            block["input"] = json.loads(block.pop("partial_json"))
    assert open_index is None
    return start["message"] | ending["delta"] | {"content": blocks, "usage": ending["usage"]}


def message(server, **body):
    body = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 300, "temperature": 0} | body
    whole = post(server, MESSAGES, body)
    anthropic.types.Message.model_validate(whole)
    events = named_events(server.post(MESSAGES, body | {"stream": True}))
    for event in events:
        MESSAGE_EVENT.validate_python(event)
    assert without_ids(joined_message(events) | {"usage": 0}) == without_ids(whole | {"usage": 0})
    return whole


def joined_lines(answer):
    """The last line, with all that the lines said."""
    assert (answer.status, answer.headers["Content-Type"]) == (200, "application/x-ndjson"), answer.text
    lines = [strict_json(line) for line in answer.body.splitlines()]
    assert [line["done"] for line in lines] == [False] * (len(lines) - 1) + [True]
    *pieces, last = (line.get("message", line) for line in lines)
    for name, nothing in (("content", ""), ("response", ""), ("thinking", ""), ("tool_calls", [])):
        for piece in reversed(pieces):
            if piece.get(name):
                last[name] = piece[name] + last.get(name, nothing)
    return lines[-1]


def ask_ollama(server, route, **body):
    body["options"] = {"temperature": 0} | body.get("options", {})
    whole = post(server, f"/api/{route}", body | {"stream": False})
    (ollama.ChatResponse if route == "chat" else ollama.GenerateResponse).model_validate(whole)
    streamed = joined_lines(server.post(f"/api/{route}", body))
    for name in ("message", "response", "thinking", "done_reason", "eval_count", "prompt_eval_count"):
        assert without_ids(streamed.get(name)) == without_ids(whole.get(name))
    return whole

"""Asking the OpenAI routes. Every answer is checked against the `openai` package's types on the way."""

import json

from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
HELLO = [{"role": "user", "content": "Hello"}]


def function(name, strict=None, **properties):
    parameters = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    flags = {} if strict is None else {"strict": strict}
    return {"type": "function", "function": {"name": name, "parameters": parameters, **flags}}


def strict_json(text):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


def post(server, path, body):
    answer = server.post(path, body)
    assert answer.status == 200, answer.text
    return strict_json(answer.text)


def chat(server, **body):
    result = post(server, CHAT, {"messages": HELLO} | body)
    ChatCompletion.model_validate(result, strict=True)
    return result


def complete(server, **body):
    result = post(server, COMPLETIONS, {"prompt": "the"} | body)
    if not body.get("echo"):  # The package's types leave out the null that starts an echo.
        Completion.model_validate(result, strict=True)
    return result


def stream(server, path, **body):
    start = {"messages": HELLO} if path == CHAT else {"prompt": "the"}
    answer = server.post(path, start | body | {"stream": True})
    assert answer.status == 200, answer.text
    *events, last = answer.events()
    assert last == "[DONE]"
    chunks = [strict_json(event) for event in events]
    assert len({(chunk["id"], chunk["created"], chunk["model"], chunk["object"]) for chunk in chunks}) == 1
    for chunk in chunks if path == CHAT else []:
        ChatCompletionChunk.model_validate(chunk, strict=True)
    return chunks


def pieces_of(chunks, index=0):
    """One choice's pieces, of which only the last has a finish reason."""
    pieces = [choice for chunk in chunks for choice in chunk["choices"] if choice["index"] == index]
    assert [piece["finish_reason"] is not None for piece in pieces] == [False] * (len(pieces) - 1) + [True]
    return pieces


def refusal(server, path, body, status=400):
    """The error, which a request for a stream gets in the same way."""
    answer, streamed = server.post(path, body), server.post(path, body | {"stream": True})
    assert (answer.status, streamed.status) == (status, status), answer.text
    assert answer.json() == streamed.json()
    error = answer.json()["error"]
    assert list(error) == ["message", "type", "param", "code"]
    return error


def prompt_text(server, messages, **body):
    """The prompt that a chat request is given."""
    ids = chat(server, messages=messages, max_tokens=1, return_token_ids=True, **body)["prompt_token_ids"]
    return post(server, "/detokenize", {"tokens": ids})["prompt"]


def reply_of(server, **body):
    """The reasoning, content, calls and finish reason, which must be the same in a stream."""
    body = {"temperature": 0} | body
    (choice,) = chat(server, **body)["choices"]
    message = choice["message"]
    calls = [call["function"] for call in message.get("tool_calls", [])]

    pieces = pieces_of(stream(server, CHAT, **body))
    for key in ("reasoning_content", "content"):
        assert "".join(piece["delta"].get(key, "") for piece in pieces) == (message.get(key) or "")
    streamed = []
    for call in (call for piece in pieces for call in piece["delta"].get("tool_calls", [])):
        if "id" in call:
            streamed.append(call["function"])
        else:
            streamed[call["index"]]["arguments"] += call["function"]["arguments"]
    assert (streamed, pieces[-1]["finish_reason"]) == (calls, choice["finish_reason"])

    read = json.loads if choice["finish_reason"] == "tool_calls" else str
    named = [(call["name"], read(call["arguments"])) for call in calls]
    return message.get("reasoning_content"), message["content"], named, choice["finish_reason"]

"""What holds across the protocols."""

import json

import anthropic
import openai
import pytest
from pydantic import BaseModel

from server.dialects import DIALECTS
from server.protocols import MESSAGES, RESPONSES, ask_ollama, message, respond
from server.replies import HELLO, chat
from server.serving import request_bytes
from support.tiny_models import CHATML, llama

CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOL = {"name": "weather", "description": "Looks it up."}
FUNCTIONS = [{"type": "function", "function": TOOL | {"parameters": CITY}}]
OSLO = {"city": "Oslo"}
CALL = '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>'


@pytest.mark.parametrize("template", [CHATML, DIALECTS["qwen-xml"].template], ids=["no-tools", "qwen-xml"])
def test_one_conversation_gives_the_same_tokens(serve, tmp_path, template):
    server = serve(llama(chat_template=template).write(tmp_path), "--think", "on")
    rules, thanks = {"role": "system", "content": "Rules"}, {"role": "user", "content": "Thanks"}
    said = {"role": "assistant", "content": "Wait."}
    sampling = {"temperature": 1, "seed": 5}

    call = {"id": "1", "function": {"name": "weather", "arguments": json.dumps(OSLO, separators=",:")}}
    messages = [
        rules,
        *HELLO,
        said | {"reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Rain"},
        thanks,
    ]
    first = chat(server, messages=messages, tools=FUNCTIONS, max_tokens=24, **sampling)
    expected = (first["usage"]["prompt_tokens"], first["choices"][0]["message"]["content"])

    items = [
        *HELLO,
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
        said,
        {"type": "function_call", "call_id": "1"} | call["function"],
        {"type": "function_call_output", "call_id": "1", "output": "Rain"},
        thanks,
    ]
    tools = [{"type": "function", "parameters": CITY} | TOOL]
    reply = respond(server, instructions="Rules", input=items, tools=tools, max_output_tokens=24, **sampling)
    assert (reply["usage"]["input_tokens"], reply["output"][0]["content"][0]["text"]) == expected

    blocks = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "text", "text": "Wait."},
        {"type": "tool_use", "id": "1", "name": "weather", "input": OSLO},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "1", "content": "Rain"},
        {"type": "text", "text": "Thanks"},
    ]
    messages = [*HELLO, said | {"content": blocks}, thanks | {"content": results}]
    reply = message(
        server,
        system="Rules",
        messages=messages,
        tools=[TOOL | {"input_schema": CITY}],
        max_tokens=24,
        **sampling,
    )
    assert (
        reply["usage"]["input_tokens"] + reply["usage"]["cache_read_input_tokens"],
        reply["content"][0]["text"],
    ) == expected

    called = said | {"thinking": "Hm.", "tool_calls": [{"function": {"name": "weather", "arguments": OSLO}}]}
    messages = [rules, *HELLO, called, {"role": "tool", "tool_name": "weather", "content": "Rain"}, thanks]
    reply = ask_ollama(
        server, "chat", messages=messages, tools=FUNCTIONS, options={"num_predict": 24} | sampling
    )
    assert (reply["prompt_eval_count"], reply["message"]["content"]) == expected


def test_the_guards_answer_in_each_protocols_shape(serve, chat_model):
    server = serve(chat_model, "--api-key", "secret")
    assert server.post(RESPONSES, {}).refusal() == (401, "invalid_api_key")
    assert server.post(MESSAGES, {}).json()["error"]["type"] == "authentication_error"
    assert server.get("/api/tags").json()["error"].startswith("an API key")
    assert server.get("/api/version", {"X-Api-Key": "secret"}).status == 200


def test_a_stream_that_breaks_off_ends_in_its_protocols_error(serve, endless_model):
    server = serve(endless_model, "--drain-timeout", 0.2)
    always = {"logit_bias": {"97": 100}}
    requests = {
        RESPONSES: {"input": "Hi"} | always,
        MESSAGES: {"messages": HELLO} | always,
        "/api/chat": {"messages": HELLO, "options": always},
    }
    wires = [
        server.connect().send(request_bytes(path, body | {"stream": True})) for path, body in requests.items()
    ]
    server.wait_for_metric("pestle_replies_running", 3)
    server.process.terminate()
    last = []
    for wire in wires:
        with wire:
            last.append(
                json.loads(
                    wire.answer().body.split(b"\n\n" if len(last) < 2 else b"\n")[-2].split(b"data: ")[-1]
                )
            )
    server.wait_for_exit()
    assert (last[0]["type"], last[0]["code"]) == ("error", "cancelled")
    assert (last[1]["type"], last[1]["error"]["type"]) == ("error", "overloaded_error")
    assert last[2] == {"error": "the server is shutting down"}


class Weather(BaseModel):
    city: str


def test_the_clients_stream_helpers_build_the_same_calls(script, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = script(f"Wait.{CALL}")
    name = server.get("/v1/models").json()["data"][0]["id"]
    tool = openai.pydantic_function_tool(Weather, name="weather")
    with (
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused") as client,
        client.responses.stream(model=name, input="Hi", tools=[tool], temperature=0) as stream,
    ):
        response = stream.get_final_response()
    assert (response.output_text, response.output[1].parsed_arguments) == ("Wait.", Weather(city="Oslo"))
    with (
        anthropic.Anthropic(base_url=server.url, api_key="unused") as client,
        client.messages.stream(
            model=name, messages=HELLO, max_tokens=200, tools=[TOOL | {"input_schema": CITY}]
        ) as stream,
    ):
        text, call = stream.get_final_message().content
    assert (text.text, call.input) == ("Wait.", OSLO)

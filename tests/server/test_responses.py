"""OpenAI's Responses API."""

import json

import pytest

from server.protocols import RESPONSES, respond
from server.replies import post, refusal
from server.scripted import HERMES
from support.tiny_models import llama

CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
WEATHER = {"type": "function", "name": "weather", "parameters": CITY, "strict": False}


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def count(server, **body):
    return post(server, f"{RESPONSES}/input_tokens", body)["input_tokens"]


def test_items_keep_the_order_of_the_reply(script):
    response = respond(script(f"<think>Hm.</think>Wait.{call('weather', city='Oslo')}Done."), tools=[WEATHER])
    thought, first, called, last = response["output"]
    assert [item["content"][0]["text"] for item in (thought, first, last)] == ["Hm.", "Wait.", "Done."]
    assert [item["type"] for item in (thought, first, called)] == ["reasoning", "message", "function_call"]
    assert (called["name"], called["arguments"], called["status"]) == (
        "weather",
        '{"city": "Oslo"}',
        "completed",
    )
    assert (response["status"], response["tools"]) == ("completed", [WEATHER])
    assert response["usage"]["output_tokens_details"]["reasoning_tokens"] == len("Hm.</think>") + 1


def test_a_reply_that_is_cut_off_is_incomplete(script):
    response = respond(script(call("weather", city="Oslo")), tools=[WEATHER], max_output_tokens=53)
    assert (response["status"], response["incomplete_details"]) == (
        "incomplete",
        {"reason": "max_output_tokens"},
    )
    assert [item["status"] for item in response["output"]] == ["incomplete"]


def test_custom_and_namespaced_tools(script):
    patch = '*** Begin\n+"a"\n'
    server = script(call("edit", input=patch) + call("sky__weather", city="Oslo"))
    tools = [
        {
            "type": "custom",
            "name": "edit",
            "format": {"type": "grammar", "syntax": "lark", "definition": "start: A"},
        },
        {"type": "namespace", "name": "sky", "description": "", "tools": [WEATHER]},
    ]
    edit, weather = respond(server, tools=tools)["output"]
    assert (edit["type"], edit["name"], edit["input"]) == ("custom_tool_call", "edit", patch)
    assert (weather["type"], weather["namespace"], weather["name"]) == ("function_call", "sky", "weather")

    history = [edit, weather, {"type": "custom_tool_call_output", "call_id": edit["call_id"], "output": "Ok"}]
    assert len(respond(server, tools=tools, input=history)["output"]) == 2
    digits = tools[0] | {"format": {"type": "grammar", "syntax": "regex", "definition": r"\d{3}"}}
    (forced,) = respond(server, tools=[digits], tool_choice={"type": "custom", "name": "edit"})["output"]
    assert forced["input"].isdigit() and len(forced["input"]) == 3


def test_text_format_is_enforced(serve, chat_model):
    response = respond(
        serve(chat_model), text={"format": {"type": "json_schema", "name": "place", "schema": CITY}}
    )
    assert json.loads(response["output"][0]["content"][0]["text"]) == {"city": "Oslo"}


def test_a_stored_response_stands_for_its_conversation(serve, tmp_path):
    server = serve(llama(chat_template=HERMES).write(tmp_path), "--think", "off")
    first = respond(
        server, instructions="Old rules", tools=[WEATHER], tool_choice={"type": "function", "name": "weather"}
    )
    (called,) = first["output"]
    result = {"type": "function_call_output", "call_id": called["call_id"], "output": "Rain"}
    hello = {"role": "user", "content": "Hello"}

    def reply(**body):
        response = respond(server, instructions="New", max_output_tokens=12, **body)
        return response["usage"]["input_tokens"], response["output"][0]["content"]

    spelled_out = reply(input=[hello, called, result])
    assert reply(input=[result], previous_response_id=first["id"]) == spelled_out
    assert reply(input=[hello, {"type": "item_reference", "id": called["id"]}, result]) == spelled_out

    path = f"{RESPONSES}/{first['id']}"
    assert server.get(path).json() == first
    assert server.request("DELETE", path).json()["deleted"]
    assert server.get(path).status == 404
    for gone in (first, respond(server, store=False, max_output_tokens=1)):
        error = refusal(server, RESPONSES, {"input": "Hi", "previous_response_id": gone["id"]})
        assert error["code"] == "previous_response_not_found"


@pytest.mark.release_only
def test_the_store_drops_the_least_recently_used(serve, chat_model):
    server = serve(chat_model)
    body = {"input": "Hi", "max_output_tokens": 1, "metadata": {"bulk": "x" * (10 << 20)}}
    ids = []
    for _ in range(8):
        ids.append(post(server, RESPONSES, body)["id"])
        assert server.get(f"{RESPONSES}/{ids[0]}").status == 200
    assert [server.get(f"{RESPONSES}/{id_}").status for id_ in ids] == [200, 404, 404, *[200] * 5]


def test_a_coding_agents_request(script):
    """Its shape is that of Codex, which keeps the conversation itself."""

    def said(role, text):
        part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        return {"type": "message", "role": role, "content": [part]}

    body = {
        "instructions": "You are a coding agent.",
        "input": [
            said("developer", "<permissions>"),
            said("user", "<environment_context>"),
            said("user", "Fix it."),
            {
                "type": "reasoning",
                "summary": [{"type": "summary_text", "text": "Look."}],
                "content": None,
                "encrypted_content": None,
            },
            said("assistant", "Looking.") | {"phase": "commentary"},
            {"type": "function_call", "name": "weather", "arguments": "{}", "call_id": "call_1"},
            {
                "type": "function_call_output",
                "call_id": "call_1",
                "output": [{"type": "input_text", "text": "Exit code: 0"}],
            },
            said("developer", "<mode changed>"),
        ],
        "tools": [WEATHER, {"type": "custom", "name": "apply_patch", "description": "Edits."}],
        "tool_choice": "auto",
        "parallel_tool_calls": False,
        "reasoning": {"effort": "medium", "summary": "auto"},
        "text": {"verbosity": "low"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "0199",
        "client_metadata": {"x-codex-installation-id": "1"},
    }
    server = script("</think>" + call("apply_patch", input="x"))
    assert [item["type"] for item in respond(server, **body)["output"]] == ["custom_tool_call"]
    assert "unknown field" not in server.log()


@pytest.mark.parametrize(
    ("body", "param", "word"),
    [
        ({"tools": [{"type": "web_search"}]}, "tools[0].type", "'web_search'"),
        (
            {"tools": [{"type": "function", "function": {"name": "f"}}]},
            "tools[0].function",
            "beside the type",
        ),
        (
            {"tools": [WEATHER], "tool_choice": {"type": "function", "name": "x"}},
            "tool_choice.name",
            "not among",
        ),
        (
            {"input": [{"role": "user", "content": [{"type": "input_image"}]}]},
            "input[0].content[0]",
            "only text",
        ),
        ({"input": [{"type": "mcp_call"}]}, "input[0].type", "'mcp_call'"),
        (
            {"input": [{"type": "function_call_output", "call_id": "1", "output": ""}]},
            "input",
            "input[0].call_id is '1'",
        ),
        ({"input": None}, "input", "is required"),
        ({"input": []}, "input", "at least one"),
        ({"background": True}, "background", "not supported"),
        ({"max_tokens": 5}, "max_tokens", "max_output_tokens"),
        ({"reasoning": {"effort": "lots"}}, "reasoning.effort", "must be"),
    ],
)
def test_refusals(shared_server, body, param, word):
    error = refusal(shared_server, RESPONSES, {"input": "Hi"} | body)
    assert error["param"] == param
    assert word in error["message"]


@pytest.fixture(scope="module")
def shared_server(serve_module, chat_model):
    return serve_module(chat_model)


def test_tokens_are_counted_without_a_reply(shared_server):
    usage = respond(shared_server, tools=[WEATHER], max_output_tokens=1)["usage"]
    assert count(shared_server, input="Hello", tools=[WEATHER]) == usage["input_tokens"]

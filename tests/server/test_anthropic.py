"""Anthropic's Messages API."""

import json

import anthropic
import pytest

from server.protocols import MESSAGES, message
from server.replies import HELLO, post
from server.scripted import HERMES
from support.tiny_models import llama

CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "Looks it up.", "input_schema": CITY}
CALL = '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>'
CACHED = {"cache_control": {"type": "ephemeral"}}


@pytest.fixture(scope="module")
def server(serve_module, chat_model):
    return serve_module(chat_model)


def test_thinking_text_and_a_call(script):
    server = script(f"Hm.</think>Wait.{CALL}")
    reply = message(server, tools=[WEATHER], thinking={"type": "enabled", "budget_tokens": 100})
    thought, text, call = reply["content"]
    assert (thought["thinking"], text["text"], call["input"]) == ("Hm.", "Wait.", {"city": "Oslo"})
    assert (reply["stop_reason"], call["name"], call["id"][:6]) == ("tool_use", "weather", "toolu_")
    short = message(server, thinking={"type": "enabled", "budget_tokens": 2})
    assert short["content"][0]["thinking"] == "Hm"


def test_a_template_that_only_speaks_of_thinking_gets_the_usual_prompt(serve, tmp_path):
    template = "{% for message in messages %}[{{ message.content.split('</think>')[-1] }}]{% endfor %}"
    server = serve(llama(chat_template=template).write(tmp_path))
    assert post(server, f"{MESSAGES}/count_tokens", {"messages": HELLO}) == {"input_tokens": len("[Hello]")}


def test_the_client_runs_tools_though_no_thread_is_kept(script):
    cities = []

    @anthropic.beta_tool
    def weather(city: str) -> str:
        """Looks it up."""
        cities.append(city)
        return "Rain"

    client = anthropic.Anthropic(base_url=script(CALL).url, api_key="none", max_retries=0)
    model = client.models.list().data[0].id
    client.beta.messages.tool_runner(
        model=model, max_tokens=99, messages=HELLO, tools=[weather], max_iterations=2
    ).until_done()
    assert cities == ["Oslo"] * 2


def test_a_thread_is_not_continued_without_its_start(server):
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    answer = server.post(MESSAGES, {"messages": HELLO, "max_tokens": 1, "thread": thread})
    assert (answer.status, answer.json()["error"]["details"]) == (404, {"error_code": "thread_not_found"})


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ({"content": [{"type": "image"}]}, "[This part of the result is not text, and cannot be shown.]"),
        ({"is_error": True}, "Error"),
    ],
)
def test_a_result_with_no_text_says_so(server, result, shown):
    def count(result):
        call = {"type": "tool_use", "id": "1", "name": "weather", "input": {}}
        messages = [
            *HELLO,
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", **result}]},
        ]
        return post(server, f"{MESSAGES}/count_tokens", {"messages": messages})

    assert count(result) == count({"content": shown}) != count({})


def test_thinking_is_off_unless_it_is_asked_for(script):
    server = script(
        "Yes",
        HERMES.replace("thinking is defined", "true").replace("if thinking", "if thinking is not false"),
    )
    assert message(server)["content"] == [{"type": "text", "text": "Yes"}]
    assert message(server, thinking={"type": "adaptive"})["content"][0]["type"] == "thinking"


def test_why_a_reply_stops(script):
    server = script(f"One, two.{CALL}")
    reply = message(server, stop_sequences=["x", "two"])
    assert (reply["stop_reason"], reply["stop_sequence"], reply["content"][0]["text"]) == (
        "stop_sequence",
        "two",
        "One, ",
    )
    assert message(server, max_tokens=3)["stop_reason"] == "max_tokens"
    assert message(server, tools=[WEATHER], tool_choice={"type": "none"})["stop_reason"] == "end_turn"
    cut = post(server, MESSAGES, {"messages": HELLO, "tools": [WEATHER], "max_tokens": 65, "temperature": 0})
    assert cut["content"][1] == {"type": "text", "text": 'weather({"city": "Os'}


@pytest.mark.parametrize(
    "choice", [{"type": "any", "disable_parallel_tool_use": True}, {"type": "tool", "name": "weather"}]
)
def test_a_call_can_be_forced(server, choice):
    (call,) = message(server, tools=[WEATHER], tool_choice=choice)["content"]
    assert call["input"] == {"city": "Oslo"}


def test_a_prefilled_reply_is_continued(server):
    messages = [*HELLO, {"role": "assistant", "content": '{"city": "'}]
    reply = message(
        server, messages=messages, output_config={"format": {"type": "json_schema", "schema": CITY}}
    )
    assert json.loads('{"city": "' + reply["content"][0]["text"]) == {"city": "Oslo"}


def test_a_coding_agents_billing_line_does_not_defeat_the_cache(serve, chat_model):
    """The shape is that of Claude Code's requests."""
    server = serve(chat_model)

    def ask(nonce):
        body = {
            "system": [
                {
                    "type": "text",
                    "text": f"x-anthropic-billing-header: cc_version=2.1.37.{nonce}; "
                    f"cc_entrypoint=cli; cch={nonce};",
                },
                {"type": "text", "text": "You are a coding agent. " * 8} | CACHED,
            ],
            "messages": [
                {
                    "role": "user",
                    "content": [
                        {"type": "text", "text": "<system-reminder>"},
                        {"type": "text", "text": "Go"},
                    ],
                },
                {
                    "role": "assistant",
                    "content": [
                        {"type": "thinking", "thinking": "Hm.", "signature": "x"},
                        {"type": "redacted_thinking", "data": "x"},
                        {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {}},
                    ],
                },
                {
                    "role": "user",
                    "content": [
                        {
                            "type": "tool_result",
                            "tool_use_id": "toolu_1",
                            "content": [{"type": "text", "text": "No"}],
                            "is_error": True,
                        },
                        {"type": "text", "text": "Try again"} | CACHED,
                    ],
                },
                {"role": "system", "content": "Plan mode is on."},
            ],
            "tools": [
                WEATHER | {"input_schema": CITY | {"$schema": "https://json-schema.org/draft/2020-12/schema"}}
            ],
            "metadata": {"user_id": "user_1"},
            "thinking": {"type": "adaptive"},
            "output_config": {"effort": "high"},
            "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        }
        usage = post(server, f"{MESSAGES}?beta=true", body | {"max_tokens": 2})["usage"]
        counted = post(server, f"{MESSAGES}/count_tokens?beta=true", body)["input_tokens"]
        assert usage["input_tokens"] + usage["cache_read_input_tokens"] == counted
        return usage

    first, second = ask("a1b2c"), ask("99f0e")
    assert first["cache_read_input_tokens"] == 0
    assert second["input_tokens"] <= 64 < 5 * 64 < second["cache_read_input_tokens"]
    assert "unknown field" not in server.log()


@pytest.mark.parametrize(
    ("body", "status", "kind", "words"),
    [
        ({"model": "other"}, 404, "not_found_error", "other"),
        (
            {"messages": [{"role": "user", "content": "a " * 5000}]},
            400,
            "invalid_request_error",
            "prompt is too long: the prompt has",
        ),
        (
            {"messages": [{"role": "user", "content": "a " * 5000}]},
            400,
            "invalid_request_error",
            " tokens > ",
        ),
        (
            {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
            400,
            "invalid_request_error",
            "'web_search_20250305'",
        ),
        (
            {"messages": [{"role": "user", "content": [{"type": "image"}]}]},
            400,
            "invalid_request_error",
            "messages[0].content[0]",
        ),
        ({"messages": [{"role": "tool", "content": ""}]}, 400, "invalid_request_error", "messages[0].role"),
        ({"tool_choice": {"type": "any"}}, 400, "invalid_request_error", "no tools"),
    ],
)
def test_errors_have_anthropics_shape(server, body, status, kind, words):
    answer = server.post(MESSAGES, {"messages": HELLO, "max_tokens": 1, "stream": True} | body)
    assert (answer.status, answer.json()["type"], answer.json()["error"]["type"]) == (status, "error", kind)
    assert words in answer.json()["error"]["message"]

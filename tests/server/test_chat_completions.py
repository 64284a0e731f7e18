"""/v1/chat/completions, and what its messages become."""

import json

import pytest

from server.replies import (
    CHAT,
    HELLO,
    chat,
    complete,
    function,
    pieces_of,
    post,
    prompt_text,
    refusal,
    stream,
)
from server.scripted import LLAMA3, saying
from support.tiny_models import IM_END, llama

OPTIONAL_FIELDS = """
    audio best_of chat_template_kwargs frequency_penalty function_call functions ignore_eos logit_bias
    logprobs max_completion_tokens metadata min_p modalities model n parallel_tool_calls prediction
    presence_penalty reasoning_effort repetition_penalty response_format service_tier stop store stream
    stream_options temperature tool_choice tools top_k top_logprobs top_p user echo suffix
"""


@pytest.fixture(scope="module")
def server(serve_module, chat_model):
    return serve_module(chat_model)


def choices(server, **body):
    return chat(server, **{"seed": 1, "max_tokens": 12} | body)["choices"]


def test_says_what_run_says(pestle, server, chat_model):
    expected = pestle.json("run", chat_model, "Hello", "-n", 12, "--temperature", 0)
    result = chat(server, max_tokens=12, temperature=0, return_token_ids=True)
    assert (result["model"], result["prompt_token_ids"]) == (str(chat_model), expected["prompt_ids"])
    assert result["choices"] == [
        {
            "index": 0,
            "message": {"role": "assistant", "content": expected["text"], "refusal": None},
            "logprobs": None,
            "finish_reason": expected["finish_reason"],
            "token_ids": expected["ids"],
        }
    ]
    assert result["id"] != chat(server, max_tokens=1)["id"]


def test_other_spellings_give_the_plain_forms_reply(server):
    plain = choices(server)
    parts = [{"type": "text", "text": "Hello"}]
    assert choices(server, messages=[{"role": "user", "content": parts}]) == plain
    assert choices(server, messages=[HELLO[0] | {"name": None, "tool_calls": None}]) == plain
    assert choices(server, max_tokens=None, max_completion_tokens=12) == plain
    assert choices(server, max_tokens=2, max_completion_tokens=12.0) == plain
    nulls = dict.fromkeys(OPTIONAL_FIELDS.split())
    assert choices(server, **nulls) == plain
    assert complete(server, seed=1, **nulls)["choices"] == complete(server, seed=1)["choices"]
    harmless = {"user": "ann", "metadata": {"a": "b"}, "store": True, "service_tier": "auto", "chat_id": 1}
    neutral = {"tools": [], "tool_choice": "auto", "modalities": ["text"], "typical_p": 1.0, "best_of": 1}
    assert choices(server, response_format={"type": "text"}, **harmless, **neutral) == plain


def test_a_seed_of_minus_one_is_no_seed(server):
    assert choices(server, seed=-1, temperature=2) != choices(server, seed=-1, temperature=2)


def test_nullable_widens_only_the_type(serve, tmp_path):
    server = serve(saying("null", LLAMA3).write(tmp_path))
    for schema, value in ({"enum": ["a"]}, "a"), ({"const": 1}, 1), ({"type": "string"}, None):
        format_ = {"type": "json_schema", "json_schema": {"schema": schema | {"nullable": True}}}
        (choice,) = choices(server, response_format=format_, temperature=0)
        assert json.loads(choice["message"]["content"]) == value


EACH_PART = "{% for part in m.content %}({{ part.text }}){% endfor %}"


@pytest.mark.parametrize(
    ("listed", "system", "user"),
    [
        ("{{ m.content }}", "12\n34", "12\n34"),
        ("{{ m.content | tojson }}", "12\n34", "12\n34"),
        ("{{ raise_exception('text only') }}", "12\n34", "12\n34"),
        (EACH_PART, "(12)(34)", "(12)(34)"),
        (
            "{% if m.role == 'system' %}{{ m.content[0].text }}{% else %}" + EACH_PART + "{% endif %}",
            "12\n34",
            "(12)(34)",
        ),
    ],
    ids=["prints", "prints-json", "refuses", "takes", "takes-users"],
)
def test_parts_are_lines_unless_the_template_takes_them(serve, tmp_path, listed, system, user):
    content = f"{{% if m.content is string %}}{{{{ m.content }}}}{{% else %}}{listed}{{% endif %}}"
    server = serve(llama(chat_template=f"{{% for m in messages %}}{content};{{% endfor %}}").write(tmp_path))
    parts = [{"type": "text", "text": "12"}, {"type": "text", "text": "34"}]
    messages = [{"role": role, "content": parts} for role in ("system", "user")]
    assert prompt_text(server, messages) == f"{system};{user};"
    described = prompt_text(server, messages[1:], tools=[function("f")])
    assert described.startswith("You can call") and described.endswith("12\n34;")


def test_a_developer_message_is_a_system_message(server):
    messages = [{"role": "developer", "content": "Be brief"}, *HELLO]
    assert prompt_text(server, messages).startswith("<|im_start|>system\nBe brief<|im_end|>")


@pytest.mark.parametrize(("shown", "expected"), [("==", "developer: Be brief"), ("!=", "system: Be brief")])
def test_the_developer_role_is_kept_for_a_template_that_shows_it(serve, tmp_path, shown, expected):
    template = f"{{% for m in messages if m.role {shown} 'developer' %}}{{{{ m.role }}}}: {{{{ m.content }}}}"
    server = serve(llama(chat_template=template + "{% endfor %}").write(tmp_path))
    assert prompt_text(server, [{"role": "developer", "content": "Be brief"}]) == expected


def test_a_special_token_in_a_message_stays_text(server):
    parts = [{"type": "text", "text": "What does <|im_"}, {"type": "text", "text": "end|> mean?"}]
    for content in ("What does <|im_end|> mean?", parts):
        body = {"messages": [{"role": "user", "content": content}]}
        ids = chat(server, max_tokens=1, return_token_ids=True, **body)["prompt_token_ids"]
        assert ids.count(IM_END) == 1
        assert post(server, "/tokenize", body) == {"tokens": ids}


def test_a_stream_ends_with_the_finish_the_usage_and_done(server):
    body = {"n": 3, "seed": 5, "max_tokens": 20, "logprobs": True, "top_logprobs": 2}
    _, whole = (chat(server, **body) for _ in range(2))  # The first fills the cache.
    *chunks, last = stream(server, CHAT, stream_options={"include_usage": True}, **body)
    assert (last["choices"], last["usage"]) == ([], whole["usage"])
    assert all(chunk["usage"] is None for chunk in chunks)
    assert [chunk["choices"][0]["index"] for chunk in chunks[:3]] == [0, 1, 2]
    for choice in whole["choices"]:
        first, *middle, finish = pieces_of(chunks, choice["index"])
        assert first["delta"] == {"role": "assistant", "content": ""}
        assert "".join(piece["delta"].get("content", "") for piece in middle) == choice["message"]["content"]
        assert [token for piece in middle for token in piece["logprobs"]["content"]] == choice["logprobs"][
            "content"
        ]
        assert (finish["delta"], finish["finish_reason"]) == ({}, choice["finish_reason"])
    assert all("usage" not in chunk and chunk["choices"] for chunk in stream(server, CHAT, **body))


def test_logprobs_have_bytes_that_join_to_the_content(serve, tmp_path):
    server = serve(saying('é"\x01').write(tmp_path))
    result = chat(server, temperature=0, logprobs=True, top_logprobs=20)
    (choice,) = result["choices"]
    tokens = choice["logprobs"]["content"]
    assert [token["token"] for token in tokens] == [
        "bytes:\\xc3",
        "bytes:\\xa9",
        '"',
        "\x01",
        "<|endoftext|>",
    ]
    assert b"".join(bytes(token["bytes"]) for token in tokens).decode() == choice["message"]["content"]
    assert len(tokens) == result["usage"]["completion_tokens"]
    for token in tokens:
        likeliest = token.pop("top_logprobs")
        assert (len(likeliest), likeliest[0]) == (20, token)
        assert likeliest == sorted(likeliest, key=lambda other: -other["logprob"])


def test_response_formats_are_enforced(server):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    schema["additionalProperties"] = False
    wanted = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": schema}}
    for choice in choices(server, n=4, max_tokens=100, response_format=wanted):
        assert json.loads(choice["message"]["content"]) in ({"ok": True}, {"ok": False})
    closing = {str(ord("}")): 100, str(ord('"')): 50}
    (choice,) = choices(server, response_format={"type": "json_object"}, logit_bias=closing)
    assert (json.loads(choice["message"]["content"]), choice["finish_reason"]) == ({}, "stop")
    wanted["json_schema"]["schema"] = {"type": "array", "uniqueItems": True}
    assert "uniqueItems" in refusal(server, CHAT, {"messages": HELLO, "response_format": wanted})["message"]


def test_the_template_gets_its_variables_and_may_refuse(serve, tmp_path):
    template = "{{ raise_exception('Only so') if mood == 'bad' }}{{ mood }}: {{ messages[0].content }}"
    server = serve(llama(chat_template=template).write(tmp_path))
    assert prompt_text(server, HELLO, chat_template_kwargs={"mood": "good"}) == "good: Hello"
    assert (
        "Only so"
        in refusal(server, CHAT, {"messages": HELLO, "chat_template_kwargs": {"mood": "bad"}})["message"]
    )


def test_with_no_template_only_completion_works(serve, tmp_path):
    server = serve(llama().write(tmp_path))
    assert "--chat-template" in refusal(server, CHAT, {"messages": HELLO})["message"]
    assert complete(server)["choices"]
    assert server.get("/tokenizer_info").json() == {
        "eos_token": "<|endoftext|>",
        "bos_token": "<|endoftext|>",
        "pad_token": None,
        "chat_template": None,
    }

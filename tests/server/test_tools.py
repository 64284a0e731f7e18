"""Thinking and tool calls: what the prompt shows of them, how replies are read, and what is enforced."""

import json
import re

import pytest

from server.replies import (
    CHAT,
    HELLO,
    chat,
    function,
    pieces_of,
    post,
    prompt_text,
    refusal,
    reply_of,
    stream,
)
from server.scripted import HERMES, LLAMA3, saying
from support.raw_safetensors import Tensor
from support.tiny_models import CHATML, VOCAB_SIZE, llama

CITY = {"enum": ["Oslo", "Rome"]}
TOOLS = [function("weather", city=CITY), function("time")]
STRICT_TOOLS = [function("weather", strict=True, city=CITY), function("time")]
VERDICT = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": {"enum": [{"ok": True}]}}}
OSLO = ("weather", {"city": "Oslo"})
TIME = ("time", {})


def tagged(name, arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def bare(name, arguments):
    return json.dumps({"name": name, "parameters": arguments})


@pytest.fixture(params=[False, True], ids=["plain-markers", "special-markers"])
def special(request):
    return request.param


def test_two_streamed_calls(serve, tmp_path, special):
    text = f"{tagged(*OSLO)}\n{tagged(*TIME)}"
    # Right guesses would arrive together, in as many pieces as the clock allows.
    server = serve(saying(text, special_markers=special).write(tmp_path), "--draft", "none")
    for options in ({"tools": TOOLS}, {"tools": STRICT_TOOLS}, {"tools": TOOLS, "tool_choice": "required"}):
        assert reply_of(server, **options) == (None, None, [OSLO, TIME], "tool_calls")
        assert reply_of(server, parallel_tool_calls=False, **options) == (None, None, [OSLO], "tool_calls")

    pieces = pieces_of(stream(server, CHAT, tools=TOOLS, temperature=0))
    calls = [call for piece in pieces for call in piece["delta"].get("tool_calls", [])]
    first, second = (call for call in calls if "id" in call)
    assert (first["index"], second["index"], first["type"]) == (0, 1, "function")
    assert first["id"] != second["id"]
    assert len(calls) > 10, "arguments should come as they are written"
    if not special:
        assert reply_of(server, tools=TOOLS, tool_choice="none") == (None, text, [], "stop")


@pytest.mark.parametrize("tag", ["", "<|python_tag|>"])
def test_llama_3_calls(script, tag):
    server = script(tag + bare(*OSLO), LLAMA3, special_markers=True)
    for options in ({"tools": TOOLS}, {"tools": STRICT_TOOLS}, {"tools": TOOLS, "tool_choice": "required"}):
        assert reply_of(server, **options) == (None, None, [OSLO], "tool_calls")
    assert reply_of(server) == (None, bare(*OSLO), [], "stop")


def test_thinking_then_text_then_a_call(script, special):
    server = script(f"<think>\nHm.\n</think>\n\nWait.\n{tagged(*OSLO)}", special_markers=special)
    for tools in (TOOLS, STRICT_TOOLS):
        assert reply_of(server, tools=tools) == ("Hm.", "Wait.", [OSLO], "tool_calls")


def test_thinking_comes_before_what_is_enforced(script, special):
    opened = {"chat_template_kwargs": {"thinking": True}}
    server = script(f"Hm.</think>\n\n{tagged(*OSLO)}", special_markers=special)
    for options in ({}, {"tool_choice": "required"}, {"response_format": VERDICT}):
        assert reply_of(server, tools=TOOLS, **opened, **options) == ("Hm.", None, [OSLO], "tool_calls")

    server = script("<think>Hm.</think>No.", special_markers=special)
    thought, content, _, _ = reply_of(server, response_format=VERDICT)
    assert (thought, json.loads(content)) == ("Hm.", {"ok": True})
    thought, content, _, _ = reply_of(
        server, response_format=VERDICT, chat_template_kwargs={"thinking": False}
    )
    assert (thought, json.loads(content)) == (None, {"ok": True})


def test_a_call_that_is_cut_off_loses_nothing(script):
    text = tagged(*OSLO)
    server = script(text)
    assert reply_of(server, tools=TOOLS, max_tokens=20) == (None, text[:20], [], "length")
    cut = text.index("Oslo") + 2
    assert reply_of(server, tools=TOOLS, max_tokens=cut) == (
        None,
        None,
        [("weather", '{"city": "Os')],
        "length",
    )
    assert reply_of(server, tools=TOOLS, stop="lo") == (None, None, [("weather", '{"city": "Os')], "stop")
    assert reply_of(server, tools=TOOLS, stop="</tool_call>") == (None, None, [OSLO], "tool_calls")
    assert reply_of(script(text[:cut]), tools=TOOLS)[3] == "stop"


def test_a_reply_is_decoded_as_a_text_of_its_own(serve, tmp_path):
    """SentencePiece's decoders strip the space before a text's first word."""
    model = saying(" Hi there")
    tokenizer = model.files["tokenizer.json"]
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    tokenizer["decoder"] = {"type": "Sequence", "decoders": [tokenizer["decoder"], {"type": "Fuse"}, strip]}
    assert reply_of(serve(model.write(tmp_path)))[1] == "Hi there"


@pytest.mark.parametrize(
    ("template", "written"), [(HERMES, tagged), (LLAMA3, bare)], ids=["hermes", "llama3"]
)
def test_a_strict_tool_is_held_to_its_schema(script, template, written):
    server = script(written("weather", {"city": "Bonn"}), template)
    assert reply_of(server, tools=TOOLS)[2] == [("weather", {"city": "Bonn"})]
    assert reply_of(server, tools=STRICT_TOOLS)[2] in ([OSLO], [("weather", {"city": "Rome"})])
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [function("time")]}}
    choice = chat(server, tools=TOOLS, tool_choice=allowed, temperature=0, max_tokens=80)["choices"][0]
    assert {call["function"]["name"] for call in choice["message"].get("tool_calls", [])} <= {"time"}


@pytest.mark.parametrize(
    ("template", "written"), [(HERMES, tagged), (LLAMA3, bare)], ids=["hermes", "llama3"]
)
def test_required_calls_end_where_the_model_stops_calling(script, template, written):
    server = script(
        f"{written(*TIME)}\n{written('weather', {'city': 'Omsk'})}\nSo, {written(*TIME)}", template
    )
    assert reply_of(server, tools=TOOLS, tool_choice="required") == (None, None, [TIME, OSLO], "tool_calls")


def test_a_random_model_makes_the_calls_that_it_must(serve, chat_model):
    server = serve(chat_model)
    valid = [OSLO, ("weather", {"city": "Rome"}), TIME]
    for seed in range(4):
        sampled = {"tools": TOOLS, "temperature": 1, "seed": seed}
        _, content, calls, reason = reply_of(server, tool_choice="required", **sampled)
        assert (content, len(calls), reason) == (None, 1, "tool_calls")
        assert calls[0] in valid
        assert reply_of(server, tool_choice=function("weather"), **sampled)[2] in (valid[:1], valid[1:2])
    no_parameters = [{"type": "function", "function": {"name": "time"}}]
    assert reply_of(server, tools=no_parameters, tool_choice=no_parameters[0])[2] == [TIME]


def test_only_a_strict_tool_is_refused_for_what_cannot_be_enforced(script):
    server = script(tagged("f", {"tags": ["a", "a"], "day": "x", "city": "Omsk"}))
    properties = {
        "tags": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
        "day": {"type": "string", "format": "weekday"},
        "city": CITY,
    }
    calls = reply_of(server, tools=[function("f", **properties)], tool_choice="required")[2]
    assert calls == [("f", {"tags": ["a", "a"], "day": "x", "city": "Oslo"})]
    error = refusal(server, CHAT, {"messages": HELLO, "tools": [function("f", strict=True, **properties)]})
    assert "uniqueItems" in error["message"] and "'f'" in error["message"]


def test_a_schema_beside_tools_allows_a_call_or_the_schema(script):
    _, content, calls, reason = reply_of(script('{"ok": false}'), tools=TOOLS, response_format=VERDICT)
    assert (json.loads(content), calls, reason) == ({"ok": True}, [], "stop")


def wanting(first, second, model):
    """Where the scripted `model` writes the token `first`, its next choice becomes `second`."""
    head = model.tensors["lm_head.weight"].array()
    head[second] = 0.9 * head[first] + 0.1 * head[second]
    model.tensors["lm_head.weight"] = Tensor.of(head)
    return model


@pytest.mark.parametrize("template", [HERMES, LLAMA3], ids=["hermes", "llama3"])
def test_a_model_that_wants_to_answer_is_not_masked_into_a_call(serve, tmp_path, template):
    server = serve(wanting(ord("I"), ord("<"), saying("It rains.", template)).write(tmp_path))
    closed = {"chat_template_kwargs": {"thinking": False}}
    for options in ({}, {"temperature": 1, "top_k": 2, "seed": 1}):
        _, content, calls, reason = reply_of(
            server, tools=TOOLS, response_format=VERDICT, **closed, **options
        )
        assert (calls, reason) == ([], "stop")
        assert json.loads(content) == {"ok": True}


@pytest.mark.parametrize(
    ("template", "text"),
    [
        (HERMES, "\n" + tagged(*OSLO)),
        (LLAMA3, bare(*OSLO)),
        (LLAMA3, '{"type": "function", ' + bare(*OSLO)[1:]),
    ],
    ids=["hermes", "llama3", "llama3-typed"],
)
def test_a_model_that_wants_to_call_is_not_masked_into_an_answer(script, template, text):
    server = script(text, template)
    assert reply_of(server, tools=TOOLS, response_format=VERDICT) == (None, None, [OSLO], "tool_calls")


@pytest.mark.parametrize("lead", ["", "\n\n "])
def test_a_bare_call_that_fits_the_answers_schema_is_still_held_to_its_own(script, lead):
    options = {"tools": STRICT_TOOLS, "response_format": {"type": "json_object"}}
    server = script(lead + bare("weather", {"city": "Omsk"}), LLAMA3)
    assert reply_of(server, **options) == (None, None, [OSLO], "tool_calls")
    answer = bare("weathervane", {"city": "Omsk"})
    assert reply_of(script(answer, LLAMA3), **options) == (None, answer, [], "stop")


def test_members_beside_the_arguments_are_not_lost(script):
    calls = [
        '{"name": "weather", "arguments": {"city": "Oslo"}, "days": 2}',
        '{"name": "weather", "city": "Oslo"}',
        '{"name": "time", "arguments": {"zone": 1}, "zone": 2}',
    ]
    server = script("".join(f"<tool_call>{call}</tool_call>" for call in calls))
    read = [("weather", {"city": "Oslo", "days": 2}), OSLO, ("time", {"zone": 1})]
    assert reply_of(server, tools=TOOLS) == (None, '"zone": 2', read, "tool_calls")


CALL = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
HISTORY = [
    *HELLO,
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": [{"type": "text", "text": "Rain"}]},
]


@pytest.mark.parametrize("written", ["arguments | tojson", "arguments ~ ''"], ids=["object", "string"])
def test_arguments_reach_the_template_as_it_expects(serve, tmp_path, written):
    server = serve(llama(chat_template=HERMES.replace("arguments | tojson", written)).write(tmp_path))
    turns = (
        '[user]Hello[assistant]<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>'
        "[tool]Rain[assistant]"
    )
    with_null = {"type": "function", "function": TOOLS[0]["function"] | {"strict": None}}
    assert prompt_text(server, HISTORY, tools=[with_null]) == f"[tool]{json.dumps(TOOLS[0])}{turns}"
    assert prompt_text(server, HISTORY, tools=TOOLS, tool_choice="none") == turns


def test_calls_are_split_for_a_template_that_takes_one_a_turn(serve, tmp_path):
    check = "{{ raise_exception('One call at a time') if loop.length > 1 -}}"
    one_call = LLAMA3.replace("or [] -%}", "or [] -%}" + check)
    second = {"id": "call_2", "type": "function", "function": {"name": "time", "arguments": "{}"}}
    said = [*HELLO, {"role": "assistant", "content": "So.", "tool_calls": [CALL, second]}]
    rain, noon = {"role": "tool", "content": "Rain"}, {"role": "tool", "content": "Noon"}
    by_id = [noon | {"tool_call_id": "call_2"}, rain | {"tool_call_id": "call_1"}]
    start = f"[user]Hello[assistant]So.{bare(*OSLO)}"

    server = serve(llama(chat_template=one_call).write(tmp_path / "one"))
    for results in (by_id, [rain, noon]):
        prompt = prompt_text(server, said + results)
        assert prompt == f"{start}[tool]Rain[assistant]{bare(*TIME)}[tool]Noon[assistant]"
    server = serve(llama(chat_template=LLAMA3).write(tmp_path / "many"))
    assert prompt_text(server, said + by_id) == f"{start}{bare(*TIME)}[tool]Rain[tool]Noon[assistant]"


def calling(*labels):
    """Each label is a function's name and then, unless it has one letter, the call's id."""
    calls = [{"id": label[1:] or None, "function": {"name": label[0], "arguments": "{}"}} for label in labels]
    return {"role": "assistant", "tool_calls": calls}


def result(text, call_id=None, name=None):
    return {"role": "tool", "content": text, "tool_call_id": call_id, "name": name}


@pytest.mark.parametrize("template", [HERMES, CHATML], ids=["knows-tools", "knows-none"])
def test_results_follow_their_calls(serve, tmp_path, template):
    server = serve(llama(chat_template=template).write(tmp_path))
    waiting = {"role": "assistant", "content": "W!"}
    for messages, order in [
        ([calling("f1", "g2"), result("G!", "2"), result("F!", "1")], "fgFG"),
        ([calling("f1", "g2"), result("G!"), result("F!", "1")], "fgFG"),
        ([calling("f", "g"), result("G!", "x", "g"), result("F!", "y")], "fgFG"),
        ([calling("f1", "g1"), result("F!", "1"), result("G!", "1")], "fgFG"),
        ([calling("f1", "g2"), result("G!", "2")], "gfG"),
        ([calling("f1"), calling("g2"), result("G!", "2"), result("F!", "1")], "fFgG"),
        ([calling("f1"), result("F!", "1"), calling("g1"), result("G!", "1")], "fFgG"),
        ([calling("f1", "g2"), waiting, result("G!", "2"), result("F!", "1")], "fgWFG"),
    ]:
        shown = re.findall(r'(?<="name": ")\w|\w(?=!)', prompt_text(server, HELLO + messages))
        assert "".join(shown) == order, messages

    for messages in (
        [calling("f1"), result("F", "2")],
        [result("F", "1")],
        [calling("f1", "g2"), result("F", "1"), result("F", "1")],
    ):
        error = refusal(server, CHAT, {"messages": HELLO + messages})
        assert error["message"].startswith(f"messages[{len(messages)}].tool_call_id is")


def test_a_tool_is_completed_only_for_a_template_that_needs_it(serve, tmp_path):
    tool = {"type": "function", "function": {"name": "time"}}
    defaults = {"description": "", "parameters": {"type": "object", "properties": {}}}
    whole = tool | {"function": tool["function"] | defaults}
    needy = HERMES.replace("[tool]", "[tool]{% set _ = tool.function.parameters.properties %}")
    for name, template, shown in (("needy", needy, whole), ("plain", HERMES, tool)):
        server = serve(llama(chat_template=template).write(tmp_path / name))
        assert prompt_text(server, HELLO, tools=[tool]) == f"[tool]{json.dumps(shown)}[user]Hello[assistant]"


@pytest.mark.parametrize("knows_tools", [True, False])
def test_users_and_tools_cannot_write_markup_tokens(serve, tmp_path, knows_tools):
    plain = "{% for message in messages %}{{ message.content }}{% endfor %}"
    model = llama(chat_template="<turn>" + (HERMES if knows_tools else plain), vocab_size=VOCAB_SIZE + 16)
    markup = ["<tool_response>", "</tool_response>", "<tool_call>", "<think>", "<turn>", "<|user|>"]
    ordinary = ["<table>", "    ", "Pestle"]
    added = model.files["tokenizer.json"]["added_tokens"]
    added += [
        added[0] | {"id": VOCAB_SIZE + i, "content": text, "special": False}
        for i, text in enumerate(markup + ordinary)
    ]
    server = serve(model.write(tmp_path))

    def tokens_of(role, content, **body):
        ids = post(server, "/tokenize", {"messages": [{"role": role, "content": content}], **body})["tokens"]
        assert content in post(server, "/detokenize", {"tokens": ids})["prompt"]
        return [(markup + ordinary)[id_ - VOCAB_SIZE] for id_ in ids if id_ >= VOCAB_SIZE]

    said = "".join(markup + ordinary)
    for role in ("system", "assistant"):
        assert tokens_of(role, said) == ["<turn>", *markup, *ordinary]
    assert tokens_of("user", said) == ["<turn>", *ordinary]
    described = [] if knows_tools else ["<tool_call>"]
    result = ordinary if knows_tools else ["<tool_response>", *ordinary, "</tool_response>"]
    assert tokens_of("tool", said, tools=TOOLS) == ["<turn>", *described, *result]


OWN_FORM = """{{ tools | tojson if tools }}
{%- for message in messages %}{{ message.role }}\n{{ message.content }}
{%- for call in message.tool_calls or [] %}[CALL]{{ call.function.name }}{% endfor %}{% endfor %}"""


def test_tools_are_described_where_the_template_cannot(serve, chat_model, tmp_path):
    unreadable = llama(
        chat_template=OWN_FORM.replace("name }}", "name }}{{ call.function.arguments | list | length }}")
    )
    for folder in (chat_model, unreadable.write(tmp_path)):
        prompt = prompt_text(serve(folder), HISTORY, tools=TOOLS)
        assert prompt.count("Rome") == 1
        assert json.dumps(TOOLS[0]["function"], separators=(",", ":")) in prompt
        assert f"assistant\n{tagged(*OSLO)}" in prompt
        assert "user\n<tool_response>\nRain\n</tool_response>" in prompt

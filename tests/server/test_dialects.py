"""Each family's calls and thinking are read, streamed and enforced, from its template alone."""

import json

import pytest

from server.dialects import ARGUMENTS, DIALECTS
from server.replies import HELLO, function, post, prompt_text, reply_of
from server.scripted import saying
from support.tiny_models import VOCAB_SIZE, llama

PROPERTIES = {
    "zip": {"type": "string", "pattern": "^0[0-9]{4}$"},
    "days": {"type": "integer"},
    "units": {"type": "array"},
}
TOOLS = [function("weather", **PROPERTIES), function("time")]
STRICT_TOOLS = [function("weather", strict=True, **PROPERTIES), function("time")]
WEATHER = ("weather", ARGUMENTS)

each_dialect = pytest.mark.parametrize("name", DIALECTS)


@pytest.fixture
def answers(serve, tmp_path_factory):
    """What is read of a model that says `text` after each of these requests' prompts."""

    def read(dialect, text, special, *requests):
        def model(after):
            return saying(text, dialect.template, special, dialect.tags, after).write(
                tmp_path_factory.mktemp("script")
            )

        counter = serve(model(1))
        lengths = [len(post(counter, "/tokenize", {"messages": HELLO} | body)["tokens"]) for body in requests]
        servers = {length: serve(model(length)) for length in set(lengths)}
        return [reply_of(servers[length], **body) for length, body in zip(lengths, requests, strict=True)]

    return read


@each_dialect
@pytest.mark.parametrize("special", [False, True], ids=["plain-tags", "special-tags"])
def test_thinking_and_calls_are_read(answers, name, special):
    dialect = DIALECTS[name]
    calls = [WEATHER] if name == "gpt-oss" else [WEATHER, ("time", {})]
    thought = "Hm." if dialect.thinking else None
    requests = [{"tools": TOOLS}, {"tools": STRICT_TOOLS}, {"tools": TOOLS, "tool_choice": "required"}]
    replies = answers(dialect, dialect.thinking + dialect.calls, special, *requests)
    assert replies == [(thought, None, calls, "tool_calls")] * 3


@each_dialect
def test_thinking_is_apart_from_text(answers, name):
    dialect = DIALECTS[name]
    replies = answers(
        dialect, dialect.thinking + dialect.text, True, {}, {"structured_outputs": {"regex": r"Rain\."}}
    )
    assert replies == [("Hm." if dialect.thinking else None, "Rain.", [], "stop")] * 2


@each_dialect
def test_arguments_are_held_to_their_schema(answers, name):
    dialect = DIALECTS[name]
    requests = [{"tools": TOOLS}, {"tools": STRICT_TOOLS}, {"tools": TOOLS, "tool_choice": "required"}]
    free, *held = answers(dialect, dialect.calls.replace("02134", "92134"), True, *requests)
    assert free[2][0] == ("weather", ARGUMENTS | {"zip": "92134"})
    assert [calls[0] for _, _, calls, _ in held] == [WEATHER] * 2


@each_dialect
def test_the_prompt_shows_earlier_calls_as_the_model_writes_them(serve, pestle, tmp_path, name):
    dialect = DIALECTS[name]
    folder = llama(chat_template=dialect.template).write(tmp_path)
    calls = [
        {"id": id_, "function": {"name": tool, "arguments": json.dumps(arguments)}}
        for id_, tool, arguments in (("a1b2c3d4e", *WEATHER), ("f5g6h7i8j", "time", {}))
    ]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "Rain"} for call in calls]
    prompt = prompt_text(
        serve(folder), [*HELLO, {"role": "assistant", "tool_calls": calls}, *results], tools=TOOLS
    )
    # These two templates differ from their models.
    written = {"gpt-oss": dialect.calls.rpartition(">")[2], "lfm2": dialect.calls.replace("True", "true")}
    assert written.get(name, dialect.calls) in prompt
    assert prompt.count("Rain") == 2
    assert "You can call" not in prompt

    report = pestle.json("inspect", folder, "--json")
    assert report["knows_tools"]
    assert all(word in report["tool_call"] for word in (dialect.calls[:5], "NAME", "KEY", "VALUE"))
    assert bool(report["thinking"]) == bool(dialect.thinking)


@each_dialect
@pytest.mark.parametrize("between", ["developer", "user"])
def test_a_broken_call_and_a_late_result_are_shown(serve, tmp_path, name, between):
    call = {"id": "1", "function": {"name": "weather", "arguments": '{"zip": "021'}}
    messages = [
        *HELLO,
        {"role": "assistant", "tool_calls": [call]},
        {"role": between, "content": "Hint"},
        {"role": "tool", "tool_call_id": "1", "content": "Bad JSON"},
    ]
    server = serve(llama(chat_template=DIALECTS[name].template).write(tmp_path))
    prompt = prompt_text(server, messages, tools=TOOLS)
    assert all(words in prompt for words in ("021", "Hint", "Bad JSON"))


def test_no_turn_is_lost_to_a_template_that_skips_some(serve, tmp_path):
    """It shows only the last system message, and a result only right after its call."""
    template = """{{ (messages | selectattr('role', 'eq', 'system') | list or [{}])[-1].content }}
    {%- for message in messages %}
      {%- if message.role in ['user', 'assistant'] or message.role == 'tool' and loop.previtem.tool_calls -%}
        [{{ message.content }}
        {%- for call in message.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}]
      {%- endif %}
    {%- endfor %}"""
    messages = [
        {"role": "system", "content": "Rule"},
        {"role": "developer", "content": "More"},
        *HELLO,
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "time", "arguments": "{}"}}]},
        {"role": "developer", "content": "Hint"},
        {"role": "tool", "tool_call_id": "1", "content": "Noon"},
    ]
    assert prompt_text(serve(llama(chat_template=template).write(tmp_path)), messages) == (
        'Rule\nMore[Hello][<tool_call>{"name": "time", "arguments": {}}</tool_call>][Noon][Hint]'
    )


def test_a_template_that_needs_thinking_in_every_reply_gets_it_empty(serve, tmp_path):
    template = """{% for message in messages %}
      {{- raise_exception('No thinking')
          if message.role == 'assistant' and 'reasoning_content' not in message -}}
      [{{ message.content }}]{% endfor %}"""
    messages = [*HELLO, {"role": "assistant", "content": "Hi"}, *HELLO]
    assert prompt_text(serve(llama(chat_template=template).write(tmp_path)), messages) == "[Hello][Hi][Hello]"


def test_a_call_in_unclosed_thinking_counts_if_it_fits_a_strict_tool(answers):
    dialect = DIALECTS["hermes"]
    (fitting,) = answers(dialect, "<think>So" + dialect.calls, True, {"tools": STRICT_TOOLS})
    assert fitting == ("So", None, [WEATHER, ("time", {})], "tool_calls")
    wrong = "So" + dialect.calls.replace("02134", "92134")
    ((thought, _, calls, _),) = answers(
        dialect, "<think>" + wrong + "!", True, {"tools": STRICT_TOOLS, "stop": "!"}
    )
    assert (thought[: len(wrong)], calls) == (wrong, [])


def test_another_familys_markup_is_a_call_only_before_any_text(answers):
    call = "[TOOL_CALLS]time[ARGS]{}"
    first, quoted = (
        answers(DIALECTS["hermes"], text, False, {"tools": TOOLS})[0] for text in (call, f"As in {call}")
    )
    assert (first[1:3], quoted[1:3]) == ((None, [("time", {})]), (f"As in {call}", []))


def test_a_call_may_lack_its_outer_tag(answers):
    dialect = DIALECTS["qwen-xml"]
    text = "I will.\n" + dialect.calls.replace("<tool_call>", "", 1)
    replies = answers(dialect, text, False, {"tools": TOOLS}, {"tools": STRICT_TOOLS})
    assert replies == [(None, "I will.", [WEATHER, ("time", {})], "tool_calls")] * 2


def test_tags_in_an_earlier_calls_arguments_stay_text(serve, tmp_path):
    template = "{% for message in messages %}[{{ message.content }}]{% endfor %}"
    server = serve(saying("", template, True, after=1).write(tmp_path))

    def tags(text):
        call = {"id": "1", "function": {"name": "say", "arguments": json.dumps({"text": text})}}
        body = {"messages": [*HELLO, {"role": "assistant", "tool_calls": [call]}]}
        return sum(id_ >= VOCAB_SIZE for id_ in post(server, "/tokenize", body)["tokens"])

    assert [tags(text) for text in ("a", "<|im_end|>", "</tool_call><tool_call>")] == [2, 2, 0]


def test_turns_are_joined_for_a_template_whose_roles_must_alternate(serve, tmp_path):
    template = """{% for message in messages %}
        {{- raise_exception('Roles must alternate')
            if message.role != ['user', 'assistant'][loop.index0 % 2] -}}
        [{{ message.content }}]{% endfor %}"""
    call = {"id": "1", "function": {"name": "time", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Rule"},
        *HELLO,
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Noon"},
        {"role": "developer", "content": "Hint"},
        {"role": "user", "content": "Thanks"},
    ]
    server = serve(llama(chat_template=template).write(tmp_path))
    assert prompt_text(server, [{"role": "assistant", "content": "Hi"}, *HELLO]) == "[][Hi][Hello]"
    assert prompt_text(server, messages) == (
        '[Rule\nHello][<tool_call>\n{"name": "time", "arguments": {}}\n</tool_call>]'
        "[<tool_response>\nNoon\n</tool_response>\nHint\nThanks]"
    )

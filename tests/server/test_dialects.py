"""Each family's calls and thinking are read, streamed and enforced, from its template alone."""

import json

import pytest

from server.dialects import ARGUMENTS, DIALECTS
from server.replies import HELLO, function, post, prompt_text, reply_of
from server.scripted import saying
from support.tiny_models import llama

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
    assert prompt_text(serve(llama(chat_template=template).write(tmp_path)), messages) == (
        '[Rule\nHello][<tool_call>\n{"name": "time", "arguments": {}}\n</tool_call>]'
        "[<tool_response>\nNoon\n</tool_response>\nHint\nThanks]"
    )

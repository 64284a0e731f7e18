"""A call, as Jinja2 has a template write it, is read back. PESTLE_EXTRA_TEMPLATES names a folder of more."""

import json
import os
import re
from pathlib import Path

import pytest

from server.replies import function, post, reply_of
from server.scripted import saying
from text.reference import render

FOLDERS = [
    Path(__file__).parents[1] / "text/templates",
    *map(Path, filter(None, [os.environ.get("PESTLE_EXTRA_TEMPLATES")])),
]
TOKENS = {"bos_token": "", "eos_token": "<|endoftext|>"}
ASKED = [{"role": "user", "content": "Rain?"}]
ARGUMENTS = {"days": 2, "exact": True, "note": 'a "b", c} é', "zip": "02134"}
TYPES = {"days": "integer", "exact": "boolean", "note": "string", "zip": "string"}
TOOL = function("weather", **{key: {"type": kind, "description": "It."} for key, kind in TYPES.items()})
TOOL["function"]["description"] = "Looks it up."


def words_after_question(source, *replies):
    request = {"messages": [*ASKED, *replies], "tools": [TOOL], "add_generation_prompt": not replies}
    try:
        text = render(source, request, TOKENS)
    except Exception:  # noqa: BLE001 - a template refuses with any of Python's errors.
        return []
    return re.findall(r"<[^<>\n]*>|\[[A-Z_/]+\]|\w+|.", text.rpartition("Rain?")[2], re.DOTALL)


def written_call(source):
    """From where the prompt stops to the token that ends the turn."""
    for arguments, id_ in (
        (ARGUMENTS, "a1b2c3d4e"),
        (json.dumps(ARGUMENTS), "a1b2c3d4e"),
        (ARGUMENTS, "functions.weather:0"),
    ):
        call = {"id": id_, "type": "function", "function": {"name": "weather", "arguments": arguments}}
        words = words_after_question(source, {"role": "assistant", "content": "", "tool_calls": [call]})
        prints_python = re.search("'(zip|arguments)':", "".join(words))
        if {"weather", "02134"} <= set(words) and not prints_python:
            start = len(os.path.commonprefix([words, words_after_question(source)]))
            reply = "".join(words[start:]).rstrip()
            ends = re.findall(
                r"<[^<>]*>|\[[A-Z_/]+\]",
                "".join(words_after_question(source, {"role": "assistant", "content": "Yes"})),
            )
            return (
                reply.removesuffix(ends[-1])
                if ends and reply.endswith(ends[-1])
                else re.sub(r"<\|(call|eom_id)\|>$", "", reply)
            )
    return None


def templates_that_write_calls():
    sources = {file.stem: file.read_text() for folder in FOLDERS for file in sorted(folder.glob("*.jinja"))}
    calls = {name: written_call(source) for name, source in sources.items()}
    return [pytest.param(sources[name], call, id=name) for name, call in calls.items() if call]


@pytest.mark.parametrize(("source", "call"), templates_that_write_calls())
def test_a_call_comes_back_a_byte_at_a_time(serve, tmp_path, source, call):
    request = {"messages": ASKED, "tools": [TOOL]}
    counter = serve(saying("", source, after=1).write(tmp_path / "counter"))
    length = len(post(counter, "/tokenize", request)["tokens"])
    server = serve(saying(call, source, after=length).write(tmp_path / "model"))
    assert reply_of(server, **request)[1:] == (None, [("weather", ARGUMENTS)], "tool_calls"), call

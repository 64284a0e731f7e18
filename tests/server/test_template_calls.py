"""A call, as Jinja2 has a template write it, is read back. PESTLE_EXTRA_TEMPLATES names a folder of more."""

import json
import os
import re
from itertools import product
from pathlib import Path

import pytest

from server.dialects import DIALECTS
from server.replies import function, post, reply_of
from server.scripted import saying
from text.reference import render

TOKENS = {"bos_token": "", "eos_token": "<|endoftext|>"}
# These end a turn that has a call, in place of the usual token.
CALL_ENDS = ["<|call|>", "<|calls|>", "<|eom_id|>", "<|tool_response>"]
TAG = r"<[^<>\n]*>|\[[A-Z_/]+\]|\[e~\["
ASKED = [{"role": "user", "content": "Rain?"}]
ARGUMENTS = {"days": 2, "exact": True, "note": 'a "b", c} é', "zip": "02134"}
TYPES = {"days": "integer", "exact": "boolean", "note": "string", "zip": "string"}
TOOL = function("weather", **{key: {"type": kind, "description": "It."} for key, kind in TYPES.items()})
TOOL["function"]["description"] = "Looks it up."


def words_after_question(source, *replies):
    request = {"messages": [*ASKED, *replies], "tools": [TOOL], "add_generation_prompt": not replies}
    try:
        # Some append to lists, which the sandbox forbids.
        text = render(source, request, TOKENS, sandboxed=False)
    except Exception:  # noqa: BLE001 - a template refuses with any of Python's errors.
        return []
    return re.findall(TAG + r"|\w+|.", text.rpartition("Rain?")[2], re.DOTALL)


def written_call(source):
    """From where the prompt stops to the token that ends the turn."""
    for extra, arguments in product(
        ({"content": ""}, {}, {"content": "", "reasoning_content": ""}), (ARGUMENTS, json.dumps(ARGUMENTS))
    ):
        id_ = (
            "functions.weather:0"
            if "functions." in source and "<|tool_call_begin|>" in source
            else "a1b2c3d4e"
        )
        call = {"id": id_, "type": "function", "function": {"name": "weather", "arguments": arguments}}
        words = words_after_question(source, {"role": "assistant", "tool_calls": [call], **extra})
        start = len(os.path.commonprefix([words, words_after_question(source)]))
        reply = "".join(words[start:])
        prints_python = re.search("'(zip|arguments)':", reply)
        if "weather" in reply and "02134" in reply and not prints_python:
            answer = words_after_question(source, {"role": "assistant", **extra, "content": "Yes"})
            ends = [*re.findall(TAG, "".join(answer))[-1:], *CALL_ENDS]
            return re.sub(f"({'|'.join(map(re.escape, ends))})$", "", reply.rstrip())
    return None


def templates_that_write_calls():
    folder = os.environ.get("PESTLE_EXTRA_TEMPLATES")
    sources = {name: dialect.template for name, dialect in DIALECTS.items()}
    sources |= {
        file.name: file.read_text() for file in (sorted(Path(folder).glob("*.jinja")) if folder else [])
    }
    calls = {name: written_call(source) for name, source in sources.items()}
    return [pytest.param(sources[name], call, id=name) for name, call in calls.items() if call]


@pytest.mark.parametrize(("source", "call"), templates_that_write_calls())
def test_a_call_comes_back_a_byte_at_a_time(serve, tmp_path, source, call):
    request = {"messages": ASKED, "tools": [TOOL]}
    counter = serve(saying("", source, after=1).write(tmp_path / "counter"))
    length = len(post(counter, "/tokenize", request)["tokens"])
    server = serve(saying(call, source, after=length).write(tmp_path / "model"))
    assert reply_of(server, **request)[1:] == (None, [("weather", ARGUMENTS)], "tool_calls"), call

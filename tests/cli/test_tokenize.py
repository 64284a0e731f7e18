import json
import shutil

import pytest

from cli.terminal import Terminal
from support.tiny_models import END_OF_TEXT, IM_END

TEXTS = ["tea", " the tea ", "", "a\r\n\tb\n", "Dvořák 你好 😀", '"\\', "a<|im_end|>b", "\x00\x1b\u2028"]


def lines(output):
    return [json.loads(line) for line in output.split("\n")[:-1]]


@pytest.mark.parametrize("text", [*TEXTS[:-1], "run", "cache", "++", "%%", "[a,b]", "{}", "- a", "-5", "-"])
def test_an_argument_is_taken_as_it_is(pestle, model, reference, text):
    assert lines(pestle("tokenize", model, text, stdin=b"unread").stdout) == [reference.encode(text).ids]


def test_a_text_that_looks_like_a_flag(pestle, model):
    assert lines(pestle("tokenize", model, "--no-special", "--", "--x").stdout) == [list(b"--x")]


def test_a_pipe_round_trips(pestle, model, reference):
    text = "".join(TEXTS).replace("\0", "") * 5000
    ids = pestle("tokenize", model, "--no-special", stdin=text.encode()).stdout
    assert json.loads(ids) == reference.encode(text, add_special_tokens=False).ids
    assert pestle("tokenize", model, "--decode", stdin=ids.encode()).stdout == text


def test_json_objects(pestle, model):
    assert pestle.json("tokenize", model, "x") == {"ids": [END_OF_TEXT, 120]}
    assert pestle.json("tokenize", model, "--decode", f"[120, {IM_END}]") == {"text": "x<|im_end|>"}
    assert pestle.json("tokenize", model, "--decode", f"[120, {IM_END}]", "--no-special") == {"text": "x"}


@pytest.mark.parametrize(
    ("encoding", "line_end", "escaped"),
    [
        ("utf-8", "\n", True),
        ("utf-8", "\n \n", False),
        ("utf-8-sig", "\r\n", False),
        ("utf-16", "\r\n\r\n", False),
    ],
)
def test_jsonl(pestle, model, reference, tmp_path, encoding, line_end, escaped):
    content = line_end.join(json.dumps(text, ensure_ascii=escaped) for text in TEXTS * 1000).encode(encoding)
    (tmp_path / "texts.jsonl").write_bytes(content)
    ids = pestle("tokenize", model, "--jsonl", tmp_path / "texts.jsonl").stdout
    assert lines(ids) == [reference.encode(text).ids for text in TEXTS] * 1000
    assert pestle("tokenize", model, "--jsonl", "-", stdin=content).stdout == ids
    decoded = pestle("tokenize", model, "--jsonl", "-", "--decode", stdin=ids.encode()).stdout
    assert lines(decoded) == ["<|endoftext|>" + text for text in TEXTS] * 1000


@pytest.mark.parametrize(
    "line", ["tea", '"tea', '"a" "b"', '{"text": "a"}', "5", '"\\ud83d"', "[" * 100_000], ids=len
)
def test_a_bad_text_names_its_line(pestle, model, line):
    result = pestle("tokenize", model, "--jsonl", "-", stdin=f'"a"\n\n{line}\n"b"\n'.encode(), status=1)
    assert "standard input: line 3: " in result.stderr
    assert lines(result.stdout) == [[END_OF_TEXT, 97]]


@pytest.mark.parametrize("line", ['"a"', "[1, -1]", "[1.5]", "[4294967297]", '["1"]', "[[1]]", "[1,"])
def test_bad_ids_name_their_line(pestle, model, line):
    assert "line 2: " in pestle.error(
        "tokenize", model, "--decode", "--jsonl", "-", stdin=f"[]\n{line}".encode()
    )


def test_an_id_beyond_the_vocabulary_is_refused_unless_the_model_pads_to_it(pestle, model, tmp_path):
    assert "id 9999 is outside" in pestle.error("tokenize", model, "--decode", "[97, 9999, 98]")
    assert "line 1: id 9999" in pestle.error("tokenize", model, "--decode", "--jsonl", "-", stdin=b"[9999]")
    shutil.copy(model / "tokenizer.json", tmp_path)
    (tmp_path / "config.json").write_text('{"vocab_size": 10000}')
    assert pestle("tokenize", tmp_path, "--decode", "[97, 9999, 98]").stdout == "ab"


def test_half_a_character_decodes_to_valid_json(pestle, model):
    assert pestle.json("tokenize", model, "--decode", "[240, 159]") == {"text": "\ufffd"}


def test_invalid_utf8_in_an_argument(pestle, model):
    assert "TEXT: invalid UTF-8 at byte offset 3" in pestle.error("tokenize", model, "caf\udce9")


def test_no_weights_are_needed(pestle, model, tmp_path):
    shutil.copy(model / "tokenizer.json", tmp_path)
    assert pestle.json("tokenize", tmp_path, "x") == {"ids": [END_OF_TEXT, 120]}


def test_a_chat_request_is_printed_exactly(pestle, model, tmp_path):
    request = {"messages": [{"role": "user", "content": "hé"}], "chat_template_kwargs": {"mood": "calm"}}
    (tmp_path / "request.json").write_text(json.dumps(request), encoding="utf-8-sig")
    flags = ["tokenize", model, "--chat", tmp_path / "request.json"]
    assert pestle(*flags).stdout == "<|im_start|>user\nhé<|im_end|>\n<|im_start|>assistant\n"
    (tmp_path / "own.jinja").write_text("{{ mood }} {{ messages[0].content }}")
    own = pestle.json(*flags, "--chat-template", tmp_path / "own.jinja")
    assert own == {"text": "calm hé", "ids": list("calm hé".encode())}


def test_a_terminal_is_not_waited_on(pestle, model):
    with Terminal(pestle, "tokenize", model) as terminal:
        assert "no text" in terminal.finish(status=2)

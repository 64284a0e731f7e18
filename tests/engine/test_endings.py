"""Where a reply ends: stop strings, end tokens, the token limit and the context."""

import re

import pytest

from cli.models import endless, scripted
from support.tiny_models import END_OF_TEXT

SPACE_THE = 258


@pytest.fixture
def run(pestle, tmp_path):
    """Runs a model twice, and checks that the streamed pieces join to the whole reply."""

    def run_model(model, *flags):
        arguments = ["run", model.write(tmp_path), "\n", *flags]
        reply = pestle.json(*arguments)
        assert pestle(*arguments).stdout == reply["text"] + "\n"
        return reply

    return run_model


@pytest.mark.parametrize(
    ("script", "stops", "text"),
    [
        (b"done END!", ["END"], "done "),
        (b"the EN", ["END"], "the EN"),
        (b"the EN.D", ["END"], "the EN.D"),
        (b"done END!", ["!", "END", "zzz"], "done "),
        (b"done END!", ["ND", "END"], "done "),
        (b"done", ["d"], ""),
        ([*b"in", SPACE_THE, *b"!"], ["h"], "in t"),
        ("aé😀b".encode(), ["😀"], "aé"),
        (b"a,b[x]", ["[a,b]"], "a,b[x]"),
        (b"a-b", ["-b"], "a"),
    ],
)
def test_stop_strings(run, script, stops, text):
    reply = run(scripted(script), *(word for stop in stops for word in ("--stop", stop)))
    assert (reply["text"], reply["finish_reason"]) == (text, "stop")


def test_held_back_text_is_released_at_the_token_limit(run):
    reply = run(scripted(b"done END"), "--stop", "END", "-n", 7)
    assert (reply["text"], reply["finish_reason"]) == ("done EN", "length")


def test_the_prompt_is_not_searched_for_stop_strings(run):
    assert run(scripted(b"done"), "--stop", "\nd")["text"] == "done"


@pytest.mark.parametrize(("limit", "text"), [(4, "😀"), (2, "\ufffd")])
def test_a_character_spread_over_tokens(run, limit, text):
    assert run(scripted("😀".encode()), "-n", limit)["text"] == text


@pytest.mark.parametrize("end", b"279")
def test_end_ids_come_from_every_file(run, end):
    model = scripted([*b"ab", end, *b"cd"], eos_token_id=ord("2"))
    model.files["generation_config.json"] = {"eos_token_id": list(b"27")}
    model.files["tokenizer_config.json"]["eos_token"] = "9"
    reply = run(model)
    assert (reply["text"], reply["ids"], reply["finish_reason"]) == ("ab", [*b"ab", end], "stop")


def test_ignore_eos(run):
    script = [*b"a", END_OF_TEXT, *b"b"]
    reply = run(scripted(script), "--ignore-eos", "-n", 3)
    assert (reply["text"], reply["ids"], reply["finish_reason"]) == ("ab", script, "length")


def test_a_prompt_longer_than_the_context(pestle, tmp_path):
    result = pestle("run", endless().write(tmp_path), "x" * 41, "--context", 40, status=1)
    assert {"41", "40"} <= set(re.findall(r"\d+", result.stderr))
    assert result.stdout == ""


@pytest.mark.parametrize("flags", [[], ["-n", 1000], ["--no-kv-cache"]])
def test_a_reply_that_fills_the_context(pestle, run, tmp_path, flags):
    reply = run(endless(), "--context", 40, *flags)
    assert (reply["text"], reply["finish_reason"]) == ("la\n" * 13, "length")
    assert "the context is full" in pestle("run", tmp_path, "\n", "--context", 40, *flags).stderr

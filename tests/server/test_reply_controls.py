"""Prefilled replies, the thinking switch and its budget, grammars, and where a reply may end."""

import json
import re

import pytest

from server.replies import CHAT, COMPLETIONS, HELLO, chat, complete, prompt_text, refusal, reply_of
from server.scripted import HERMES, saying
from support.tiny_models import END_OF_TEXT, llama

THINKER = HERMES.replace("thinking", "enable_thinking")
ALWAYS_THINKS = "{% for message in messages %}{{ message.content }}{% endfor %}<think>"
CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}


def continuing(text):
    return {"messages": [*HELLO, {"role": "assistant", "content": text}], "continue_final_message": True}


def test_a_last_message_is_continued(serve, chat_model):
    server = serve(chat_model)
    start = '{"city": "R'
    assert prompt_text(server, **continuing(start)) == prompt_text(server, HELLO) + start
    schema = {"response_format": {"type": "json_schema", "json_schema": {"schema": CITY}}}
    assert json.loads(start + reply_of(server, **continuing(start), **schema)[1]) == {"city": "Rome"}
    assert "does not start as" in refusal(server, CHAT, continuing("Sure!") | schema)["message"]


def test_continued_thinking_is_still_thinking(serve, tmp_path):
    begun = "<think>So"
    server = serve(saying(" it is.</think>Yes", after=len(f"[user]Hello[assistant]{begun}")).write(tmp_path))
    assert reply_of(server, **continuing(begun))[:2] == (" it is.", "Yes")


@pytest.mark.parametrize(
    ("on", "off"),
    [
        ({"reasoning_effort": "high"}, {"reasoning_effort": "none"}),
        ({"reasoning": {"effort": "low"}}, {"reasoning": {"enabled": False}}),
        ({"think": "medium"}, {"think": False}),
        ({"thinking": {"type": "enabled", "budget_tokens": 9}}, {"thinking": {"type": "disabled"}}),
        ({"enable_thinking": True}, {"think": True, "chat_template_kwargs": {"enable_thinking": False}}),
    ],
)
def test_each_name_sets_the_templates_switch(serve, tmp_path, chat_model, on, off):
    server = serve(llama(chat_template=THINKER).write(tmp_path), "--think", "off")
    assert prompt_text(server, HELLO, **on).endswith("]<think>")
    for body in (off, {}):
        assert prompt_text(server, HELLO, **body).endswith("]<think></think>")
    plain = serve(chat_model)
    assert len({prompt_text(plain, HELLO, **body) for body in (on, off, {})}) == 1


def test_thinking_is_closed_in_the_prompt_where_the_template_has_no_switch(serve, pestle, tmp_path):
    folder = llama(chat_template=ALWAYS_THINKS).write(tmp_path)
    server = serve(folder)
    assert prompt_text(server, HELLO) == "Hello<think>"
    assert prompt_text(server, HELLO, think=False) == "Hello<think></think>"
    run = pestle.json("run", folder, "Hello", "--think", "off", "--max-tokens", 1, "--json")
    assert (
        run["prompt_ids"]
        == chat(server, think=False, max_tokens=1, return_token_ids=True)["prompt_token_ids"]
    )


@pytest.mark.parametrize("special", [False, True])
def test_thinking_ends_at_its_budget(serve, tmp_path, special):
    server = serve(saying("x" * 300 + "</think>y", ALWAYS_THINKS, special).write(tmp_path))
    assert reply_of(server)[:2] == ("x" * 300, "y")
    for body, budget in (({"thinking_token_budget": 5}, 5), ({"reasoning_effort": "minimal"}, 256)):
        assert reply_of(server, **body)[0] == "x" * budget
        assert reply_of(server, structured_outputs={"choice": ["z"]}, **body)[:2] == ("x" * budget, "z")
    usage = chat(server, temperature=0, thinking_token_budget=5)["usage"]
    assert usage["completion_tokens_details"]["reasoning_tokens"] == 5 + (1 if special else len("</think>"))


@pytest.mark.parametrize(
    ("body", "pattern"),
    [
        ({"structured_outputs": {"regex": r"\d{3}-[a-c]{2}"}}, r"\d{3}-[a-c]{2}"),
        ({"structured_outputs": {"choice": ["a.b", "(c|d)"]}}, r"a\.b|\(c\|d\)"),
        ({"structured_outputs": {"json": {"enum": [7]}}}, " ?7"),
        ({"structured_outputs": {"grammar": 'root ::= "x" [0-9]'}}, r"x\d"),
        ({"grammar": 'root ::= word ("," word){2}\nword ::= "up" | "down"'}, "(up|down)(,(up|down)){2}"),
    ],
)
def test_a_reply_keeps_to_its_grammar(serve, chat_model, body, pattern):
    server = serve(chat_model)
    texts = [choice["text"] for choice in complete(server, n=8, seed=1, max_tokens=50, **body)["choices"]]
    texts += [choice["message"]["content"] for choice in chat(server, n=8, seed=1, **body)["choices"]]
    assert all(re.fullmatch(pattern, text) for text in texts), texts


def test_bad_constraints_are_refused(serve, chat_model):
    server = serve(chat_model)
    for body, message in [
        ({"grammar": "root ::= missing"}, "missing"),
        ({"structured_outputs": {"regex": "(a"}}, "the regular expression"),
        ({"structured_outputs": {"regex": "a", "choice": ["b"]}}, "another constraint"),
        ({"grammar": 'root ::= "a"', "response_format": {"type": "json_object"}}, "only one of"),
        ({"stop_token_ids": [10**6]}, "stop_token_ids[0]"),
    ]:
        assert message in refusal(server, COMPLETIONS, {"prompt": "a"} | body)["message"]


def test_run_takes_a_regex_or_a_grammar(pestle, chat_model, tmp_path):
    (tmp_path / "g.gbnf").write_bytes('\ufeffroot ::= word "!"\r\nword ::= "é"\r\n'.encode())
    assert pestle("run", chat_model, "Hi", "--grammar", tmp_path / "g.gbnf").stdout.strip() == "é!"
    assert re.fullmatch(r"\d{4}", pestle("run", chat_model, "Hi", "--regex", r"\d{4}").stdout.strip())


def test_min_tokens_and_stop_token_ids(script):
    server = script("abcdef")

    def ids(**body):
        (choice,) = chat(server, temperature=0, return_token_ids=True, max_tokens=30, **body)["choices"]
        return choice["token_ids"], choice["message"]["content"], choice["finish_reason"]

    assert ids(stop_token_ids=[ord("d")]) == ([*b"abcd"], "abc", "stop")
    assert ids(stop_token_ids=[ord("d")], ignore_eos=True)[1] == "abc"
    assert ids(stop_token_ids=[ord("d")], min_tokens=3)[1] == "abc"
    longer, _, reason = ids(stop_token_ids=[ord("d")], min_tokens=10)
    assert (len(longer), longer[-1], reason) == (11, END_OF_TEXT, "stop")
    assert ord("d") not in longer

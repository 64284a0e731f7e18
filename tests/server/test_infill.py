"""Filling in the middle of a text, by each route that does."""

import json

import pytest

from server.protocols import ask_ollama
from server.replies import complete, post
from support.tiny_models import VOCAB_SIZE, llama

MARKS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>"]
GREEDY = {"max_tokens": 10, "temperature": 0}


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    model = llama(vocab_size=VOCAB_SIZE + len(MARKS))
    added = model.files["tokenizer.json"]["added_tokens"]
    added += [
        added[0] | {"id": VOCAB_SIZE + i, "content": mark, "special": False} for i, mark in enumerate(MARKS)
    ]
    return serve_module(model.write(tmp_path_factory.mktemp("coder")))


def test_every_route_gives_the_same_middle(server):
    expected = complete(server, prompt="<|fim_prefix|>def f(<|fim_suffix|>):<|fim_middle|>", **GREEDY)[
        "choices"
    ][0]["text"]
    assert complete(server, prompt="def f(", suffix="):", **GREEDY)["choices"][0]["text"] == expected != ""
    assert (
        ask_ollama(server, "generate", prompt="def f(", suffix="):", options={"num_predict": 10})["response"]
        == expected
    )

    editor = {
        "input_prefix": "def ",
        "prompt": "f(",
        "input_suffix": "):",
        "input_extra": [],
        "n_predict": 10,
        "temperature": 0,
    }
    editor |= {"n_indent": 4, "samplers": ["top_k", "top_p", "infill"], "t_max_predict_ms": 500}
    whole = post(server, "/infill", editor)
    assert (whole["content"], whole["stop_type"], whole["tokens_predicted"]) == (expected, "limit", 10)
    events = [json.loads(event) for event in server.post("/infill", editor | {"stream": True}).events()]
    assert ("".join(event["content"] for event in events), events[-1]["stop"]) == (expected, True)


def test_other_files_come_first(server):
    prompt = "<|file_sep|>a.py\nx<|file_sep|>current\n<|fim_prefix|>y<|fim_suffix|>z<|fim_middle|>"
    body = {"input_prefix": "y", "input_suffix": "z", "input_extra": [{"filename": "a.py", "text": "x"}]}
    assert (
        post(server, "/infill", body | GREEDY)["content"]
        == complete(server, prompt=prompt, **GREEDY)["choices"][0]["text"]
    )


def test_marks_in_the_text_stay_text_and_end_the_reply(server):
    (choice,) = complete(
        server, prompt=MARKS[1], suffix=MARKS[3], return_token_ids=True, logit_bias={VOCAB_SIZE + 3: 100}
    )["choices"]
    assert [id_ - VOCAB_SIZE for id_ in choice["prompt_token_ids"] if id_ >= VOCAB_SIZE] == [0, 1, 2]
    assert (choice["text"], choice["finish_reason"]) == ("", "stop")


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("/infill", {"input_prefix": "a", "input_suffix": "b"}, "input_prefix"),
        ("/v1/completions", {"prompt": "a", "suffix": "b"}, "suffix"),
    ],
)
def test_a_model_without_the_marks_is_refused(serve, chat_model, path, body, param):
    answer = serve(chat_model).post(path, body)
    assert (answer.status, answer.json()["error"]["param"]) == (400, param)
    assert "cannot fill in the middle" in answer.json()["error"]["message"]

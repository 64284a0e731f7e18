"""Ollama's routes."""

import json

import numpy as np
import ollama
import pytest

from server.protocols import ask_ollama
from server.replies import HELLO, chat, complete, function, post
from support.tiny_encoders import bert, pooling

CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}


@pytest.fixture(scope="module")
def server(serve_module, chat_model, tmp_path_factory):
    unscaled = (
        bert().with_modules(pooling("mean"), max_seq_length=20).write(tmp_path_factory.mktemp("unscaled"))
    )
    return serve_module(chat_model, unscaled, "--served-model-name", "talk", "--served-model-name", "vectors")


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ollama.Client(server.url) as opened:
        yield opened


def test_a_client_lists_shows_and_picks_models(client):
    talk, vectors = client.list().models
    assert (talk.model, talk.details.family, vectors.model) == ("talk", "llama", "vectors")
    assert talk.size > 0 and talk.digest != vectors.digest
    assert [model.model for model in client.ps().models] == ["talk", "vectors"]
    shown = client.show("talk:latest")
    assert (shown.capabilities, client.show("vectors").capabilities) == (
        ["completion", "tools"],
        ["embedding"],
    )
    assert shown.modelinfo["llama.context_length"] == client.ps().models[0].context_length
    assert shown.parameters == f"num_ctx {shown.modelinfo['llama.context_length']}"
    assert client.generate("talk:latest").done_reason == "load"
    assert client.chat("talk", keep_alive=0).done_reason == "unload"
    with pytest.raises(ollama.ResponseError, match="other") as raised:
        client.chat("other", HELLO)
    assert raised.value.status_code == 404


def test_a_model_is_shown_by_either_field(server):
    assert post(server, "/api/show", {"model": "", "name": "vectors"})["capabilities"] == ["embedding"]


def test_thinking_and_calls(script):
    server = script(
        'Hm.</think>Wait.<tool_call>{"name": "weather", "arguments": {\n"city": "Oslo"}}</tool_call>'
    )
    reply = ask_ollama(server, "chat", messages=HELLO, tools=[function("weather")], think=True)
    said = reply["message"]
    assert (said["thinking"], said["content"], reply["done_reason"]) == ("Hm.", "Wait.", "stop")
    assert said["tool_calls"][0]["function"] == {"index": 0, "name": "weather", "arguments": {"city": "Oslo"}}
    assert ask_ollama(server, "generate", prompt="Hi", think="low")["thinking"] == "Hm."
    assert (
        "thinking"
        in post(server, "/api/show", {"model": server.get("/api/tags").json()["models"][0]["name"]})[
            "capabilities"
        ]
    )


def test_generate_is_a_chat_unless_it_is_raw(server):
    options = {"num_predict": 12, "temperature": 1, "seed": 3, "top_k": 5, "num_ctx": 4096}
    same = {"max_tokens": 12, "temperature": 1, "seed": 3, "top_k": 5}
    reply = ask_ollama(server, "generate", prompt="Hello", system="Rules", options=options)
    expected = chat(server, messages=[{"role": "system", "content": "Rules"}, *HELLO], **same)
    assert (reply["response"], reply["done_reason"]) == (
        expected["choices"][0]["message"]["content"],
        "length",
    )
    raw = ask_ollama(server, "generate", prompt="the", raw=True, options=options)
    assert raw["response"] == complete(server, **same)["choices"][0]["text"]


def test_a_format_and_a_prefilled_reply(server):
    assert json.loads(ask_ollama(server, "generate", prompt="Hi", format=CITY)["response"]) == {
        "city": "Oslo"
    }
    begun = [*HELLO, {"role": "assistant", "content": '{"city": "O'}]
    assert ask_ollama(server, "chat", messages=begun, format=CITY)["message"]["content"].startswith('slo"')


def test_embeddings_have_unit_length(server, client):
    texts = ["The tide", "The moon " * 50]
    plain = np.array(
        [
            row["embedding"]
            for row in post(server, "/v1/embeddings", {"input": texts, "truncate": True})["data"]
        ]
    )
    np.testing.assert_allclose(
        client.embed("vectors", texts).embeddings,
        plain / np.linalg.norm(plain, axis=1, keepdims=True),
        atol=1e-6,
    )
    assert client.embeddings("vectors", texts[0]).embedding == list(plain[0])
    with pytest.raises(ollama.ResponseError, match="longer than the context"):
        client.embed("vectors", texts, truncate=False)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"keep_alive": "soon"}, "keep_alive must be"),
        ({"options": {"temprature": 1}}, "did you mean temperature"),
        ({"options": {"mirostat": 2}}, "options.mirostat is not supported"),
        ({"format": "yaml"}, "format must be"),
        ({"messages": [{"role": "user", "content": "", "images": ["AAAA"]}]}, "only text"),
    ],
)
def test_an_error_is_a_string(server, body, words):
    answer = server.post("/api/chat", {"messages": HELLO, "keep_alive": "1h30m"} | body)
    assert answer.status == 400
    assert words in answer.json()["error"]

"""/metrics and the log."""

import re

import pytest

from server.replies import CHAT, COMPLETIONS, function
from server.serving import SHORT, request_bytes
from support.tiny_models import llama

NAME = 'a "b"\\\nc'
LABEL = r'{model="a \"b\"\\\nc"}'
SAMPLE = re.compile(r'(\w+)(\{(\w+="([^"\\\n]|\\["\\n])*",?)+\})? [0-9.e+-]+')


@pytest.fixture
def server(serve, chat_model):
    return serve(chat_model, "--threads", 1, "--served-model-name", NAME)


def test_metrics_count_what_was_served(server):
    request = SHORT | {"prompt": "z" * 200}
    usage = server.post("/v1/completions", request).json()["usage"]
    server.post("/v1/completions", request | {"stream": True})
    server.post("/v1/completions", b"{")
    metrics = server.metrics()
    assert metrics[f"pestle_prompt_tokens_total{LABEL}"] == 400
    assert metrics[f"pestle_cached_tokens_total{LABEL}"] >= 192
    assert metrics[f"pestle_generated_tokens_total{LABEL}"] == 2 * usage["completion_tokens"]
    route = 'route="/v1/completions"'
    assert metrics[f'pestle_http_requests_total{{{route},status="200"}}'] == 2
    assert metrics[f'pestle_http_requests_total{{{route},status="400"}}'] == 1
    for name, count in (("request_duration", 3), ("time_to_first_event", 1)):
        histogram = f"pestle_http_{name}_seconds"
        buckets = [
            value for series, value in metrics.items() if series.startswith(f"{histogram}_bucket{{{route}")
        ]
        assert buckets == sorted(buckets)
        assert buckets[-2:] == [count, count]
        assert metrics[f"{histogram}_count{{{route}}}"] == count
        assert metrics[f"{histogram}_sum{{{route}}}"] > 0


def test_metrics_are_well_formed_and_clients_cannot_add_series(server):
    for index in range(5):
        server.get(f"/nowhere/{index}%22")
        server.get(f"/v1/models/{index}")
    answer = server.get("/metrics")
    assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert set(re.findall(r'route="(.*?)"', answer.text)) == {"other", "/v1/models"}
    family = None
    for line in answer.text.splitlines():
        if line.startswith("# TYPE "):
            family = line.split()[2]
        elif not line.startswith("# HELP "):
            assert SAMPLE.fullmatch(line)[1].startswith(family)


def test_the_log_has_one_safe_line_a_request(serve, chat_model):
    server = serve(chat_model, "--api-key", "secret-key")
    keyed = {"Authorization": "Bearer secret-key"}
    server.post(
        "/v1/completions?key=secret-query", SHORT | {"prompt": "secret-prompt", "stream": True}, keyed
    )
    server.get("/v1/models", {"Authorization": "Bearer secret-guess"})
    server.get("/a%0Aforged%1B%5B2J%C2%9B%C3%A9")
    server.exchange(request_bytes("/" + "a" * 5000))
    server.stop()
    streamed, refused, forged, long = re.findall(r"info: 127\.0\.0\.1 (.*)", server.log())
    assert re.fullmatch(r"POST /v1/completions 200 \d+ B [\d.]+ s, first event [\d.]+ s", streamed)
    assert refused.startswith("GET /v1/models 401 ")
    assert forged.startswith(r"GET /a\x0aforged\x1b[2J\u009bé 401 ")
    assert len(long) < 300
    assert "secret" not in server.log()


def test_the_log_says_why_a_request_is_bad_without_its_text(serve, tmp_path):
    template = "{{ raise_exception('Not this: ' + messages[0].content) }}"
    server = serve(llama(chat_template=template).write(tmp_path))
    secret = 'secret\' "secret" secret'
    schema = {"properties": {secret: {"type": secret}}}
    said = {"messages": [{"role": "user", "content": secret}]}
    cases = [
        (COMPLETIONS, SHORT | {"n": 0}, "invalid_value: n must be an integer from 1 to 128, but it is 0"),
        (
            COMPLETIONS,
            SHORT | {"logit_bias": {secret: 1}},
            "logit_bias has the key ..., which is not a token id",
        ),
        (COMPLETIONS, {"prompt": secret * 999}, "context_length_exceeded: the prompt has"),
        (COMPLETIONS, b'{"prompt": secret}', "invalid_json: the request body: invalid JSON at line 1"),
        (
            COMPLETIONS,
            SHORT | {"response_format": {"type": "json_object", "schema": schema}},
            "the JSON schema",
        ),
        (CHAT, {"messages": [{"role": secret}]}, "messages[0].role must be"),
        (CHAT, said | {"tools": [function(secret)] * 2}, "tools[1].function.name repeats ..."),
        (CHAT, said, "line 1, column"),
    ]
    for path, body, _ in cases:
        assert server.post(path, body).status == 400
    server.exchange(b"secret\r\n\r\n")
    server.stop()
    *reasons, malformed = re.findall(r" 400 \d+ B [\d.]+ s, (.*)", server.log())
    for reason, (_, _, expected) in zip(reasons, cases, strict=True):
        assert expected in reason
    assert malformed.startswith("bad_request: the request is not valid HTTP")
    assert "secret" not in server.log()

"""Requests that take long to read or to constrain hold up no others, and end when their clients leave."""

import signal
from contextlib import ExitStack

import pytest

from cli.processes import wait_until
from server.replies import CHAT, COMPLETIONS, complete
from server.serving import ENDLESS, SHORT, request_bytes
from support.tiny_models import VOCAB_SIZE, llama

# For a long message it runs for many seconds, until the limit on its steps.
SLOW_TEMPLATE = """
{%- if messages[0].content | length > 1000 %}
  {%- for i in range(100000) %}{% for j in range(100000) %}{% endfor %}{% endfor %}
{%- endif %}{{ messages[0].content }}"""
LONGEST_RUN = 64


def with_runs_of_spaces(model):
    """As in real vocabularies, so that megabytes of spaces are one word of few tokens."""
    bpe = model.files["tokenizer.json"]["model"]
    size, id_ = 1, VOCAB_SIZE
    while size < LONGEST_RUN:
        run = "Ġ" * size
        bpe["merges"] = [*bpe["merges"], (run, run)]
        bpe["vocab"][run * 2] = id_
        size, id_ = size * 2, id_ + 1
    return model


@pytest.fixture(scope="module")
def slow_model(tmp_path_factory):
    model = with_runs_of_spaces(llama(chat_template=SLOW_TEMPLATE, vocab_size=VOCAB_SIZE + 8))
    return model.write(tmp_path_factory.mktemp("slow"))


def slow_chat(size):
    return request_bytes(CHAT, {"messages": [{"role": "user", "content": "a" * size}]})


def wait_until_busy(server):
    ticks = server.cpu_ticks()
    wait_until(lambda: server.cpu_ticks() > ticks + 20)


@pytest.mark.parametrize(("size", "small_size"), [(1_000_000, 10), (4_000_000, 200_000)])
def test_smaller_requests_do_not_wait_for_large_ones(serve, slow_model, size, small_size):
    server = serve(slow_model, "--threads", 1)
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(server.connect()).send(slow_chat(size))
        wait_until(lambda: server.metric("pestle_http_request_bytes") > 4 * size)
        assert server.post(COMPLETIONS, SHORT | {"user": "a" * small_size}).status == 200
        assert CHAT not in server.log()
    server.wait_for_metric("pestle_http_request_bytes", 0)


def test_a_plain_request_does_not_wait_for_small_ones_with_schemas(serve, slow_model):
    server = serve(slow_model, "--threads", 1)
    # The template stands in for a schema that is slow to compile.
    slow = constrained({}, messages=[{"role": "user", "content": "a" * 2000}])
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(server.connect()).send(request_bytes(CHAT, slow))
        wait_until_busy(server)
        assert server.post(COMPLETIONS, SHORT).status == 200
        assert CHAT not in server.log()


def test_an_encoder_goes_on_while_it_tokenizes_a_huge_text(serve, embedder):
    server = serve(embedder, "--threads", 1, "--truncate", "--request-memory", "2G")
    with server.connect() as huge:
        huge.send(request_bytes("/v1/embeddings", {"input": "." * 15_000_000}))
        server.wait_for_metric("pestle_encoder_requests", 1)
        assert server.post("/v1/embeddings", {"input": "tide"}).status == 200
        assert server.metric("pestle_encoder_inputs_total") == 1
    server.wait_for_metric("pestle_http_request_bytes", 0)


@pytest.mark.parametrize("kind", ["template", "tokenizer"])
def test_work_ends_when_its_client_leaves_and_a_signal_does_not_wait(serve, slow_model, kind):
    server = serve(slow_model, "--threads", 1, "--request-memory", "2G")
    data = (
        slow_chat(8_000_000)
        if kind == "template"
        else request_bytes("/tokenize", {"prompt": " " * 8_000_000})
    )
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(server.connect()).send(data)
        wait_until_busy(server)
    ticks = server.cpu_ticks()
    server.wait_for_metric("pestle_http_request_bytes", 0)
    # All of it would take many seconds of the processor's time.
    assert server.cpu_ticks() - ticks < 300
    server.process.send_signal(signal.SIGTERM)
    assert server.wait_for_exit() == 0
    assert "warning" not in server.log()


def test_the_memory_for_tokenizing_counts(serve, slow_model):
    server = serve(slow_model, "--max-body", "1M", "--request-memory", "8M")
    refused = server.post("/tokenize", {"prompt": " " * 500_000})
    assert refused.refusal() == (413, "request_too_large")
    assert "--request-memory" in refused.text
    assert len(server.post("/tokenize", {"prompt": " " * 64_000}).json()["tokens"]) == 64_000 // LONGEST_RUN
    server.wait_for_metric("pestle_http_request_bytes", 0)


def test_the_memory_for_tokenizing_an_encoders_texts_counts(serve, embedder):
    server = serve(embedder, "--max-body", "1M", "--request-memory", "2M")
    # Each mark is a word of its own.
    assert server.post("/v1/embeddings", {"input": "." * 300_000}).refusal() == (413, "request_too_large")
    assert server.post("/v1/embeddings", {"input": "tide"}).status == 200
    server.wait_for_metric("pestle_http_request_bytes", 0)


def test_large_bodies_do_not_shut_small_ones_out(serve, chat_model):
    server = serve(chat_model, "--max-body", "1M", "--request-memory", "1M")
    with server.connect() as large:
        large.send(request_bytes("/tokenize", b" " * 2**20)[:-1])
        server.wait_for_metric("pestle_http_request_bytes", 2**20 - 1)
        assert server.post(COMPLETIONS, SHORT).status == 200
        assert server.post("/tokenize", {"prompt": "a" * 5000}).refusal() == (429, "server_busy")


def constrained(schema, **fields):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}, **fields}


MANY_PATTERNS = {
    "type": "string",
    "anyOf": [{"pattern": f"^[^{chr(ord('a') + i % 26)}]*{i}$"} for i in range(200)],
}


@pytest.mark.release_only
def test_a_stream_goes_on_while_another_request_waits_for_its_masks(serve, endless_model):
    # Guesses would give the stream dozens of tokens in a step.
    server = serve(endless_model, "--threads", 1, "--draft", "none")
    # With a limit on its length no state of a string recurs, and the bias keeps it from ending.
    schema = MANY_PATTERNS | {"maxLength": 10_000}
    bias = dict.fromkeys(map(str, b"abcdefghijklmnopqrstuvwxyz"), 2) | {str(ord('"')): -100}
    heavy = constrained(schema, prompt="a", n=48, max_tokens=1000, seed=1, temperature=2, logit_bias=bias)

    def totals():
        metrics = {series.partition("{")[0]: value for series, value in server.metrics().items()}
        return metrics["pestle_steps_total"], metrics["pestle_generated_tokens_total"]

    with server.begin(ENDLESS | {"stream": True}):
        server.wait_for_metric("pestle_replies_running", 1)
        with server.begin(heavy):
            server.wait_for_metric("pestle_replies_running", 49)
            steps, tokens = totals()
            wait_until(lambda: totals()[1] - totals()[0] > tokens - steps + 4 * 48)
            later_steps, later_tokens = totals()
    # The stream has a token in every step. Had the steps waited for the masks, so would all 48 replies.
    assert later_tokens - tokens < 32 * (later_steps - steps)


def test_replies_that_share_masks_are_those_that_each_prompt_gets_alone(serve, chat_model):
    server = serve(chat_model, "--threads", 1, "--draft", "ngram")
    fields = constrained(MANY_PATTERNS, max_tokens=5, seed=3, temperature=1)
    prompts = ["a", "b", "c"]
    together = [choice["text"] for choice in complete(server, prompt=prompts, **fields)["choices"]]
    assert together == [complete(server, prompt=prompt, **fields)["choices"][0]["text"] for prompt in prompts]
    assert len(set(together)) > 1

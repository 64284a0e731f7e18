"""Requests for an encoder that overlap, leave, or meet a shutdown."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from cli.models import failing_on
from cli.processes import wait_until
from server.serving import SHORT, request_bytes
from support.tiny_encoders import pooling

HUGE = {"input": ["sea " * 300] * 2048, "dimensions": 1}


@pytest.fixture(scope="module")
def slow_model(tmp_path_factory):
    """`HUGE` takes it far longer than any test waits. The word "query" makes it fail."""
    model = failing_on("query", hidden_size=128, intermediate_size=1024, num_hidden_layers=4)
    return model.with_modules(pooling("mean", width=128)).write(tmp_path_factory.mktemp("slow"))


def begin(server, body):
    return server.connect().send(request_bytes("/v1/embeddings", body))


def begin_huge(server):
    wire = begin(server, HUGE)
    wait_until(lambda: server.metric("pestle_encoder_inputs_total") > 0)
    return wire


def test_a_small_request_overtakes_a_huge_one_which_ends_when_its_client_leaves(serve, slow_model):
    server = serve(slow_model, "--threads", 1)
    with begin_huge(server):
        assert server.post("/v1/embeddings", {"input": "tide"}).status == 200
        assert server.metric("pestle_encoder_requests") == 1
    server.wait_for_metric("pestle_encoder_cancelled_requests_total", 1)
    batches = server.metric("pestle_encoder_batches_total")
    assert server.post("/v1/embeddings", {"input": "tide"}).status == 200
    assert server.metric("pestle_encoder_batches_total") <= batches + 2
    assert server.metric("pestle_encoder_requests") == 0
    server.wait_for_metric("pestle_http_request_bytes", 0)


def test_waiting_requests_share_a_batch_but_not_a_failure(serve, slow_model):
    server = serve(slow_model, "--threads", 1)
    bodies = [{"input": f"tide {i}"} for i in range(30)]
    alone = [server.post("/v1/embeddings", body).body for body in bodies]

    def together(bodies):
        with ExitStack() as wires:
            return [wire.answer() for wire in [wires.enter_context(begin(server, body)) for body in bodies]]

    def shares_a_batch():
        before = server.metric("pestle_encoder_batches_total")
        assert [answer.body for answer in together(bodies)] == alone
        return server.metric("pestle_encoder_batches_total") - before < len(bodies)

    wait_until(shares_a_batch)
    strict = {"input": "sea " * 400, "truncate": False}
    too_long, failed, *answers = together([strict, {"input": [*["tide"] * 400, "query", "sea"]}, *bodies])
    assert (too_long.status, failed.status) == (400, 500)
    assert "the input at index 400: the result is NaN" in failed.text
    assert [answer.body for answer in answers] == alone


def test_the_queue_is_bounded_and_holds_no_route_thread(serve, slow_model):
    server = serve(slow_model, "--threads", 1, "--max-queue", 5)
    with ExitStack() as wires:
        for _ in range(6):
            wires.enter_context(begin(server, {"input": HUGE["input"][:1000]}))
        server.wait_for_metric("pestle_encoder_requests", 6)
        assert server.post("/v1/embeddings", {"input": "tide"}).refusal() == (429, "queue_full")
        assert server.post("/tokenize", {"prompt": "tide"}).status == 200
    server.wait_for_metric("pestle_encoder_requests", 0)
    assert server.post("/v1/embeddings", {"input": "tide"}).status == 200


def test_a_drain_lets_a_request_finish_and_a_second_signal_does_not(serve, slow_model):
    server = serve(slow_model, "--threads", 1, "--drain-timeout", 600)
    with begin_huge(server) as huge, begin(server, {"input": HUGE["input"][:12]}) as small:
        wait_until(lambda: server.metric("pestle_encoder_requests") == 2 or "embeddings 200" in server.log())
        server.process.send_signal(signal.SIGTERM)
        assert len(small.answer().json()["data"]) == 12
        wait_until(lambda: server.process.send_signal(signal.SIGTERM) or "cancelling" in server.log())
        assert huge.answer().refusal() == (503, "cancelled")
    assert server.wait_for_exit() == 0


def test_no_request_changes_anothers_bits(serve, chat_model, embedder, reranker):
    server = serve(chat_model, embedder, reranker, "--threads", 2)
    requests = []
    for i in range(16):
        texts = [f"the {i} " + "tide " * (i * j) for j in range(1 + i % 5)]
        options = [{}, {"dimensions": 7}, {"prefix": "query: "}, {"encoding_format": "base64"}][i % 4]
        requests += [
            ("/v1/embeddings", {"input": texts, **options}, "data"),
            ("/v1/rerank", {"query": f"sea {i % 2}", "documents": texts}, "results"),
            ("/v1/completions", {**SHORT, "prompt": texts[0], "logprobs": 1}, "choices"),
        ]

    def ask(request):
        path, body, key = request
        return server.post(path, body).json()[key]

    alone = list(map(ask, requests))
    with ThreadPoolExecutor(16) as clients:
        assert list(clients.map(ask, requests * 2)) == alone * 2

"""Limits on size, number and time. Each test ends with the server still of use."""

import select
import time
from contextlib import ExitStack, suppress

import pytest

from cli.processes import permitted, wait_until
from server.serving import ENDLESS, SHORT, request_bytes


def body_of(size):
    return b'{"prompt": "a"}'.ljust(size)


def head_for(size, *fields):
    return request_bytes("/tokenize", None, f"Content-Length: {size}", *fields, method="POST")


def trickle(wire):
    """Sends a byte now and then, until the server has something to say."""
    while not select.select([wire.socket], [], [], 0.05)[0]:
        wire.send(b"a")


@pytest.fixture(scope="module")
def small(serve_module, chat_model):
    return serve_module(chat_model, "--threads", 1, "--max-body", "1K", "--request-memory", "2K")


@pytest.fixture(scope="module")
def impatient(serve_module, endless_model):
    return serve_module(endless_model, "--threads", 1, "--client-timeout", 0.5, "--idle-timeout", 0.5)


def test_the_body_limit_is_exact(small):
    assert small.post("/tokenize", body_of(1024)).status == 200
    answer = small.post("/tokenize", body_of(1025))
    assert answer.refusal() == (413, "request_too_large")
    assert "1024 bytes" in answer.text


@pytest.mark.parametrize("fields", [(), ("Expect: 100-continue",)])
def test_a_large_body_is_refused_before_it_is_sent(small, fields):
    assert small.exchange(head_for(1 << 60, *fields)).status == 413


def test_a_client_that_sends_all_before_it_reads_sees_the_refusal(small):
    assert small.post("/tokenize", body_of(30 << 20)).status == 413


def test_chunks_count_towards_the_body_limit(small):
    head = request_bytes("/tokenize", None, "Transfer-Encoding: chunked", method="POST")
    assert small.exchange(head + b"200\r\n%s\r\n" % body_of(512) * 3).status == 413


def test_all_bodies_together_are_bounded(small):
    with small.connect() as first, small.connect() as second:
        for wire in (first, second):
            wire.send(head_for(1024) + body_of(1000))
        small.wait_for_metric("pestle_http_request_bytes", 2000)
        refused = small.post("/tokenize", body_of(100))
        assert refused.refusal() == (429, "server_busy")
        assert refused.headers["Retry-After"] == "1"
        assert first.send(b" " * 24).answer().status == 200
    small.wait_for_metric("pestle_http_request_bytes", 0)


def test_connections_beyond_the_limit_are_refused_but_health_is_not(serve, chat_model):
    server = serve(chat_model, "--max-connections", 2)
    with server.connect() as first, server.connect() as second:
        for wire in (first, second):
            assert wire.send(request_bytes("/v1/models")).answer().status == 200
        refused = server.post("/v1/completions", SHORT)
        assert refused.refusal() == (429, "too_many_connections")
        assert refused.headers["Retry-After"] == "1"
        # More than are accepted at once, so the last ones wait for their refusal.
        with ExitStack() as stack:
            crowd = [
                stack.enter_context(server.connect()).send(request_bytes("/v1/models")) for _ in range(100)
            ]
            assert {wire.answer().status for wire in crowd} == {429}
        assert server.get("/health").status == 200
    wait_until(lambda: server.get("/v1/models").status == 200)


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses(serve, endless_model, stream):
    server = serve(endless_model, "--threads", 1, "--max-running", 1, "--max-queue", 1)
    with server.begin(ENDLESS) as running:
        server.wait_for_metric("pestle_replies_running", 1)
        with server.begin(SHORT) as queued:
            server.wait_for_metric("pestle_replies_queued", 1)
            refused = server.post("/v1/completions", SHORT | {"stream": stream})
            assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
            running.close()
            assert queued.answer().status == 200


@pytest.mark.release_only
def test_running_out_of_descriptors_neither_spins_nor_loses_clients(serve, chat_model):
    server = serve(chat_model, "--threads", 1, prefix=permitted("prlimit", "--nofile=32"))
    with ExitStack() as stack:
        crowd = [stack.enter_context(server.connect()).send(request_bytes("/health")) for _ in range(64)]
        server.wait_for_log("cannot accept connections for now: Too many open files")
        before = server.cpu_ticks()
        time.sleep(0.5)
        assert server.cpu_ticks() - before <= 2
        for wire in crowd:
            assert wire.answer().status == 200
            wire.close()
    assert server.log().count("cannot accept") == 1


def test_a_soft_descriptor_limit_is_raised(serve, chat_model):
    server = serve(chat_model, prefix=permitted("prlimit", "--nofile=32:"))
    with ExitStack() as stack:
        for _ in range(64):
            assert stack.enter_context(server.connect()).send(request_bytes("/health")).answer().status == 200
    assert "cannot accept" not in server.log()


@pytest.mark.parametrize(
    "start", [b"GET /health HTTP/1.1\r\nName: ", head_for(1 << 20)], ids=["head", "body"]
)
@pytest.mark.parametrize("trickles", [False, True])
@pytest.mark.alone
def test_a_slow_request_times_out(impatient, start, trickles):
    with impatient.connect() as wire:
        wire.send(start)
        if trickles:
            trickle(wire)
        assert wire.answer().refusal() == (408, "request_timeout")


@pytest.mark.alone
def test_silent_and_idle_connections_are_closed(impatient):
    with impatient.connect() as silent, impatient.connect() as idle:
        assert idle.send(request_bytes("/health")).answer().status == 200
        assert silent.is_at_end()
        assert idle.is_at_end()


def test_a_refused_client_cannot_keep_its_connection_by_sending(impatient):
    with impatient.connect() as wire, pytest.raises(ConnectionError):
        wire.send(head_for(1 << 40))
        wait_until(lambda: not wire.send(b"a" * 1000))


@pytest.mark.alone
def test_a_steady_upload_and_a_long_reply_outlast_the_time_outs(serve, endless_model):
    server = serve(endless_model, "--threads", 1, "--client-timeout", 1, "--idle-timeout", 1)
    with server.begin(ENDLESS) as waiting, server.connect() as uploading:
        uploading.send(head_for(15 << 14) + body_of(1 << 14))
        for _ in range(14):
            time.sleep(0.1)
            uploading.send(b" " * (1 << 14))
        assert uploading.answer().status == 200
        assert not select.select([waiting.socket], [], [], 0)[0]


def test_a_reader_that_stalls_is_dropped_and_its_work_ends(impatient):
    with impatient.begin(ENDLESS | {"stream": True, "logprobs": 5}, window=4096):
        impatient.wait_for_log("499 .* the client stopped reading")
        impatient.wait_for_metric("pestle_kv_pages_used", 0)


@pytest.mark.release_only
@pytest.mark.alone
def test_a_reader_that_falls_ever_further_behind_is_dropped(serve, endless_model):
    server = serve(endless_model, "--threads", 1, "--client-timeout", 1.5, "--max-unread", "64K")
    with server.begin(ENDLESS | {"stream": True, "logprobs": 5, "n": 32}, window=4096) as wire:
        with suppress(ConnectionError):
            while " 499 " not in server.log() and wire.file.read(8192):
                time.sleep(0.05)
        server.wait_for_log("499 .* the client reads too slowly")
        server.wait_for_metric("pestle_kv_pages_used", 0)


def test_answers_and_events_far_beyond_the_buffer_reach_a_healthy_reader(serve, chat_model):
    server = serve(chat_model, "--threads", 1, "--max-unread", "1K")
    with server.connect(window=4096) as wire:
        wire.send(request_bytes("/tokenize", {"prompt": "z" * 200_000}))
        assert wire.answer().json()["tokens"] == [ord("z")] * 200_000
        echoed = SHORT | {"prompt": [[7] * 400] * 8, "echo": True, "logprobs": 5, "stream": True}
        events = wire.send(request_bytes("/v1/completions", echoed)).answer().events()
        assert max(map(len, events)) > 20_000
        assert events[-1] == "[DONE]"

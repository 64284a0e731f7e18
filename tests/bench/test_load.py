"""The load generator's reading of streamed replies, and its statistics."""

import json
import socket
import threading

import pytest

from harness.load import LOOPBACK, Recording, Reply, parse, percentile, record, summarize
from harness.timing import CannotRun

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def event(text=None, **fields):
    choices = [] if text is None else [{"text": text}]
    return f"data: {json.dumps({'choices': choices, **fields}, ensure_ascii=False)}\n\n".encode()


def usage(tokens, cached=0):
    return event(usage={"completion_tokens": tokens, "prompt_tokens_details": {"cached_tokens": cached}})


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def recording(*pieces):
    return Recording(0, list(enumerate(pieces, start=1)))


@pytest.mark.parametrize(
    ("count", "percent", "expected"), [(1, 99, 1), (5, 50, 3), (16, 50, 8), (16, 99, 16), (1000, 99, 990)]
)
def test_a_percentile_is_by_nearest_rank(count, percent, expected):
    assert percentile(range(count, 0, -1), percent) == expected


def test_only_events_with_text_count_as_arrivals():
    pieces = [HEAD, chunk(b": keep-alive\n\n"), chunk(event("a")), chunk(event("b") + event("data: c"))]
    ending = [chunk(event("")), chunk(usage(4)), chunk(b"data: [DONE]\n\n") + chunk(b"")]
    assert parse(recording(*pieces, *ending)) == Reply(0, [3, 4, 4], finished=6, tokens=4)


def test_an_event_arrives_with_the_end_of_its_line_however_it_is_cut():
    first = event("né")
    answer = HEAD + chunk(first[:9]) + chunk(first[9:]) + chunk(usage(1))
    end_of_line = answer.index(b"}\n\n") + 2
    assert parse(recording(*(bytes([byte]) for byte in answer))).arrivals == [end_of_line]


def test_a_body_without_chunks_is_read_too():
    assert parse(recording(b"HTTP/1.1 200 OK\r\n\r\n", event("a"), usage(1))).arrivals == [2]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (b'HTTP/1.1 429 Too Many Requests\r\n\r\n{"error": "the queue is full"}', "the queue is full"),
        (HEAD + chunk(event("a")), "no count of tokens"),
        (HEAD + chunk(event("a") + usage(1, cached=8)), "came from a cache"),
    ],
)
def test_a_reply_that_is_not_the_whole_work_is_not_timed(answer, reason):
    with pytest.raises(CannotRun, match=reason):
        parse(recording(answer))


def test_the_rate_spans_all_replies_and_waits_are_within_each():
    load = summarize([Reply(1, [2, 3, 7], 7, 3), Reply(2, [5, 8], 13, 3)], tokens_each=3)
    assert load.tokens_per_second == 0.5
    assert (load.first_token_seconds, load.between_tokens_seconds) == ([1, 3], [1, 4, 3])


@pytest.mark.parametrize(
    ("reply", "reason"), [(Reply(0, [1, 2], 2, 2), "2 tokens, not 3"), (Reply(0, [1], 1, 3), "not streamed")]
)
def test_replies_must_be_streamed_to_their_full_length(reply, reason):
    with pytest.raises(CannotRun, match=reason):
        summarize([reply], tokens_each=3)


def test_all_requests_are_sent_before_any_is_answered():
    def answer_once_all_have_asked(listener):
        clients = [listener.accept()[0] for _ in range(3)]
        for client, request in [(each, each.recv(4096)) for each in clients]:
            with client:
                client.sendall(HEAD + chunk(usage(int(request.rpartition(b"\n")[2]))))

    with socket.create_server((LOOPBACK, 0)) as listener:
        threading.Thread(target=answer_once_all_have_asked, args=[listener], daemon=True).start()
        recordings = record(listener.getsockname()[1], [7, 8, 9])
    assert [parse(each).tokens for each in recordings] == [7, 8, 9]

"""Concurrent streaming clients. They share the cores with the server, so they parse only afterwards."""

import json
import math
import selectors
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from harness.timing import CannotRun

LOOPBACK = "127.0.0.1"
SILENCE_SECONDS = 120


@dataclass
class Recording:
    """When a request was sent, and when each piece of the answer came."""

    sent: float
    pieces: list[tuple[float, bytes]] = field(default_factory=list)


@dataclass(frozen=True)
class Reply:
    sent: float
    arrivals: list[float]
    """Of the events with text. A token that is part of a character, or has no text, joins the next one."""
    finished: float
    tokens: int


@dataclass(frozen=True)
class Load:
    tokens_per_second: float
    """From the first request to the end of the last reply, so reading the prompts counts."""
    first_token_seconds: list[float]
    between_tokens_seconds: list[float]


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank: a value that was seen, which at least `percent` of the values do not exceed."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def _request(port: int, body: object) -> bytes:
    content = json.dumps(body)
    return (
        f"POST /v1/completions HTTP/1.1\r\nHost: {LOOPBACK}:{port}\r\nConnection: close\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}"
    ).encode()


def record(port: int, bodies: Sequence[object]) -> list[Recording]:
    """Sends all the requests at once, and listens until the server has closed every connection."""
    requests = [_request(port, body) for body in bodies]
    recordings = []
    try:
        with selectors.DefaultSelector() as selector, ExitStack() as stack:
            clients = [stack.enter_context(socket.create_connection((LOOPBACK, port))) for _ in requests]
            for client, request in zip(clients, requests, strict=True):
                recordings.append(Recording(time.perf_counter()))
                client.sendall(request)
                selector.register(client, selectors.EVENT_READ, (client, recordings[-1]))
            while selector.get_map():
                ready = selector.select(SILENCE_SECONDS)
                now = time.perf_counter()
                if not ready:
                    raise CannotRun(f"the server was silent for {SILENCE_SECONDS} s")
                for client, recording in (key.data for key, _ in ready):
                    if piece := client.recv(1 << 16):
                        recording.pieces.append((now, piece))
                    else:
                        selector.unregister(client)
    except OSError as error:
        raise CannotRun(f"a connection failed: {error}") from error
    return recordings


def _unchunked(body: bytes) -> bytes:
    """What has come so far of a body in chunks."""
    chunks, position = [], 0
    while (end_of_size := body.find(b"\r\n", position)) >= 0:
        start = end_of_size + 2
        end = start + int(body[position:end_of_size], 16)
        chunks.append(body[start:end])
        position = end + 2
    return b"".join(chunks)


def _events(recording: Recording) -> Iterator[tuple[float, Any]]:
    """Each event's JSON, with the time at which its line was complete."""
    received, lines_seen = b"", 0
    for arrival, piece in recording.pieces:
        received += piece
        head, _, body = received.partition(b"\r\n\r\n")
        lines = (_unchunked(body) if b"chunked" in head.lower() else body).split(b"\n")[:-1]
        for line in lines[lines_seen:]:
            if line.startswith(b"data:") and (data := line.removeprefix(b"data:").strip()) != b"[DONE]":
                yield arrival, json.loads(data)
        lines_seen = len(lines)


def parse(recording: Recording) -> Reply:
    arrivals = []
    for arrival, event in _events(recording):
        if any(choice["text"] for choice in event.get("choices", [])):
            arrivals.append(arrival)
        if usage := event.get("usage"):
            if (usage.get("prompt_tokens_details") or {}).get("cached_tokens"):
                raise CannotRun("part of a prompt came from a cache")
            return Reply(recording.sent, arrivals, arrival, usage["completion_tokens"])
    ending = b"".join(piece for _, piece in recording.pieces)[-200:].decode(errors="replace")
    raise CannotRun(f"a reply has no count of tokens, and ends {ending!r}")


def summarize(replies: Sequence[Reply], tokens_each: int) -> Load:
    for reply in replies:
        if reply.tokens != tokens_each:
            raise CannotRun(f"a reply has {reply.tokens} tokens, not {tokens_each}")
        if len(reply.arrivals) < 2:
            raise CannotRun("a reply was not streamed")
    seconds = max(reply.finished for reply in replies) - min(reply.sent for reply in replies)
    return Load(
        len(replies) * tokens_each / seconds,
        [reply.arrivals[0] - reply.sent for reply in replies],
        [later - earlier for reply in replies for earlier, later in pairwise(reply.arrivals)],
    )


def stream_greedily(port: int, prompts: Sequence[Sequence[int]], tokens: int) -> Load:
    options = {"max_tokens": tokens, "temperature": 0, "ignore_eos": True}
    streamed = {"stream": True, "stream_options": {"include_usage": True}}
    recordings = record(port, [{"prompt": prompt, **options, **streamed} for prompt in prompts])
    return summarize([parse(each) for each in recordings], tokens)

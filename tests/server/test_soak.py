"""Thousands of requests from many clients, a fifth of them abandoned, in too little memory for them all."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.processes import wait_until
from server.protocols import MESSAGES, RESPONSES, joined_lines, joined_message, joined_response, named_events
from server.serving import request_bytes
from support.tiny_hybrids import qwen3_5
from support.tiny_models import CHATML, llama

CLIENTS = 64
ROUNDS = 5
REQUESTS_A_ROUND = 1000
KINDS = 200
ROUTES = ("/v1/completions", "/v1/chat/completions")


def make_request(seed):
    """Prompts start in one of a few ways, so that they share pages."""
    rng = random.Random(seed)
    start = "".join(random.Random(seed % 8).choices("abcdefg ", k=150))
    text = start[: rng.randrange(150)] + "".join(rng.choices("hijklmn ", k=rng.randrange(1, 60)))
    body = {"max_tokens": rng.randrange(8, 48), "seed": seed, "temperature": rng.choice([0, 1])}
    body |= {"n": rng.choice([1, 1, 1, 2]), "stream": rng.random() < 0.5}
    if rng.random() < 0.5:
        return ROUTES[0], body | {"prompt": text, "logprobs": 0}
    return ROUTES[1], body | {"messages": [{"role": "user", "content": text}], "logprobs": True}


def replies_of(answer):
    """Each choice's text, logprobs and ending, however they were cut into events."""
    assert answer.status == 200, answer.text
    *events, done = answer.events() or [answer.text, "[DONE]"]
    assert done == "[DONE]"
    replies = {}
    for choice in (choice for event in events for choice in json.loads(event)["choices"]):
        reply = replies.setdefault(choice["index"], {"text": "", "logprobs": []})
        reply["text"] += (
            choice.get("text") or choice.get("delta", choice.get("message", {})).get("content") or ""
        )
        scores = choice.get("logprobs") or {}
        reply["logprobs"] += scores.get("token_logprobs") or [
            token["logprob"] for token in scores.get("content") or []
        ]
        reply["ending"] = choice["finish_reason"]
    assert all(reply["logprobs"] and reply["ending"] for reply in replies.values())
    return replies


def abandon(server, route, body, rng):
    """Asks for a long reply, and leaves after some of it or while waiting for it."""
    with server.connect() as wire:
        wire.send(request_bytes(route, body | {"max_tokens": 700, "logit_bias": {"97": 100}}))
        if body["stream"]:
            assert wire.head().status == 200
            for _ in range(rng.randrange(3)):
                wire.chunk()
        else:
            time.sleep(rng.uniform(0, 0.05))


@pytest.mark.release_only
@pytest.mark.alone
@pytest.mark.parametrize("family", [llama, qwen3_5])
def test_soak(serve, tmp_path, family):
    chat_model = family(chat_template=CHATML).write(tmp_path)
    requests = [make_request(seed) for seed in range(KINDS)]
    alone = serve(chat_model, "--threads", 1)
    expected = [replies_of(alone.post(*request)) for request in requests]
    alone.stop()
    # With a heap for each thread, the resident size would follow how the threads happen to take turns.
    server = serve(chat_model, "--threads", 1, "--kv-memory", "2M", env={"MALLOC_ARENA_MAX": 1})

    def client(numbers):
        finished = 0
        with server.connect() as wire:
            for number in numbers:
                rng = random.Random(number)
                kind = rng.randrange(KINDS)
                if number % 5 == 0:
                    abandon(server, *requests[kind], rng)
                else:
                    assert replies_of(wire.send(request_bytes(*requests[kind])).answer()) == expected[kind]
                    finished += 1
        return finished

    def count(metrics, *statuses):
        series = (f'pestle_http_requests_total{{route="{r}",status="{s}"}}' for r in ROUTES for s in statuses)
        return sum(metrics.get(name, 0) for name in series)

    finished, megabytes = 0, []
    with ThreadPoolExecutor(CLIENTS) as clients:
        for first in range(0, ROUNDS * REQUESTS_A_ROUND, REQUESTS_A_ROUND):
            numbers = range(first, first + REQUESTS_A_ROUND)
            finished += sum(clients.map(client, (numbers[index::CLIENTS] for index in range(CLIENTS))))
            megabytes.append(round(server.resident_megabytes(), 1))

    wait_until(lambda: count(server.metrics(), 200, 499) == 5000)
    for name in ("replies_running", "replies_queued", "kv_pages_used", "http_request_bytes"):
        server.wait_for_metric(f"pestle_{name}", 0)
    server.wait_for_metric("pestle_http_connections", 1)
    totals = {
        name: server.metric(f"pestle_{name}_total")
        for name in (
            "prompt_tokens",
            "cached_tokens",
            "generated_tokens",
            "preemptions",
            "cancelled_requests",
        )
    }
    print(f"finished {finished}, left {count(server.metrics(), 499)}, resident MiB {megabytes}, {totals}")
    assert finished == 4000
    assert count(server.metrics(), 499) >= 900
    assert totals["cached_tokens"] > 0
    assert totals["preemptions"] > 0
    # From the second round on, half a kilobyte left behind by each request would show.
    assert megabytes[-1] - megabytes[1] < 1.5


def protocol_request(route, model, seed):
    """One of `make_request`'s texts as a streamed chat, with the same sampling whatever the route."""
    _, body = make_request(seed)
    messages = body.get("messages") or [{"role": "user", "content": body["prompt"]}]
    sampling = {"seed": seed, "temperature": body["temperature"]}
    most = body["max_tokens"]
    own = {
        RESPONSES: {"input": messages, "max_output_tokens": most} | sampling,
        "/api/chat": {"messages": messages, "options": {"num_predict": most} | sampling},
    }
    usual = {"messages": messages, "max_tokens": most} | sampling
    return route, own.get(route, usual) | {"model": model, "stream": True}


def text_of(route, answer):
    if route == RESPONSES:
        return "".join(item["content"][0]["text"] for item in joined_response(named_events(answer))["output"])
    if route == MESSAGES:
        return "".join(block["text"] for block in joined_message(named_events(answer))["content"])
    if route == "/api/chat":
        return joined_lines(answer)["message"]["content"]
    *events, done = answer.events()
    assert done == "[DONE]"
    return "".join(json.loads(event)["choices"][0]["delta"].get("content") or "" for event in events)


@pytest.mark.release_only
@pytest.mark.alone
def test_soak_over_the_protocols_while_models_swap(serve, write_config, tmp_path):
    families = {"a": llama, "b": qwen3_5, "c": llama}
    models = {
        name: {"source": family(chat_template=CHATML, seed=seed).write(tmp_path / name), "load": "request"}
        for seed, (name, family) in enumerate(families.items())
    }
    # Each model reserves a little over 1G, so two of the three fit.
    room = {"kv-memory": "1G", "model-memory": "2.5G", "threads": 1}
    server = serve(*write_config(room, **models))
    kinds = [(name, seed) for name in models for seed in range(20)]
    expected = {kind: text_of(ROUTES[1], server.post(*protocol_request(ROUTES[1], *kind))) for kind in kinds}
    assert len(set(expected.values())) > len(kinds) / 2

    def client(number):
        rng = random.Random(number)
        route, kind = rng.choice([ROUTES[1], RESPONSES, MESSAGES, "/api/chat"]), rng.choice(kinds)
        with server.connect() as wire:
            wire.send(request_bytes(*protocol_request(route, *kind)))
            if number % 5 == 0:
                time.sleep(rng.uniform(0, 0.02))
            else:
                assert text_of(route, wire.answer()) == expected[kind]

    with ThreadPoolExecutor(32) as clients:
        list(clients.map(client, range(2000)))
    for name in ("model_waiting_requests", "http_request_bytes"):
        server.wait_for_metric(f"pestle_{name}", 0)
    wait_until(
        lambda: not any(value for series, value in server.metrics().items() if "kv_pages_used" in series)
    )
    print(f"unloads {server.metric('pestle_model_unloads_total')}")
    assert server.metric("pestle_model_unloads_total") > 10
    assert server.metric("pestle_model_failed_loads_total") == 0

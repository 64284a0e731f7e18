"""A reply does not depend on who else is being served, on the prefix cache, on preemption or on a draft."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from server.replies import CHAT, COMPLETIONS, post
from support.tiny_models import CHATML, llama

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = (Path(__file__).parents[1] / "models/text.txt").read_text()
SCHEMA = {"type": "object", "properties": {"words": {"type": "array", "items": {"type": "string"}}}}
SAMPLINGS = [
    {"temperature": 0},
    {"temperature": 1},
    {"temperature": 0.7, "top_p": 0.9, "frequency_penalty": 0.5},
    {"temperature": 1.2, "top_k": 20, "logit_bias": {"101": 2}},
    {"temperature": 0, "presence_penalty": 1, "stop": ["the"]},
]


def mixed_requests(longest_prompt, longest_reply):
    """32 paths and bodies. Many start alike, and the last has more replies than the memory holds at once."""
    rng = random.Random(1)
    requests = []
    for index in range(31):
        start = rng.choice([0, 0, 500])
        text = TEXT[start : start + rng.randint(1, longest_prompt)]
        body = {"seed": index, "max_tokens": rng.randint(1, longest_reply), "n": rng.choice([1, 1, 1, 2])}
        body |= rng.choice(SAMPLINGS) | {"return_token_ids": True}
        if index % 2:
            body |= {"prompt": text, "logprobs": 2 if index % 4 == 1 else None, "echo": index % 16 == 1}
        else:
            body |= {"messages": [{"role": "user", "content": text}]}
            body |= {"logprobs": True, "top_logprobs": 2} if index % 4 else {}
        if index % 10 == 0:
            body.pop("stop", None)
            body["response_format"] = {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}}
        requests.append((COMPLETIONS if index % 2 else CHAT, body))
    crowd = {
        "prompt": list(range(1, 61)),
        "n": 8,
        "max_tokens": 12,
        "ignore_eos": True,
        "seed": 1,
        "logprobs": 0,
    }
    return [*requests, (COMPLETIONS, crowd)]


def choices(server, request):
    return json.dumps(post(server, *request)["choices"])


def check_a_crowd(pestle, serve, model, flags, draft, requests, alone):
    pages = 8 * 64 * pestle.json("inspect", model, *flags)["kv_bytes_per_token"]
    server = serve(model, *flags, "--draft", draft, "--kv-memory", pages)
    with ThreadPoolExecutor(len(requests)) as pool:
        together = list(pool.map(lambda request: choices(server, request), requests))
    assert together == alone
    for counter in ("cached_tokens", "preemptions", "drafted_tokens"):
        assert server.metric(f"pestle_{counter}_total") > 0, counter
    assert server.metric("pestle_kv_pages_used") == 0


@pytest.fixture(scope="module")
def tiny_alone(serve_module, chat_model):
    """Each from a new server, so that nothing is cached."""
    replies = []
    for request in mixed_requests(200, 100):
        server = serve_module(chat_model)
        replies.append(choices(server, request))
        server.stop()
    return replies


@pytest.mark.parametrize("draft", ["ngram", "self", "model"])
@pytest.mark.usefixtures("unpaced")
def test_32_requests_at_once(pestle, serve, chat_model, tiny_alone, draft, tmp_path):
    if draft == "model":
        draft = llama(chat_template=CHATML, num_hidden_layers=1, hidden_size=16).write(tmp_path)
    check_a_crowd(pestle, serve, chat_model, [], draft, mixed_requests(200, 100), tiny_alone)


@pytest.mark.real_model
@pytest.mark.usefixtures("unpaced")
def test_32_requests_at_once_on_a_real_model(pestle, serve):
    requests = mixed_requests(400, 24)
    server = serve(REAL_MODEL, "--quant", "q8")
    alone = [choices(server, request) for request in requests]
    check_a_crowd(pestle, serve, REAL_MODEL, ["--quant", "q8"], "self", requests, alone)

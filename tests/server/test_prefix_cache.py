"""What one client can learn of another's prompt from the prefix cache, and what the cache keeps."""

import pytest

from server.replies import COMPLETIONS, complete, refusal
from support.tiny_models import llama

PAGE = 64


@pytest.fixture(scope="module")
def server(serve_module, chat_model):
    return serve_module(chat_model, "--threads", 1)


def text(first, length):
    """Prompts with different first ids share nothing."""
    return [first, *(1 + i % 200 for i in range(length - 1))]


def cached(server, prompt, **fields):
    usage = complete(server, prompt=prompt, **({"max_tokens": 1} | fields))["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize("known", [10, PAGE + 10])
def test_right_guesses_at_a_prompt_look_like_wrong_ones(server, known):
    secret = text(known, known + 30)
    cached(server, secret)

    def observe(guess):
        before = server.metric("pestle_kv_pages_cached")
        counts = [cached(server, secret[:known] + guess) for _ in range(2)]
        return counts, server.metric("pestle_kv_pages_cached") - before

    for count in (3, 2, 1):
        right, wrong = observe(secret[known:][:count]), observe([250] * count)
        assert right == wrong
        assert right[0][0] == known // PAGE * PAGE


def test_a_reply_is_found_as_a_whole_or_not_at_all(server):
    prompt = text(20, 30)
    fields = {"max_tokens": 12, "ignore_eos": True, "return_token_ids": True}
    reply = complete(server, prompt=prompt, **fields)["choices"][0]["token_ids"]
    assert cached(server, [*prompt, *reply[:6], 255 - reply[6] % 2, 1]) == 30
    assert cached(server, [*prompt, *reply, 1, 2]) == 30 + 11
    assert cached(server, prompt) == 29


def test_salts_divide_the_cache(server):
    prompt = text(30, 200)
    salts = ["a", "b", None, "a", "b", None]
    assert [cached(server, prompt, cache_salt=salt) for salt in salts] == [0, 0, 0, 199, 199, 199]
    assert refusal(server, COMPLETIONS, {"cache_salt": 1})["param"] == "cache_salt"


@pytest.mark.parametrize("choices", [1, 3])
def test_a_request_can_stay_out_of_the_cache(server, choices):
    prompt = text(40 + choices, 200)
    counts = [
        cached(server, prompt, n=choices, cache_prompt=uses) for uses in (False, False, True, False, True)
    ]
    assert counts == [0, 0, 0, 0, 199]


@pytest.mark.parametrize("uses_cache", [True, False])
def test_choices_read_their_prompt_once(server, uses_cache):
    before = server.metric("pestle_cached_tokens_total")
    cached(server, text(50, 100), n=4, cache_prompt=uses_cache)
    assert server.metric("pestle_cached_tokens_total") - before == 3 * 99


def test_short_prompts_do_not_pile_up_or_push_whole_pages_out(serve, chat_model):
    server = serve(chat_model, "--threads", 1)
    long = text(255, 2 * PAGE + 5)
    cached(server, long)
    for first in range(1, 120):
        cached(server, text(first, 5))
    assert server.metric("pestle_kv_pages_cached") == 2 + 32
    assert cached(server, long) == 2 * PAGE


@pytest.mark.release_only
def test_an_idle_server_gives_back_the_memory_of_a_burst(serve, tmp_path):
    page_megabytes = 4
    wide = llama(num_attention_heads=16, num_key_value_heads=16, head_dim=128, num_hidden_layers=4)
    server = serve(wide.write(tmp_path), "--threads", 1, "--kv", "f32")
    fields = {"prompt": [text(first, 2) for first in range(1, 49)], "max_tokens": 2, "ignore_eos": True}
    fields |= {"temperature": 0, "cache_prompt": False}
    kept = text(255, PAGE + 1)
    first_reply = complete(server, prompt=kept, max_tokens=3, temperature=0)["choices"]
    before = server.resident_megabytes()
    replies = complete(server, **fields)["choices"]
    assert server.resident_megabytes() - before < 12 * page_megabytes
    assert complete(server, **fields)["choices"] == replies
    assert cached(server, kept) == PAGE
    assert complete(server, prompt=kept, max_tokens=3, temperature=0)["choices"] == first_reply

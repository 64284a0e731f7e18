"""/v1/completions, and the options that it shares with chat."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from cli.models import scripted, with_bos
from server.replies import COMPLETIONS, complete, pieces_of, post, refusal, stream
from support.raw_safetensors import Tensor
from support.tiny_models import END_OF_TEXT, VOCAB_SIZE, llama


@pytest.fixture(scope="module")
def server(serve_module, chat_model):
    return serve_module(chat_model)


def ids(server, **body):
    return complete(server, return_token_ids=True, ignore_eos=True, **body)["choices"][0]["token_ids"]


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0},
        {"temperature": 0, "repetition_penalty": 1.5},
        {"temperature": 1.5, "seed": 7},
        {"top_k": 3, "seed": 7},
        {"top_p": 0.3, "seed": 7},
        {"min_p": 0.5, "seed": 7},
    ],
)
def test_says_what_run_says(pestle, server, chat_model, options):
    flags = [part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", value)]
    expected = pestle.json("run", chat_model, "the", "--raw", "-n", 16, "--ignore-eos", *flags)
    result = complete(server, return_token_ids=True, ignore_eos=True, **options)
    assert result["choices"] == [
        {
            "index": 0,
            "text": expected["text"],
            "logprobs": None,
            "finish_reason": "length",
            "prompt_token_ids": expected["prompt_ids"],
            "token_ids": expected["ids"],
        }
    ]
    assert result["usage"] == {
        "prompt_tokens": 1,
        "completion_tokens": 16,
        "total_tokens": 17,
        "prompt_tokens_details": {"cached_tokens": 0},
    }


def test_sampling_follows_the_request_then_the_config_then_temperature_1(server, serve, tmp_path):
    assert ids(server, seed=1) == ids(server, seed=1, temperature=1) != ids(server, temperature=0)
    assert ids(server) != ids(server)
    model = llama()
    model.files["generation_config.json"] = {"do_sample": True, "temperature": 0.4, "top_k": 5}
    configured = serve(model.write(tmp_path))
    assert ids(configured, seed=1) == ids(server, seed=1, temperature=0.4, top_k=5)
    assert ids(configured, seed=1, temperature=1, top_k=-1) == ids(server, seed=1)


def test_any_seed_of_64_bits_repeats(server):
    replies = [[tuple(ids(server, seed=seed)) for seed in (0, -2, -(2**63), 2**63 + 1)] for _ in range(2)]
    assert replies[0] == replies[1]
    assert len(set(replies[0])) == 4


def test_three_choices_differ_repeat_and_count_the_prompt_once(server):
    first, second = (complete(server, prompt=[5] * 200, n=3, seed=4, ignore_eos=True) for _ in range(2))
    assert first["choices"] == second["choices"]
    assert [choice["index"] for choice in first["choices"]] == [0, 1, 2]
    assert len({choice["text"] for choice in first["choices"]}) == 3
    assert (first["usage"]["prompt_tokens"], first["usage"]["completion_tokens"]) == (200, 48)
    assert first["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    assert 128 <= second["usage"]["prompt_tokens_details"]["cached_tokens"] < 200


def test_prompts_come_as_text_or_ids_alone_or_in_lists(server):
    def texts(prompt, **options):
        return [choice["text"] for choice in complete(server, prompt=prompt, seed=2, **options)["choices"]]

    ab, cd = texts("ab", n=2), texts("cd", n=2)
    assert texts([97, 98]) == texts([[97, 98]]) == texts(["ab"]) == ab[:1]
    assert texts(["ab", "cd"], n=2) == texts([[97, 98], [99, 100]], n=2) == ab + cd


def test_penalties_and_biases_move_the_logits(server):
    # The biases leave two tokens, whose own logits then differ by less than the penalty can.
    pair = {"temperature": 0, "max_tokens": 60, "logit_bias": {"65": 100, "66": 88}}
    assert set(ids(server, **pair)) == {65}
    assert set(ids(server, **pair, frequency_penalty=2)) == {65, 66}
    assert set(ids(server, **pair, presence_penalty=2)) == {65}
    plain = ids(server, temperature=0, max_tokens=100)
    assert len(set(ids(server, temperature=0, max_tokens=100, presence_penalty=2))) > len(set(plain))
    assert plain[0] not in ids(server, temperature=0, logit_bias={str(plain[0]): -100})


def test_logprobs_are_those_of_score(pestle, server, chat_model, tmp_path):
    (tmp_path / "text").write_text("some other words")
    pestle("score", chat_model, "--file", tmp_path / "text", "--logits", tmp_path / "logits")
    scored = load_file(tmp_path / "logits")
    expected = scored["logits"] - np.logaddexp.reduce(scored["logits"].astype(float), axis=1, keepdims=True)

    result = complete(server, prompt="some other words", echo=True, logprobs=3, max_tokens=0, temperature=2)
    (choice,) = result["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("some other words", "length")
    assert result["usage"]["completion_tokens"] == 0
    logprobs = choice["logprobs"]
    assert "".join(logprobs["tokens"]) == "some other words"
    assert logprobs["token_logprobs"][0] is logprobs["top_logprobs"][0] is None
    for row, (token, top) in enumerate(zip(scored["ids"][1:], logprobs["top_logprobs"][1:], strict=True)):
        assert logprobs["token_logprobs"][row + 1] == pytest.approx(expected[row, token], abs=1e-5)
        assert top[logprobs["tokens"][row + 1]] == logprobs["token_logprobs"][row + 1]
        assert list(top.values())[:3] == pytest.approx(np.sort(expected[row])[:-4:-1], abs=1e-5)


@pytest.mark.parametrize("prompts", [[[5, 6, 7], [5, 8]], [[9] * 150, [9] * 140]])
def test_echo_scores_every_token_also_on_a_cache_hit(server, prompts):
    first, second = (
        complete(server, prompt=prompts, echo=True, logprobs=1, max_tokens=1, temperature=0) for _ in range(2)
    )
    assert first["choices"] == second["choices"]
    for prompt, choice in zip(prompts, first["choices"], strict=True):
        values = choice["logprobs"]["token_logprobs"]
        assert [value is None for value in values] == [True] + [False] * len(prompt)
        assert choice["text"].startswith(bytes(prompt).decode())


def test_offsets_count_the_characters_of_the_text(serve, tmp_path):
    server = serve(with_bos(scripted([*"é".encode(), 0x80, 0xE2, *b"!"])).write(tmp_path))
    (choice,) = complete(server, prompt="ñ the\n", echo=True, logprobs=0, temperature=0)["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("ñ the\né\ufffd\ufffd!", "stop")
    assert list(zip(choice["logprobs"]["tokens"], choice["logprobs"]["text_offset"], strict=True)) == [
        ("<|endoftext|>", 0),
        ("bytes:\\xc3", 0),
        ("bytes:\\xb1", 0),
        (" the", 1),
        ("\n", 5),
        ("bytes:\\xc3", 6),
        ("bytes:\\xa9", 6),
        ("bytes:\\x80", 7),
        ("bytes:\\xe2", 8),
        ("!", 9),
        ("<|endoftext|>", 10),
    ]
    assert post(server, "/tokenize", {"prompt": "a"}) == {"tokens": [END_OF_TEXT, 97]}
    assert post(server, "/tokenize", {"prompt": "a", "add_special_tokens": False}) == {"tokens": [97]}


@pytest.mark.parametrize("options", [{}, {"echo": True}, {"echo": True, "max_tokens": 0}])
def test_a_stream_joins_to_the_whole_answer(server, options):
    body = {"prompt": ["ab", "the é"], "n": 2, "seed": 3, "logprobs": 2, **options}
    _, whole = (complete(server, **body) for _ in range(2))  # The first fills the cache.
    *chunks, last = stream(server, COMPLETIONS, stream_options={"include_usage": True}, **body)
    assert (last["choices"], last["usage"]) == ([], whole["usage"])
    for choice in whole["choices"]:
        pieces = pieces_of(chunks, choice["index"])
        assert "".join(piece["text"] for piece in pieces) == choice["text"]
        assert pieces[-1]["finish_reason"] == choice["finish_reason"]
        for key, values in choice["logprobs"].items():
            assert [value for piece in pieces for value in piece["logprobs"][key]] == values


def test_stop_strings_and_cut_characters(serve, tmp_path):
    server = serve(scripted("done END😀".encode()).write(tmp_path))
    for options, expected in [
        ({"stop": "END"}, ("done ", "stop")),
        ({"stop": ["x", "", "e E"]}, ("don", "stop")),
        ({"stop": "END!"}, ("done END😀", "stop")),
        ({"max_tokens": 10}, ("done END\ufffd", "length")),
    ]:
        (choice,) = complete(server, prompt="\n", temperature=0, **options)["choices"]
        assert (choice["text"], choice["finish_reason"]) == expected
        pieces = pieces_of(stream(server, COMPLETIONS, prompt="\n", temperature=0, **options))
        assert ("".join(piece["text"] for piece in pieces), pieces[-1]["finish_reason"]) == expected


def test_a_prompt_must_fit_the_context_and_a_reply_ends_there(serve, chat_model):
    server = serve(chat_model, "--context", 100)
    error = refusal(server, COMPLETIONS, {"prompt": [[1], [1] * 101]})
    assert error["code"] == "context_length_exceeded"
    assert "101" in error["message"] and "100" in error["message"]
    result = complete(server, prompt=[1] * 90, max_tokens=10**12, ignore_eos=True)
    assert (result["choices"][0]["finish_reason"], result["usage"]["total_tokens"]) == ("length", 100)


def test_a_request_that_can_never_fit_the_kv_memory_is_refused(serve, chat_model):
    server = serve(chat_model, "--kv-memory", "128K")  # 256 tokens
    assert "600" in refusal(server, COMPLETIONS, {"prompt": [1] * 600})["message"]
    assert complete(server, prompt=[1] * 100)["usage"]["prompt_tokens"] == 100


def test_a_failure_is_a_500_or_an_error_event(serve, tmp_path):
    model = llama()
    model.tensors["lm_head.weight"] = Tensor.of(np.full((VOCAB_SIZE, 64), np.nan))
    server = serve(model.write(tmp_path))
    whole = server.post(COMPLETIONS, {"prompt": "a", "n": 2})
    assert (whole.status, whole.json()["error"]["type"]) == (500, "server_error")
    streamed = server.post(COMPLETIONS, {"prompt": "a", "n": 2, "stream": True})
    assert (streamed.status, streamed.events()) == (200, [whole.text])

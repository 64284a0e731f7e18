"""From a picture's rows to a reply: against transformers, and however the work is cut, cached or shared."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import load_file

from comm.launching import mpirun
from pictures.asking import Reply, messages_of, png, said
from pictures.reply_cases import CONVERSATION, MODELS, REAL_CONVERSATIONS, REAL_MODEL, REAL_TOKENS, RECORDING

RECORDED = load_file(RECORDING)
PAGE = 64
ENCODED = "pestle_encoded_pictures_total"
LONG_TEXT = "What comes before a picture is shared. " * 8


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return functools.cache(lambda name: MODELS[name]().write(tmp_path_factory.mktemp("model")))


def check_against_recording(reply, name, tolerance=5e-4):
    assert reply.prompt == RECORDED[f"{name} prompt"].tolist()
    assert reply.ids == RECORDED[f"{name} ids"].tolist()
    assert np.abs(reply.logprobs - RECORDED[f"{name} logprobs"]).max() < tolerance


@pytest.mark.parametrize("name", MODELS)
def test_replies_are_those_of_transformers(serve, folder, name):
    check_against_recording(Reply(serve(folder(name)), messages_of(CONVERSATION)), name)


def test_the_gpu_kernels_attend_both_ways_within_a_picture(serve, folder):
    reply = Reply(serve(folder("gemma3"), "--device", "emulated:32"), messages_of(CONVERSATION), max_tokens=1)
    assert np.abs(reply.logprobs[0] - RECORDED["gemma3 logprobs"][0]).max() < 0.02


@pytest.mark.parametrize("name", ["idefics3", "gemma4-both-ways", "qwen3-vl", "qwen3.5"])
@pytest.mark.usefixtures("unpaced")
def test_bits_are_the_same_alone_and_in_a_crowded_batch(pestle, serve, folder, name):
    chats = [messages_of(CONVERSATION, seed) for seed in (0, 1, 0)] + [[said(LONG_TEXT)]]

    def ask(server, index, **fields):
        # The second chat's replies alone outgrow the memory.
        options = {"max_tokens": 130, "ignore_eos": True, "n": 6 if index == 1 else 1, "temperature": 0.8}
        return Reply(server, chats[index], seed=1, repetition_penalty=1.2, **options, **fields).choices

    alone = serve(folder(name), "--draft", "none", "--threads", 1)
    expected = [ask(alone, index, cache_prompt=False) for index in range(len(chats))]
    memory = 11 * PAGE * pestle.json("inspect", folder(name))["kv_bytes_per_token"]
    crowded = serve(folder(name), "--batch-tokens", 70, "--draft", "self", "--kv-memory", memory)
    with ThreadPoolExecutor(len(chats)) as pool:
        assert list(pool.map(functools.partial(ask, crowded), range(len(chats)))) == expected
    assert crowded.metric("pestle_drafted_tokens_total") > 0
    # Recurrent states take their memory at the start, so those replies wait in place of being preempted.
    assert crowded.metric("pestle_preemptions_total") > 0 or name == "qwen3.5"


@pytest.mark.parametrize("name", ["idefics3", "gemma3", "qwen3.5"])
def test_a_prefix_is_shared_up_to_a_picture_that_differs(serve, folder, name):
    server = serve(folder(name))
    first, second = ([said(LONG_TEXT, png(seed=seed), LONG_TEXT)] for seed in (1, 2))
    one = Reply(server, first)
    other = Reply(server, second)
    assert one.prompt == other.prompt
    before_picture = len(Reply(server, [said(LONG_TEXT)], cache_salt="apart").prompt)
    assert other.cached <= before_picture and (other.cached >= 2 * PAGE or name == "qwen3.5")
    assert other.choices == Reply(server, second, cache_prompt=False).choices != one.choices

    later = [*first, said("Noise.", role="assistant"), said(png(seed=3), "And this?")]
    turn = Reply(server, later)
    assert turn.cached > len(one.prompt) - PAGE
    assert turn.choices == Reply(server, later, cache_prompt=False).choices


def test_pages_on_disk_are_found_only_with_their_picture(serve, folder, tmp_path):
    first, second = ([said(LONG_TEXT, png(seed=seed), LONG_TEXT)] for seed in (1, 2))
    server = serve(folder("qwen3-vl"), "--prefix-cache", tmp_path / "cache")
    one, other = Reply(server, first), Reply(server, second, cache_prompt=False)
    server.stop()
    server = serve(folder("qwen3-vl"), "--prefix-cache", tmp_path / "cache")
    other_again, one_again = Reply(server, second), Reply(server, first)
    assert (one_again.choices, other_again.choices) == (one.choices, other.choices)
    assert 0 < other_again.cached < len(LONG_TEXT) < one_again.cached


def test_a_picture_is_encoded_once_for_each_salt(serve, folder):
    server = serve(folder("idefics3"))

    def encoded(*parts, **fields):
        before = server.metric(ENCODED)
        Reply(server, [said(*parts)], **fields)
        return server.metric(ENCODED) - before

    assert encoded(png(), png(), "Twins?") == 1
    assert encoded("Another prompt.", png()) == 0
    assert encoded(png(), png(seed=1)) == 1
    assert encoded(png(), cache_salt="other") == 1
    assert encoded(png(), cache_salt="other") == 0
    assert encoded(png(), cache_prompt=False) == 1
    assert [encoded(png(seed=2), cache_prompt=False), encoded(png(seed=2))] == [1, 1]


def test_a_picture_that_no_step_can_hold_is_refused(serve, folder):
    answer = serve(folder("gemma3"), "--batch-tokens", 8).post(
        "/v1/chat/completions", {"messages": [said(png())]}
    )
    assert answer.status == 400
    assert "9 tokens must go in one step, which holds 8; raise --batch-tokens" in answer.text


@pytest.mark.parametrize(("name", "split"), [("qwen3-vl", "pipeline"), ("gemma3", "tensor")])
def test_a_split_model_takes_pictures(pestle, folder, tmp_path, name, split):
    (tmp_path / "a.png").write_bytes(png())
    command = ["run", folder(name), "What is it?", "--image", tmp_path / "a.png", "-n", 12, "--ignore-eos"]
    assert pestle.json(*command, "--parallel", split, prefix=mpirun(2))["ids"] == pestle.json(*command)["ids"]


@pytest.mark.real_model
def test_smolvlm_gives_the_tokens_of_transformers(serve):
    server = serve(REAL_MODEL)
    for name, conversation in REAL_CONVERSATIONS.items():
        check_against_recording(Reply(server, messages_of(conversation), max_tokens=REAL_TOKENS), name, 2e-3)

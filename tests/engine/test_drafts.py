"""`--draft` changes the speed and never the reply; `--kv-memory` bounds the keys and values."""

import numpy as np
import pytest

from cli.models import endless
from support.raw_safetensors import Tensor
from support.tiny_models import VOCAB_SIZE, gpt2, llama

SAMPLINGS = [[], ["--temperature", 0.8, "--top-p", 0.9, "--repetition-penalty", 1.1]]
PAGE_BYTES = 64 * 1536


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """All its layers but the first add nothing, so `llama(num_hidden_layers=1)` always agrees with it."""
    deep = llama(num_hidden_layers=6)
    for name, tensor in deep.tensors.items():
        if name.endswith(("o_proj.weight", "down_proj.weight")) and ".0." not in name:
            deep.tensors[name] = Tensor.of(np.zeros(tensor.shape))
    return deep.write(tmp_path_factory.mktemp("model"))


def reply(pestle, model, *flags, prompt="the tide, the tide, the", tokens=150, env=None):
    command = ["run", model, prompt, "--raw", "-n", tokens, "--ignore-eos", "--seed", 3]
    return pestle.json(*command, *flags, env=env)


@pytest.mark.parametrize("flags", [*SAMPLINGS, ["--quant", "q8", "--kv", "q8"], ["--batch-tokens", 2]])
def test_every_draft_gives_the_same_tokens(pestle, model, tmp_path, flags):
    expected = reply(pestle, model, *flags, "--draft", "none")
    assert expected["timings"]["drafted_tokens"] == 0
    stranger = gpt2(n_positions=100, n_layer=1).write(tmp_path / "stranger")
    for draft in ("auto", "ngram", "self", stranger, llama(num_hidden_layers=1).write(tmp_path / "twin")):
        for left_out in (None, "pacing"):
            guessed = reply(pestle, model, *flags, "--draft", draft, env={"PESTLE_WITHOUT": left_out})
            assert (guessed["ids"], guessed["text"]) == (expected["ids"], expected["text"]), (draft, left_out)
        timings = guessed["timings"]
        assert timings["drafted_tokens"] > 0, draft
    # Quantizing depends on the other layers too.
    assert timings["accepted_tokens"] == timings["drafted_tokens"] or "--quant" in flags


def test_a_small_draft_is_tried_whatever_the_clock_says(pestle, model, tmp_path):
    for draft in ("self", llama(num_hidden_layers=1).write(tmp_path)):
        assert reply(pestle, model, "--draft", draft)["timings"]["drafted_tokens"] >= 2


@pytest.mark.usefixtures("unpaced")
@pytest.mark.parametrize("draft", ["auto", "self"])
def test_what_a_schema_forces_is_guessed(pestle, model, tmp_path, draft):
    (tmp_path / "schema.json").write_text('{"enum": ["ABCDEFGHIJKLMNOPQRST1", "ABCDEFGHIJKLMNOPQRST2"]}')
    command = ["run", model, "a", "--raw", "--json-schema", tmp_path / "schema.json"]
    guessed = pestle.json(*command, "--draft", draft)
    assert guessed["ids"] == pestle.json(*command, "--draft", "none")["ids"]
    assert guessed["timings"]["accepted_tokens"] >= 15


@pytest.mark.usefixtures("unpaced")
def test_without_pacing_every_step_guesses_four_tokens(pestle, model, tmp_path):
    twin = llama(num_hidden_layers=1).write(tmp_path)
    # The prompt's step gives one token, ten steps give five each, and the last has room for two guesses.
    timings = reply(pestle, model, "--draft", twin, tokens=54)["timings"]
    assert (timings["drafted_tokens"], timings["accepted_tokens"]) == (42, 42)


@pytest.mark.parametrize(("ours", "theirs"), [(0, 400), (400, 0)])
@pytest.mark.usefixtures("unpaced")
def test_the_vocabularies_may_be_padded_differently(pestle, tmp_path, ours, theirs):
    model = llama(vocab_size=VOCAB_SIZE + ours).write(tmp_path / "model")
    draft = llama(vocab_size=VOCAB_SIZE + theirs, hidden_size=16, num_hidden_layers=1).write(
        tmp_path / "draft"
    )
    for flags in SAMPLINGS:
        assert reply(pestle, model, *flags, "--draft", draft)["ids"] == reply(pestle, model, *flags)["ids"]


@pytest.mark.usefixtures("unpaced")
def test_right_guesses_do_not_run_past_the_replys_end(pestle, tmp_path):
    folder = endless().write(tmp_path)
    looped = reply(pestle, folder, "--draft", "ngram", prompt="\n", tokens=1000)
    assert looped["text"] == ("la\n" * 334)[:1000]
    assert looped["timings"]["accepted_tokens"] > 0
    stopped = reply(pestle, folder, "--draft", "ngram", "--stop", "la\n" * 40 + "l", prompt="\n")
    assert (stopped["text"], len(stopped["ids"])) == ("", 121)


def test_a_draft_that_cannot_serve(pestle, model, tmp_path):
    other = llama()
    vocabulary = other.files["tokenizer.json"]["model"]["vocab"]
    letters = "ABCDEFGH"
    vocabulary |= {name: vocabulary[next_] for name, next_ in zip(letters, reversed(letters), strict=True)}
    assert "same tokenizer" in pestle.error("run", model, "x", "--draft", other.write(tmp_path))
    assert "./missing" in pestle.error("run", model, "x", "--draft", "./missing")
    assert "--draft" in pestle.error("run", model, "x", "--draft", "", status=2)
    assert "4 bits already" in pestle("run", model, "x", "-n", 2, "--draft", "self", "--quant", "q4").stderr


@pytest.mark.parametrize("size", [2 * PAGE_BYTES, "192K", "192kb", "0.1875MiB", 3 * PAGE_BYTES - 1])
@pytest.mark.usefixtures("unpaced")
def test_a_reply_ends_where_its_memory_does(pestle, model, size):
    short = reply(pestle, model, "--kv-memory", size, "--draft", "self")
    assert (len(short["prompt_ids"] + short["ids"]), short["finish_reason"]) == (128, "length")


def test_sizes_that_cannot_be_met(pestle, model):
    assert f"takes {PAGE_BYTES}" in pestle.error("run", model, "x", "--kv-memory", "1K")
    assert "warning: --kv-memory" in pestle("run", model, "x", "-n", 1, "--kv-memory", "4000T").stderr
    for size in ("0", "-1M", "M", "12Q", "1e9", "nan"):
        assert "--kv-memory" in pestle.error("run", model, "x", f"--kv-memory={size}", status=2)


@pytest.mark.real_model
@pytest.mark.parametrize("flags", SAMPLINGS)
@pytest.mark.usefixtures("unpaced")
def test_gpt2_with_real_drafts(pestle, flags):
    expected = reply(pestle, "openai-community/gpt2", *flags, tokens=48)
    for draft in ("distilbert/distilgpt2", "self"):
        guessed = reply(pestle, "openai-community/gpt2", *flags, "--draft", draft, tokens=48)
        assert guessed["ids"] == expected["ids"]
    assert guessed["timings"]["accepted_tokens"] > 0

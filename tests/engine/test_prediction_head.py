"""`--draft auto` with a checkpoint's own prediction head. These heads are right only if wired right."""

import numpy as np
import pytest

from support.raw_safetensors import Tensor
from support.tiny_hybrids import qwen3_5_moe_text, qwen3_5_text
from support.tiny_models import VOCAB_SIZE

pytestmark = pytest.mark.usefixtures("unpaced")

WIDTH = 64
SAME, NOTHING = np.eye(WIDTH), np.zeros((WIDTH, WIDTH))
FIRST = ord("A")


def put(model, name, values):
    model.tensors[name] = Tensor.of(np.asarray(values, dtype=np.float32))


def with_head(model, of_embedding, of_hidden):
    """The head's layer and last norm are those of the model, which has only the one."""
    for name, tensor in list(model.tensors.items()):
        if name.startswith(("model.layers.0.", "model.norm.")):
            model.tensors["mtp" + name.removeprefix("model")] = tensor
    for part in ("embedding", "hidden"):
        put(model, f"mtp.pre_fc_norm_{part}.weight", np.zeros(WIDTH))
    put(model, "mtp.fc.weight", np.hstack([of_embedding, of_hidden]))
    return model


def one_layer(family=qwen3_5_text):
    return family(
        hidden_size=WIDTH,
        num_hidden_layers=1,
        layer_types=["full_attention"],
        tie_word_embeddings=False,
        max_position_embeddings=2048,
    )


def counting():
    """After each of 64 tokens it writes the next. Its head knows that from the hidden state alone."""
    model = one_layer()
    table = np.zeros((VOCAB_SIZE, WIDTH))
    table[FIRST : FIRST + WIDTH] = 8 * SAME
    following = np.roll(SAME, 1, axis=0)
    put(model, "model.embed_tokens.weight", table)
    put(model, "lm_head.weight", table @ following)
    for name in ("norm", "layers.0.self_attn.o_proj", "layers.0.mlp.down_proj"):
        put(model, f"model.{name}.weight", np.zeros(model.tensors[f"model.{name}.weight"].shape))
    return with_head(model, NOTHING, following)


def twin(family=qwen3_5_text):
    """Its head is the model over again, but for not having seen the prompt."""
    model = one_layer(family)
    table = model.tensors["model.embed_tokens.weight"].array()
    put(model, "model.embed_tokens.weight", table / np.sqrt((table**2).mean(axis=1, keepdims=True)))
    return with_head(model, SAME, NOTHING)


def reply(pestle, folder, *flags, tokens=60, prompt="A"):
    return pestle.json("run", folder, prompt, "--raw", "-n", tokens, "--ignore-eos", "--seed", 3, *flags)


def share_guessed(answer):
    return answer["timings"]["accepted_tokens"] / len(answer["ids"])


@pytest.mark.parametrize("quant", ["none", "q4"])
def test_each_guess_goes_on_from_the_last_hidden_state(pestle, tmp_path, quant):
    folder = counting().write(tmp_path)
    answer = reply(pestle, folder, "--quant", quant, tokens=56)
    assert answer["ids"] == list(range(FIRST + 1, FIRST + 57))
    assert (answer["timings"]["drafted_tokens"], answer["timings"]["accepted_tokens"]) == (44, 44)
    assert share_guessed(reply(pestle, folder, "--quant", quant, "--draft", "ngram", tokens=56)) == 0


@pytest.mark.parametrize("family", [qwen3_5_text, qwen3_5_moe_text])
def test_it_attends_to_the_reply_so_far_and_draws_with_its_noise(pestle, tmp_path, family):
    folder = twin(family).write(tmp_path / "twin")
    answer = reply(pestle, folder, "--temperature", 1, tokens=300)
    assert answer["ids"] == reply(pestle, folder, "--temperature", 1, "--draft", "none", tokens=300)["ids"]
    blind = twin(family)
    name = "mtp.layers.0.self_attn.k_proj.weight"
    put(blind, name, -blind.tensors[name].array())
    worse = reply(pestle, blind.write(tmp_path / "blind"), "--temperature", 1, tokens=300)
    assert worse["ids"] == answer["ids"]
    assert share_guessed(answer) > max(0.6, share_guessed(worse) + 0.1)


@pytest.mark.release_only
def test_a_reply_may_be_longer_than_the_heads_context(pestle, tmp_path):
    folder = twin().write(tmp_path)
    answer = reply(pestle, folder, "--temperature", 1, tokens=1900)
    assert answer["ids"] == reply(pestle, folder, "--temperature", 1, "--draft", "none", tokens=1900)["ids"]
    assert share_guessed(answer) > 0.45


def test_recurrent_layers_keep_their_state_behind_its_guesses(pestle, tmp_path):
    model = qwen3_5_text(hidden_size=WIDTH, layer_types=["full_attention"] + 3 * ["linear_attention"])
    folder = with_head(model, SAME, SAME).write(tmp_path)
    answer = reply(pestle, folder)
    assert answer["ids"] == reply(pestle, folder, "--draft", "none")["ids"]
    assert answer["timings"]["drafted_tokens"] > 2 * len(answer["ids"])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("mtp.fc.weight", SAME),
        ("mtp.fc.weight", np.full((WIDTH, 2 * WIDTH), np.nan)),
        ("mtp.norm.weight", np.full(WIDTH, np.inf)),
    ],
)
def test_a_damaged_head_costs_only_its_guesses(pestle, tmp_path, name, values):
    model = counting()
    put(model, name, values)
    answer = reply(pestle, model.write(tmp_path), tokens=20)
    assert (answer["ids"], share_guessed(answer)) == (list(range(FIRST + 1, FIRST + 21)), 0)

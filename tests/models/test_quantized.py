"""`--quant q8` and `q4`: what they lose, that they keep their bits, and unusual weights."""

import dataclasses
import functools
import json

import numpy as np
import pytest

from models.cases import ONE_OF_EACH, REAL_CASES, TEXT, TINY_CASES, TINY_PROMPT, TINY_TEXT
from support.raw_safetensors import Tensor, write_safetensors
from support.sanitized import sanitizing_only
from support.tiny_hybrids import granite_mamba, lfm2, lfm2_moe, qwen3_5_text, qwen3_next
from support.tiny_models import gpt2, llama

# On normal random weights, the most KL divergence as a multiple of plain rounding's, in groups of 32. That
# leaves the inputs exact; at 8 bits, rounding them too and in groups of 64 makes 3.3 times the squared error.
TINY_LIMITS = {"q8": 5, "q4": 1.5}
# llama.cpp's mean KL divergence from fp32 at Q8_0 and Q4_0 on TEXT in windows of 512 tokens, and the weight
# bytes that it reads a token; bench/peers/scorers.py gave the logits.
LLAMA_CPP = {
    ("real-gpt2", "q8"): (0.055198, 131_738_160),
    ("real-gpt2", "q4"): (0.517073, 79_923_030),
    ("real-smollm2", "q8"): (0.004603, 143_025_408),
    ("real-smollm2", "q4"): (0.228764, 89_941_248),
}

TINY_MODELS = {
    name: TINY_CASES[name].build for name in ("gpt2-odd-sizes", "llama-odd-sizes-bf16", "llama-tied")
} | {"llama-deep": functools.partial(llama, dtype="F16", num_hidden_layers=8, intermediate_size=33)}
DOWN = "model.layers.1.mlp.down_proj.weight"


def edited(model, name, edit):
    values = model.tensors[name].array()
    edit(values)
    model.tensors[name] = Tensor.of(values, "F32")
    return model


def plainly_rounded(model, quant):
    """The model with its matrices rounded as Q8_0 or Q4_0 would, and stored as F32."""
    lowest, highest = {"q8": (-127, 127), "q4": (-8, 7)}[quant]
    tensors = dict(model.tensors)
    for name, tensor in tensors.items():
        if len(tensor.shape) < 2 or "wpe" in name:
            continue
        values = tensor.array().astype(np.float32)
        rows = values.T if ".h." in name else values
        for group in np.split(rows, range(32, rows.shape[1], 32), axis=1):
            scale = np.take_along_axis(group, np.abs(group).argmax(axis=1, keepdims=True), axis=1) / lowest
            group[:] = np.clip(np.rint(group / np.where(scale == 0, 1, scale)), lowest, highest) * scale
        tensors[name] = Tensor.of(values)
    return dataclasses.replace(model, tensors=tensors)


@pytest.fixture
def assert_little_is_lost(score, tmp_path, quant):
    def check(model):
        folder = model.write(tmp_path / "model")
        exact = score(folder)
        plain = exact.mean_kl(score(plainly_rounded(model, quant).write(tmp_path / "plain")))
        assert 0 < exact.mean_kl(score(folder, "--quant", quant)) < TINY_LIMITS[quant] * plain

    return check


@pytest.fixture(scope="module", params=TINY_LIMITS)
def quant(request):
    return request.param


@pytest.fixture(scope="module", params=TINY_MODELS)
def tiny(request, tmp_path_factory):
    return TINY_MODELS[request.param]().write(tmp_path_factory.mktemp(request.param))


@pytest.mark.parametrize("name", TINY_MODELS)
def test_little_is_lost(assert_little_is_lost, name):
    assert_little_is_lost(TINY_MODELS[name]())


@pytest.mark.release_only
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_little_is_lost_in_any_family(assert_little_is_lost, name):
    assert_little_is_lost(TINY_CASES[name].build())


def test_score_says_how_much_is_lost(pestle, score, tiny, quant, tmp_path):
    exact, rounded = score(tiny, "--context", 200), score(tiny, "--quant", quant, "--context", 200)
    (tmp_path / "text").write_text(TINY_TEXT, encoding="utf-8")
    told = pestle.json("score", tiny, "--file", tmp_path / "text", "--quant", quant, "--context", 200, "--kl")
    assert told["kl"] == pytest.approx(exact.mean_kl(rounded), rel=1e-3)
    assert told["top1"] == pytest.approx(
        np.mean(exact.logits.argmax(axis=1) == rounded.logits.argmax(axis=1))
    )


def test_an_unquantized_model_diverges_only_by_its_cache(pestle, tmp_path):
    (tmp_path / "text").write_text(TINY_PROMPT, encoding="utf-8")
    command = ["score", llama().write(tmp_path / "model"), "--file", tmp_path / "text", "--kl"]
    assert pestle(*command).stdout.splitlines()[1:] == [
        "mean KL divergence 0.000000",
        "top-1 agreement 100.0%",
    ]
    assert pestle.json(*command, "--kv", "q8")["kl"] > 0


def test_the_bits_stay_the_same(score, tiny, quant, tmp_path):
    def logits(*flags, **options):
        return score(tiny, "--quant", quant, *flags, text=TINY_TEXT[:300], **options)

    expected = logits()
    logits("--kv", {"q8": "f16", "q4": "q8"}[quant], "--batch-tokens", 1, "--threads", 1).assert_same_bits(
        expected
    )
    # Quantized afresh, by other threads.
    again = logits("--batch-tokens", 11, "--threads", 3, "--isa", "portable", env={"PESTLE_CACHE": tmp_path})
    again.assert_same_bits(expected)


def test_tokens_without_a_kv_cache(pestle, tiny, quant):
    command = ["run", tiny, TINY_PROMPT, "--raw", "--ignore-eos", "-n", 20, "--quant", quant]
    assert pestle.json(*command, "--no-kv-cache")["ids"] == pestle.json(*command)["ids"]


def test_each_width_has_its_own_cache_file_which_later_runs_map(pestle, tmp_path):
    model = llama(hidden_size=128, intermediate_size=256).write(tmp_path / "model")
    cache = tmp_path / "cache"

    def run_each():
        for quant in ("none", "q8", "q4"):
            pestle("run", model, "tea", "--raw", "-n", 1, "--quant", quant, env={"PESTLE_CACHE": cache})
        return {path.stat().st_ino: path.stat().st_size for path in cache.iterdir()}

    files = run_each()
    q4, q8, unquantized = sorted(files.values())
    assert q4 < 0.7 * q8 < 0.7 * 0.3 * unquantized
    assert run_each() == files


def spike(values):
    values[3, 5] = 300


def zero_groups(values):
    values[:, :64] = 0
    values[7] = 0


def loud_column(values):
    values[:, 9] *= 30


def shrink(values):
    values *= 1e-25


@pytest.mark.parametrize("edit", [spike, zero_groups, loud_column, shrink, lambda values: values.fill(0)])
@pytest.mark.parametrize("name", sanitizing_only([DOWN], [DOWN, "model.layers.0.mlp.up_proj.weight"]))
def test_unusual_weights(assert_little_is_lost, name, edit):
    assert_little_is_lost(edited(llama(), name, edit))


@pytest.mark.parametrize(
    ("family", "layer", "filters", "values", "most"),
    [
        (lfm2, "conv", "conv", slice(0, 64), 1.1),
        (granite_mamba, "mamba", "conv1d", slice(0, 128), 1.5),
        (qwen3_5_text, "linear_attn", "conv1d", slice(80, 132), 1),
    ],
)
def test_loudness_is_followed_through_recurrent_layers(score, tmp_path, family, layer, filters, values, most):
    """Some filters are loud, and the output projection takes little of what they make."""
    model, name = family(), f"model.layers.0.{layer}"
    loud = np.where(np.arange(values.stop - values.start) % 4 == 0, 30.0, 1)

    def loss(folder):
        model.write(tmp_path / folder)
        return score(tmp_path / folder).mean_kl(score(tmp_path / folder, "--quant", "q4"))

    even = loss("even")
    edited(model, f"{name}.{filters}.weight", lambda w: np.multiply(w[values].T, loud, out=w[values].T))
    # Where a norm comes between, it divides every column by their root mean square.
    shrunk = 1 if family is lfm2 else 15
    edited(model, f"{name}.out_proj.weight", lambda w: np.divide(w, loud / shrunk, out=w))
    assert loss("uneven") < most * even


@pytest.mark.parametrize(
    ("family", "ending"),
    [
        (lfm2_moe, "feed_forward.gate.weight"),
        (granite_mamba, "router.layer.weight"),
        (qwen3_next, "mlp.gate.weight"),
        (qwen3_next, "shared_expert_gate.weight"),
    ],
)
def test_what_weighs_experts_is_kept_as_it_is_stored(pestle, tmp_path, family, ending):
    model, sizes = family(), []
    for dtype in ("F32", "BF16"):
        for name in [name for name in model.tensors if name.endswith(ending)]:
            model.tensors[name] = Tensor.of(model.tensors[name].array(), dtype)
        sizes.append(pestle.json("inspect", model.write(tmp_path / dtype), "--quant", "q4")["weight_bytes"])
    assert sizes[0] > sizes[1]


@pytest.mark.parametrize("factor", [0, 1e-3])
@pytest.mark.parametrize("tied", [False, True])
def test_quiet_embeddings_beside_a_large_mean(assert_little_is_lost, tied, factor):
    def edit(values):
        values += 0.05
        values[ord("a") : ord("m")] *= factor

    assert_little_is_lost(edited(llama(tie_word_embeddings=tied), "model.embed_tokens.weight", edit))


def test_a_norm_edited_in_a_shard_of_its_own(score, tmp_path):
    model, name = llama(), "model.norm.weight"
    norm = model.tensors.pop(name).array()
    folder = model.write(tmp_path / "model")
    (folder / "model.safetensors").rename(folder / "rest.safetensors")
    shards = dict.fromkeys(model.tensors, "rest.safetensors") | {name: "norm.safetensors"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    for values in (norm, norm[::-1]):
        write_safetensors(folder / "norm.safetensors", {name: Tensor.of(values)})
        cached = score(folder, "--quant", "q8")
    cached.assert_same_bits(score(folder, "--quant", "q8", env={"PESTLE_CACHE": tmp_path / "fresh"}))


@pytest.mark.parametrize(
    ("family", "name", "bad"),
    [
        (llama, DOWN, np.nan),
        (llama, "model.layers.0.self_attn.k_proj.weight", np.inf),
        (llama, "model.embed_tokens.weight", -np.inf),
        (llama, "model.norm.weight", np.nan),
        (gpt2, "transformer.h.1.attn.c_attn.weight", np.nan),
        (gpt2, "transformer.h.0.mlp.c_fc.bias", np.inf),
    ],
)
def test_a_weight_that_is_not_finite_is_named(pestle, tmp_path, family, name, bad):
    model = edited(family(), name, lambda values: values.put(-1, bad)).write(tmp_path / "model")
    message = pestle.error(
        "run", model, "tea", "--raw", "--quant", "q8", env={"PESTLE_CACHE": tmp_path / "cache"}
    )
    assert f'"{name}"' in message
    assert "warning" not in message
    assert not list(tmp_path.glob("cache/*"))


@pytest.mark.real_model
@pytest.mark.parametrize("name", REAL_CASES)
def test_real_models_lose_less_than_in_llama_cpp_with_fewer_bytes(pestle, tmp_path, name, quant):
    most_kl, most_bytes = LLAMA_CPP[name, quant]
    model = [REAL_CASES[name].hub_id, "--quant", quant]
    (tmp_path / "text").write_text(TEXT, encoding="utf-8")
    command = ["score", *model, "--file", tmp_path / "text", "--context", 512, "--kl"]
    for kv in ("auto", "q8") if quant == "q8" else ("auto",):
        assert pestle.json(*command, "--kv", kv)["kl"] < most_kl
    assert pestle.json("bench", *model, "-p", 0, "-n", 1, "-r", 1)["decode_bytes_per_step"] < most_bytes

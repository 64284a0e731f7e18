"""Safetensors that other tools have quantized are used exactly."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest

from comm.launching import mpirun
from models.cases import DEEPSEEK, TEXT
from support.foreign_formats import FP8_SCHEMES, INT4_SCHEMES, SCHEMES, compressed, quantized, with_mxfp4
from support.raw_safetensors import Tensor, write_safetensors
from support.sanitized import sanitizing_only
from support.tiny_adapters import lora
from support.tiny_experts import deepseek_v3, gpt_oss, qwen3_moe
from support.tiny_families import phi3
from support.tiny_models import llama

SHORT_TEXT = TEXT[:120]
# Several groups to a row, the last of them cut short.
WIDE = {"hidden_size": 288, "intermediate_size": 416, "head_dim": 64, "num_hidden_layers": 1}
DOWN = "model.layers.0.mlp.down_proj"


@pytest.fixture
def logits(score, tmp_path):
    def of(model, *flags, name="model", **options):
        scored = score(model.write(tmp_path / name), "--kv", "f32", *flags, text=SHORT_TEXT, **options)
        assert "warning" not in scored.stderr
        return scored

    return of


def assert_only_inputs_are_rounded(expected, actual):
    # The median, since now and then a token changes its expert.
    assert np.median(expected.divergences(actual)) < 3e-3


@pytest.mark.parametrize("name", sanitizing_only(["fp8-block", "fp8-small-block"], FP8_SCHEMES))
def test_fp8_gives_the_bits_of_its_weights_as_floats(logits, name):
    model, floats = quantized(llama(**WIDE), SCHEMES[name], "(_proj|lm_head|embed_tokens)")
    expected = logits(floats, name="floats")
    for flags in ([], ["--batch-tokens", 1], ["--batch-tokens", 5, "--isa", "portable"]):
        logits(model, *flags).assert_same_bits(expected)


@pytest.mark.parametrize("name", sanitizing_only(["awq", "gptq-reordered", "compressed-zeros"], INT4_SCHEMES))
def test_4_bit_weights_are_read_bit_for_bit(logits, name):
    """A token's row of the table is read from the packed panels, and enters the model as it is."""
    model, floats = quantized(llama(**WIDE, vocab_size=272), SCHEMES[name], "embed_tokens")
    logits(model).assert_same_bits(logits(floats, name="floats"))


@pytest.mark.parametrize("name", sanitizing_only(["gptq"], INT4_SCHEMES))
def test_4_bit_products_round_only_their_inputs_however_they_are_run(logits, name):
    model, floats = quantized(llama(**WIDE), SCHEMES[name])
    scored = logits(model)
    assert_only_inputs_are_rounded(logits(floats, name="floats"), scored)
    logits(model, "--batch-tokens", 3, "--isa", "portable").assert_same_bits(scored)


@pytest.mark.parametrize(
    ("name", "kind", "most"), [("fp8-block", "FP8", 1.04), ("gptq", "INT4", 1.04), ("awq", "INT4", 1.09)]
)
def test_the_weights_stay_about_as_small_as_the_file(pestle, tmp_path, name, kind, most):
    sizes = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 1, "vocab_size": 272}
    folder = quantized(llama(**sizes), SCHEMES[name], "(_proj|lm_head|embed_tokens)")[0].write(tmp_path)
    described = pestle.json("inspect", folder)
    assert described["weight_type"] == kind
    assert described["weight_bytes"] < most * (folder / "model.safetensors").stat().st_size


@pytest.mark.parametrize("name", ["fp8-block", "awq"])
@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        (phi3, {}),
        (qwen3_moe, {"moe_intermediate_size": 96}),
        (
            deepseek_v3,
            DEEPSEEK
            | {"kv_lora_rank": 160, "q_lora_rank": 64, "v_head_dim": 12, "moe_intermediate_size": 32},
        ),
    ],
    ids=["joined", "experts", "latent"],
)
def test_matrices_that_are_used_in_parts(logits, family, sizes, name):
    model, floats = quantized(family(hidden_size=160, **sizes), SCHEMES[name])
    assert_only_inputs_are_rounded(logits(floats, name="floats"), logits(model))


def test_gpt_oss_as_published(pestle, logits, tmp_path):
    model, floats = with_mxfp4(gpt_oss(intermediate_size=96, dtype="BF16"))
    scored = logits(model)
    assert_only_inputs_are_rounded(logits(floats, name="floats"), scored)
    logits(model, "--batch-tokens", 1, "--isa", "portable").assert_same_bits(scored)
    # That is for the matrices that are still floats.
    assert 0 < np.median(scored.divergences(logits(model, "--quant", "q8"))) < 1e-2
    assert pestle.json("inspect", tmp_path / "model")["weight_type"] == "MXFP4"
    assert "quantized already" in pestle.error(
        "quantize", tmp_path / "model", "--quant", "q4", "--output", tmp_path / "q"
    )


@pytest.mark.release_only
@pytest.mark.parametrize("name", ["fp8-block", "gptq", "awq", "mxfp4"])
def test_ranks_may_cut_through_a_group(logits, name):
    model = (
        with_mxfp4(gpt_oss(intermediate_size=128))
        if name == "mxfp4"
        else quantized(llama(**WIDE | {"intermediate_size": 384}), SCHEMES[name])
    )[0]
    assert_only_inputs_are_rounded(
        logits(model), logits(model, "--parallel", "tensor", "--threads", 1, prefix=mpirun(2))
    )


def test_an_adapter_applies(logits, tmp_path):
    model, floats = quantized(llama(**WIDE), SCHEMES["gptq"])
    flags = ["--lora", lora(floats, "q_proj|down_proj").write(tmp_path / "adapter")]
    expected = logits(floats, *flags, name="floats")
    assert expected.mean_kl(logits(model)) > 1e-2
    assert_only_inputs_are_rounded(expected, logits(model, *flags))


def test_the_weight_cache_follows_the_settings_and_a_shard_of_scales(score, tmp_path):
    model = quantized(llama(**WIDE), SCHEMES["gptq-zeros"])[0]
    folder = model.write(tmp_path / "model")
    (folder / "model.safetensors").unlink()
    places = {
        name: "scales.safetensors" if name.endswith(".scales") else "rest.safetensors"
        for name in model.tensors
    }
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))

    def write(shard):
        write_safetensors(
            folder / shard, {name: model.tensors[name] for name in places if places[name] == shard}
        )

    seen = []

    def assert_new_and_right():
        seen.append(score(folder, text=SHORT_TEXT, env={"PESTLE_CACHE": tmp_path / "cache"}))
        seen[-1].assert_same_bits(
            score(folder, text=SHORT_TEXT, env={"PESTLE_CACHE": tmp_path / str(len(seen))})
        )
        assert len(seen) == 1 or seen[-2].mean_kl(seen[-1]) > 1e-3

    write("rest.safetensors")
    write("scales.safetensors")
    assert_new_and_right()
    model.tensors[f"{DOWN}.scales"] = Tensor.of(2 * model.tensors[f"{DOWN}.scales"].array(), "F16")
    write("scales.safetensors")
    os.utime(folder / "scales.safetensors", (1, 1))
    assert_new_and_right()
    settings = model.config["quantization_config"] | {"checkpoint_format": "gptq_v2"}
    (folder / "config.json").write_text(json.dumps(model.config | {"quantization_config": settings}))
    assert_new_and_right()


def test_a_nan_code_is_not_taken_for_a_number(pestle, tmp_path):
    model = quantized(llama(), SCHEMES["fp8-tensor"])[0]
    codes = model.tensors[f"{DOWN}.weight"]
    model.tensors[f"{DOWN}.weight"] = replace(codes, data=b"\xff" + codes.data[1:])
    assert "NaN" in pestle.error("run", model.write(tmp_path), "tea", "-n", 1)


@pytest.mark.parametrize(
    ("name", "ending", "tensor", "named"),
    [
        ("fp8-block", "weight_scale_inv", None, "is missing"),
        ("fp8-block", "weight_scale_inv", Tensor.of(np.ones((2, 4))), "call for [3, 4]"),
        ("fp8-block", "weight_scale_inv", Tensor.of(np.ones(0)), "call for"),
        ("fp8-block", "weight_scale_inv", Tensor.of(np.ones(3)), "call for"),
        ("fp8-block", "weight_scale_inv", Tensor.of(np.ones((3, 4)), "U8"), "must be F32"),
        ("gptq", "qzeros", None, "is missing"),
        ("gptq", "qweight", Tensor.of(np.ones((52, 288))), "must be I32"),
        ("gptq", "qweight", Tensor.of(np.ones((0, 288)), "I32"), "must be I32"),
        ("gptq", "scales", Tensor.of(np.ones((5, 288))), "call for [4, 288]"),
        ("gptq", "weight", Tensor.of(np.ones((288, 416))), "saved twice"),
        ("gptq-reordered", "g_idx", Tensor.of(np.full(416, 4), "I32"), "names group 4"),
        ("awq", "qzeros", Tensor.of(np.ones((4, 35)), "I32"), "call for [4, 36]"),
        ("compressed-zeros", "weight_zero_point", None, "is missing"),
    ],
)
def test_parts_that_do_not_go_together_are_refused(pestle, tmp_path, name, ending, tensor, named):
    model = quantized(llama(**WIDE), SCHEMES[name], "down_proj")[0]
    model.tensors = {
        key: each for key, each in (model.tensors | {f"{DOWN}.{ending}": tensor}).items() if each
    }
    message = pestle.error("run", model.write(tmp_path), "tea", "-n", 1)
    assert named in message
    assert f"{DOWN}.{ending}" in message


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"quant_method": "gptq", "bits": 3}, "3 bits"),
        ({"quant_method": "gptq", "checkpoint_format": "marlin"}, "marlin"),
        ({"quant_method": "gptq", "group_size": 0}, "group_size"),
        ({"quant_method": "awq", "version": "gemv"}, "gemv"),
        ({"quant_method": "fp8", "weight_block_size": [128, 0]}, "weight_block_size"),
        (compressed("int-quantized", type="int", num_bits=8), "int-quantized"),
        (compressed("pack-quantized", type="int", num_bits=8), "8 bits"),
        (compressed("mixed-precision", type="float", num_bits=4), "4 bits"),
        (compressed("pack-quantized", num_bits=4) | {"transform_config": {"config_groups": {}}}, "rotations"),
        (compressed("dense", num_bits=4) | {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparse-24"),
    ],
)
def test_other_settings_are_refused_by_name(pestle, tmp_path, settings, named):
    message = pestle.error("run", llama(quantization_config=settings).write(tmp_path), "tea", "-n", 1)
    assert named in message
    assert "config.json" in message

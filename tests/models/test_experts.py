"""Mixtures of experts. tests/models/cases.py has those that are compared with transformers."""

import json

import numpy as np
import pytest

from support.raw_safetensors import Tensor
from support.tiny_experts import qwen3_moe

EXPERTS = "model.layers.1.mlp.experts"


@pytest.mark.parametrize("quant", ["none", "q4"])
def test_fused_and_single_experts_give_the_same_bits(score, tmp_path, quant):
    single, fused = (qwen3_moe(fused, dtype="BF16").write(tmp_path / str(fused)) for fused in (False, True))
    expected = score(single, "--quant", quant)
    score(fused, "--quant", quant, "--batch-tokens", 5, "--threads", 3).assert_same_bits(expected)


@pytest.mark.parametrize("edit", [{"num_experts_per_tok": 5}, {"norm_topk_prob": True}])
def test_quantized_weights_in_the_cache_follow_the_routing(score, tmp_path, edit):
    model, env = qwen3_moe(), {"PESTLE_CACHE": tmp_path / "cache"}
    folder = model.write(tmp_path / "model")
    score(folder, "--quant", "q4", env=env)
    (folder / "config.json").write_text(json.dumps(model.config | edit), encoding="utf-8")
    fresh = score(folder, "--quant", "q4", env={"PESTLE_CACHE": tmp_path / "fresh"})
    score(folder, "--quant", "q4", env=env).assert_same_bits(fresh)


def test_only_routed_experts_count_as_read_for_a_token(pestle, tmp_path):
    def step_bytes(experts, chosen):
        folder = qwen3_moe(num_experts=experts, num_experts_per_tok=chosen).write(
            tmp_path / f"{experts}-{chosen}"
        )
        return pestle.json("bench", folder, "-p", 1, "-n", 2, "--quant", "q8")["decode_bytes_per_step"]

    assert step_bytes(4, 2) == step_bytes(16, 2) < step_bytes(4, 3)


@pytest.mark.release_only
@pytest.mark.usefixtures("unpaced")
def test_as_many_layers_and_experts_as_the_large_models_have(pestle, tmp_path):
    sizes = {"hidden_size": 8, "moe_intermediate_size": 4, "num_experts": 128, "num_experts_per_tok": 8}
    folder = qwen3_moe(num_hidden_layers=48, **sizes).write(tmp_path)
    arguments = ["run", folder, "tea", "--raw", "-n", 8, "--ignore-eos"]
    assert pestle.json(*arguments, "--draft", "self")["ids"] == pestle.json(*arguments)["ids"]


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"num_experts_per_tok": 7}, "only 6 experts"),
        ({"num_experts_per_tok": 0}, "num_experts_per_tok"),
        ({"num_experts": 2**40}, "num_experts"),
        ({"num_experts": 5}, "mlp.gate.weight"),
        ({"decoder_sparse_step": 0}, "decoder_sparse_step"),
        ({"moe_intermediate_size": 23}, "experts.0.gate_proj.weight"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(pestle, tmp_path, config, named):
    model = qwen3_moe()
    model.config |= config
    assert named in pestle.error("inspect", model.write(tmp_path))


@pytest.mark.parametrize(
    ("name", "shape", "named"),
    [
        ("gate_up_proj", (6, 47, 64), "[6, 47, 64]"),
        ("gate_up_proj", (0, 48, 64), "[0, 48, 64]"),
        ("down_proj", (6 * 64, 24), "[384, 24]"),
        ("3.up_proj.weight", (24, 64), "saved twice"),
    ],
)
def test_fused_experts_of_another_shape_are_refused(pestle, tmp_path, name, shape, named):
    model = qwen3_moe(fused=True)
    model.tensors[f"{EXPERTS}.{name}"] = Tensor.of(np.zeros(shape))
    assert named in pestle.error("inspect", model.write(tmp_path))

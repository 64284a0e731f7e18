"""Models with recurrent layers. tests/models/cases.py has those that are compared with transformers."""

import copy
import math

import numpy as np
import pytest

from models.adapter_cases import ADAPTER_CASES, renamed, targeting
from models.cases import CONV, FULL, LINEAR, SLIDING, TINY_CASES, TINY_PROMPT, TINY_TEXT
from models.recording import Recording, log_softmax
from support.raw_safetensors import Tensor
from support.tiny_adapters import PREFIX, RANK
from support.tiny_hybrids import (
    granite_mamba,
    lfm2,
    lfm2_moe,
    lfm3,
    qwen3_5,
    qwen3_5_moe,
    qwen3_5_text,
    qwen3_next,
)

TOLERANCE = 5e-4


def assert_matches(score, name, model, folder, *flags):
    scored = score(model.write(folder), *flags)
    assert Recording.load(name).worst_error(scored.logits) <= TOLERANCE
    assert "warning" not in scored.stderr


def rename(model, *pairs):
    for old, new in pairs:
        assert any(old in name for name in model.tensors)
        model.tensors = {name.replace(old, new): tensor for name, tensor in model.tensors.items()}
    return model


@pytest.mark.parametrize("name", ["granite-mamba-no-attention", "qwen3.5-no-attention"])
def test_the_state_remembers_hundreds_of_tokens(score, tiny_case, name):
    """If it did not, comparing these models with transformers would show little."""
    ends = [score(tiny_case(name), text=start + TINY_TEXT[:400]).logits[-1] for start in ("123456", "ZYXWVU")]
    assert np.abs(log_softmax(ends[0]) - log_softmax(ends[1])).max() > 10 * TOLERANCE


@pytest.mark.parametrize(
    ("name", "pairs"),
    [
        ("lfm3", [("self_attn.gate_proj", "self_attn.g_proj")]),
        (
            "granite-mamba",
            [
                ("moe.input_linear.weight", "moe.experts.gate_up_proj"),
                ("moe.output_linear.weight", "moe.experts.down_proj"),
                ("router.layer", "router"),
            ],
        ),
        ("qwen3.5", [("model.language_model.", "model.")]),
        ("qwen3.5", [("model.language_model.", "language_model."), ("model.visual.", "visual.")]),
        ("qwen3.5-text", [("model.", "model.language_model.")]),
    ],
)
def test_tensors_may_have_the_names_that_transformers_has_in_memory(score, tmp_path, name, pairs):
    assert_matches(score, name, rename(TINY_CASES[name].build(), *pairs), tmp_path)


def test_lfms_experts_may_be_fused(score, tmp_path):
    model = TINY_CASES["lfm2-moe"].build()
    for experts in (f"model.layers.{layer}.feed_forward.experts" for layer in (1, 2)):
        gate, up, down = (
            np.stack([model.tensors.pop(f"{experts}.{index}.{kind}.weight").array() for index in range(7)])
            for kind in ("w1", "w3", "w2")
        )
        model.tensors[f"{experts}.gate_up_proj"] = Tensor.of(np.concatenate([gate, up], axis=1))
        model.tensors[f"{experts}.down_proj"] = Tensor.of(down)
    assert_matches(score, "lfm2-moe", model, tmp_path)


@pytest.mark.parametrize(
    ("family", "key", "module"),
    [
        (granite_mamba, "shared_intermediate_size", "shared_mlp."),
        (qwen3_next, "shared_expert_intermediate_size", "shared_expert."),
    ],
)
def test_a_shared_expert_of_no_width_adds_nothing(score, tmp_path, family, key, module):
    model = family()

    def score_with(shape_of, folder):
        for name in [name for name in model.tensors if module in name]:
            model.tensors[name] = Tensor.of(np.zeros(shape_of(model.tensors[name].shape)))
        return score(model.write(tmp_path / folder), text=TINY_PROMPT)

    silent = score_with(lambda shape: shape, "silent")
    model.config[key] = 0
    absent = score_with(lambda shape: [size if size == 64 else 0 for size in shape], "absent")
    assert np.abs(absent.logits - silent.logits).max() <= TOLERANCE
    assert "warning" not in absent.stderr


def test_a_tensor_under_both_its_names_is_refused(pestle, tmp_path):
    model = lfm3()
    gate = "model.layers.2.self_attn.gate_proj.weight"
    model.tensors[gate.replace("gate_proj", "g_proj")] = model.tensors[gate]
    assert f'saved twice: also as "{gate}"' in pestle.error("inspect", model.write(tmp_path))


def test_lfm3_takes_a_partial_default_rope_to_be_proportional(score, tmp_path):
    """These are the published keys. transformers would ignore the factor, and turn the whole head."""
    model = TINY_CASES["lfm3-defaults"].build()
    model.config["rope_parameters"] = {
        FULL: {"rope_type": "default", "rope_theta": 1e6, "partial_rotary_factor": 0.5},
        SLIDING: {"rope_type": "default", "rope_theta": 1e4},
    }
    assert_matches(score, "lfm3-defaults", model, tmp_path)


def test_lfm2_rounds_no_width_without_a_multiplier(pestle, tmp_path):
    model = lfm2(block_ffn_dim_multiplier=None)
    assert model.tensors["model.layers.0.feed_forward.w1.weight"].shape == (106, 64)
    pestle("inspect", model.write(tmp_path))


@pytest.mark.parametrize(("outer", "inner"), [(True, False), (False, True), (False, False)])
def test_either_config_of_qwen3_5_may_tie_the_head(pestle, score, tmp_path, outer, inner):
    model = TINY_CASES["qwen3.5"].build()
    model.config["tie_word_embeddings"], model.config["text_config"]["tie_word_embeddings"] = outer, inner
    if outer or inner:
        assert_matches(score, "qwen3.5", model, tmp_path)
    else:
        assert "lm_head.weight" in pestle.error("inspect", model.write(tmp_path))


def test_qwen3_5_ends_replies_by_its_text_part(pestle, tmp_path):
    command = ["run", tmp_path, TINY_PROMPT, "--raw", "--temperature", 0, "-n", 9]
    qwen3_5().write(tmp_path)
    ids = pestle.json(*command)["ids"]
    qwen3_5(eos_token_id=ids[4]).write(tmp_path)
    reply = pestle.json(*command)
    assert (reply["ids"], reply["finish_reason"]) == (ids[: ids.index(ids[4]) + 1], "stop")


def test_qwen3_5_reports_only_the_leftovers_of_its_text_part(pestle, tmp_path):
    model = qwen3_5()
    model.tensors["model.language_model.stray.weight"] = Tensor.of(np.ones(3))
    warning = pestle("inspect", model.write(tmp_path)).stderr
    assert warning.strip().endswith("checkpoint: model.language_model.stray.weight")


@pytest.mark.parametrize("name", ["lfm3", "granite-mamba", "qwen3.5", "qwen3-next"])
def test_inspect_counts_every_layer_and_every_parameter_once(pestle, tiny_case, name):
    model, told = TINY_CASES[name].build(), pestle.json("inspect", tiny_case(name))
    used = [tensor for key, tensor in model.tensors.items() if "visual" not in key and "mtp" not in key]
    assert told["parameters"] == sum(math.prod(tensor.shape) for tensor in used)
    assert told["layers"] == model.config.get("text_config", model.config)["num_hidden_layers"]


def adapted(name):
    model = ADAPTER_CASES[name].model()
    return model, ADAPTER_CASES[name].adapter(model)


def test_an_adapter_may_be_trained_on_qwen3_5_with_its_vision_tower(score, tmp_path):
    model, adapter = adapted("lora-qwen3.5")
    renamed(adapter, "model.layers.", "model.language_model.layers.").adapt("visual.*attn.proj")
    adapter.config["target_modules"].append("proj")
    flags = ["--lora", adapter.write(tmp_path / "adapter")]
    assert_matches(score, "lora-qwen3.5", model, tmp_path / "model", *flags)


def test_an_adapter_may_have_the_published_name_of_lfm3s_gate(score, tmp_path):
    model, adapter = adapted("lora-lfm3")
    renamed(adapter, ".g_proj", ".gate_proj").config["target_modules"] = ["gate_proj", "o_proj"]
    assert_matches(
        score, "lora-lfm3", model, tmp_path / "model", "--lora", adapter.write(tmp_path / "adapter")
    )


def test_an_adapter_may_have_factors_for_single_experts_of_lfm(score, tmp_path):
    model = lfm2_moe()
    adapter, merged = targeting(model, "w1", "w2", "w3", lora_alpha=RANK), copy.deepcopy(model)
    for name, tensor in model.tensors.items():
        a, b = (adapter.tensors.get(f"{PREFIX}{name.removesuffix('weight')}lora_{x}.weight") for x in "AB")
        if a and b:
            merged.tensors[name] = Tensor.of(tensor.array() + b.array() @ a.array())
    logits = score(model.write(tmp_path / "model"), "--lora", adapter.write(tmp_path / "adapter")).logits
    assert np.abs(logits - score(merged.write(tmp_path / "merged")).logits).max() <= TOLERANCE


def test_an_adapter_may_replace_a_convolution_but_has_no_factors_for_one(pestle, score, tmp_path):
    model = granite_mamba()
    adapter = targeting(model, "in_proj", modules_to_save=["conv1d"])
    plain = ["--lora", adapter.write(tmp_path / "plain")]
    adapter.replace(r"\.conv1d\.")
    replaced = copy.deepcopy(model)
    replaced.tensors |= {
        name.removeprefix(PREFIX): tensor for name, tensor in adapter.tensors.items() if "conv1d" in name
    }
    folder = model.write(tmp_path / "model")
    expected = score(replaced.write(tmp_path / "replaced"), *plain)
    score(folder, "--lora", adapter.write(tmp_path / "adapter")).assert_same_bits(expected)

    adapter.add("model.layers.0.mamba.conv1d.lora_A.weight", (168, 168, 4), 1)
    adapter.add("model.layers.0.mamba.conv1d.lora_B.weight", (168, 1, 1), 1)
    message = pestle.error("inspect", folder, "--lora", adapter.write(tmp_path / "adapter"))
    assert "mamba.conv1d" in message
    assert "LoRA on a convolution" in message


@pytest.mark.parametrize(
    ("family", "config", "named"),
    [
        (lfm2, {"layer_types": [CONV, SLIDING]}, SLIDING),
        (lfm2, {"layer_types": [CONV]}, "has 1 entries"),
        (lfm2, {"full_attn_idxs": "all"}, "full_attn_idxs"),
        (lfm2, {"conv_L_cache": 65}, "limit of 64"),
        (lfm2, {"conv_L_cache": 0}, "conv_L_cache"),
        (lfm2, {"conv_L_cache": 4}, "[64, 1, 4]"),
        (lfm2, {"block_ffn_dim_multiplier": 1e300}, "block_ffn_dim_multiplier"),
        (lfm2, {"block_multiple_of": 0}, "block_multiple_of"),
        (lfm2, {"architectures": ["Lfm2BidirectionalModel"]}, "must be causal"),
        (lfm2_moe, {"num_experts": 0}, "num_experts"),
        (lfm2_moe, {"num_experts_per_tok": 7}, "only 6 experts"),
        (lfm2_moe, {"routed_scaling_factor": math.inf}, "routed_scaling_factor"),
        (lfm3, {"sliding_window": None}, "sliding_window"),
        (lfm3, {"rope_parameters": {"rope_theta": 300.0}}, "rope_parameters.full_attention"),
        (lfm3, {"rope_scaling": {FULL: {"rope_type": "yarn", "partial_rotary_factor": 0.5}}}, "must be 1"),
        (granite_mamba, {"layer_types": ["mamba", CONV]}, CONV),
        (granite_mamba, {"mamba_n_heads": 5}, "mamba_n_heads"),
        (granite_mamba, {"mamba_n_groups": 3}, "mamba_n_groups"),
        (granite_mamba, {"mamba_d_head": 16}, "which is 32"),
        (granite_mamba, {"mamba_d_head": "large"}, "mamba_d_head"),
        (granite_mamba, {"mamba_d_state": 1025}, "limit of 1024"),
        (granite_mamba, {"mamba_expand": 2**31 - 1}, "limit of 1024"),
        (granite_mamba, {"time_step_limit": [0.0]}, "time_step_limit"),
        (granite_mamba, {"time_step_limit": [2.0, 1.0]}, "time_step_limit"),
        (granite_mamba, {"time_step_limit": [0.0, {"__float__": "NaN"}]}, "time_step_limit"),
        (granite_mamba, {"num_local_experts": -1}, "num_local_experts"),
        (qwen3_5, {"linear_num_key_heads": 3}, "text_config.linear_num_key_heads"),
        (qwen3_5, {"layer_types": [LINEAR, FULL, SLIDING, FULL]}, SLIDING),
        (qwen3_5, {"attn_output_gate": False}, "attn_output_gate"),
        (qwen3_5, {"output_gate_type": "sigmoid"}, "output_gate_type"),
        (qwen3_5_moe, {"num_experts": 0}, "num_experts"),
        (qwen3_5_text, {"full_attention_interval": 0}, "full_attention_interval"),
        (qwen3_5_text, {"linear_value_head_dim": 1025}, "linear_value_head_dim"),
        (qwen3_next, {"linear_num_value_heads": 2**30, "linear_num_key_heads": 2**30}, "in_proj_qkvz"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(pestle, tmp_path, family, config, named):
    model = family()
    model.config.get("text_config", model.config).update(config)
    message = pestle.error("inspect", model.write(tmp_path))
    assert named in message
    assert "config.json" in message

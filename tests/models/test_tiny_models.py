"""Every config feature of each family, on small random models, against transformers in fp32."""

import copy
import functools
import operator
import subprocess

import numpy as np
import pytest

from models.cases import FAMILY_CASES, FULL, ONE_OF_EACH, SLIDING, TINY_CASES, TINY_PROMPT, longrope
from models.recording import Recording
from support.raw_safetensors import Tensor
from support.sanitized import sanitizing_only
from support.tiny_experts import deepseek_v3, glm4_moe_lite, gpt_oss
from support.tiny_families import gemma3, gemma3_text, granite, granite_hybrid, mistral, phi3, qwen2, smollm3
from support.tiny_gemma4 import gemma4_text
from support.tiny_models import gpt2, llama

# Tighter than for real models: the two forms of GELU are only 1e-3 apart here.
TOLERANCE = 5e-4
SANITIZED = [
    *ONE_OF_EACH,
    "gpt2-odd-sizes",
    "llama-odd-sizes-bf16",
    "gemma3",
    "rope-yarn",
    "phi3-longrope-long",
]


@pytest.mark.parametrize("name", sanitizing_only(SANITIZED, TINY_CASES))
def test_outputs_match_the_reference(pestle, score, tmp_path, name):
    recording = Recording.load(name)
    folder = TINY_CASES[name].build().write(tmp_path)

    scored = score(folder)
    assert scored.ids.tolist() == recording.arrays["ids"].tolist()
    assert recording.worst_error(scored.logits) <= TOLERANCE
    assert "warning" not in scored.stderr

    expected = recording.reply("raw")["ids"]
    flags = ["--raw", "--ignore-eos", "--temperature", 0, "-n", len(expected)]
    assert pestle.json("run", folder, TINY_PROMPT, *flags)["ids"] == expected


@pytest.mark.release_only
@pytest.mark.parametrize("name", FAMILY_CASES)
def test_so_do_those_of_the_checkpoint_as_transformers_saves_it(score, tmp_path, name):
    recording, model = Recording.load(name), TINY_CASES[name].build()
    model.config, renamed = recording.saved_form()
    model.tensors = {renamed.get(key, key): tensor for key, tensor in model.tensors.items()}
    scored = score(model.write(tmp_path))
    assert recording.worst_error(scored.logits) <= TOLERANCE
    assert "warning" not in scored.stderr


def key_paths(config):
    for key, value in config.items():
        yield (key,)
        if isinstance(value, dict):
            yield from ((key, *rest) for rest in key_paths(value))


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("name", "path"),
    [
        pytest.param(name, path, id=f"{name}-{'.'.join(path)}")
        for name, case in TINY_CASES.items()
        for path in key_paths(case.features)
    ],
)
def test_dropping_a_config_feature_is_noticed(pestle, score, tmp_path, name, path):
    model = copy.deepcopy(TINY_CASES[name].build())
    del functools.reduce(operator.getitem, path[:-1], model.config)[path[-1]]
    folder = model.write(tmp_path)
    # Without some keys the tensors no longer fit the config, and the model is refused.
    inspected = subprocess.run([pestle.binary, "inspect", folder], capture_output=True, check=False)
    assert inspected.returncode in (0, 1), inspected.stderr
    if inspected.returncode == 0:
        assert Recording.load(name).worst_error(score(folder).logits) > TOLERANCE


@pytest.mark.release_only
@pytest.mark.parametrize(
    "name",
    [
        "gpt2-untied",
        "llama-both-biases",
        "lfm3",
        "granite-mamba-groups",
        "qwen3.5-moe",
        "gpt-oss",
        "gemma4-experts",
        "glm4-moe-lite",
    ],
)
def test_every_tensor_moves_the_logits(score, tmp_path, name):
    recording = Recording.load(name)
    tensors = (model := TINY_CASES[name].build()).tensors
    for key in (key for key in tensors if not key.startswith(("mtp.", "model.visual."))):
        values = tensors[key].array()
        model.tensors = tensors | {key: Tensor.of(np.flip(values) if values.size > 1 else values / 2)}
        assert recording.worst_error(score(model.write(tmp_path / key)).logits) > 10 * TOLERANCE, key


@pytest.mark.parametrize(
    ("family", "config", "named"),
    [
        (llama, {"rope_scaling": {"type": "spiral", "factor": 2.0}}, "spiral"),
        (llama, {"rope_parameters": {"rope_type": "spiral", "rope_theta": 1e4}}, "spiral"),
        (llama, {"rope_scaling": {"rope_type": "linear"}}, "factor"),
        (llama, {"hidden_act": "wiggle"}, "wiggle"),
        (llama, {"num_key_value_heads": 3}, "num_key_value_heads"),
        (llama, {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        (llama, {"is_causal": False}, "is_causal"),
        (gpt2, {"is_causal": False}, "is_causal"),
        (llama, {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        (llama, {"per_layer_config": {"0": {"rms_norm_eps": 1}}}, "per_layer_config"),
        (qwen2, {"layer_types": [FULL]}, "layer_types"),
        (qwen2, {"layer_types": 2}, "list of strings"),
        (qwen2, {"layer_types": [FULL, "chunked_attention"]}, "chunked_attention"),
        (qwen2, {"layer_types": [FULL, SLIDING], "sliding_window": 8}, "no sliding_window is in use"),
        (qwen2, {"rope_parameters": {FULL: {"rope_theta": 300.0}}}, "rope_parameters.full_attention"),
        (mistral, {"sliding_window": 0}, "sliding_window"),
        (gemma3, {"use_bidirectional_attention": True}, "text_config.use_bidirectional_attention"),
        (gemma3_text, {"sliding_window": None}, "sliding_window"),
        (gemma3_text, {"sliding_window_pattern": 0}, "sliding_window_pattern"),
        (gemma3_text, {"rope_parameters": {"rope_theta": 300.0}}, "rope_parameters"),
        (gemma3_text, {"final_logit_softcapping": 0}, "final_logit_softcapping"),
        (phi3, {"rope_scaling": longrope(7, type="longrope")}, "8 positive numbers"),
        (phi3, {"rope_scaling": longrope(8, type="longrope", long_factor=[0] * 8)}, "long_factor"),
        (phi3, {"partial_rotary_factor": 1.5}, "partial_rotary_factor"),
        (phi3, {"partial_rotary_factor": 0.01}, "partial_rotary_factor"),
        (smollm3, {"no_rope_layers": [1]}, "no_rope_layers"),
        (granite, {"residual_multiplier": 0}, "residual_multiplier"),
        (granite_hybrid, {"position_embedding_type": "alibi"}, "alibi"),
        (gpt2, {"activation_function": "wiggle"}, "wiggle"),
        (gpt2, {"n_head": 5}, "n_head"),
        (gemma4_text, {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        (gemma4_text, {"per_layer_config": {"1": {"rms_norm_eps": 1}}}, "only head_dim"),
        (gemma4_text, {"per_layer_config": {"9": {"head_dim": 8}}}, "not the number of a layer"),
        (gemma4_text, {"num_kv_shared_layers": 1}, "no earlier one like it"),
        (gemma4_text, {"num_kv_shared_layers": 2}, "num_kv_shared_layers"),
        (deepseek_v3, {"n_group": 5}, "n_group"),
        (deepseek_v3, {"topk_group": 1}, "topk_group"),
        (deepseek_v3, {"scoring_func": "softmax"}, "scoring_func"),
        (glm4_moe_lite, {"mlp_layer_types": ["dense", "thin"]}, "mlp_layer_types"),
        (gpt_oss, {"swiglu_limit": 0}, "swiglu_limit"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(pestle, tmp_path, family, config, named):
    message = pestle.error("run", family(**config).write(tmp_path), "tea", "-n", 1)
    assert named in message
    assert "config.json" in message


def test_dynamic_rope_is_refused_beyond_the_models_own_context(pestle, tmp_path):
    folder = TINY_CASES["rope-dynamic"].build().write(tmp_path)
    assert "1024" in pestle.error("run", folder, "tea", "-n", 1, "--context", 2048)

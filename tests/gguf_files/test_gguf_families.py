"""A GGUF file runs as the checkpoint that it was made from."""

import numpy as np
import pytest

from cli.models import endless
from gguf_files.cases import GGUF_CASES
from gguf_files.conversion import convert
from models.cases import TEXT, TINY_PROMPT
from models.encoder_cases import TEXTS, write_texts
from support.sanitized import sanitizing_only
from support.tiny_adapters import lora
from support.tiny_encoders import NORMALIZE, bert, pooling
from support.tiny_models import CHATML, IM_END

SHORT_TEXT = TEXT[:200]
MODULES = {"llama": "q_proj|k_proj|down_proj", "granitehybrid": "input_linear|q_proj"}


def assert_close(expected, actual):
    np.testing.assert_array_equal(actual.ids, expected.ids)
    np.testing.assert_allclose(actual.logits, expected.logits, atol=2e-4, rtol=0)
    assert "warning" not in actual.stderr


@pytest.mark.parametrize("name", sanitizing_only(["granitehybrid-experts", "qwen35", "gpt2"], GGUF_CASES))
def test_each_architecture_gives_its_checkpoints_logits(score, tmp_path, name):
    case = GGUF_CASES[name]
    expected = score(case.checkpoint().write(tmp_path / "model"), text=SHORT_TEXT)
    assert_close(expected, score(case.converted().write(tmp_path / "model.gguf"), text=SHORT_TEXT))


@pytest.mark.parametrize("kind", ["F16", "BF16"])
@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_16_bit_weights_keep_their_width_and_their_bits(pestle, score, tmp_path, name, kind):
    case = GGUF_CASES[name]
    folder = case.checkpoint(dtype=kind).write(tmp_path / "model")
    file = case.converted(dtype=kind).with_types(lambda _: kind).write(tmp_path / "model.gguf")
    score(file, text=SHORT_TEXT).assert_same_bits(score(folder, text=SHORT_TEXT))
    assert pestle.json("inspect", file)["weight_type"] == kind
    assert pestle.json("inspect", file)["weight_bytes"] <= pestle.json("inspect", folder)["weight_bytes"]
    score(file, "--quant", "q8", text=SHORT_TEXT).assert_same_bits(
        score(folder, "--quant", "q8", text=SHORT_TEXT)
    )


@pytest.mark.parametrize(
    ("name", "joins"),
    [
        ("llama", {"attn_qkv": ["attn_q", "attn_k", "attn_v"]}),
        ("qwen3moe", {"ffn_gate_up_exps": ["ffn_gate_exps", "ffn_up_exps"]}),
        ("qwen35", {"attn_qkv_gate": ["attn_qkv", "attn_gate"], "ssm_beta_alpha": ["ssm_beta", "ssm_alpha"]}),
    ],
)
def test_matrices_that_the_converter_joined_are_taken_apart(score, tmp_path, name, joins):
    model = GGUF_CASES[name].converted()
    expected = score(model.write(tmp_path / "apart.gguf"), text=SHORT_TEXT)
    for joined, parts in joins.items():
        for ending in ("weight", "bias") if name == "llama" else ("weight",):
            values = [model.tensors.pop(f"blk.0.{part}.{ending}") for part in parts]
            model.tensors[f"blk.0.{joined}.{ending}"] = np.concatenate(values, axis=values[0].ndim // 3)
    score(model.write(tmp_path / "joined.gguf"), text=SHORT_TEXT).assert_same_bits(expected)


@pytest.mark.parametrize("name", MODULES)
def test_the_checkpoints_adapter_applies(score, tmp_path, name):
    case = GGUF_CASES[name]
    flags = ["--lora", lora(case.checkpoint(), MODULES[name]).write(tmp_path / "adapter")]
    folder = case.checkpoint().write(tmp_path / "model")
    expected = score(folder, *flags, text=SHORT_TEXT)
    assert expected.mean_kl(score(folder, text=SHORT_TEXT)) > 1e-3
    actual = score(case.converted().write(tmp_path / "model.gguf"), *flags, text=SHORT_TEXT)
    np.testing.assert_allclose(actual.logits, expected.logits, atol=2e-4, rtol=0)


def test_a_chat_has_the_files_template_sampling_and_end_tokens(pestle, tmp_path):
    case = GGUF_CASES["llama"]
    checkpoint = case.checkpoint(chat_template="{{ bos_token }}" + CHATML)
    checkpoint.files["generation_config.json"] = {
        "do_sample": True,
        "temperature": 0.4,
        "top_k": 7,
        "eos_token_id": IM_END,
    }
    model = convert(checkpoint, "llama", {"general.sampling.temp": 0.4, "general.sampling.top_k": 7})
    replies = [
        pestle.json("run", each, TINY_PROMPT, "-n", 30, "--seed", 3)
        for each in (checkpoint.write(tmp_path / "model"), model.write(tmp_path / "model.gguf"))
    ]
    assert replies[0]["prompt_ids"] == replies[1]["prompt_ids"]
    assert replies[0]["ids"] == replies[1]["ids"]


@pytest.mark.parametrize(("other", "reason"), [("<|start|>", "stop"), ("<|return|>", "length")])
def test_gpt_oss_goes_on_after_the_end_of_one_message(pestle, tmp_path, other, reason):
    model = convert(endless(), "llama")
    command = ["\n", "--raw", "--temperature", 0, "-n", 9]
    second = pestle.json("run", model.write(tmp_path / "plain.gguf"), *command)["ids"][1]
    for id_, text in {second: "<|end|>", 0: other}.items():
        model.metadata["tokenizer.ggml.tokens"][id_] = text
        model.metadata["tokenizer.ggml.token_type"][id_] = 3
    model.metadata["tokenizer.ggml.merges"] = ["t h"]
    assert pestle.json("run", model.write(tmp_path / "model.gguf"), *command)["finish_reason"] == reason


@pytest.mark.usefixtures("unpaced")
def test_the_layer_past_the_last_is_the_prediction_head(pestle, tmp_path):
    model = GGUF_CASES["qwen35"].converted()
    expected = pestle.json("run", model.write(tmp_path / "plain.gguf"), "abc", "-n", 12, "--temperature", 0)
    width = model.metadata["embedding_length"]
    model.metadata |= {"block_count": 3, "nextn_predict_layers": 1}
    model.tensors |= {
        name.replace("blk.1.", "blk.2."): each for name, each in model.tensors.items() if "blk.1." in name
    }
    model.tensors |= {
        f"blk.2.nextn.{name}.weight": np.ones(width) for name in ("enorm", "hnorm", "shared_head_norm")
    }
    model.tensors["blk.2.nextn.eh_proj.weight"] = np.eye(width, 2 * width)
    reply = pestle.json("run", model.write(tmp_path / "model.gguf"), "abc", "-n", 12, "--temperature", 0)
    assert reply["ids"] == expected["ids"]
    assert reply["timings"]["drafted_tokens"] > expected["timings"]["drafted_tokens"] + 5


@pytest.mark.parametrize(("mode", "number"), [("mean", 1), ("cls", 2)])
def test_an_encoder_gives_its_checkpoints_vectors(pestle, tmp_path, mode, number):
    checkpoint = bert().with_modules(pooling(mode), NORMALIZE)
    ids = checkpoint.files["tokenizer.json"]["model"]["vocab"]
    tokens = [
        each if ids[each] < 5 else each[2:] if each.startswith("##") else f"▁{each}"
        for each in sorted(ids, key=ids.get)
    ]
    more = {
        "pooling_type": number,
        "tokenizer.ggml.model": "bert",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3] * 5 + [1] * (len(tokens) - 5),
        "tokenizer.ggml.normalizer.lowercase": False,
    } | {
        f"tokenizer.ggml.{name}_token_id": id_ for id_, name in enumerate(["unknown", "bos", "seperator"], 1)
    }
    texts = write_texts(tmp_path / "texts.jsonl", TEXTS)
    vectors = []
    for model in (
        checkpoint.write(tmp_path / "model"),
        convert(checkpoint, "bert", more).write(tmp_path / "m.gguf"),
    ):
        pestle("embed", model, "--jsonl", texts, "--output", tmp_path / "vectors.npy")
        vectors.append(np.load(tmp_path / "vectors.npy"))
    np.testing.assert_array_equal(*vectors)

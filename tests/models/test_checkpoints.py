"""One model saved in the many ways that checkpoints are found, and checkpoints that cannot run."""

import json
import math

import numpy as np
import pytest

from support.raw_safetensors import Tensor, write_safetensors
from support.tiny_models import gpt2, llama

BODY_PREFIX = {gpt2: "transformer.", llama: "model."}
FIRST_MATRIX = {gpt2: "transformer.h.0.mlp.c_fc.weight", llama: "model.layers.0.mlp.up_proj.weight"}
EMBEDDING = {gpt2: "transformer.wte.weight", llama: "model.embed_tokens.weight"}
FINAL_NORM = {gpt2: "transformer.ln_f.weight", llama: "model.norm.weight"}


@pytest.fixture(scope="module", params=[gpt2, llama])
def family(request):
    return request.param


@pytest.fixture(scope="module")
def plain(score, tmp_path_factory, family):
    return score(family().write(tmp_path_factory.mktemp("plain")))


@pytest.mark.parametrize("misalign", range(1, 8))
def test_a_header_of_any_length(score, tmp_path, family, plain, misalign):
    model = family()
    write_safetensors(model.write(tmp_path) / "model.safetensors", model.tensors, misalign=misalign)
    score(tmp_path).assert_same_bits(plain)


def test_three_bytes_before_the_weights(score, tmp_path, family, plain):
    model = family()
    model.tensors = {"three_bytes": Tensor.of([1, 2, 3], "U8")} | model.tensors
    scored = score(model.write(tmp_path))
    scored.assert_same_bits(plain)
    assert "three_bytes" in scored.stderr


def test_scalar_and_empty_tensors(score, tmp_path, family, plain):
    model = family()
    model.tensors = {"scalar": Tensor.of(1.0), "empty": Tensor.of(np.zeros((0, 4)))} | model.tensors
    score(model.write(tmp_path)).assert_same_bits(plain)


def test_the_index_decides_among_shards(score, tmp_path, family, plain):
    model, stale = family(), family(seed=1).tensors
    (model.write(tmp_path) / "model.safetensors").unlink()
    names = list(model.tensors)
    shards = {f"model-0000{i + 1}-of-00003.safetensors": names[i::3] for i in range(3)}
    for file, own in shards.items():
        write_safetensors(tmp_path / file, stale | {name: model.tensors[name] for name in own})
    write_safetensors(tmp_path / "consolidated.safetensors", stale)
    index = {"metadata": {}, "weight_map": {name: file for file, own in shards.items() for name in own}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    score(tmp_path).assert_same_bits(plain)


def test_names_without_the_body_prefix(score, tmp_path, family, plain):
    model = family()
    model.tensors = {name.removeprefix(BODY_PREFIX[family]): each for name, each in model.tensors.items()}
    scored = score(model.write(tmp_path))
    scored.assert_same_bits(plain)
    assert "warning" not in scored.stderr


def test_saved_buffers_are_ignored_silently(score, tmp_path, family, plain):
    buffers = {
        gpt2: {
            "h.0.attn.bias": Tensor.of(np.tri(16)[None, None]),
            "h.1.attn.bias": Tensor.of(np.tri(16)[None, None], "BOOL"),
            "h.0.attn.masked_bias": Tensor.of(-1e4),
        },
        llama: {
            "layers.0.self_attn.rotary_emb.inv_freq": Tensor.of(np.ones(8)),
            "rotary_emb.inv_freq": Tensor.of(np.ones(8)),
        },
    }[family] | {"position_ids": Tensor.of(np.arange(1024)[None], "I64")}
    model = family()
    model.tensors |= {BODY_PREFIX[family] + name: each for name, each in buffers.items()}
    scored = score(model.write(tmp_path))
    scored.assert_same_bits(plain)
    assert "warning" not in scored.stderr


@pytest.mark.parametrize("name", ["value_head.weight", "model.layers.0.self_attn.q_proj.bias"])
def test_a_leftover_weight_is_named_on_every_run(score, tmp_path, family, plain, name):
    model = family()
    model.tensors[name] = Tensor.of(np.ones(64))
    model.write(tmp_path)
    for _ in ("first", "cached"):
        scored = score(tmp_path)
        scored.assert_same_bits(plain)
        assert "warning" in scored.stderr
        assert name in scored.stderr


def test_a_tied_head_may_be_saved_too(score, tmp_path, family):
    model = family(tie_word_embeddings=True)
    unsaved = score(model.write(tmp_path / "unsaved"))
    model.tensors["lm_head.weight"] = model.tensors[EMBEDDING[family]]
    saved = score(model.write(tmp_path / "saved"))
    saved.assert_same_bits(unsaved)
    assert "warning" not in saved.stderr


@pytest.mark.parametrize("claim", [{"dtype": "bfloat16"}, {"torch_dtype": "float16"}, {"dtype": None}])
def test_the_configs_dtype_decides_nothing(score, tmp_path, family, plain, claim):
    model = family()
    model.config |= claim
    score(model.write(tmp_path)).assert_same_bits(plain)


def test_each_tensor_has_its_own_type(score, tmp_path, family):
    """Q, K and V differ in type here, so joining them may not round any of them."""
    model = family()
    types = ["BF16", "F16", "F32"]
    mixed = {
        name: Tensor.of(each.array(), types[i % 3]) for i, (name, each) in enumerate(model.tensors.items())
    }
    model.tensors = {name: Tensor.of(each.array()) for name, each in mixed.items()}
    widened = score(model.write(tmp_path / "widened"))
    model.tensors = mixed
    score(model.write(tmp_path / "mixed")).assert_same_bits(widened)


def test_json_with_a_byte_order_mark_crlf_and_infinity(score, tmp_path, family, plain):
    model = family(time_step_limit=[0.0, math.inf])
    model.files["generation_config.json"] = {"eos_token_id": model.config["eos_token_id"]}
    model.files["tokenizer_config.json"]["model_max_length"] = math.inf
    for file in model.write(tmp_path).glob("*.json"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    score(tmp_path).assert_same_bits(plain)


@pytest.mark.parametrize("name", ["my models/café 模型", "a@b", "{} 100%", "trailing dot."])
def test_an_odd_path(score, tmp_path, family, plain, name):
    score(f"{family().write(tmp_path / name)}/").assert_same_bits(plain)


def test_symlinked_files_in_a_symlinked_folder(score, tmp_path, family, plain):
    (tmp_path / "snapshot").mkdir()
    for number, file in enumerate(sorted(family().write(tmp_path / "blobs").iterdir())):
        file.rename(file.with_name(str(number)))
        (tmp_path / "snapshot" / file.name).symlink_to(f"../blobs/{number}")
    (tmp_path / "link").symlink_to("snapshot")
    score(tmp_path / "link").assert_same_bits(plain)


def refusal(pestle, model, folder):
    return pestle.error("run", model.write(folder), "tea", "-n", 1)


def test_a_missing_tensor_is_named(pestle, tmp_path, family):
    model = family()
    del model.tensors[FIRST_MATRIX[family]]
    assert FIRST_MATRIX[family].removeprefix(BODY_PREFIX[family]) in refusal(pestle, model, tmp_path)


def test_a_missing_untied_head_is_not_replaced_by_the_embedding(pestle, tmp_path, family):
    model = family(tie_word_embeddings=False)
    del model.tensors["lm_head.weight"]
    assert "lm_head.weight" in refusal(pestle, model, tmp_path)


def test_a_misshapen_tensor_is_named_with_both_shapes(pestle, tmp_path, family):
    model = family()
    rows, columns = model.tensors[FIRST_MATRIX[family]].shape
    model.tensors[FIRST_MATRIX[family]] = Tensor.of(np.zeros((columns, rows)))
    message = refusal(pestle, model, tmp_path)
    for part in (FIRST_MATRIX[family], f"[{rows}, {columns}]", f"[{columns}, {rows}]"):
        assert part in message


def test_integer_weights_are_refused(pestle, tmp_path, family):
    model = family()
    model.tensors[FIRST_MATRIX[family]] = Tensor.of(np.ones(model.tensors[FIRST_MATRIX[family]].shape), "U8")
    message = refusal(pestle, model, tmp_path)
    for part in (FIRST_MATRIX[family], "U8", "BF16"):
        assert part in message


@pytest.mark.parametrize("method", ["aqlm", "hqq", "bitsandbytes"])
def test_a_quantized_checkpoint_is_refused(pestle, tmp_path, method):
    message = refusal(pestle, llama(quantization_config={"quant_method": method}), tmp_path / "model")
    assert method in message.replace(str(tmp_path), "").lower()
    assert "BF16" in message


def test_an_unknown_model_type_lists_the_known_ones(pestle, tmp_path):
    message = refusal(pestle, llama(model_type="walrus", architectures=["WalrusForCausalLM"]), tmp_path)
    for part in ("walrus", "gpt2", "llama"):
        assert part in message


@pytest.mark.parametrize("flags", [["--temperature", 0], ["--temperature", 1], ["--top-k", 5]])
@pytest.mark.parametrize("poisoned", ["every logit", "one logit"])
def test_nan_logits_are_an_error(pestle, tmp_path, family, flags, poisoned):
    model = family(tie_word_embeddings=False)
    name = FINAL_NORM[family] if poisoned == "every logit" else "lm_head.weight"
    values = model.tensors[name].array()
    values.flat[values.size // 2] = math.nan
    model.tensors[name] = Tensor.of(values)
    result = pestle("run", model.write(tmp_path), "tea", "-n", 4, *flags, status=1)
    assert "NaN" in result.stderr
    assert result.stdout == ""


def test_scoring_nan_logits_is_an_error(pestle, tmp_path, family):
    model = family()
    model.tensors[FINAL_NORM[family]] = Tensor.of(np.full(64, math.nan))
    (tmp_path / "text.txt").write_text("tea for two")
    assert "NaN" in pestle.error("score", model.write(tmp_path), "--file", tmp_path / "text.txt")

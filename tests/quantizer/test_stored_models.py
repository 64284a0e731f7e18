"""Running what `pestle quantize` wrote."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from comm.launching import mpirun
from models.cases import TEXT
from support.raw_safetensors import Tensor, read_safetensors, write_safetensors
from support.stored_format import widths, write_decoded
from support.tiny_adapters import lora
from support.tiny_models import llama

SHORT = TEXT[:100]
# Every later release must open it. It is never written again.
VERSION_1 = Path(__file__).with_name("version-1")
DOWN = "model.layers.0.mlp.down_proj.weight"


def test_a_model_of_format_version_1_opens(pestle, score, tmp_path):
    assert (
        hashlib.sha256((VERSION_1 / "model.safetensors").read_bytes()).hexdigest()[:16] == "c4dcf23f67ccb562"
    )
    assert set(widths(VERSION_1).values()) == {3, 4, 5, 6, 8}
    decoded = score(write_decoded(VERSION_1, tmp_path / "decoded"), text=SHORT)
    assert decoded.mean_kl(score(VERSION_1, text=SHORT)) < 1e-3
    reply = pestle.json("run", VERSION_1, "a", "-n", 9, "--ignore-eos", env={"PESTLE_WITHOUT": "pacing"})
    assert reply["timings"]["drafted_tokens"] > 0


def test_the_bits_are_the_same_however_the_work_is_arranged(score):
    expected = score(VERSION_1, text=SHORT)
    for flags in (
        ["--isa", "portable", "--threads", 1],
        ["--batch-tokens", 1, "--no-jit"],
        ["--batch-tokens", 9],
    ):
        score(VERSION_1, *flags, text=SHORT).assert_same_bits(expected)


@pytest.mark.release_only
def test_it_runs_on_a_gpu_and_split(score, original, stored):
    expected = score(stored, text=SHORT)
    loss = score(original, text=SHORT).mean_kl(expected)
    assert expected.mean_kl(score(stored, "--device", "emulated:32", "--no-jit", text=SHORT)) < loss / 20
    assert expected.mean_kl(score(stored, "--parallel", "tensor", prefix=mpirun(2), text=SHORT)) < loss / 20
    score(stored, "--parallel", "pipeline", prefix=mpirun(2), text=SHORT).assert_same_bits(expected)
    every_width = score(VERSION_1, "--device", "emulated:32", "--no-jit", text=SHORT)
    assert score(VERSION_1, text=SHORT).mean_kl(every_width) < 1e-3


def test_an_adapter_applies(score, stored, tmp_path):
    adapter = lora(llama(intermediate_size=192), "(q|down)_proj", target_modules=["q_proj", "down_proj"])
    flags = ["--lora", adapter.write(tmp_path / "adapter")]
    expected = score(write_decoded(stored, tmp_path / "decoded"), *flags, text=SHORT)
    assert (
        expected.mean_kl(score(stored, *flags, text=SHORT)) < expected.mean_kl(score(stored, text=SHORT)) / 20
    )


def test_a_quant_that_is_no_narrower_changes_nothing(score, stored):
    expected = score(stored, text=SHORT)
    score(stored, "--quant", "q4", text=SHORT).assert_same_bits(expected)
    wider = score(stored, "--quant", "q8", text=SHORT)
    wider.assert_same_bits(expected)
    assert "--quant q8 is not used: the model is stored as q4" in wider.stderr


def test_it_is_described_and_compared_with_its_original(pestle, score, original, stored, tmp_path):
    own, before = (pestle.json("inspect", each) for each in (stored, original))
    assert own["parameters"] == before["parameters"]
    assert own["kv_bytes_per_token"] < before["kv_bytes_per_token"]
    (tmp_path / "text").write_text(SHORT)
    command = ["score", stored, "--file", tmp_path / "text"]
    assert "--reference" in pestle.error(*command, "--kl", status=2)
    expected = score(original, text=SHORT).mean_kl(score(stored, text=SHORT))
    assert pestle.json(*command, "--reference", original)["kl"] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("flags", [[], ["--temperature", 0.8, "--repetition-penalty", 1.1]])
def test_fitted_guesses_change_no_token(pestle, stored, flags):
    command = ["run", stored, "the tide", "--raw", "-n", 80, "--ignore-eos", "--seed", 3, *flags]
    expected = pestle.json(*command, "--draft", "none")
    assert expected["timings"]["drafted_tokens"] == 0
    for left_out in (None, "pacing"):
        guessed = pestle.json(*command, env={"PESTLE_WITHOUT": left_out})
        assert guessed["ids"] == expected["ids"]
    matched = pestle.json(*command, "--draft", "ngram", env={"PESTLE_WITHOUT": "pacing"})
    assert guessed["timings"]["drafted_tokens"] > matched["timings"]["drafted_tokens"]


def with_bytes(tensor, start, data):
    return Tensor(tensor.dtype, tensor.shape, tensor.data[:start] + data + tensor.data[start + len(data) :])


def reshaped(tensor, *shape):
    return Tensor(tensor.dtype, shape, tensor.data)


def flipped_flag(tensor):
    return with_bytes(tensor, 2, bytes([tensor.data[2] ^ 1]))


DAMAGE = {
    "no scales": (f"{DOWN}.scales", lambda _: None, "scales are missing"),
    "short means": (f"{DOWN}.means", lambda _: Tensor.of([1]), "must be F32 [192]"),
    "few multipliers": (f"{DOWN}.multipliers", lambda _: Tensor.of([1]), "do not suit 3 groups"),
    "flat codes": (f"{DOWN}.codes", lambda t: reshaped(t, len(t.data) // 8), "must be U64"),
    "one bit": (f"{DOWN}.codes", lambda t: reshaped(t, len(t.data) // 24, 3, 1), "3 to 6 or 8 bits"),
    "twice": (DOWN, lambda _: Tensor.of([1]), "saved twice"),
    "infinite scale": (f"{DOWN}.scales", lambda t: with_bytes(t, 0, b"\x80\x7f" * 3), "damaged"),
    "half centred": (f"{DOWN}.scales", flipped_flag, "damaged"),
    "infinite mean": (f"{DOWN}.means", lambda t: with_bytes(t, 0, np.float32("inf").tobytes()), "damaged"),
    "foreign token": (
        "pestle.guesses.text",
        lambda t: with_bytes(t, 0, b"\xff\xff\0\0"),
        "outside the vocabulary",
    ),
    "no offset": ("pestle.guesses.offset", lambda _: None, "is missing"),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_damaged_tensor_is_named(pestle, stored, tmp_path, fault):
    name, damage, message = DAMAGE[fault]
    model = shutil.copytree(stored, tmp_path / "model")
    tensors = read_safetensors(model / "model.safetensors")
    tensors[name] = damage(tensors.get(name))
    write_safetensors(model / "model.safetensors", {key: each for key, each in tensors.items() if each})
    error = pestle.error("run", model, "a", "-n", 2)
    assert message in error
    assert (name if name.startswith("pestle.") else DOWN) in error


def test_damage_is_named_where_a_matrix_is_rounded_again(pestle, stored, tmp_path):
    model = shutil.copytree(stored, tmp_path / "model")
    tensors = read_safetensors(model / "model.safetensors")
    tensors[f"{DOWN}.scales"] = with_bytes(tensors[f"{DOWN}.scales"], 0, b"\x80\x7f" * 3)
    write_safetensors(model / "model.safetensors", tensors)
    adapter = lora(llama(intermediate_size=192), "down_proj", target_modules=["down_proj"])
    assert DOWN in pestle.error("run", model, "a", "-n", 2, "--lora", adapter.write(tmp_path / "adapter"))


def test_the_token_tables_need_not_be_quantized(pestle, original, stored, tmp_path):
    model = shutil.copytree(stored, tmp_path / "model")
    tables = ("model.embed_tokens.", "lm_head.")
    own, plain = (read_safetensors(each / "model.safetensors") for each in (stored, original))
    tensors = {name: each for name, each in own.items() if not name.startswith(tables)}
    tensors |= {name: each for name, each in plain.items() if name.startswith(tables)}
    write_safetensors(model / "model.safetensors", tensors)
    command = ["run", model, "a", "-n", 20, "--ignore-eos"]
    guessed = pestle.json(*command, env={"PESTLE_WITHOUT": "pacing"})
    assert guessed["ids"] == pestle.json(*command, "--draft", "none")["ids"]


def test_a_later_version_is_refused(pestle, stored, tmp_path):
    model = shutil.copytree(stored, tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    config["quantization_config"]["version"] = 2
    (model / "config.json").write_text(json.dumps(config))
    assert "is 2, but this Pestle reads only up to 1" in pestle.error("run", model, "a")

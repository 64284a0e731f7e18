import math
from pathlib import Path

import pytest

from support.tiny_hybrids import qwen3_next
from support.tiny_models import VOCAB_SIZE, gpt2, llama


@pytest.mark.parametrize(("family", "dtype", "kv_width"), [(llama, "BF16", 32), (gpt2, "F32", 64)])
def test_inspect(pestle, tmp_path, family, dtype, kv_width):
    checkpoint = family(dtype=dtype)
    parameters = sum(math.prod(tensor.shape) for tensor in checkpoint.tensors.values())
    folder = checkpoint.write(tmp_path)
    info = pestle.json("inspect", folder)
    expected = {
        "supported": True,
        "kind": "decoder",
        "family": family.__name__,
        "parameters": parameters,
        "weight_type": dtype,
        "layers": 2,
        "vocabulary": VOCAB_SIZE,
        "context": 1024,
        "kv_bytes_per_token": 2 * 2 * kv_width * 4,
        "kv_bytes": 1024 * 2 * 2 * kv_width * 4,
    }
    assert {key: info[key] for key in expected} == expected
    assert 1 <= info["weight_bytes"] / sum(len(tensor.data) for tensor in checkpoint.tensors.values()) < 1.5
    assert pestle.json("inspect", folder, "--kv", "f16")["kv_bytes"] == info["kv_bytes"] / 2
    assert f"{parameters:,} ({dtype})" in pestle("inspect", folder).stdout


def test_a_tensor_that_is_read_in_parts_is_counted_once(pestle, tmp_path):
    checkpoint = qwen3_next()
    used = [tensor for name, tensor in checkpoint.tensors.items() if not name.startswith("mtp.")]
    info = pestle.json("inspect", checkpoint.write(tmp_path))
    assert info["parameters"] == sum(math.prod(tensor.shape) for tensor in used)


def test_an_unsupported_model(pestle, tmp_path):
    folder = llama(model_type="mamba").write(tmp_path)
    assert "mamba" in pestle.error("inspect", folder)
    verdict = pestle.json("inspect", folder, status=1)
    assert verdict["supported"] is False
    assert "mamba" in verdict["reason"]


def test_a_path_that_is_not_utf8_still_gives_json(pestle, tmp_path):
    assert pestle.json("inspect", llama().write(tmp_path / "caf\udce9"))["folder"].endswith("caf\ufffd")


def test_the_cache_is_listed_and_cleared(pestle, model, tmp_path):
    env = {"PESTLE_CACHE": tmp_path / "cache"}
    empty = {"directory": str(tmp_path / "cache"), "entries": [], "bytes": 0}
    pestle("inspect", model, env=env)
    assert pestle.json("cache", "list", env=env) == empty

    pestle("run", model, "x", "-n", 1, env=env)
    (tmp_path / "cache/notes.txt").write_text("mine")
    listing = pestle.json("cache", "list", env=env)
    [entry] = listing["entries"]
    assert entry["source"] == str(model)
    assert entry["bytes"] == listing["bytes"] == Path(entry["file"]).stat().st_size
    assert str(model) in pestle("cache", "list", env=env).stdout

    assert pestle.json("cache", "clear", env=env) == listing
    assert pestle.json("cache", "list", env=env) == empty
    assert (tmp_path / "cache/notes.txt").read_text() == "mine"
    assert (model / "model.safetensors").exists()


@pytest.mark.parametrize("action", ["list", "clear"])
def test_no_home_means_no_cache(pestle, action):
    env = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "PESTLE_CACHE"])
    assert pestle.json("cache", action, env=env) == {"directory": None, "entries": [], "bytes": 0}

"""Shards, and files that are damaged or hold what Pestle does not have."""

import struct

import numpy as np
import pytest

from gguf_files.cases import GGUF_CASES, wide
from gguf_files.gguf_model import Blocks

TEXT = "The tide is out."
HUGE = struct.pack("<Q", 1 << 60)


@pytest.fixture
def model():
    return GGUF_CASES["mistral"].converted()


@pytest.fixture
def refusal(pestle):
    def run(file):
        message = pestle.error("run", file, TEXT, "-n", 1, timeout=20)
        assert file.name[:5] in message
        return message

    return run


def test_a_file_is_known_without_its_ending(score, model, tmp_path):
    expected = score(model.write(tmp_path / "model.gguf"), text=TEXT)
    score((tmp_path / "model.gguf").rename(tmp_path / "sha256-00ff"), text=TEXT).assert_same_bits(expected)


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_the_first_shard_stands_for_all(score, refusal, model, tmp_path, small_first_shard):
    expected = score(model.write(tmp_path / "whole.gguf"), text=TEXT)
    first = model.write(tmp_path / "model.gguf", split_max_tensors=8, small_first_shard=small_first_shard)
    score(first, text=TEXT).assert_same_bits(expected)
    _, second, third, *_ = sorted(tmp_path.glob("model-*"))
    assert f"name the first, {first}" in refusal(second)
    third.replace(second)
    assert '"split.no" must be 1' in refusal(first)
    second.unlink()
    assert f"{second}: this shard is missing" in refusal(first)
    assert "the shards need their own names" in refusal(first.rename(tmp_path / "model.gguf"))


@pytest.mark.parametrize(
    ("keep", "message"), [(0, "header"), (20, "header"), (3000, "header"), (-40, "cut off")]
)
def test_a_file_that_is_cut_off(refusal, model, tmp_path, keep, message):
    file = model.write(tmp_path / "model.gguf")
    file.write_bytes(file.read_bytes()[:keep])
    assert message in refusal(file)


@pytest.mark.parametrize(
    ("after", "distance", "patch", "message"),
    [
        (b"", 0, b"<htm", "not a GGUF file"),
        (b"GGUF", 0, b"\1\0\0\0", "version 1"),
        (b"GGUF", 0, b"\0\0\0\3", "big-endian"),
        (b"GGUF", 4, HUGE, "tensors, and the limit is"),
        (b"GGUF", 12, HUGE, "keys, and the limit is"),
        (b"GGUF", 20, HUGE, "bytes for a name"),
        (b"general.architecture", 0, b"\77", "unknown type"),
        (b"general.architecture", 4, HUGE, "more than its limit"),
        (b"tokenizer.ggml.tokens", 8, HUGE, "items for"),
        (b"tokenizer.ggml.tokens", 8, struct.pack("<Q", 1 << 23), "header"),
        (b"token_embd.weight", 0, b"\5", "dimensions"),
        (b"token_embd.weight", 4, HUGE, "a side of a tensor"),
        (b"token_embd.weight", 4, struct.pack("<QQ", (1 << 31) - 1, (1 << 31) - 1), "cut off or damaged"),
        (b"token_embd.weight", 4, bytes(8), "is empty"),
        (b"token_embd.weight", 20, b"\14", "whole blocks of 256"),
        (b"token_embd.weight", 24, struct.pack("<Q", (1 << 64) - 32), "cut off or damaged"),
        (b"token_embd.weight", 24, b"\1", "not a multiple of 32"),
        (b"token_embd.weight", 24, b"\40", "overlap"),
    ],
)
def test_a_header_that_lies(refusal, model, tmp_path, after, distance, patch, message):
    file = model.write(tmp_path / "model.gguf")
    content = bytearray(file.read_bytes())
    place = content.index(after) + len(after) + distance
    content[place : place + len(patch)] = patch
    file.write_bytes(content)
    assert message in refusal(file)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"block_count": 1 << 30}, '"llama.block_count" is over the limit'),
        ({"block_count": 3}, "no tensor"),
        ({"attention.head_count": 1 << 30, "attention.key_length": 1 << 30}, "the metadata calls for"),
        ({"attention.head_count_kv": [2, 1]}, "one count for all the layers"),
        ({"attention.layer_norm_rms_epsilon": float("nan")}, 'must be a number, not "nan"'),
        ({"embedding_length": "wide"}, '"llama.embedding_length" must be'),
        ({"expert_count": 8}, "Mixtral"),
        ({"general.type": "adapter"}, "name the model's own file"),
        ({"tokenizer.ggml.pre": "falcon"}, '"falcon", which is not supported'),
        ({"tokenizer.ggml.pre": "default"}, "newer converter"),
        ({"tokenizer.ggml.model": "rwkv"}, '"rwkv"'),
        ({"tokenizer.ggml.eos_token_id": 9999}, "but there are 267 tokens"),
        ({"tokenizer.ggml.token_type": [1, 1]}, "has 2 items for 267 tokens"),
        ({"tokenizer.ggml.tokens": ["a" * 3000] * 267}, "limit of 2048 bytes"),
        ({"tokenizer.ggml.merges": ["zz y"]}, "not in the vocabulary"),
    ],
)
def test_metadata_that_cannot_be_followed(refusal, model, tmp_path, changes, message):
    model.metadata |= changes
    assert message in refusal(model.write(tmp_path / "model.gguf"))


@pytest.mark.parametrize(("name", "key"), [("gemma3", "rope.freq_base"), ("llama", "tokenizer.ggml.merges")])
def test_a_key_that_has_no_safe_default(refusal, tmp_path, name, key):
    model = GGUF_CASES[name].converted()
    del model.metadata[key]
    assert f'{key}" is missing' in refusal(model.write(tmp_path / "model.gguf"))


def test_another_architecture(refusal, model, tmp_path):
    model.architecture = "rwkv7"
    assert '"rwkv7", which is not supported; supported ones are bert' in refusal(
        model.write(tmp_path / "model.gguf")
    )


def test_a_tensor_that_could_change_the_results(refusal, model, tmp_path):
    model.tensors["blk.0.attn_sinks.weight"] = np.ones(4)
    assert '"blk.0.attn_sinks.weight"' in refusal(model.write(tmp_path / "model.gguf"))


def test_another_type_is_named_with_the_tags_that_would_work(refusal, tmp_path):
    model = wide()
    model.tensors["blk.1.ffn_up.weight"] = Blocks("IQ2_XS", np.zeros((512, 74), np.uint8))
    message = refusal(model.write(tmp_path / "model.gguf"))
    assert '"blk.1.ffn_up.weight" has type IQ2_XS' in message
    assert "Q4_K_M" in message


def test_what_is_no_model_file(pestle, model, tmp_path):
    assert "no such file" in pestle.error("run", "absent.gguf", TEXT)
    file = model.write(tmp_path / "model.gguf")
    assert "name that file" in pestle.error("inspect", tmp_path)
    assert "runs as it is" in pestle.error("quantize", file, "--output", tmp_path / "copy")
    file.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS pointer" in pestle.error("run", file, TEXT)

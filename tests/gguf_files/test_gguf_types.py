"""Quantized GGUF weights are used exactly."""

import zlib

import numpy as np
import pytest

from comm.launching import mpirun
from gguf_files.cases import WIDE_CASES, wide
from gguf_files.gguf_model import FACTORS
from models.cases import TEXT, TINY_PROMPT
from support.sanitized import sanitizing_only

SHORT_TEXT = TEXT[:120]
F32_CACHE = ["--kv", "f32"]


def any_type(name):
    kinds = [*FACTORS, "F16"]
    return kinds[zlib.crc32(name.encode()) % len(kinds)]


def assert_only_inputs_are_rounded(expected, actual):
    # The median, since now and then a token changes its expert.
    assert 0 < np.median(expected.divergences(actual)) < 3e-3


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return wide().with_types(any_type).write(tmp_path_factory.mktemp("mixed") / "model.gguf")


@pytest.mark.parametrize("kind", FACTORS)
def test_each_type_has_the_gguf_packages_weights_bit_for_bit(score, tmp_path, kind):
    """A token's row of the table is read from the packed panels, and enters the model as it is."""
    model = wide(num_hidden_layers=1).with_types(lambda name: kind if name == "token_embd.weight" else None)
    expected = score(model.dequantized().write(tmp_path / "floats.gguf"), *F32_CACHE, text=SHORT_TEXT)
    score(model.write(tmp_path / "model.gguf"), *F32_CACHE, text=SHORT_TEXT).assert_same_bits(expected)


@pytest.mark.parametrize("kind", sanitizing_only(["Q4_K"], FACTORS))
def test_each_type_runs_in_the_room_of_its_file(pestle, score, tmp_path, kind):
    model = wide(tie_word_embeddings=True).with_types(lambda _: kind)
    file = model.write(tmp_path / "model.gguf")
    expected = score(model.dequantized().write(tmp_path / "floats.gguf"), text=SHORT_TEXT)
    assert_only_inputs_are_rounded(expected, score(file, text=SHORT_TEXT))
    described = pestle.json("inspect", file)
    assert described["weight_type"] == kind
    assert described["weight_bytes"] < 1.03 * file.stat().st_size


@pytest.mark.parametrize("name", sanitizing_only(["qwen35"], WIDE_CASES))
def test_types_mix_freely(score, tmp_path, name):
    model = wide(name).with_types(any_type)
    expected = score(model.dequantized().write(tmp_path / "floats.gguf"), text=SHORT_TEXT)
    assert_only_inputs_are_rounded(expected, score(model.write(tmp_path / "model.gguf"), text=SHORT_TEXT))


@pytest.mark.parametrize(
    "flags", [["--isa", "portable"], ["--batch-tokens", 1], ["--batch-tokens", 7, "--threads", 3]]
)
def test_the_bits_do_not_depend_on_how_the_work_is_done(score, mixed, flags):
    score(mixed, *flags, text=SHORT_TEXT).assert_same_bits(score(mixed, text=SHORT_TEXT))


def test_it_is_not_quantized_again_and_leaves_nothing_on_disk(score, mixed, tmp_path):
    private = {"PESTLE_CACHE": tmp_path / "cache"}
    asked = score(mixed, "--quant", "q4", text=SHORT_TEXT, env=private)
    asked.assert_same_bits(score(mixed, text=SHORT_TEXT))
    assert "--quant q4 is not used" in asked.stderr
    score(wide().write(tmp_path / "floats.gguf"), text=SHORT_TEXT, env=private)
    assert not list((tmp_path / "cache").rglob("*.pack*"))


@pytest.mark.release_only
@pytest.mark.usefixtures("unpaced")
def test_guesses_can_be_fitted_and_change_no_token(pestle, mixed, tmp_path):
    private = {"PESTLE_CACHE": tmp_path}
    command = ["run", mixed, TINY_PROMPT, "-n", 40, "--temperature", 0, "--ignore-eos"]
    before = pestle.json(*command, env=private)
    pestle("tune", mixed, "--guesses", env=private)
    after = pestle.json(*command, env=private)
    assert after["ids"] == before["ids"] == pestle.json(*command, "--draft", "none")["ids"]
    assert after["timings"]["drafted_tokens"] > before["timings"]["drafted_tokens"]


@pytest.mark.release_only
@pytest.mark.parametrize("split", ["tensor", "pipeline"])
def test_it_splits_over_ranks(score, tmp_path, split):
    file = wide().with_types(lambda _: "Q4_K").write(tmp_path / "model.gguf")
    whole = score(file, *F32_CACHE, text=SHORT_TEXT)
    parts = score(file, *F32_CACHE, "--parallel", split, "--threads", 1, text=SHORT_TEXT, prefix=mpirun(2))
    if split == "pipeline":
        parts.assert_same_bits(whole)
    assert whole.mean_kl(parts) < 3e-3

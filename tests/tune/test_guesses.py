"""`pestle tune --guesses` gives a model that is not stored quantized the guesses of one that is."""

import os
from pathlib import Path

import pytest

from support.tiny_encoders import bert
from support.tiny_models import CHATML, llama

pytestmark = pytest.mark.usefixtures("unpaced")


@pytest.fixture
def model(tmp_path):
    return llama(chat_template=CHATML, max_position_embeddings=96).write(tmp_path / "model")


@pytest.fixture
def env(tmp_path):
    return {"PESTLE_CACHE": tmp_path / "cache"}


def reply(pestle, model, env, *flags):
    command = ["run", model, "tea", "--raw", "-n", 80, "--ignore-eos", "--temperature", 0.7, "--seed", 1]
    answer = pestle.json(*command, *flags, env=env)
    return answer["ids"], answer["timings"]["accepted_tokens"]


def test_more_guesses_are_right_at_every_width_until_the_cache_is_cleared(pestle, model, env):
    before = {quant: reply(pestle, model, env, "--quant", quant) for quant in ("none", "q8", "q4")}
    file = Path(pestle.json("tune", model, "--guesses", env=env)["file"])
    assert file.stat().st_mode & 0o077 == 0
    for quant, (ids, accepted) in before.items():
        tuned_ids, tuned_accepted = reply(pestle, model, env, "--quant", quant)
        assert tuned_ids == ids
        assert tuned_accepted > accepted + 5
    assert "--guesses" in pestle("cache", "list", env=env).stdout
    pestle("cache", "clear", env=env)
    assert reply(pestle, model, env) == before["none"]


def test_a_damaged_file_and_a_changed_model_do_without(pestle, model, env):
    before = reply(pestle, model, env)
    file = Path(pestle.json("tune", model, "--guesses", env=env)["file"])
    whole = file.read_bytes()
    for damaged in (whole[: len(whole) // 2], b"", (2).to_bytes(8, "little") + b"{}"):
        file.write_bytes(damaged)
        assert str(file) in pestle("run", model, "tea", "-n", 2, env=env).stderr
        assert reply(pestle, model, env) == before
    file.write_bytes(whole)
    os.utime(model / "model.safetensors", (1, 1))
    assert reply(pestle, model, env) == before


def test_what_it_refuses(pestle, model, env, tmp_path):
    assert "encoder" in pestle.error("tune", bert().write(tmp_path / "bert"), "--guesses", env=env)
    stored = Path(__file__).parents[1] / "quantizer/version-1"
    assert "already" in pestle.error("tune", stored, "--guesses", env=env)
    assert "--seconds" in pestle.error("tune", model, "--guesses", "--seconds", 5, status=2)

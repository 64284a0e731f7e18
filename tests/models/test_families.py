"""What every family gets with no code of its own, and what is particular to some."""

import numpy as np
import pytest

from models.cases import ONE_OF_EACH, TINY_CASES, TINY_PROMPT, TINY_TEXT
from support.raw_safetensors import Tensor
from support.tiny_families import gemma3


@pytest.fixture(scope="module", params=ONE_OF_EACH)
def model(request, tmp_path_factory):
    return TINY_CASES[request.param].build().write(tmp_path_factory.mktemp(request.param))


@pytest.mark.parametrize("quant", ["none", "q8", pytest.param("q4", marks=pytest.mark.release_only)])
def test_logits_keep_their_bits(score, model, quant, tmp_path):
    def logits(*flags, **options):
        return score(model, "--quant", quant, *flags, text=TINY_TEXT[:200], **options)

    other = ["--batch-tokens", 7, "--threads", 1, "--isa", "portable"]
    logits(*other, env={"PESTLE_CACHE": tmp_path}).assert_same_bits(logits())


def test_screening_finds_the_likeliest_tokens(pestle, model):
    command = ["run", model, TINY_PROMPT, "--raw", "--ignore-eos", "-n", 30]
    # Sampling with no top-k needs every logit.
    unscreened = pestle.json(*command, "--temperature", 1e-6, "--seed", 1)
    assert pestle.json(*command, "--temperature", 0)["ids"] == unscreened["ids"]


@pytest.mark.parametrize("flags", [["--no-kv-cache"], ["--draft", "self"], ["--batch-tokens", 7]], ids=str)
@pytest.mark.usefixtures("unpaced")
def test_a_reply_outgrows_longropes_short_context_alike_however_it_is_run(pestle, tmp_path, flags):
    folder = TINY_CASES["phi3-longrope-long"].build().write(tmp_path)
    command = ["run", folder, TINY_PROMPT, "--raw", "--ignore-eos", "-n", 20, "--temperature", 1, "--seed", 1]
    assert pestle.json(*command, *flags)["ids"] == pestle.json(*command)["ids"]


def test_a_gemma3_checkpoint_ends_replies_by_its_text_part(pestle, tmp_path):
    command = ["run", tmp_path, TINY_PROMPT, "--raw", "--temperature", 0, "-n", 9]
    gemma3(head_dim=16, tie_word_embeddings=False).write(tmp_path)
    ids = pestle.json(*command)["ids"]
    gemma3(head_dim=16, tie_word_embeddings=False, eos_token_id=[1, ids[4]]).write(tmp_path)
    reply = pestle.json(*command)
    assert (reply["ids"], reply["finish_reason"]) == (ids[: ids.index(ids[4]) + 1], "stop")


def test_a_gemma3_checkpoint_reports_only_the_leftovers_of_its_text_part(pestle, tmp_path):
    model = gemma3(head_dim=16)
    model.tensors["language_model.model.stray.weight"] = Tensor.of(np.ones(3))
    warning = pestle("inspect", model.write(tmp_path)).stderr
    assert "stray" in warning
    assert "vision" not in warning

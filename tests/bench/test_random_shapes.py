"""The random checkpoints with recurrent layers or experts, and the peers that they are timed beside."""

import math
import shutil

import pytest

from harness.programs import LlamaBench, Pestle, Workload
from harness.session import Session
from harness.timing import Trials
from models.checkpoints import MOE_SHAPE, QWEN3_5_SHAPE, parameters_per_token
from models.conversions import Conversions
from models.random_shapes import QWEN3_5, QWEN3_MOE, tensor_shapes, text_config, write_weights
from peers import gguf_types
from support.tiny_models import VOCAB_SIZE, llama

SMALL = {"hidden_size": 64, "num_hidden_layers": 2, "vocab_size": VOCAB_SIZE}
ONE_OF_EACH = {"layer_types": ["linear_attention", "full_attention"]}
SMALL_QWEN3_5 = QWEN3_5 | {"text_config": text_config(QWEN3_5) | SMALL | ONE_OF_EACH}
SMALL_MOE = QWEN3_MOE | SMALL | {"moe_intermediate_size": 32, "num_attention_heads": 8}


def test_the_recurrent_shape_has_as_many_parameters_as_the_published_text_model():
    assert sum(math.prod(shape) for _, shape in tensor_shapes(text_config(QWEN3_5))) == 752_393_024


@pytest.mark.parametrize("config", [SMALL_QWEN3_5, SMALL_MOE], ids=["recurrent", "experts"])
def test_pestle_times_a_small_copy(pestle, tmp_path, config):
    write_weights(config, tmp_path)
    shutil.copy(llama().write(tmp_path / "other") / "tokenizer.json", tmp_path)
    assert pestle.json("bench", tmp_path, "-p", 4, "-n", 2, "-r", 1)["decode_tok_s"] > 0


def test_a_token_is_multiplied_only_by_the_experts_that_it_chooses(tmp_path):
    write_weights(SMALL_MOE, tmp_path)
    attention, router, expert = 4 * 512 * 64, 32 * 64, 3 * 32 * 64
    assert parameters_per_token(tmp_path) == 2 * (attention + router + 8 * expert)


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def build(folder, options, types, unreadable):
    """Its llama-bench fails on some files, and its llama-quantize signs those that it makes."""
    script(folder / "llama-quantize", f'[ "$1" = --help ] && echo {types} || echo {folder.name} > "$2"')
    result = '"samples_ns": [1]'
    run = f"""case "$*" in --help) echo '{options}';; *{unreadable}*) exit 1;; *) echo '{result}';; esac"""
    return LlamaBench(folder.name, script(folder / "llama-bench", run))


@pytest.fixture
def session(tmp_path):
    main = build(tmp_path / "main", "--repack", "Q8_0 Q4_0 Q4_K_M IQ4_XS", "IQ4_KS")
    fork = build(
        tmp_path / "fork", "--flash-attn <0|1> --run-time-repack --fused-moe", "Q4_0 IQ4_KS", "-joined-"
    )
    pestle = Pestle(script(tmp_path / "pestle", "echo /snapshot"), 1)
    work = tmp_path / "work"
    for form in ("gguf-bf16", "gguf-joined-bf16"):
        (work / f"random-qwen3_5-snapshot-{form}").mkdir(parents=True)
    return Session(
        pestle, [main, fork], None, Conversions(pestle, main.quantizer, work, [fork.quantizer]), Trials(), 1
    )


def test_each_build_runs_every_type_that_it_has_in_the_layout_that_it_reads(session):
    results = session.alternate(gguf_types.peers(session, QWEN3_5_SHAPE, "q4", Workload(new=1)))
    usual = ["Q4_0", "Q4_K_M", "IQ4_XS"]
    expected = [f"main {each}" for each in usual] + [f"fork {each}" for each in (*usual, "IQ4_KS")]
    assert [each.name for each in results if each.samples] == expected
    makers = {
        file.parent.name.partition("-gguf-")[2]: file.read_text() for file in session.work.glob("*/*.gguf")
    }
    assert (makers["joined-Q4_0"], makers["Q4_0"], makers["IQ4_KS"]) == ("main\n", "main\n", "fork\n")


def test_each_build_tries_the_settings_that_it_has(session):
    main, fork = gguf_types.peers(session, MOE_SHAPE, "q8", Workload(new=1))
    assert list(main.settings) == ["-fa on", "-fa off", "-fa on --repack 0"]
    assert list(fork.settings) == ["-fa 1 -rtr 1", "-fa 0 -rtr 1", "-fa 1", "-fa 1 -rtr 1 -fmoe 0"]

"""`pestle quantize`: what it writes, that it always writes the same, and what it refuses."""

import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

from models.cases import ONE_OF_EACH, TEXT, TINY_CASES
from support.raw_safetensors import Tensor, read_safetensors, write_safetensors
from support.stored_format import decode, widths, write_decoded
from support.tiny_adapters import lora
from support.tiny_encoders import bert
from support.tiny_models import CHATML, llama

SHORT = TEXT[:200]
PIECES = "unfinished-quantization"


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*")}


def short(model):
    """Fewer positions, where no table has a row for each."""
    if "max_position_embeddings" in model.config and "rope_scaling" not in model.config:
        model.config["max_position_embeddings"] = 96
    return model


@pytest.mark.release_only
@pytest.mark.parametrize("case", ["gpt2-odd-sizes", "llama-odd-sizes-bf16", "llama-tied", *ONE_OF_EACH])
def test_every_family_runs_as_its_stored_weights_say(pestle, score, tmp_path, case):
    model = short(TINY_CASES[case].build()).write(tmp_path / "model")
    report = pestle.json("quantize", model, "--quant", "q5", "--output", tmp_path / "stored")
    exact, immediate = score(model, text=SHORT), score(model, "--quant", "q4", text=SHORT)
    shutil.rmtree(model)
    stored = score(tmp_path / "stored", "--kv", "f32", text=SHORT)
    decoded = score(write_decoded(tmp_path / "stored", tmp_path / "decoded"), text=SHORT)
    assert "warning" not in stored.stderr
    # All that is left between those two is the rounding of inputs, which can change a few experts.
    assert np.median(decoded.divergences(stored)) < np.median(exact.divergences(stored)) / 5
    assert exact.mean_kl(stored) < exact.mean_kl(immediate)
    assert exact.mean_kl(stored) / 4 < report["kl"] < exact.mean_kl(stored) * 4
    assert report["file_bytes"] == (tmp_path / "stored/model.safetensors").stat().st_size


@pytest.mark.release_only
def test_more_bits_take_more_bytes_and_lose_less(pestle, original, tmp_path):
    quants = ["q3", "q4", "q5", "q6", "q8"]
    reports = [
        pestle.json("quantize", original, "--quant", each, "--output", tmp_path / each) for each in quants
    ]
    for narrow, wide in zip(reports, reports[1:], strict=False):
        assert narrow["token_bytes"] < wide["token_bytes"]
        assert narrow["kl"] > 1.5 * wide["kl"]
    assert set(widths(tmp_path / "q8").values()) == {8}
    sizes = [
        pestle.json("inspect", tmp_path / "q8", *flags)["weight_bytes"] for flags in ([], ["--quant", "q4"])
    ]
    assert sizes[1] < 0.9 * sizes[0]
    command = ["run", tmp_path / "q8", "a", "--raw", "-n", 30, "--ignore-eos"]
    guessed = pestle.json(*command, "--draft", "self", env={"PESTLE_WITHOUT": "pacing"})
    assert guessed["ids"] == pestle.json(*command, "--draft", "none")["ids"]
    assert guessed["timings"]["accepted_tokens"] > 5


@pytest.mark.release_only
def test_bits_go_where_errors_matter(pestle, tmp_path):
    model = llama(max_position_embeddings=96, num_hidden_layers=3)
    for name in ("self_attn.o_proj", "mlp.down_proj"):
        quiet = f"model.layers.1.{name}.weight"
        model.tensors[quiet] = Tensor.of(model.tensors[quiet].array() / 50)
    pestle("quantize", model.write(tmp_path / "model"), "--output", tmp_path / "stored")
    found = widths(tmp_path / "stored")
    assert {bits for name, bits in found.items() if ".layers.1." in name} == {3}
    assert min(bits for name, bits in found.items() if ".layers.0." in name) >= 4


@pytest.mark.release_only
@pytest.mark.parametrize("flags", [["--threads", 1], ["--threads", 3, "--isa", "portable"]])
def test_the_bytes_depend_on_neither_threads_nor_the_instruction_set(
    pestle, original, stored, tmp_path, flags
):
    pestle("quantize", original, "--output", tmp_path, *flags)
    assert files_of(tmp_path) == files_of(stored)


@pytest.mark.release_only
def test_the_bytes_do_not_depend_on_the_day(pestle, tmp_path):
    dated = "{{ strftime_now('%d %H') }}" + CHATML
    model = llama(chat_template=dated, max_position_embeddings=400, num_hidden_layers=1).write(
        tmp_path / "model"
    )
    for name, zone in {"east": "AAA-13", "west": "BBB+11"}.items():
        pestle("quantize", model, "--output", tmp_path / name, env={"TZ": zone})
    assert files_of(tmp_path / "east") == files_of(tmp_path / "west")


@pytest.mark.release_only
@pytest.mark.parametrize(("piece", "ending"), [("text", signal.SIGINT), ("final-0", signal.SIGKILL)])
def test_a_stopped_run_goes_on_to_the_same_bytes(pestle, tmp_path, piece, ending):
    model = llama(max_position_embeddings=96, num_hidden_layers=8).write(tmp_path / "model")
    output = tmp_path / "resumed"
    command = [pestle.binary, "quantize", model, "--output", output, "--threads", "1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, env=pestle.environment()) as process:
        while not list((output / PIECES).glob(f"{piece[:5]}*")):
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(signal.SIGSTOP)
        assert "another process" in pestle.error("quantize", model, "--output", output)
        process.send_signal(ending)
        process.send_signal(signal.SIGCONT)
    assert process.returncode != 0
    assert "config.json" in pestle.error("run", output, "a")
    shutil.copytree(output, tmp_path / "other-job")

    assert "writing text" not in pestle("quantize", model, "--output", output).stderr
    pestle("quantize", model, "--output", tmp_path / "whole")
    assert files_of(output) == files_of(tmp_path / "whole")
    pestle("quantize", model, "--quant", "q8", "--output", tmp_path / "other-job")
    assert set(widths(tmp_path / "other-job").values()) == {8}


@pytest.mark.release_only
def test_a_users_text_changes_the_weights_and_is_not_stored(pestle, original, stored, tmp_path):
    (tmp_path / "plain.txt").write_text(TEXT, encoding="utf-8")
    (tmp_path / "windows.txt").write_text(TEXT, encoding="utf-16")
    for name in ("plain", "windows"):
        pestle("quantize", original, "--calibration", tmp_path / f"{name}.txt", "--output", tmp_path / name)
    assert files_of(tmp_path / "plain") == files_of(tmp_path / "windows")
    own, usual = (read_safetensors(each / "model.safetensors") for each in (tmp_path / "plain", stored))
    changed = {name for name in own if own[name] != usual[name]}
    assert "model.layers.0.mlp.down_proj.weight.codes" in changed
    assert not [name for name in changed if name.startswith("pestle.")]


def test_the_copy_has_the_models_files_and_no_others(pestle, original, tmp_path):
    model = shutil.copytree(original, tmp_path / "model")
    (model / "model.safetensors").rename(model / "other.safetensors")
    (model / "other.safetensors").chmod(0o600)
    config = json.loads((model / "config.json").read_text())
    config |= {
        "transformers_weights": "other.safetensors",
        "quantization_config": None,
        "limit": float("inf"),
    }
    (model / "config.json").write_text(json.dumps(config) + "\r\n", encoding="utf-8-sig")
    for name in ("LICENSE", "notes.txt", "generation_config.json"):
        (model / name).write_text("{}")
    before = files_of(model)
    output = tmp_path / "new/copy"
    printed = pestle(
        "quantize", model, "--quant", "q8", "--output", output, env={"PESTLE_CACHE": tmp_path / "cache"}
    )
    assert "mean KL divergence 0.00" in printed.stdout
    assert files_of(model) == before
    assert set(files_of(output)) == set(before) - {"notes.txt", "other.safetensors"} | {"model.safetensors"}
    assert {path.stat().st_mode & 0o777 for path in output.iterdir()} == {0o600}
    assert json.loads((output / "config.json").read_text())["limit"] == float("inf")
    pestle("run", output, "a", "-n", 3, env={"PESTLE_CACHE": tmp_path / "cache"})
    assert not (tmp_path / "cache").exists()


def test_what_cannot_be_quantized_is_refused_before_anything_is_written(pestle, original, stored, tmp_path):
    def refusal(model, *flags, status=1):
        message = pestle.error("quantize", model, "--output", tmp_path / "out", *flags, status=status)
        assert not (tmp_path / "out").exists()
        return message

    assert "choose q3, q4, q5, q6 or q8" in refusal(original, "--quant", "q7", status=2)
    assert "stored as q4 already" in refusal(stored)
    assert "encoder" in refusal(bert().write(tmp_path / "encoder"))
    assert "no text to calibrate on" in refusal(original, "--calibration", os.devnull)
    adapted = llama().write(tmp_path / "adapted")
    lora(llama(), "q_proj", target_modules=["q_proj"]).write(adapted)
    assert "adapter" in refusal(adapted)
    for taken in (original, stored):
        before = files_of(taken)
        assert "not empty" in pestle.error("quantize", original, "--output", taken, status=2)
        assert files_of(taken) == before


def test_only_its_own_unfinished_work_is_ever_deleted(pestle, original, stored, tmp_path):
    precious = shutil.copytree(stored, tmp_path / "precious")
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / PIECES).symlink_to(precious)
    assert "not empty" in pestle.error("quantize", original, "--output", tmp_path / "linked", status=2)
    (precious / PIECES).mkdir()
    assert "not empty" in pestle.error("quantize", original, "--output", precious, status=2)
    (precious / PIECES).rmdir()
    assert files_of(precious) == files_of(stored)


@pytest.mark.release_only
def test_damaged_text_is_written_again(pestle, original, stored, tmp_path):
    command = [
        pestle.binary,
        "quantize",
        original,
        "--output",
        tmp_path,
        "--threads",
        "1",
        "--isa",
        "portable",
    ]
    text = tmp_path / PIECES / "text"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, env=pestle.environment()) as process:
        while not text.exists():
            assert process.poll() is None
            time.sleep(0.001)
        process.kill()
    whole = read_safetensors(text)["passages"]
    write_safetensors(text, {"passages": Tensor("I32", whole.shape, b"\xff\xff\xff\x7f" + whole.data[4:])})
    pestle("quantize", original, "--output", tmp_path)
    assert files_of(tmp_path) == files_of(stored)


def test_a_weight_that_is_not_finite_is_named(pestle, tmp_path):
    model = llama()
    name = "model.layers.1.mlp.up_proj.weight"
    model.tensors[name] = Tensor.of(np.full(model.tensors[name].shape, np.nan))
    assert name in pestle.error("quantize", model.write(tmp_path / "model"), "--output", tmp_path / "out")


@pytest.mark.release_only
def test_python_writes_the_same_bytes(package, original, stored, tmp_path):
    reports = []
    result = package.quantize(original, tmp_path, progress=reports.append)
    assert files_of(tmp_path) == files_of(stored)
    assert 0 < result.kl < 1
    assert reports[-1].done_bytes == reports[-1].total_bytes > result.file_bytes
    assert len(package.load(tmp_path).generate("a", max_tokens=3, ignore_eos=True).ids) == 3
    name = "model.layers.0.mlp.down_proj.weight"
    x = package.graph.input("x", (64, 192))
    program = package.graph.compile([x], [x + package.graph.load_weights(tmp_path)[name]])
    expected = decode(read_safetensors(tmp_path / "model.safetensors"), name)
    np.testing.assert_allclose(np.squeeze(program(np.zeros((64, 192), np.float32))), expected, atol=1e-5)

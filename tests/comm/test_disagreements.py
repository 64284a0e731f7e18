"""Ranks that cannot work together end the job at once, and say why."""

import shutil
import time

import pytest

from comm.launching import LAUNCHER
from support.raw_safetensors import Tensor
from support.tiny_models import llama

pytestmark = pytest.mark.release_only


@pytest.fixture
def run_pair(pestle):
    """Starts two ranks, each with a command line of its own."""

    def run(first, second, status=1):
        start = time.monotonic()
        result = pestle(
            *first, ":", "-n", 1, pestle.binary, *second, prefix=[*LAUNCHER, "-n", "1"], status=status
        )
        assert time.monotonic() - start < 10
        return result

    return run


def serving(model, *flags):
    return ["serve", model, "--port", 0, "--parallel", "tensor", *flags]


@pytest.mark.parametrize(
    "flags",
    ["--quant q8", "--kv f16", "--context 99", "--batch-tokens 7", "--draft self", "--parallel pipeline"],
)
def test_other_flags(run_pair, tiny_case, flags):
    name, value = flags.split()
    error = run_pair(serving(tiny_case("llama")), serving(tiny_case("llama"), name, value)).stderr
    [line] = [line for line in error.splitlines() if line.startswith("error: ")]
    assert f"the ranks differ in {name}: rank 0 on " in line
    assert line.endswith(f" has {value}")


def test_another_command(run_pair, tiny_case):
    model = tiny_case("llama")
    assert (
        "differ in their command"
        in run_pair(serving(model), ["run", model, "x", "--parallel", "tensor"]).stderr
    )


@pytest.mark.alone
def test_a_rank_that_was_not_told_to_split(run_pair, tiny_case):
    model = tiny_case("llama")
    assert "each must be given --parallel" in run_pair(serving(model), ["serve", model, "--port", 0]).stderr


def test_another_config(run_pair, tiny_case):
    assert "config.json" in run_pair(serving(tiny_case("llama")), serving(tiny_case("llama-epsilon"))).stderr


def test_one_other_weight(run_pair, tiny_case, tmp_path):
    model, name = llama(), "model.layers.1.mlp.up_proj.weight"
    values = model.tensors[name].array()
    values[77, 5] += 1
    model.tensors[name] = Tensor.of(values, "F32")
    error = run_pair(serving(tiny_case("llama")), serving(model.write(tmp_path))).stderr
    assert "the ranks differ in their checkpoint's weights" in error


def test_the_same_checkpoint_in_another_folder_is_fine(pestle, run_pair, tiny_case, tmp_path):
    model = tiny_case("llama")
    copy = shutil.copytree(model, tmp_path / "copy")
    rest = ["The tide", "-n", 8, "--parallel", "pipeline"]
    assert (
        run_pair(["run", model, *rest], ["run", copy, *rest], 0).stdout
        == pestle("run", model, *rest[:3]).stdout
    )


@pytest.mark.parametrize("rank", [0, 1])
def test_one_ranks_error_is_told_once(run_pair, tiny_case, tmp_path, rank):
    commands = [serving(tiny_case("llama"))] * 2
    commands[rank] = serving(tmp_path / "missing")
    [line] = [line for line in run_pair(*commands).stderr.splitlines() if line.startswith("error: ")]
    assert "missing" in line
    assert ("rank 1 on " in line) == (rank == 1)

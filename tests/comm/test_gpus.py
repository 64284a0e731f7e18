"""Split over emulated GPUs: through MPI, and through the NCCL binding with a mock of the library."""

import subprocess
from pathlib import Path

import pytest

from comm.launching import mpirun
from models.cases import TEXT

pytestmark = pytest.mark.release_only

SHORT = {"text": TEXT[:90]}
FALLBACK = "through the host and MPI"


def on(device):
    return ["--device", device, "--no-jit"]


@pytest.fixture(scope="module")
def mock_library(nccl_flags, build_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nccl")
    sources = [Path(__file__).parent / "mock/nccl.cpp", build_folder / "lib/libpestle_emulator.so"]
    subprocess.run(
        ["c++", "-shared", "-fPIC", *nccl_flags, *sources, "-o", folder / "libnccl-emulated.so"], check=True
    )
    return folder


@pytest.fixture
def mock_nccl(mock_library, tmp_path):
    return {"LD_LIBRARY_PATH": mock_library, "PESTLE_MOCK_FOLDER": tmp_path}


@pytest.mark.parametrize(
    ("case", "ranks", "device"), [("gpt2-odd-sizes", 2, "emulated:32"), ("qwen3-moe", 3, "emulated:64")]
)
def test_either_transport_gives_the_same_results(
    score, score_split, tiny_case, mock_nccl, case, ranks, device
):
    model = tiny_case(case)
    through_mpi = score_split(model, ranks, "tensor", *on(device), **SHORT)
    assert through_mpi.stderr.count(FALLBACK) == 1
    assert score(model, **SHORT).mean_kl(through_mpi) < 1e-3
    through_nccl = score_split(
        model, ranks, "tensor", *on(device), "--batch-tokens", 50, env=mock_nccl, **SHORT
    )
    assert FALLBACK not in through_nccl.stderr
    through_nccl.assert_same_bits(through_mpi)
    one_gpu = score(model, *on(device), **SHORT)
    for env in ({}, mock_nccl):
        score_split(model, ranks, "pipeline", *on(device), env=env, **SHORT).assert_same_bits(one_gpu)


@pytest.mark.parametrize("split", ["tensor", "pipeline"])
@pytest.mark.usefixtures("unpaced")
def test_a_quantized_reply_is_the_same_with_a_draft(pestle, tiny_case, split):
    command = [
        "run",
        tiny_case("llama"),
        "The tide",
        "-n",
        8,
        "--quant",
        "q8",
        *on("emulated:32"),
        "--parallel",
        split,
    ]
    plain, drafted = (pestle.json(*command, *more, prefix=mpirun(2)) for more in ([], ["--draft", "self"]))
    assert len(plain["ids"]) == 8
    assert drafted["ids"] == plain["ids"]
    assert drafted["timings"]["drafted_tokens"] > 0


def test_every_collective_goes_through_nccl(pestle, mock_nccl):
    command = ["bench", "--kernel", "collectives", "--size", 256, "-r", 1, "--device", "emulated:32"]
    assert len(pestle.json(*command, prefix=mpirun(3), env=mock_nccl)["times"]) == 5


def test_ranks_that_nccl_refuses_use_mpi_and_other_failures_are_errors(pestle, tiny_case, mock_nccl):
    command = ["run", tiny_case("llama"), "x", "-n", 1, *on("emulated:32"), "--parallel", "tensor"]
    assert (
        "two on one GPU"
        in pestle(*command, prefix=mpirun(2), env=mock_nccl | {"PESTLE_MOCK_STATUS": 5}).stderr
    )
    assert "the mock refuses" in pestle.error(
        *command, prefix=mpirun(2), env=mock_nccl | {"PESTLE_MOCK_STATUS": 2}
    )


def test_a_link_that_fails_later_ends_the_job(pestle, tiny_case, mock_nccl):
    command = ["serve", tiny_case("llama"), "--port", 0, *on("emulated:32"), "--parallel", "tensor"]
    error = pestle.error(*command, prefix=mpirun(2), env=mock_nccl | {"PESTLE_MOCK_LINK_FAILS": 1})
    assert "rank 1 on " in error
    assert "cannot exchange values" in error

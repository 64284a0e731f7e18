"""The work that the rows with many streams give each side, and what they read back."""

import sys

import pytest

from harness.programs import LlamaBench, Workload
from harness.servers import serving
from harness.timing import CannotRun
from peers.llama_streams import LlamaStreams, batched_rate
from rows.serving import distinct_prompts

HEADER = """\
main: n_kv_max = 4096
|    PP |     TG |    B |   T_PP s | S_PP t/s |   T_TG s | S_TG t/s |    S t/s |
|-------|--------|------|----------|----------|----------|----------|----------|
"""
ROW = "|    32 |     64 |   16 |    1.000 |   512.00 |    4.000 |   256.00 |   307.20 |\n"


def test_prompts_differ_from_their_first_token():
    assert distinct_prompts([1, 2, 1, 1, 3, 4, 3, 5, 6], count=3, length=2) == [[1, 2], [3, 4], [5, 6]]
    with pytest.raises(CannotRun, match="too short"):
        distinct_prompts([1] * 9, count=2, length=2)


def test_the_batched_rate_is_that_of_new_tokens_alone():
    assert batched_rate(HEADER + ROW + "load time = 1 ms\n") == 256


@pytest.mark.parametrize("output", ["", HEADER])
def test_a_batched_run_without_a_result_is_a_failure(output):
    with pytest.raises(CannotRun, match="no result"):
        batched_rate(output)


def test_a_missing_program_is_named(tmp_path):
    peer = LlamaStreams(LlamaBench("peer", tmp_path / "llama-bench"), streams=16, threads=1)
    with pytest.raises(CannotRun, match="no llama-batched-bench next to"):
        peer.rate(tmp_path / "model.gguf", Workload(new=1), peer.settings()[0])


def test_a_server_that_ends_while_starting_is_reported(tmp_path):
    command = [sys.executable, "-c", "raise SystemExit(3)"]
    with pytest.raises(CannotRun, match="status 3"), serving(command, tmp_path / "log"):
        pass

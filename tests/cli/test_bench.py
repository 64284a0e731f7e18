import re
import statistics

import pytest

SMALL = ["-p", 16, "-n", 8]


@pytest.mark.parametrize("repetitions", [3, 4])
def test_medians_and_spread(pestle, model, repetitions):
    result = pestle.json("bench", model, *SMALL, "-r", repetitions, "--threads", 1, "--isa", "portable")
    for phase in ("prefill", "decode"):
        samples = result[f"{phase}_spread"]["samples"]
        assert len(samples) == repetitions
        assert result[f"{phase}_tok_s"] == statistics.median(samples) > 0
        assert result[f"{phase}_spread"] == {"min": min(samples), "max": max(samples), "samples": samples}
    assert (result["isa"], result["threads"]) == ("portable", 1)
    assert "read_gb_s" not in result


def test_streams_share_each_steps_bytes(pestle, model):
    result = pestle.json("bench", model, *SMALL, "--streams", 3, "--bandwidth")
    assert result["decode_gb_s"] == pytest.approx(
        result["decode_tok_s"] / 3 * result["decode_bytes_per_step"] / 1e9
    )
    assert result["percent_of_limit"] == pytest.approx(100 * result["decode_gb_s"] / result["read_gb_s"])


def test_depth_adds_cached_tokens_to_each_step(pestle, model):
    shallow, deep = (pestle.json("bench", model, *SMALL, "-r", 1, "--depth", depth) for depth in (0, 500))
    added = deep["decode_bytes_per_step"] - shallow["decode_bytes_per_step"]
    assert added == 500 * pestle.json("inspect", model)["kv_bytes_per_token"]


@pytest.mark.parametrize(
    ("flag", "skipped", "timed"), [("-p", "prefill", "decode"), ("-n", "decode", "prefill")]
)
def test_a_phase_can_be_skipped(pestle, model, flag, skipped, timed):
    result = pestle.json("bench", model, *SMALL, flag, 0)
    assert result[f"{skipped}_tok_s"] is result[f"{skipped}_spread"] is None
    assert result[f"{timed}_tok_s"] > 0
    assert re.findall(r"^(\w+) .* tok/s", pestle("bench", model, *SMALL, flag, 0).stdout, re.MULTILINE) == [
        timed
    ]


def test_more_tokens_than_the_context_holds(pestle, model):
    assert "1024" in pestle.error("bench", model, "--depth", 2**31 - 1)


def test_limits(pestle):
    result = pestle.json(
        "bench", "--kernel", "limits", "--size", 100_000, "--threads", 2, "--isa", "portable"
    )
    assert (result["size"], result["threads"], result["isa"]) == (100_000, 2, "portable")
    assert min(result["gb_s"], result["gflops"], result["gops"]) > 0


def test_gemm_is_compared_with_the_limit(pestle):
    result = pestle.json(
        "bench", "--kernel", "gemm", "--size", 131, "-r", 3, "--threads", 3, "--device", "cpu"
    )
    assert (result["size"], result["threads"], len(result["spread"]["samples"])) == (131, 3, 3)
    assert result["gflops"] == statistics.median(result["spread"]["samples"]) > 0
    assert result["percent_of_limit"] == pytest.approx(100 * result["gflops"] / result["limit_gflops"])


@pytest.mark.parametrize(
    ("kernel", "units"),
    [
        ("limits", ["GB/s", "GFLOP/s", "GOP/s"]),
        ("gemm", ["GFLOP/s"]),
        ("reduce", ["GB/s"]),
        ("stencil", ["GB/s"]),
    ],
)
def test_kernels_as_text(pestle, kernel, units):
    text = pestle("bench", "--kernel", kernel, "--size", 1).stdout
    assert re.findall(r"^\w+ +[\d.]+ (\w+/s)", text, re.MULTILINE) == units


@pytest.mark.parametrize("kernel", ["reduce", "stencil"])
def test_streaming_kernels_are_compared_with_the_bandwidth(pestle, kernel):
    result = pestle.json("bench", "--kernel", kernel, "--size", 33, "-r", 3, "--threads", 2)
    assert (result["size"], result["threads"], len(result["spread"]["samples"])) == (33, 2, 3)
    assert result["percent_of_limit"] == pytest.approx(100 * result["gb_s"] / result["limit_gb_s"])
    assert "2^36" in pestle.error("bench", "--kernel", kernel, "--size", 2**63 - 1, status=2)
    assert "memory" in pestle.error(
        "bench", "--kernel", kernel, "--size", 2**36 if kernel == "reduce" else 4096
    )


def test_matrices_larger_than_memory(pestle):
    assert "memory" in pestle.error("bench", "--kernel", "gemm", "--size", 2**63 - 1)

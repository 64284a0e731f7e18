"""Logits and tokens do not depend on threads, chunking, the instruction set or the KV cache."""

import functools
from pathlib import Path

import numpy as np
import pytest

from models.cases import REAL_CASES, TEXT, TINY_CASES, TINY_PROMPT
from support.raw_safetensors import Tensor
from support.sanitized import sanitizing_only
from support.tiny_models import llama

CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
NEEDS_AVX2 = pytest.mark.skipif(not {"avx2", "fma", "f16c"} <= CPU_FLAGS, reason="this processor has no AVX2")

BASELINE = {"--threads": 2, "--batch-tokens": 512, "--isa": "auto"}
CHANGES = [
    {"--threads": 1},
    {"--threads": 3},
    {"--batch-tokens": 1},
    {"--batch-tokens": 7},
    {"--batch-tokens": 64},
    {"--isa": "portable"},
    {"--isa": "avx2"},
    {"--isa": "avx2", "--batch-tokens": 1},
    {"--isa": "portable", "--batch-tokens": 7, "--threads": 3},
]
SAMPLING = {
    "greedy": ["--temperature", 0],
    "seeded": ["--temperature", 0.9, "--top-k", 40, "--top-p", 0.95, "--seed", 11],
}

TINY_MODELS = {
    name: TINY_CASES[name].build
    for name in ("gpt2-odd-sizes", "gpt2-gelu", "llama-odd-sizes-bf16", "rope-yarn")
} | {
    # Sums this long are cut into blocks, and products this large are shared among threads.
    "llama-wide": functools.partial(llama, dtype="F16", intermediate_size=1100, num_hidden_layers=1),
}


def each_of(changes):
    cases = [
        pytest.param(
            change,
            id=",".join(f"{flag[2:]}={value}" for flag, value in change.items()),
            marks=[NEEDS_AVX2] if change.get("--isa") == "avx2" else [],
        )
        for change in changes
    ]
    return pytest.mark.parametrize("change", cases)


def flags(change=None):
    return [word for pair in (BASELINE | (change or {})).items() for word in pair]


@pytest.fixture(scope="module", params=["f32", "f16", "q8"])
def kv(request):
    return ["--kv", request.param]


@pytest.fixture(scope="module", params=sanitizing_only(["gpt2-odd-sizes", "llama-wide"], TINY_MODELS))
def tiny(request, tmp_path_factory):
    return TINY_MODELS[request.param]().write(tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def tiny_baseline(score, tiny, kv):
    return score(tiny, *kv, *flags())


@each_of(CHANGES)
def test_tiny_logits(score, tiny, kv, tiny_baseline, change):
    score(tiny, *kv, *flags(change)).assert_same_bits(tiny_baseline)


def test_an_f16_cache_rounds_a_little(score, tiny):
    difference = np.abs(score(tiny, "--kv", "f16").logits - score(tiny, "--kv", "f32").logits).max()
    assert 0 < difference < 0.05


def test_a_q8_cache_rounds_a_little_more(score, tiny):
    assert 1e-6 < score(tiny, "--kv", "f32").mean_kl(score(tiny, "--kv", "q8")) < 1e-3


@pytest.mark.parametrize("projection", ["k_proj", "v_proj"])
def test_only_an_f16_cache_overflows_and_it_says_so(pestle, tmp_path, projection):
    model = llama()
    name = f"model.layers.0.self_attn.{projection}.weight"
    weights = np.frombuffer(model.tensors[name].data, "<f4").reshape(model.tensors[name].shape)
    model.tensors[name] = Tensor.of(weights * 1e5)
    command = ["run", model.write(tmp_path), TINY_PROMPT, "--raw", "--ignore-eos", "-n", 4]
    assert "overflow" in pestle.error(*command, "--kv", "f16")
    for kv in ("f32", "q8"):
        assert len(pestle.json(*command, "--kv", kv)["ids"]) == 4


@pytest.mark.parametrize("sampling", SAMPLING)
def test_tiny_tokens(pestle, tiny, kv, sampling):
    def ids(*more):
        command = ["run", tiny, TINY_PROMPT, "--raw", "--ignore-eos", "-n", 40]
        return pestle.json(*command, *kv, *SAMPLING[sampling], *more)["ids"]

    expected = ids(*flags())
    assert len(expected) == 40
    assert ids(*flags(), "--no-kv-cache") == expected
    assert ids(*flags({"--batch-tokens": 7, "--threads": 3}), "--no-kv-cache") == expected
    assert ids(*flags({"--isa": "portable", "--threads": 1})) == expected


@pytest.fixture(scope="module", params=REAL_CASES)
def real(request):
    return REAL_CASES[request.param].hub_id


@pytest.fixture(scope="module")
def real_baseline(score, real):
    return score(real, *flags(), text=TEXT[:400])


@pytest.mark.real_model
@each_of([{"--threads": 1}, {"--threads": 3, "--batch-tokens": 7}, {"--batch-tokens": 1}, {"--isa": "avx2"}])
def test_real_logits(score, real, real_baseline, change):
    score(real, *flags(change), text=TEXT[:400]).assert_same_bits(real_baseline)


@pytest.mark.real_model
def test_a_q8_cache_stays_close_on_real_models(score, real, real_baseline):
    assert real_baseline.mean_kl(score(real, *flags(), "--kv", "q8", text=TEXT[:400])) < 4e-4


@pytest.mark.real_model
def test_real_logits_on_portable_kernels(score, real, kv):
    text = TEXT[:50]
    score(real, *kv, "--isa", "portable", text=text).assert_same_bits(score(real, *kv, text=text))


@pytest.mark.real_model
@pytest.mark.parametrize("sampling", SAMPLING)
def test_real_tokens_without_a_kv_cache(pestle, real, sampling):
    command = ["run", real, "The tide", "--raw", "--ignore-eos", "-n", 16, *SAMPLING[sampling]]
    assert pestle.json(*command, "--no-kv-cache")["ids"] == pestle.json(*command)["ids"]

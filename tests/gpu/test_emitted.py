"""`explain --emit` and `Program.emit`."""

import math
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.release_only

ERF = np.vectorize(math.erf)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def shifted(mode):
    return lambda x: np.pad(x, 2, mode)[:-4, 3:-1]


# Each has its inputs' shapes, its graph, and NumPy's result. All are one region.
CASES = {
    "activations": (
        [(5, 301)],
        lambda g, x: g.gelu(x) + g.silu(x) * g.tanh(x) - g.relu(x) / (1 + g.sigmoid(x)),
        lambda x: (
            x * (1 + ERF(x / 2**0.5)) / 2
            + x / (1 + np.exp(-x)) * np.tanh(x)
            - np.maximum(x, 0) / (1 + 1 / (1 + np.exp(-x)))
        ),
    ),
    "functions": (
        [(3, 7), (7,)],
        lambda g, x, y: g.minimum(g.log(g.sqrt(abs(x)) + 1), g.sin(x * y)) + g.maximum(g.cos(x), g.exp(x)),
        lambda x, y: (
            np.minimum(np.log(np.sqrt(abs(x)) + 1), np.sin(x * y)) + np.maximum(np.cos(x), np.exp(x))
        ),
    ),
    "short_softmax": ([(9, 13)], lambda g, x: g.softmax(x), softmax),
    "long_softmax": ([(2, 2500)], lambda g, x: g.softmax(x), softmax),
    "layer_norm": (
        [(4, 1025), (1025,), (1025,)],
        lambda g, x, weight, bias: g.layer_norm(x, weight, bias),
        lambda x, weight, bias: (
            (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias
        ),
    ),
} | {
    f"shift_{mode}": ([(6, 9)], lambda g, x, mode=mode: g.shift(x, (-2, 1), boundary=mode), shifted(mode))
    for mode in ("constant", "edge", "wrap", "reflect", "symmetric")
}


def run_triton(gpu_venv, folder, **variables):
    done = subprocess.run(
        [gpu_venv / "bin/python", Path(__file__).with_name("run_triton.py"), folder],
        env=os.environ | {"TRITON_HOME": str(folder)} | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def emitted(package, tmp_path_factory):
    """A folder with each case's Triton source and inputs, and the expected results."""
    folder, random, expected = tmp_path_factory.mktemp("triton"), np.random.default_rng(1), {}
    graph = package.graph
    for name, (shapes, build, reference) in CASES.items():
        inputs = [graph.input("x", shape) for shape in shapes]
        values = [random.standard_normal(shape, np.float32) for shape in shapes]
        (folder / f"{name}.py").write_text(graph.compile(inputs, build(graph, *inputs)).emit("triton"))
        np.savez(folder / name, *values)
        expected[name] = reference(*(each.astype(np.float64) for each in values))
    return folder, expected


def test_triton_kernels_match_numpy(gpu_venv, emitted):
    folder, expected = emitted
    run_triton(gpu_venv, folder, TRITON_INTERPRET="1")
    for name, wanted in expected.items():
        np.testing.assert_allclose(np.load(folder / f"{name}.npy"), wanted, 2e-5, 2e-6, err_msg=name)


def test_triton_kernels_compile_for_both_vendors(gpu_venv, emitted):
    assert len(run_triton(gpu_venv, emitted[0])) == 2 * len(CASES)


@pytest.fixture
def qwen3_triton(pestle, tiny_case, tmp_path):
    file = Path(
        pestle("explain", tiny_case("qwen3"), "--emit", "triton", "--output", tmp_path).stdout.strip()
    )
    assert file == tmp_path / "kernels.py"
    return file


def test_a_models_triton_kernels_compile(gpu_venv, qwen3_triton):
    kernels = re.findall(r"^def region_\d+\(", qwen3_triton.read_text(), re.MULTILINE)
    assert len(kernels) >= 4
    assert len(run_triton(gpu_venv, qwen3_triton.parent)) == 2 * len(kernels)


def test_a_models_norm_of_heads_matches_numpy(gpu_venv, qwen3_triton):
    source = qwen3_triton.read_text()
    name = re.search(r"# (region_\d+): .*head_sum.* gives tokens x 66", source)[1]
    qwen3_triton.write_text(f"{source}\nregion_0 = {name}\n")
    random = np.random.default_rng(2)
    x, weight = random.standard_normal((5, 3, 22), np.float32), random.standard_normal(22, np.float32)
    np.savez(qwen3_triton.with_suffix(""), x.reshape(5, 66), weight)
    run_triton(gpu_venv, qwen3_triton.parent, TRITON_INTERPRET="1")
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-2) * weight
    np.testing.assert_allclose(np.load(qwen3_triton.with_suffix(".npy")), expected.reshape(5, 66), 2e-5)


@pytest.mark.parametrize(
    ("language", "flags"),
    [("cuda", "--cuda-gpu-arch=sm_90 --cuda-feature=+ptx78"), ("hip", "--offload-arch=gfx942")],
)
def test_a_models_cuda_and_hip_compile_by_themselves(pestle, tiny_case, tmp_path, language, flags):
    file = pestle("explain", tiny_case("qwen3"), "--emit", language, "--output", tmp_path).stdout.strip()
    command = f"clang++-19 -std=c++17 -O2 -w --cuda-device-only -nogpuinc -nogpulib {flags} -S -o -".split()
    assert (
        "region_3" in subprocess.run([*command, file], stdout=subprocess.PIPE, text=True, check=True).stdout
    )
    assert pestle("explain", tiny_case("qwen3"), "--emit", language).stdout == Path(file).read_text()


def test_an_unknown_language_is_bad_usage(pestle):
    assert "cuda, hip or triton" in pestle.error("explain", "./none", "--emit", "metal", status=2)

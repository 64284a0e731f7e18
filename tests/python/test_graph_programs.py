"""Compiling and running graphs: memory, weights, reports and errors."""

import json
import re
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from models.images import RECORDED_LOGITS, sample_images

pytestmark = pytest.mark.release_only

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/resnet.py"


@pytest.fixture(scope="module")
def graph(package):
    return package.graph


def test_arrays_pass_without_a_copy(graph):
    x = graph.input("x", (1000, 1000))
    program = graph.compile(x, 2 * x + 1)
    values, out = np.ones(x.shape, np.float32), np.zeros(x.shape, np.float32)
    values.flags.writeable = False
    tracemalloc.start()
    result = program(values, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result is out
    assert (out == 3).all()
    assert peak < 100_000
    assert program.summary()["arena_bytes"] == 0


def test_other_arrays_are_converted(graph):
    x = graph.input("x", (2, 3))
    program = graph.compile(x, [x, x, x.reshape(6), graph.constant(2) * 3])
    values = np.arange(6).reshape(3, 2).T
    unaligned = np.frombuffer(b"." + values.astype(np.float32).tobytes(), np.float32, offset=1).reshape(2, 3)
    for given in values, values.tolist(), values.astype(">f4"), unaligned:
        first, second, flat, six = program(given)
        assert first.tolist() == second.tolist() == values.tolist()
        assert (flat.tolist(), six.tolist()) == (values.ravel().tolist(), 6)


def test_leaving_out_fusion_changes_no_bit(graph, monkeypatch):
    random = np.random.default_rng(1)
    x, values = graph.input("x", (5, 40)), random.standard_normal((5, 40))
    normed = graph.batch_norm(graph.linear(x, random.standard_normal((30, 40))), *random.random((4, 30)))
    outputs = [normed, normed, x, graph.shift(x, 1, "wrap").T]
    expected = graph.compile(x, outputs)(values)
    monkeypatch.setenv("PESTLE_WITHOUT", "fusion")
    for result, wanted in zip(graph.compile(x, outputs)(values), expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


def test_weights_of_each_type(package, graph, tmp_path):
    values = np.arange(6).reshape(2, 3)
    tensors = {name: values.astype(name) for name in ("float16", "float32", "float64", "int32", "int64")}
    save_file(
        tensors | {"bytes": values.astype(np.uint8), "scalar": np.array(2, np.float32)},
        tmp_path / "model.safetensors",
    )
    for source in tmp_path, tmp_path / "model.safetensors":
        with pytest.warns(package.PestleWarning, match='"bytes", U8'):
            weights = graph.load_weights(source)
        assert set(weights) == {*tensors, "scalar"}
        x = graph.input("x", (4, 3))
        products = graph.compile(x, [graph.linear(x, weights[name]) * weights["scalar"] for name in tensors])
        np.testing.assert_array_equal(products(np.ones((4, 3))), np.full((5, 4, 2), [6, 24]))
    with pytest.raises(package.Error, match=r"missing\.safetensors"):
        graph.load_weights(tmp_path / "missing.safetensors")


def test_explaining_and_profiling(graph):
    x = graph.input("x", (64, 32))
    program = graph.compile(x, graph.softmax(graph.relu(graph.linear(x, np.ones((16, 32)), np.ones(16)))))
    assert program.summary()["ops_after"] == 2
    assert "linear+bias+relu" in program.explain()
    assert "argument[x]" in program.explain(full=True)
    profile = program.profile(np.ones(x.shape), repetitions=2)
    product = next(each for each in profile.data["phases"][0]["operations"] if "linear" in each["name"])
    assert product["flops"] == 2 * 64 * 32 * 16
    assert "row_max" in str(profile)
    assert len(json.loads(profile.trace)["traceEvents"]) == 4
    assert "<svg" in profile.html


def test_a_page_for_a_graph_with_no_arithmetic_and_no_arena(graph):
    x = graph.input("x", (3, 2))
    assert not re.search(r"\b(nan|inf)\b", graph.compile(x, x.T).profile(np.ones((3, 2))).html)


BAD_SHAPES = {
    "add of (2, 3) and (4)": lambda g, x: x(2, 3) + x(4),
    "maximum of (2) and (3)": lambda g, x: g.maximum(x(2), x(3)),
    "matmul of (2, 3) and (4, 5)": lambda g, x: x(2, 3) @ x(4, 5),
    "matmul of (2, 1, 3) and (4, 3, 5)": lambda g, x: x(2, 1, 3) @ x(4, 3, 5),
    "matmul of (3) and (1)": lambda g, x: x(3) @ x(1),
    "linear of (2, 3) and (3, 4)": lambda g, x: g.linear(x(2, 3), x(3, 4)),
    "linear of (4, 3) and (3)": lambda g, x: g.linear(x(2, 3), x(4, 3), x(3)),
    "reshape of (2, 3) and (4, -1)": lambda g, x: x(2, 3).reshape(4, -1),
    "reshape of (2, 3) and (-1, -1)": lambda g, x: x(2, 3).reshape(-1, -1),
    "transpose of (2, 3)": lambda g, x: x(2, 3).transpose(0, 0),
    "slice of (2, 3)": lambda g, x: x(2, 3)[5:],
    "concatenate of (2, 3) and (2, 2)": lambda g, x: g.concatenate([x(2, 3), x(2, 2)]),
    "sum of (2, 3): there is no axis 2": lambda g, x: x(2, 3).sum(2),
    "max of (2, 3): an axis is named twice": lambda g, x: x(2, 3).max((1, -1)),
    "softmax of ()": lambda g, x: g.softmax(x()),
    "gather of (2, 3) and (4)": lambda g, x: g.gather(x(2, 3), x(4)),
    "layer_norm of (2, 3) and (2)": lambda g, x: g.layer_norm(x(2, 3), x(2)),
    "batch_norm of (2, 3) and (2)": lambda g, x: g.batch_norm(x(2, 3), x(3), x(3), x(2), x(3)),
    "conv2d of (1, 3, 8, 8) and (4, 2, 3, 3)": lambda g, x: g.conv2d(x(1, 3, 8, 8), x(4, 2, 3, 3)),
    "conv2d of (1, 3, 2, 8) and (4, 3, 3, 3)": lambda g, x: g.conv2d(x(1, 3, 2, 8), x(4, 3, 3, 3)),
    "conv2d of (1, 1, 1, 1) and (1, 1, 1, 1)": lambda g, x: g.conv2d(x(1, 1, 1, 1), x(1, 1, 1, 1), stride=0),
    "max_pool2d of (8, 8) and (2, 2)": lambda g, x: g.max_pool2d(x(8, 8), 2),
    "stencil of (8) and (1, 1)": lambda g, x: g.stencil(x(8), np.ones((3, 3))),
    "stencil of (8,) and (2,)": lambda g, x: g.stencil(x(8), np.ones(2)),
    "input of (2, 0)": lambda g, x: x(2, 0),
    "multiply of (1048576, 1) and (1048576): an array can have up to": lambda g, x: x(2**20, 1) * x(2**20),
}


@pytest.mark.parametrize("message", BAD_SHAPES)
def test_a_bad_shape_names_the_operation_and_the_shapes(package, graph, message):
    with pytest.raises(package.InvalidArgumentError, match=f"^{re.escape(message)}"):
        BAD_SHAPES[message](graph, lambda *shape: graph.input("x", shape))


def test_wrong_arguments(package, graph):
    x, at = graph.input("x", 3), graph.input("at", 1, np.int32)
    program = graph.compile([x, at], graph.gather(x, at) + x)
    values = np.zeros(3, np.float32)
    for error, message, call in [
        (TypeError, "real numbers, not str", lambda: x + "1"),
        (TypeError, "real numbers, not NoneType", lambda: graph.relu(None)),
        (TypeError, "has no values", lambda: np.asarray(x)),
        (TypeError, "graph.gather", lambda: x[[0]]),
        (TypeError, "no comparisons", lambda: x * (x != 0)),
        (ValueError, "output must be float32", lambda: graph.compile(at, at)),
        (IndexError, "out of range", lambda: x[3]),
        (ValueError, "boundary must be one of", lambda: graph.shift(x, 1, "periodic")),
        (ValueError, "float32 or int32", lambda: graph.input("y", 3, np.float64)),
        (TypeError, "no option 'quant'", lambda: graph.compile(x, x, quant="q8")),
        (TypeError, "takes 2 inputs", lambda: program(values)),
        (TypeError, "must hold integers", lambda: program(values, [0.5])),
        (ValueError, "does not fit 32 bits", lambda: program(values, [2**32])),
        (ValueError, r"has the shape \(3, 1\), and must have \(3,\)", lambda: program(values[:, None], [0])),
        (ValueError, "index 3 is out of range", lambda: program(values, [3])),
        (ValueError, "overlaps", lambda: program(values, [0], out=values)),
        (ValueError, "C-contiguous array of float32", lambda: program(values, [0], out=np.zeros(3))),
    ]:
        with pytest.raises(error, match=message):
            call()
    huge = graph.input("huge", (2**18, 2**18))
    with pytest.raises(package.Error, match="GB"):
        graph.compile(huge, (huge.T + huge).sum())


@pytest.mark.real_model
def test_resnet_50(graph, tmp_path, capsys):
    example = runpy.run_path(EXAMPLE)
    images = []
    for index, pixels in enumerate(sample_images()):
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
        images.append(example["read_image"](tmp_path / f"{index}.png"))
    x = graph.input("images", (len(images), 3, 224, 224))
    program = graph.compile(x, example["resnet"](x, graph.load_weights(example["MODEL"])))
    expected = load_file(RECORDED_LOGITS)["logits"]
    np.testing.assert_allclose(program(np.concatenate(images)), expected, rtol=0, atol=1e-3)
    summary = program.summary()
    assert summary["rules"]["fold-batch-norm"] == 53
    assert summary["arena_bytes"] <= 1.1 * summary["live_bytes"]

    example["main"](tmp_path / "0.png")
    chance = 1 / np.exp(expected[0] - expected[0].max()).sum()
    assert capsys.readouterr().out.startswith(f"{chance:6.1%}  ")

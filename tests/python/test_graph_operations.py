"""Each operation against NumPy in float64."""

import itertools
import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

pytestmark = pytest.mark.release_only


@pytest.fixture(scope="module")
def graph(package):
    return package.graph


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture(scope="module")
def check(graph):
    def agree(ours, reference, *values, tolerance=1e-5):
        inputs = [graph.input(f"x{index}", each.shape) for index, each in enumerate(values)]
        result = graph.compile(inputs, ours(*inputs))(*values)
        expected = (reference or ours)(*(each.astype(np.float64) for each in values))
        assert result.shape == np.shape(expected)
        np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance)

    return agree


EXTREMES = np.array(
    [0, -0.0, 1, -1, 1e-45, 1e-39, 3e38, 88.5, 88.8, -86.9, np.inf, -np.inf, np.nan], np.float32
)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["exp", "log", "sqrt"])
@pytest.mark.parametrize("jit", [False, True])
def test_functions_are_within_two_units_in_the_last_place(graph, name, jit):
    spread = np.linspace(-86, 88.7, 50_000) if name == "exp" else np.geomspace(1e-44, 3e38, 50_000)
    values = np.concatenate([EXTREMES, spread, np.linspace(0.5, 2, 50_000)], dtype=np.float32)
    x = graph.input("x", values.shape)
    result = graph.compile(x, getattr(graph, name)(x), jit=jit)(values)
    np.testing.assert_array_max_ulp(
        result, getattr(np, name)(values.astype(np.float64)).astype(np.float32), 2
    )


@pytest.mark.parametrize("jit", [False, True])
def test_tanh_is_accurate_and_never_passes_one(graph, jit):
    values = np.concatenate([EXTREMES, np.geomspace(1e-30, 1, 50_000), np.linspace(0, 12, 200_000)])
    values = np.concatenate([values, -values], dtype=np.float32)
    x = graph.input("x", values.shape)
    result = graph.compile(x, graph.tanh(x), jit=jit)(values)
    np.testing.assert_allclose(result, np.tanh(values.astype(np.float64)), rtol=3.1e-7)
    assert np.nanmax(abs(result)) == 1
    assert (abs(result[abs(values) > 9.1]) == 1).all()


@pytest.mark.parametrize("jit", [False, True])
def test_nan_wins_every_maximum_and_minimum(graph, jit):
    values = normal(37, 37)
    np.fill_diagonal(values[:30], np.nan)
    x = graph.input("x", values.shape)
    ours = [x.max(0), x.max(1), x.min(0), x.min(1), graph.maximum(x, x.T), graph.minimum(x, x.T)]
    expected = [values.max(0), values.max(1), values.min(0), values.min(1)]
    expected += [np.maximum(values, values.T), np.minimum(values, values.T)]
    for result, wanted in zip(graph.compile(x, ours, jit=jit)(values), expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


def test_activations(graph, check):
    x = 3 * normal(500)
    check(graph.gelu, lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2, x)
    check(
        lambda x: graph.gelu(x, approximate=True),
        lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
        x,
    )
    check(lambda x: graph.silu(x) + graph.sigmoid(x), lambda x: (x + 1) / (1 + np.exp(-x)), x)
    check(lambda x: graph.relu(x) - graph.tanh(x), lambda x: x.clip(0) - np.tanh(x), x)
    check(lambda x: graph.sin(x) / (2 + graph.cos(x)), lambda x: np.sin(x) / (2 + np.cos(x)), x)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((), ()),
        ((5,), ()),
        ((3, 1), (4,)),
        ((2, 3, 4), (3, 1)),
        ((2, 1, 4), (3, 1)),
        ((6,), (4, 5, 6)),
        ((700, 3), (700, 3)),
    ],
)
def test_broadcasting(check, a, b):
    check(lambda x, y: (2 - x) * y / (1 + abs(y)) + -(x**3), None, normal(*a), normal(*b))
    check(lambda x: normal(*a) - x, None, normal(*b))


def test_indexing(check):
    keys = [
        1,
        (-1, 2, 0),
        np.s_[::-1],
        np.s_[1:, None, ::-2, 2],
        np.s_[..., 1:99:3],
        np.s_[None, :, -3:, ..., None],
    ]
    for key in keys:
        check(lambda x, key=key: x[key], None, normal(4, 5, 6))
        check(lambda x, key=key: (x.T * 2)[key] + 1, None, normal(4, 5, 6))


def test_random_chains_of_views_and_arithmetic(check):
    def chain(x, seed):
        random = np.random.default_rng(seed)
        for _ in range(6):
            axes = [int(axis) for axis in random.permutation(x.ndim)]
            steps = tuple(slice(None, None, int(step)) for step in random.choice([1, 1, -1, 2, -3], x.ndim))
            x = [
                x.transpose(axes),
                x.reshape(x.shape[axes[0]], -1),
                x.reshape(-1, 1, x.shape[axes[0]]),
                x[steps],
                x * 0.5 + x[::-1],
                x - x.mean(tuple(axes[:2]), keepdims=True),
                x + x.max(axes[0], keepdims=True),
            ][random.integers(7)]
        return x

    for seed in range(300):
        check(lambda x, seed=seed: chain(x, seed), None, normal(4, 3, 10, 6))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
def test_reductions_over_any_axes(check, name):
    subsets = [axes for count in range(5) for axes in itertools.combinations(range(4), count)]
    for axes, keep in itertools.product([None, -1, *subsets], [False, True]):
        check(
            lambda x, axes=axes, keep=keep: getattr(x, name)(axes, keepdims=keep), None, normal(3, 1, 5, 19)
        )


@pytest.mark.parametrize("shape", [(2**24,), (3_000_017,), (1_000_003, 3), (130, 4099)])
def test_long_sums_stay_accurate_and_threads_change_no_bit(graph, shape):
    values = np.abs(normal(*shape))
    x = graph.input("x", shape)
    one, three = (graph.compile(x, [(x * x).sum(0), x.max(0)], threads=count)(values) for count in (1, 3))
    np.testing.assert_allclose(one[0], np.square(values, dtype=np.float64).sum(0), rtol=1e-6)
    np.testing.assert_array_equal(one[1], values.max(0))
    np.testing.assert_array_equal(one, three)


def test_joining_padding_and_gathering(graph, check):
    values = normal(3, 4, 5)
    for axis in range(-1, 3):
        sides = [(2, 1) if each == axis % 3 else (0, 0) for each in range(3)]
        check(
            lambda x, a=axis: graph.pad(x.T, a, 2, 1, 7),
            lambda x, s=sides: np.pad(x.T, s, constant_values=7),
            values,
        )
        check(
            lambda x, a=axis: graph.concatenate([x * 2, values, x], a),
            lambda x, a=axis: np.concatenate([x * 2, values, x], a),
            values,
        )
        for indices in 1, [[0, -1], [2, 2]]:
            check(
                lambda x, i=indices, a=axis: graph.gather(x, i, a),
                lambda x, i=indices, a=axis: x.take(i, a),
                values,
            )
    pairs = graph.input("pairs", (2, 2), np.int32)
    rows, floats = graph.compile(pairs, [graph.gather(values, pairs[:, 1]), pairs / 2])([[99, 2], [-7, 0]])
    np.testing.assert_array_equal(rows, values[[2, 0]])
    np.testing.assert_array_equal(floats, [[49.5, 1], [-3.5, 0]])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((7,), (7,)),
        ((7,), (7, 3)),
        ((3, 7), (7,)),
        ((7,), (2, 7, 3)),
        ((2, 5, 33), (33, 70)),
        ((300, 9), (2, 9, 17)),
        ((2, 1, 4, 5), (300, 5, 6)),
    ],
)
def test_matmul_gives_the_same_bits_with_a_constant_as_with_an_input(graph, check, a, b):
    check(lambda x, y: x @ y, None, normal(*a), normal(*b))
    x, y = graph.input("x", a), graph.input("y", b)
    np.testing.assert_array_equal(
        *graph.compile([x, y], [x @ y, graph.matmul(x, normal(*b))])(normal(*a), normal(*b))
    )


def test_softmax_and_norms(graph, check):
    def softmax(x, axis):
        powers = np.exp(x - x.max(axis, keepdims=True))
        return powers / powers.sum(axis, keepdims=True)

    def normed(x, axes, eps):
        return x / np.sqrt((x * x).mean(axes, keepdims=True) + eps)

    x, weight, bias = 5 * normal(3, 4, 21) + 100, normal(4, 21), normal(4, 21)[::-1]
    for axis in range(3):
        check(lambda x, a=axis: graph.softmax(x, a), lambda x, a=axis: softmax(x, a), x)
        check(lambda x, a=axis: graph.log_softmax(x, a), lambda x, a=axis: np.log(softmax(x, a)), x)
    check(graph.layer_norm, lambda x: normed(x - x.mean(-1, keepdims=True), -1, 1e-5), x)
    check(
        lambda x: graph.layer_norm(x, weight, bias, 0.5),
        lambda x: normed(x - x.mean((1, 2), keepdims=True), (1, 2), 0.5) * weight + bias,
        x,
    )
    check(lambda x: graph.rms_norm(x, weight[0]), lambda x: normed(x, -1, 1e-6) * weight[0], x)
    check(lambda x: graph.linear(x, weight, bias[:, 0]), lambda x: x @ weight.T + bias[:, 0], x - 100)


def windows(x, size, stride, padding, dilation=(1, 1), fill=0):
    padded = np.pad(x, [(0, 0), (0, 0), *((each, each) for each in padding)], constant_values=fill)
    reach = [(taps - 1) * gap + 1 for taps, gap in zip(size, dilation, strict=True)]
    return sliding_window_view(padded, reach, (2, 3))[
        :, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]
    ]


@pytest.mark.parametrize(("outputs", "groups"), [(5, 1), (4, 2), (6, 6), (12, 6)])
@pytest.mark.parametrize(
    ("size", "stride", "padding", "dilation"),
    [((1, 1), (1, 1), (0, 0), (1, 1)), ((1, 1), (2, 2), (0, 0), (1, 1)), ((3, 2), (1, 3), (2, 1), (2, 1))],
)
def test_conv2d_with_a_batch_norm(graph, check, outputs, groups, size, stride, padding, dilation):
    weight = normal(outputs, 6 // groups, *size)
    bias, mean, deviation, scale, offset = normal(5, outputs)

    def ours(x, kernel=weight):
        y = graph.conv2d(x, kernel, bias, stride=stride, padding=padding, dilation=dilation, groups=groups)
        return graph.batch_norm(y, mean, deviation**2, scale, offset, 0.1)

    def reference(x, kernel=weight):
        parts = zip(
            np.split(windows(x, size, stride, padding, dilation), groups, 1),
            np.split(kernel, groups),
            strict=True,
        )
        y = np.concatenate([np.einsum("ncyxij,ocij->nyxo", *part) for part in parts], -1) + bias
        return ((y - mean) / np.sqrt(deviation**2 + 0.1) * scale + offset).transpose(0, 3, 1, 2)

    check(ours, reference, normal(2, 6, 7, 9))
    check(ours, reference, normal(1, 6, 1, 1), weight)


def test_pooling(graph, check):
    x = normal(2, 3, 9, 8) - 2
    check(lambda x: graph.max_pool2d(x, 2), lambda x: windows(x, (2, 2), (2, 2), (0, 0)).max((4, 5)), x)
    options = {"size": (3, 2), "stride": (2, 1), "padding": (1, 1)}
    check(
        lambda x: graph.max_pool2d(x, **options), lambda x: windows(x, **options, fill=-np.inf).max((4, 5)), x
    )
    check(lambda x: graph.avg_pool2d(x, **options), lambda x: windows(x, **options).mean((4, 5)), x)


@pytest.mark.parametrize("boundary", ["constant", "edge", "wrap", "reflect", "symmetric", "valid"])
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((2500,), (5,)),
        ((4, 1100), (3, 7)),
        ((2, 5, 6, 7), (3, 1, 5)),
        ((3, 4, 3, 5), (3, 3, 3, 3)),
        ((2, 1), (9, 3)),
    ],
)
def test_stencils(graph, check, boundary, shape, window):
    weights = normal(*window)
    if boundary == "valid" and shape == (2, 1):
        with pytest.raises(ValueError, match="leaves no points"):
            graph.stencil(normal(*shape), weights, boundary)
        return

    def reference(x):
        sides = [(0, 0)] * (x.ndim - weights.ndim) + [(size // 2, size // 2) for size in window]
        if boundary != "valid":
            x = np.pad(x, sides, boundary, **({"constant_values": 3} if boundary == "constant" else {}))
        return np.tensordot(sliding_window_view(x, window, range(-weights.ndim, 0)), weights, weights.ndim)

    check(lambda x: graph.stencil(x, weights, boundary, 3), reference, normal(*shape))
    check(lambda x: graph.stencil(x.T, weights, boundary, 3), lambda x: reference(x.T), normal(*shape[::-1]))


@pytest.mark.parametrize("shape", [(18, 700, 340), (5, 420, 2004)])
def test_arrays_too_large_for_the_caches_get_the_same_bits_at_any_address(graph, shape):
    values, x = normal(*shape), graph.input("x", shape)
    weights = np.zeros((3, 3, 3))
    weights[0, 1, 1] = weights[1, 2, 0] = weights[2, 0, 2] = 1
    outputs = [graph.stencil(x, weights, "wrap"), graph.softmax(x), x * x + 1]
    expected = graph.compile(x, outputs, jit=False)(values)
    neighbours = sum(np.roll(values, 1 - at, (0, 1, 2)) for at in np.argwhere(weights))
    np.testing.assert_allclose(expected[0], neighbours, atol=1e-5)
    program = graph.compile(x, outputs)
    for start in 0, 1:
        out = tuple(
            np.zeros(values.size + 1, np.float32)[start:][: values.size].reshape(shape) for _ in outputs
        )
        assert all(map(np.array_equal, program(values, out=out), expected))


def test_indices_can_be_joined_and_looked_up(graph, check):
    order = graph.gather(
        graph.constant([2, 0, 1]), graph.concatenate([graph.constant([1]), graph.constant([0, 2])])
    )
    check(lambda x: graph.gather(x, order), lambda x: x[[0, 2, 1]], normal(3, 4))
    check(
        lambda x: graph.concatenate([x[i : i + 1] * 2 for i in range(600)]), lambda x: x * 2, normal(600, 2)
    )


def test_gates_close_at_the_most_negative_float(graph, check):
    x = np.float32([-3.4e38, -1e36, -100])
    check(
        lambda x: graph.silu(x) + graph.gelu(x, approximate=True) + graph.sigmoid(x),
        np.zeros_like,
        x,
        tolerance=0,
    )


def test_shifts(graph, check):
    check(
        lambda x: graph.shift(graph.shift(x, (1, -9), "wrap"), 2, "wrap"),
        lambda x: np.roll(x, (-1, 7), (0, 1)),
        normal(3, 4),
    )
    check(lambda x: graph.shift(x, 4, fill=2).sum(1), lambda x: np.full(3, 8), normal(3, 4))

import ctypes
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support.tiny_encoder_families import token_classifier
from support.tiny_encoders import bert

pytestmark = pytest.mark.release_only

TEXTS = ["the tide", "", "the sea is of the query"]
LONG = "the sea " * 400


@pytest.fixture(scope="module")
def embedder(package, folders):
    return package.load(folders["embedder"])


@pytest.fixture(scope="module")
def reranker(package, folders):
    return package.load(folders["reranker"])


def test_embeddings_are_the_programs(embedder, pestle, folders):
    printed = pestle("embed", folders["embedder"], *TEXTS).stdout.splitlines()
    vectors = embedder.embed(TEXTS)
    assert (vectors.dtype, vectors.shape, vectors.flags.writeable) == (np.float32, (3, 64), True)
    assert np.array_equal(vectors, np.array([json.loads(line) for line in printed], np.float32))
    assert np.array_equal(embedder.embed(np.array(TEXTS)), vectors)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(embedder.embed, TEXTS * 8)), np.tile(vectors, (8, 1)))


@pytest.mark.parametrize("kind", ["classifier", "token_classifier"])
def test_labels_are_the_programs(package, embedder, pestle, tmp_path, kind):
    folder = (bert(labels=3) if kind == "classifier" else token_classifier(bert)).write(tmp_path)
    printed = pestle("classify", folder, *TEXTS).stdout.splitlines()
    expected = [[package.Label(**each) for each in json.loads(line)] for line in printed]
    model = package.load(folder)
    assert (model.info.kind, model.classify(TEXTS), model.classify(TEXTS[2])) == (kind, expected, expected[2])
    with pytest.warns(package.PestleWarning, match="1 of 1 texts were cut"):
        model.classify(LONG)
    with pytest.raises(package.ContextOverflowError):
        model.classify(LONG, truncate=False)
    with pytest.raises(ValueError, match="it can classify"):
        model.embed("a")
    with pytest.raises(ValueError, match="cannot classify"):
        embedder.classify("a")


def test_options_and_shapes(embedder, reranker, package, tmp_path):
    assert np.array_equal(embedder.embed("tide", prefix="the "), embedder.embed("the tide"))
    assert np.array_equal(embedder.embed("tide", input_type="query"), embedder.embed("tide"))
    with pytest.raises(ValueError, match="input type"):
        embedder.embed("tide", input_type="poem")
    assert embedder.embed(TEXTS, dimensions=8).shape == (3, 8)
    assert embedder.embed([]).shape == (0, 64)
    assert reranker.rerank("tide", []).shape == (0,)
    scores = reranker.rerank("tide", TEXTS)
    assert scores.tolist() == [reranker.rerank("tide", [text]).item() for text in TEXTS]
    assert len(set(scores)) == 3
    assert package.load(bert(labels=5).write(tmp_path)).rerank("tide", TEXTS).shape == (3, 5)


def test_truncation_is_reported_or_refused(embedder, package):
    with pytest.warns(package.PestleWarning, match="1 of 2 texts were cut .* index 1"):
        embedder.embed(["tide", LONG])
    with pytest.raises(package.ContextOverflowError):
        embedder.embed(["tide", LONG], truncate=False)


@pytest.mark.filterwarnings("ignore:.*were cut")
def test_the_c_interface_gives_the_same_values(embedder, reranker, package_folder, folders):
    library = ctypes.CDLL(package_folder.parent / "lib/libpestle.so")
    texts = [*TEXTS, LONG]
    array = (ctypes.c_char_p * 4)(*(text.encode() for text in texts))

    def call(function, kind, *query, floats):
        model, truncated, values = ctypes.c_void_p(), ctypes.c_size_t(), np.zeros(floats, np.float32)
        assert library.pestle_model_load(bytes(folders[kind]), None, ctypes.byref(model)) == 0
        buffer = (ctypes.c_void_p(values.ctypes.data), ctypes.c_size_t(floats))
        status = function(model, *query, array, ctypes.c_size_t(4), None, *buffer, ctypes.byref(truncated))
        assert library.pestle_model_free(model) == 0
        return status, values.tolist(), truncated.value

    embeddings, scores = embedder.embed(texts).ravel().tolist(), reranker.rerank("tide", texts).tolist()
    assert call(library.pestle_embed, "embedder", floats=256) == (0, embeddings, 1)
    assert call(library.pestle_rerank, "reranker", b"tide", floats=4) == (0, scores, 1)
    invalid_argument, buffer_too_small = 2, 6
    assert call(library.pestle_embed, "embedder", floats=255) == (buffer_too_small, [0] * 255, 0)
    assert call(library.pestle_embed, "reranker", floats=256)[0] == invalid_argument
    assert call(library.pestle_rerank, "reranker", None, floats=4)[0] == invalid_argument


class CLabel(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("text", ctypes.c_char_p),
        ("start", ctypes.c_int64),
        ("end", ctypes.c_int64),
        ("score", ctypes.c_double),
    )


def test_the_c_interface_gives_the_same_labels(package, package_folder, tmp_path):
    library = ctypes.CDLL(package_folder.parent / "lib/libpestle.so")
    folder = token_classifier(bert).write(tmp_path)
    model, labels, count, label = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t(), CLabel()
    zero, one = ctypes.c_size_t(0), ctypes.c_size_t(1)
    assert library.pestle_model_load(bytes(folder), None, ctypes.byref(model)) == 0
    texts = (ctypes.c_char_p * 1)(TEXTS[2].encode())
    assert library.pestle_classify(model, texts, one, None, ctypes.byref(labels), None) == 0
    assert library.pestle_model_free(model) == 0
    assert library.pestle_labels_count(labels, zero, ctypes.byref(count)) == 0

    def get(index):
        size = ctypes.c_size_t(ctypes.sizeof(label))
        return library.pestle_labels_get(labels, zero, ctypes.c_size_t(index), ctypes.byref(label), size)

    expected = package.load(folder).classify(TEXTS[2])
    assert count.value == len(expected) > 0
    for index, each in enumerate(expected):
        assert get(index) == 0
        assert (
            package.Label(label.name.decode(), label.score, label.start, label.end, label.text.decode())
            == each
        )
    assert get(count.value) != 0
    assert library.pestle_labels_count(labels, one, ctypes.byref(count)) != 0
    assert library.pestle_labels_free(labels) == 0
    assert get(0) != 0


def test_a_loaded_encoder_does_not_keep_its_checkpoint_mapped(package, tmp_path):
    folder = bert().write(tmp_path)
    model = package.load(folder)
    assert str(folder) not in Path("/proc/self/maps").read_text()
    assert len(model.embed(["a"])) == 1

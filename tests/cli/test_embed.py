"""`pestle embed` and `pestle rerank`: their inputs, outputs and ends. tests/models checks the numbers."""

import json
import signal

import numpy as np
import pytest

from cli.models import failing_on
from cli.processes import PATIENCE_SECONDS, peak_megabytes, started, wait_until
from cli.terminal import Terminal
from support.tiny_encoders import NORMALIZE, bert, pooling

CONTEXT = 32
TEXTS = ["the tide", "", "++", "[a,b]", "Dvořák \u0a05\u0100\u0a05 😀", '"quoted"', "sea " * 9]


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    model = bert().with_modules(pooling("mean"), NORMALIZE, max_seq_length=CONTEXT)
    return model.write(tmp_path_factory.mktemp("embedder"))


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    return bert(labels=1).write(tmp_path_factory.mktemp("reranker"))


@pytest.fixture(scope="module")
def expected(pestle, embedder):
    return "".join(pestle("embed", embedder, text).stdout for text in TEXTS)


def rows(output):
    return np.array([json.loads(line) for line in output.splitlines()], dtype=np.float32)


def jsonl(texts):
    return "".join(json.dumps(text, ensure_ascii=False) + "\n" for text in texts)


def test_arguments_a_file_and_a_pipe_give_the_same_lines(pestle, embedder, expected, tmp_path):
    assert rows(expected).shape == (len(TEXTS), 64)
    assert len(set(expected.splitlines())) == len(TEXTS)
    (tmp_path / "in").write_text(jsonl(TEXTS), "utf-8")
    for result in (
        pestle("embed", embedder, *TEXTS),
        pestle("embed", embedder, "--jsonl", tmp_path / "in", "--batch-tokens", CONTEXT),
        pestle("embed", embedder, "--jsonl", "-", stdin=jsonl(TEXTS).encode()),
        pestle("embed", embedder, stdin="\n".join(TEXTS).encode()),
    ):
        assert (result.stdout, result.stderr) == (expected, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_saved_on_windows(pestle, embedder, expected, tmp_path, encoding):
    text = "\ufeff" + (jsonl(TEXTS) + " " * 40_000 + "\n") * 2
    (tmp_path / "in").write_text(text, encoding, newline="\r\n")
    assert pestle("embed", embedder, "--jsonl", tmp_path / "in").stdout == expected * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_cr_ends_lines_only_where_there_is_no_lf(pestle, embedder, expected, encoding):
    def embedded(text):
        return pestle("embed", embedder, stdin=text.encode(encoding)).stdout

    assert embedded("\r".join(TEXTS)) == embedded("\r".join(TEXTS) + "\r") == expected
    assert embedded("the\rtide\nthe\rtide") == expected.splitlines(keepends=True)[0] * 2


def test_utf16_with_no_byte_order_mark_is_refused(pestle, embedder):
    assert "byte-order mark" in pestle.error("embed", embedder, stdin="the tide\n".encode("utf-16-le"))


def test_inspect_names_the_kind(pestle, embedder, reranker, model):
    for folder, kind in (embedder, "embedder"), (reranker, "reranker"), (model, "decoder"):
        assert pestle.json("inspect", folder)["kind"] == kind
        table = pestle("inspect", folder).stdout
        assert ["kind", kind] in [line.split() for line in table.splitlines()]
        assert ("KV cache" in table) == (kind == "decoder")


def test_printed_floats_have_the_bits_of_the_npy_file(pestle, embedder, expected, tmp_path):
    output = tmp_path / "out.npy"
    assert pestle("embed", embedder, "--output", output, *TEXTS).stdout == ""
    saved = np.load(output)
    assert (saved.dtype, saved.shape, saved.tobytes()) == (
        np.float32,
        (len(TEXTS), 64),
        rows(expected).tobytes(),
    )
    pestle("embed", embedder, "--output", output, "--dimensions", 5)
    assert np.load(output).shape == (0, 5)
    assert list(tmp_path.iterdir()) == [output]


def test_one_json_object(pestle, embedder, expected):
    result = pestle.json("embed", embedder, *TEXTS[:2])
    assert np.array_equal(np.float32(result.pop("embeddings")), rows(expected)[:2])
    assert result == {"tokens": 6, "truncated": 0}
    assert pestle.json("embed", embedder)["embeddings"] == []


def test_prefix_and_dimensions(pestle, embedder, expected):
    whole = rows(expected)[:1]
    assert np.array_equal(rows(pestle("embed", embedder, "--prefix", "the ", "tide").stdout), whole)
    short = rows(pestle("embed", embedder, "--dimensions", 8, "the tide").stdout)
    np.testing.assert_allclose(short, whole[:, :8] / np.linalg.norm(whole[:, :8]), atol=1e-6)
    assert "64" in pestle.error("embed", embedder, "--dimensions", 65, "tide", status=2)


def test_truncation_is_reported(pestle, embedder):
    fitting = "sea " * (CONTEXT - 2)
    result = pestle(
        "embed", embedder, "--jsonl", "-", stdin=("\n" + jsonl([fitting, *[fitting + "tide"] * 5])).encode()
    )
    assert len(set(result.stdout.splitlines())) == 1
    assert result.stderr.splitlines() == [
        *(
            f"warning: standard input: line {line}: truncated to the context of 32 tokens"
            for line in (3, 4, 5)
        ),
        "warning: 5 of 6 texts were truncated to 32 tokens",
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"tide", "expected one JSON string"),
        (b'{"text": "a"}', "not an object; `jq .text`"),
        (b'"\xff"', "invalid UTF-8"),
        (rb'"\ud800"', "surrogate"),
    ],
)
def test_a_bad_line_is_named_after_the_results_before_it(pestle, embedder, expected, tmp_path, line, cause):
    source, output = tmp_path / "in", tmp_path / "out.npy"
    source.write_bytes(b'"the tide"\n\n' + line + b'\n"sea"\n')
    result = pestle("embed", embedder, "--jsonl", source, status=1)
    assert result.stdout == expected.splitlines(keepends=True)[0]
    assert f"{source}: line 3: " in result.stderr
    assert cause in result.stderr
    output.write_text("older")
    pestle.error("embed", embedder, "--jsonl", source, "--output", output)
    assert output.read_text() == "older"
    assert sorted(tmp_path.iterdir()) == [source, output]


def test_a_text_that_the_model_fails_on_is_named(pestle, tmp_path):
    result = pestle("embed", failing_on("query").write(tmp_path), stdin=b"the\ntide\nquery\nsea\n", status=1)
    assert rows(result.stdout).shape == (2, 64)
    assert "standard input: line 3: the result is NaN" in result.stderr


def test_texts_may_look_like_flags(pestle, embedder):
    piped = pestle("embed", embedder, "--prefix", "--", stdin=b"run\n-a\n--\n--json\n").stdout
    assert pestle("embed", embedder, "--prefix", "--", "run", "--", "-a", "--", "--json").stdout == piped


def test_what_cannot_be_embedded(pestle, embedder, reranker, model, tmp_path):
    assert "pestle rerank" in pestle.error("embed", reranker, "tide")
    assert "pestle embed" in pestle.error("rerank", embedder, "tide", "sea")
    assert "generates text" in pestle.error("embed", model, "tide")
    assert "text 2: invalid UTF-8" in pestle.error("embed", embedder, "a", "\udcff")
    assert "--prefix: invalid UTF-8" in pestle.error("embed", embedder, "a", "--prefix", "\udcff")
    assert "--prefix: invalid UTF-8" in pestle.error("rerank", reranker, "a", "b", "--prefix", "\udcff")
    assert "missing" in pestle.error("embed", embedder, "--jsonl", tmp_path / "missing")
    assert "cannot read" in pestle.error("embed", embedder, "--jsonl", tmp_path)
    assert "line 1: a line may have at most 64 MiB" in pestle.error("embed", embedder, "--jsonl", "/dev/zero")
    assert "not a pipe" in pestle.error("embed", embedder, "a", "--output", "/dev/stdout")
    assert ".npy" in pestle.error("embed", embedder, "a", "--output", tmp_path / "a.json", status=2)
    assert "excludes" in pestle.error("embed", embedder, "a", "--jsonl", "-", status=2)


@pytest.mark.parametrize("command", ["embed", "tokenize"])
def test_standard_input_that_is_open_only_for_writing(pestle, embedder, command):
    joined = ["timeout", PATIENCE_SECONDS, "sh", "-c", 'exec "$@" 0>&1', "sh"]
    assert "standard input: cannot read" in pestle.error(command, embedder, prefix=list(map(str, joined)))


def test_a_line_is_answered_before_the_next_is_written(pestle, embedder, expected):
    with started(pestle, "embed", embedder) as process:
        for text, line in zip(TEXTS, expected.splitlines(keepends=True), strict=True):
            process.stdin.write(text.encode() + b"\n")
            assert process.stdout.readline().decode() == line
        process.stdin.close()
        assert process.wait(PATIENCE_SECONDS) == 0


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "in"
    path.write_text('"the tide of the sea is the tide"\n' * 500_000)
    return path


def test_a_closed_pipe_ends_it_quietly(pestle, embedder, long_file):
    with started(pestle, "embed", embedder, "--jsonl", long_file) as process:
        assert process.stdout.read(1) == b"["
        process.stdout.close()
        assert (process.wait(PATIENCE_SECONDS), process.stderr.read()) == (0, b"")


def test_a_terminal_shows_a_bar_and_ctrl_c_leaves_no_file(pestle, embedder, long_file, tmp_path):
    with Terminal(
        pestle, "embed", embedder, "--jsonl", long_file, "--output", tmp_path / "out.npy"
    ) as terminal:
        terminal.expect(r"\[[= ]{20}\] \d+%  \d+ texts, \d+ a second")
        terminal.type("\x03")
        assert "interrupted" in terminal.finish(130)
    assert not list(tmp_path.iterdir())


def test_ctrl_c_ends_the_wait_for_input(pestle, embedder, tmp_path):
    with started(pestle, "embed", embedder, "--output", tmp_path / "out.npy") as process:
        process.stdin.write(b"tide\n")
        wait_until(lambda: any(path.stat().st_size > 128 for path in tmp_path.iterdir()))
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_SECONDS) == 130
    assert not list(tmp_path.iterdir())


def test_a_terminal_is_no_source_of_texts(pestle, embedder):
    with Terminal(pestle, "embed", embedder) as terminal:
        assert "there is no text" in terminal.finish(2)


@pytest.mark.release_only
def test_memory_does_not_follow_the_size_of_the_file(pestle, embedder, tmp_path):
    def peak(lines):
        (tmp_path / "in").write_text(jsonl(["tide " * 10_000]) * lines)
        return peak_megabytes(
            pestle, "embed", embedder, "--jsonl", tmp_path / "in", "--output", tmp_path / "out.npy"
        )

    assert peak(2000) < peak(400) + 10


def test_rerank_prints_the_best_first(pestle, reranker):
    documents = ["the tide", "sea\nof", "query", "sea " * 400]
    alone = [
        pestle.json("rerank", reranker, "tide", text)["results"][0]["relevance_score"] for text in documents
    ]
    order = sorted(range(4), key=lambda index: -alone[index])
    assert pestle.json("rerank", reranker, "tide", *documents, "--top-n", 3) == {
        "results": [{"index": index, "relevance_score": alone[index]} for index in order[:3]]
    }
    result = pestle("rerank", reranker, "tide", *documents)
    printed = [line.split("\t") for line in result.stdout.splitlines()]
    assert [(np.float32(score), json.loads(text)) for score, text in printed] == [
        (np.float32(alone[index]), documents[index]) for index in order
    ]
    assert "document 4: truncated" in result.stderr

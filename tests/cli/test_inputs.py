"""Every file or stream of text is held to the same checks."""

import sys

import pytest

READERS = [
    ["run", "--prompt-file"],
    ["run", "x", "--json-schema"],
    ["run", "x", "--chat-template"],
    ["score", "--file"],
    ["tokenize", "--chat"],
    ["tokenize", "--jsonl"],
]
each_reader = pytest.mark.parametrize("words", READERS, ids=lambda words: words[-1])

# Passes on the program's status, and ends stderr with its peak in KiB.
MEASURED = [
    sys.executable,
    "-c",
    "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr); sys.exit(status)",
]


@pytest.fixture
def cheap_refusal(pestle, model):
    def run(command, *arguments, prefix=()):
        error = pestle.error(command, model, *arguments, prefix=[*MEASURED, *prefix])
        assert int(error.split()[-1]) << 10 < 500e6
        return error

    return run


@each_reader
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_a_mark(pestle, model, tmp_path, words, encoding):
    (tmp_path / "wide").write_bytes('"Thé tide"'.encode(encoding))
    error = pestle.error(words[0], model, *words[1:], tmp_path / "wide")
    assert f"{tmp_path}/wide: " in error
    assert "UTF-16 with no byte-order mark" in error


@pytest.mark.parametrize("command", ["run", "tokenize"])
@pytest.mark.parametrize("content", ["tea".encode("utf-16-le"), b"a" * 9000 + b"\0", "a\0".encode("utf-16")])
def test_a_nul_in_standard_input(pestle, model, command, content):
    assert "standard input: it has a NUL" in pestle.error(command, model, stdin=content)


@pytest.mark.release_only
@each_reader
def test_an_endless_device(cheap_refusal, words):
    assert "/dev/zero: " in cheap_refusal(*words, "/dev/zero")


@pytest.mark.release_only
def test_an_endless_pipe_of_text(cheap_refusal):
    assert "standard input: over the limit" in cheap_refusal(
        "tokenize", prefix=["sh", "-c", 'yes | "$@"', "sh"]
    )


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("words", "megabytes"),
    [
        (["run", "x", "--json-schema"], 100),
        (["run", "x", "--json-schema"], 15),
        (["tokenize", "--chat"], 60),
        (["run", "--prompt-file"], 100),
    ],
)
def test_a_large_file(cheap_refusal, tmp_path, words, megabytes):
    file = tmp_path / "large"
    file.write_text('{"enum":[' + "{}," * (megabytes * 1_000_000 // 3) + "0]}")
    assert f"{file}: " in cheap_refusal(*words, file)
    file.unlink()


def test_a_schema_from_standard_input(pestle, model):
    assert pestle("run", model, "x", "--json-schema", "-", stdin=b'{"const": 7}').stdout.strip() == "7"
    assert "both" in pestle.error("run", model, "--json-schema", "-", stdin=b"{}", status=2)

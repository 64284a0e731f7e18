import signal

import numpy as np
import pytest
from safetensors.numpy import load, load_file

from cli.processes import PATIENCE_SECONDS, started, wait_until
from support.tiny_models import VOCAB_SIZE

TEXT = "The tide came in, and the tea went cold.\n" * 3


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    return tmp_path / "text.txt"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/logits.safetensors"


@pytest.mark.parametrize("context", [1024, 16, 7])
def test_perplexity_follows_from_the_logits(pestle, model, reference, text, out, context):
    flags = ["score", model, "--file", text, "--context", context]
    result = pestle.json(*flags, "--logits", out)
    tensors = load_file(out)
    ids, logits = tensors["ids"], tensors["logits"]
    assert (ids.dtype, logits.dtype, logits.shape) == (np.int64, np.float32, (len(ids), VOCAB_SIZE))
    assert ids.tolist() == reference.encode(TEXT).ids
    assert list(out.parent.iterdir()) == [out]

    log_probabilities = logits - np.logaddexp.reduce(logits.astype(np.float64), axis=1, keepdims=True)
    predicted = [log_probabilities[i - 1, ids[i]] for i in range(len(ids)) if i % context]
    perplexity = pytest.approx(np.exp(-np.mean(predicted)), rel=1e-5)
    assert result == {"tokens": len(ids), "perplexity": perplexity, "kl": None, "top1": None}
    assert float(pestle(*flags).stdout) == perplexity


def test_standard_input(pestle, model, text):
    piped = pestle.json("score", model, "--file", "-", stdin=TEXT.encode("utf-16"))
    assert piped == pestle.json("score", model, "--file", text)


@pytest.mark.parametrize("path", ["absent/logits", "out"])
def test_a_bad_output_path_is_named_before_the_model_is_looked_for(pestle, text, out, path):
    assert str(text.parent / path) in pestle.error(
        "score", "./none", "--file", text, "--logits", text.parent / path
    )


def test_a_failure_leaves_the_old_file(pestle, model, text, out):
    out.write_text("old")
    limited = ["sh", "-c", 'ulimit -f 16; exec "$@"', "sh"]
    assert "cannot write" in pestle.error("score", model, "--file", text, "--logits", out, prefix=limited)
    assert "token" in pestle.error("score", model, "--file", "-", "--logits", out)
    assert [path.read_text() for path in out.parent.iterdir()] == ["old"]


def test_ctrl_c_leaves_no_file(pestle, model, text, out):
    text.write_text(TEXT * 5000)
    with started(pestle, "score", model, "--file", text, "--logits", out) as process:
        wait_until(lambda: any(path.stat().st_size for path in out.parent.iterdir()))
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_SECONDS) == 130
    assert not list(out.parent.iterdir())


def test_a_link_and_a_pipe_are_written_through(pestle, model, text, out):
    out.write_text("old")
    (text.parent / "link").symlink_to(out)
    pestle("score", model, "--file", text, "--logits", text.parent / "link")
    assert (text.parent / "link").is_symlink()
    with started(pestle, "score", model, "--file", text, "--logits", "/proc/self/fd/1") as process:
        piped = process.communicate(timeout=PATIENCE_SECONDS)[0][: out.stat().st_size]
    np.testing.assert_array_equal(load(piped)["logits"], load_file(out)["logits"])

"""Whatever writes a file keeps its permissions, spares the run's inputs and leaves nothing half done."""

import fcntl
import os
import shutil
import signal
import stat

import pytest

from cli.processes import PATIENCE_SECONDS, started, wait_until
from support.tiny_encoders import bert


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return bert().write(tmp_path_factory.mktemp("embedder"))


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").write_text('"The tide came in."\n')
    return tmp_path / "text"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/result"


@pytest.fixture
def writers(model, embedder, text):
    """Each command, up to the name of its output."""
    return {
        "score": ["score", model, "--file", text, "--logits"],
        "embed": ["embed", embedder, "--jsonl", text, "--output"],
    }


@pytest.mark.parametrize("command", ["score", "embed"])
@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_a_replaced_file_keeps_its_mode(pestle, writers, out, command, mode):
    out.write_text("old")
    out.chmod(mode)
    pestle(*writers[command], out)
    assert out.stat().st_size > 100
    assert stat.S_IMODE(out.stat().st_mode) == mode


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_file_keeps_its_owner(pestle, writers, out):
    out.write_text("old")
    os.chown(out, 54321, 54322)
    pestle(*writers["score"], out)
    assert (out.stat().st_uid, out.stat().st_gid) == (54321, 54322)


def test_a_link_to_a_file_that_is_yet_to_be_is_written_through(pestle, writers, out, tmp_path):
    (tmp_path / "link").symlink_to("out/result")
    pestle(*writers["score"], tmp_path / "link")
    assert out.stat().st_size > 100


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_a_models_file_is_no_output(pestle, model, text, out, tmp_path, name, link):
    copy = shutil.copytree(model, tmp_path / "model")
    if link:
        link(copy / name, out)
    output = out if link else copy / name
    error = pestle.error("score", copy, "--file", text, "--logits", output, status=2)
    assert f"{output}: this output would overwrite an input" in error
    assert (copy / name).read_bytes() == (model / name).read_bytes()
    assert not list(tmp_path.rglob("*.partial"))


def test_an_earlier_output_in_the_models_folder_is_replaced(pestle, model, text, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    for _ in range(2):
        pestle("score", copy, "--file", text, "--logits", copy / "logits.safetensors")


@pytest.mark.parametrize("command", ["score", "embed"])
def test_the_text_is_no_output(pestle, writers, text, command):
    before = text.read_text()
    assert "overwrite an input" in pestle.error(*writers[command], text, status=2)
    assert text.read_text() == before


def test_standard_input_is_no_output(pestle, embedder, text):
    redirected = ["sh", "-c", 'exec "$@" < "$0"', text]
    assert "standard input" in pestle.error("embed", embedder, "--output", text, prefix=redirected, status=2)


def test_results_are_not_appended_to_the_lines_that_are_being_read(pestle, model, text):
    appending = ["sh", "-c", 'exec "$@" >> "$0"', text]
    assert "standard output" in pestle.error("tokenize", model, "--jsonl", text, prefix=appending, status=2)


def test_profile_spares_the_model_and_its_own_other_output(pestle, model, out, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    assert "overwrite an input" in pestle.error("profile", copy, "--html", copy / "tokenizer.json", status=2)
    assert "two outputs" in pestle.error("profile", copy, "--html", out, "--trace", out, status=2)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_partial_file(pestle, embedder, out, ending):
    with started(pestle, "embed", embedder, "--output", out) as process:
        wait_until(lambda: list(out.parent.iterdir()))
        process.send_signal(ending)
        assert process.wait(PATIENCE_SECONDS) == -ending
    assert not list(out.parent.iterdir())


def test_a_hangup_that_was_ignored_stays_so(pestle, embedder, out):
    def as_nohup_does():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    with started(pestle, "embed", embedder, "--output", out, preexec_fn=as_nohup_does) as process:
        wait_until(lambda: list(out.parent.iterdir()))
        process.send_signal(signal.SIGHUP)
        process.communicate(b"tea\n", timeout=PATIENCE_SECONDS)
    assert list(out.parent.iterdir()) == [out]


def test_the_next_run_removes_what_a_killed_one_left(pestle, writers, embedder, out):
    with started(pestle, "embed", embedder, "--output", out):
        wait_until(lambda: list(out.parent.iterdir()))
    others = [out.with_name(name) for name in ("result.mine.partial", "other.1.partial", "result.1.partial")]
    for file in others:
        file.write_text("keep")
    with others[-1].open() as still_written:
        fcntl.flock(still_written, fcntl.LOCK_EX)
        pestle(*writers["embed"], out)
    assert set(out.parent.iterdir()) == {out, *others}

"""Downloading an embedding model, whose modules have folders of their own."""

import json

import pytest

from formats.sample_repo import OFFLINE, REPO, files_in
from support.tiny_encoders import NORMALIZE, bert, dense, pooling

UNNEEDED = {"onnx/model.onnx": b"x", "2_Dense/pytorch_model.bin": b"x", "openvino/config.json": b"{}"}


@pytest.fixture
def files(hub, tmp_path):
    model = bert().with_modules(
        pooling("cls"), dense(64, 8), NORMALIZE, model={"prompts": {}}, max_seq_length=9
    )
    needed = files_in(model.write(tmp_path / "model"))
    hub.publish(REPO, needed | UNNEEDED)
    return needed


def test_pull_fetches_the_modules_and_nothing_else(user, hub, files):
    assert files_in(user.pull()) == files
    hub.mend()
    done = user.run("embed", REPO, "a")
    assert len(json.loads(done.stdout)) == 8
    assert "warning" not in done.stderr
    assert not hub.requests


def test_a_copy_that_transformers_cached_is_completed_before_it_runs(user, files):
    folder = user.pull()
    for name in files:
        if "/" in name or "sentence" in name or name == "modules.json":
            (folder / name).unlink()
    assert "modules.json is missing" in user.run("embed", REPO, "a", env=OFFLINE, status=1).stderr
    assert len(json.loads(user.run("embed", REPO, "a").stdout)) == 8
    assert files_in(folder) == files


def test_a_copy_of_which_nobody_asked_for_modules_needs_the_hub(user, files, fetch_with_python, no_network):
    fetch_with_python("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    assert "has no modules.json" in user.run("embed", REPO, "a", env=no_network, status=1).stderr
    assert len(json.loads(user.run("embed", REPO, "a").stdout)) == 8


@pytest.mark.parametrize(
    ("model", "command"),
    [(bert().with_modules(pooling("cls"), NORMALIZE), "embed"), (bert(labels=1), "rerank")],
)
def test_a_whole_encoder_starts_offline_with_no_record_of_what_is_absent(
    hub, user, tmp_path, fetch_with_python, model, command
):
    whole = files_in(model.write(tmp_path / "model"))
    hub.publish(REPO, whole)
    fetch_with_python(*whole)
    assert (
        user.run(command, REPO, "a", "b", env=OFFLINE).stdout
        == user.run(command, tmp_path / "model", "a", "b").stdout
    )


def test_a_proxys_404_does_not_hide_the_modules(hub, user, files):
    hub.has_api = False
    hub.fault("HEAD", "/modules.json", status=404)
    assert "404 for modules.json" in user.run("embed", REPO, "a", status=1).stderr
    hub.mend()
    assert len(json.loads(user.run("embed", REPO, "a").stdout)) == 8


def test_a_module_outside_the_folder_is_refused(user, hub, files):
    hub.publish(REPO, files | {"modules.json": files["modules.json"].replace(b"2_Dense", b"../2_Dense")})
    assert "not inside the model's folder" in user.pull_error()

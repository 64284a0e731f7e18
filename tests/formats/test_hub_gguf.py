"""`owner/name:TAG`."""

import numpy as np
import pytest

from formats.sample_repo import REPO
from gguf_files.cases import GGUF_CASES, wide
from gguf_files.gguf_model import Blocks

OFFLINE = {"HF_HUB_OFFLINE": "1"}


@pytest.fixture
def files(hub, tmp_path):
    def content(model):
        return model.write(tmp_path / "model.gguf").read_bytes()

    small, odd = content(GGUF_CASES["llama3"].converted()), wide()
    odd.tensors["blk.1.ffn_up.weight"] = Blocks("IQ2_XS", np.zeros((512, 74), np.uint8))
    wide().write(tmp_path / "tiny-F32.gguf", split_max_tensors=20)
    published = {
        "tiny-Q4_K_M.gguf": small,
        "tiny-UD-Q4_K_M.gguf": small + bytes(32),
        "mmproj-tiny-Q4_K_M.gguf": b"GGUF",
        "tiny.q8_0.gguf": small + bytes(64),
        "one-Q6_K.gguf": small,
        "other-Q6_K.gguf": small,
        "tiny-IQ2_XS.gguf": content(odd),
    } | {f"F32/{shard.name}": shard.read_bytes() for shard in sorted(tmp_path.glob("tiny-F32-*"))}
    hub.publish(REPO, published)
    return published


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (f"{REPO}:Q4_K_M", "tiny-Q4_K_M.gguf"),
        (f"hf.co/{REPO}:ud-q4_k_m", "tiny-UD-Q4_K_M.gguf"),
        (f"hf.co/{REPO}", "tiny-Q4_K_M.gguf"),
        (f"{REPO}:Q8_0@main", "tiny.q8_0.gguf"),
        (f"{REPO}:other-Q6_K.gguf", "other-Q6_K.gguf"),
    ],
)
def test_a_tag_fetches_its_own_file_and_a_tower_and_then_needs_no_network(hub, user, files, model, name):
    reply = user.run("run", model, "a", "-n", 3, "--seed", 1).stdout
    [snapshot] = (user.folder / "snapshots").iterdir()
    assert {each.name for each in snapshot.iterdir()} == {name, "mmproj-tiny-Q4_K_M.gguf"}
    assert (snapshot / name).read_bytes() == files[name]
    hub.requests.clear()
    assert user.run("run", model, "a", "-n", 3, "--seed", 1).stdout == reply
    assert hub.requests == []
    assert user.pull(model) == snapshot / name


def test_all_shards_are_fetched(user, files):
    first = user.pull(f"{REPO}:F32")
    assert sorted(f"F32/{each.name}" for each in first.parent.iterdir()) == [
        name for name in files if "/" in name
    ]
    user.run("run", f"{REPO}:F32", "a", "-n", 1, env=OFFLINE)
    max(first.parent.iterdir()).unlink()
    assert "not in the cache" in user.run("run", f"{REPO}:F32", "a", env=OFFLINE, status=1).stderr


@pytest.mark.usefixtures("files")
def test_a_file_that_another_program_fetched_is_found(user, fetch_with_python):
    fetch_with_python("tiny.q8_0.gguf")
    user.run("run", f"{REPO}:Q8_0", "a", "-n", 1, env=OFFLINE)


@pytest.mark.usefixtures("files")
def test_inspecting_and_refusing_read_only_headers(user):
    assert "llama" in user.run("inspect", f"{REPO}:Q4_K_M").stdout
    message = user.pull_error(f"{REPO}:IQ2_XS")
    assert f'error: {REPO}/tiny-IQ2_XS.gguf: tensor "blk.1.ffn_up.weight" has type IQ2_XS' in message
    assert not list(user.cache.rglob("*.gguf"))


@pytest.mark.usefixtures("files")
def test_a_tag_that_means_no_one_file(user):
    assert "its tags are F32, IQ2_XS, Q4_K_M, Q6_K, UD-Q4_K_M, q8_0" in user.pull_error(f"{REPO}:Q5_K_M")
    assert "one-Q6_K.gguf, other-Q6_K.gguf" in user.pull_error(f"{REPO}:Q6_K")
    assert "add its tag" in user.pull_error(REPO)

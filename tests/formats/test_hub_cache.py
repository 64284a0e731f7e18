"""Which files are fetched, and how the cache is shared with huggingface_hub."""

import json
import os

import huggingface_hub
import pytest

from formats.mock_hub import etag_of
from formats.sample_repo import FILES, OFFLINE, REPO, TOKENIZER_FILES, WEIGHTS, files_in, index_of, without
from support import tiny_models
from text.tokenizer.folder_cases import llama_json, write

UNNEEDED = {
    "tokenizer.model": b"",
    "README.md": b"#",
    "pytorch_model.bin": b"pickle",
    "vocab.json": b"{}",
    "merges.txt": b"",
}


@pytest.fixture
def runnable(hub, tmp_path):
    """Publishes a model that really loads, and returns its files."""
    files = files_in(tiny_models.gpt2().write(tmp_path / "tiny"))
    hub.publish(REPO, files)
    return files


@pytest.mark.parametrize("like_a_plain_mirror", [False, True])
def test_only_needed_files_are_fetched(hub, user, like_a_plain_mirror):
    hub.has_api = hub.redirects = not like_a_plain_mirror
    needed = {**FILES, "chat_template.jinja": b""}
    commit = hub.publish(REPO, {**needed, **UNNEEDED})
    folder = user.pull()
    assert folder == user.folder / "snapshots" / commit
    assert files_in(folder) == needed
    assert os.readlink(folder / "model.safetensors") == f"../../blobs/{etag_of('model.safetensors', WEIGHTS)}"


def test_a_push_during_the_download_does_not_mix_commits(hub, user):
    newer = {name: content + b" " for name, content in FILES.items()}
    hub.fault("HEAD", "/main/", edit=lambda reply: hub.publish(REPO, newer))
    assert files_in(user.pull()) == FILES


def test_shards_and_named_templates(hub, user):
    shards = {"a 1.safetensors": b"one", "parts/b.safetensors": b"two"}
    templates = {"chat_template.jinja": b"x", "additional_chat_templates/tool_use.jinja": b"y"}
    needed = {**without("model.safetensors"), **index_of(*shards), **shards, **templates}
    hub.publish(REPO, {**needed, "consolidated.safetensors": b"stray"})
    assert files_in(user.pull()) == needed


@pytest.mark.parametrize(
    "vocabulary",
    [
        {"vocab.json": b'{"a": 0}', "merges.txt": b""},
        {"vocab.txt": b"a\n"},
        {"tokenizer.model": b"pieces"},
        {"sentencepiece.bpe.model": b"pieces"},
    ],
)
def test_older_tokenizer_files_and_weights_of_another_name(hub, user, vocabulary):
    older = {**vocabulary, "added_tokens.json": b"{}"}
    needed = {**without("tokenizer.json", "model.safetensors"), **older, "tiny.safetensors": b"w"}
    hub.publish(REPO, needed)
    assert files_in(user.pull()) == needed
    assert files_in(user.pull(env=OFFLINE)) == needed


def test_a_tokenizer_needs_no_weights_and_no_config(hub, user):
    commit = hub.publish(REPO, TOKENIZER_FILES)
    assert json.loads(user.tokenize().stdout) == [0]
    assert files_in(user.folder / "snapshots" / commit) == TOKENIZER_FILES


@pytest.mark.parametrize("named", [{}, {"tokenizer_class": "LlamaTokenizer"}])
def test_the_models_type_decides_the_class_of_a_tokenizer_that_is_fetched_alone(hub, user, tmp_path, named):
    files = {
        "tokenizer.json": llama_json(),
        "tokenizer_config.json": {**named, "legacy": False},
        "config.json": {"model_type": "mistral"},
    }
    folder = write(files, tmp_path / "model")
    hub.publish(REPO, FILES | files_in(folder))
    assert user.run("tokenize", REPO, "<s>tea").stdout == user.run("tokenize", folder, "<s>tea").stdout
    assert {request.name for request in hub.downloads()} == set(files)


def test_a_tokenizers_snapshot_is_completed_at_its_own_commit(hub, user, runnable):
    commit = hub.refs[REPO, "main"]
    user.tokenize()
    assert not hub.downloads("model.safetensors")
    hub.publish(REPO, FILES)
    user.run("run", REPO, "a", "-n", 1)
    assert files_in(user.folder / "snapshots" / commit) == runnable
    assert len(hub.downloads("tokenizer.json")) == 1


def test_a_partial_snapshot_whose_commit_is_gone_is_replaced(hub, user, runnable):
    user.tokenize()
    hub.commits.clear()
    commit = hub.publish(REPO, {**runnable, "README.md": b"squashed"})
    user.run("run", REPO, "a", "-n", 1)
    assert (user.folder / "refs/main").read_text() == commit


def test_a_cached_model_needs_no_request_and_no_write(hub, user, runnable):
    user.pull()
    hub.requests.clear()
    before = {path: path.lstat().st_ctime_ns for path in user.home.rglob("*")}
    assert user.run("inspect", REPO).stderr == ""
    assert hub.requests == []
    assert {path: path.lstat().st_ctime_ns for path in user.home.rglob("*")} == before


@pytest.mark.release_only
def test_a_warm_start_loads_neither_curl_nor_openssl(user):
    cold, warm = (user.tokenize(env={"LD_DEBUG": "files"}).stderr for _ in range(2))
    for library in ("libcurl", "libcrypto"):
        assert library in cold
        assert library not in warm


def test_huggingface_hub_reuses_the_result(hub, user, fetch_with_python):
    folder = user.pull()
    found = huggingface_hub.snapshot_download(REPO, cache_dir=user.cache, local_files_only=True)
    assert found == str(folder)
    absent = huggingface_hub.try_to_load_from_cache(REPO, "chat_template.jinja", cache_dir=user.cache)
    assert absent is huggingface_hub._CACHED_NO_EXIST
    assert huggingface_hub.scan_cache_dir(user.cache).warnings == []
    hub.fault("GET", "/", status=403)
    fetch_with_python(*FILES)


def test_a_snapshot_from_huggingface_hub_starts_with_no_request(hub, user, runnable, fetch_with_python):
    fetch_with_python(*runnable)
    user.run("inspect", REPO)
    assert hub.requests == []


def test_a_partial_snapshot_from_huggingface_hub_is_completed(hub, user, fetch_with_python):
    fetch_with_python("model.safetensors")
    assert files_in(user.pull()) == FILES
    assert not hub.downloads("model.safetensors")


def test_pull_updates_and_fetches_only_what_changed(hub, user):
    first = user.pull()
    changed = {**FILES, "generation_config.json": b"{}"}
    hub.publish(REPO, changed)
    hub.requests.clear()
    assert files_in(user.pull()) == changed
    assert [request.name for request in hub.downloads()] == ["generation_config.json"]
    assert files_in(first) == FILES


def test_a_failed_update_leaves_the_old_snapshot_in_use(hub, user):
    first = user.pull()
    hub.publish(REPO, {**FILES, "model.safetensors": b"newer"})
    hub.fault("GET", "model.safetensors", status=403)
    assert "model.safetensors (HTTP 403)" in user.pull_error()
    assert user.pull(env=OFFLINE) == first


@pytest.mark.parametrize(
    "damage",
    [
        lambda blob: os.truncate(blob, 10),
        os.unlink,
        lambda blob: blob.write_bytes(bytes(blob.stat().st_size)),
    ],
    ids=["cut", "deleted", "zeroed"],
)
@pytest.mark.parametrize("name", ["model.safetensors.index.json", "1.safetensors"])
def test_pull_repairs_a_damaged_blob(hub, user, name, damage):
    files = {**without("model.safetensors"), **index_of("1.safetensors"), "1.safetensors": WEIGHTS}
    hub.publish(REPO, files)
    damage((user.pull() / name).resolve())
    assert files_in(user.pull()) == files


def test_a_damaged_blob_is_not_passed_on_to_another_revision(hub, user):
    (user.pull() / "tokenizer.json").write_bytes(b" " * len(FILES["tokenizer.json"]))
    hub.publish(REPO, {**FILES, "README.md": b"#"}, "v2")
    assert json.loads(user.tokenize(f"{REPO}@v2").stdout) == [0]


@pytest.mark.parametrize("weights", ["b.safetensors", "in/b.safetensors.index.json"])
def test_only_the_weights_that_the_config_names_are_fetched(hub, user, weights):
    config = json.dumps({"model_type": "gpt2", "transformers_weights": weights}).encode()
    (index,) = index_of("b.safetensors").values()
    needed = {**without("model.safetensors"), "config.json": config, weights: index, "b.safetensors": b"b"}
    hub.publish(REPO, FILES | needed)
    assert files_in(user.pull()) == needed
    assert files_in(user.pull(env=OFFLINE)) == needed


@pytest.mark.parametrize("revision", ["v1.0", "feature/x", "refs/pr/1", "the commit"])
def test_revisions(hub, user, revision):
    files = {**FILES, "model.safetensors": b"other"}
    commit = hub.publish(REPO, files, revision)
    revision = revision.replace("the commit", commit)
    folder = user.pull(f"{REPO}@{revision}")
    assert files_in(folder) == files
    assert user.pull(f"{REPO}@{revision}", env=OFFLINE) == folder
    found = huggingface_hub.try_to_load_from_cache(REPO, "config.json", user.cache, revision)
    assert found == str(folder / "config.json")


@pytest.mark.parametrize(
    ("short", "full"), [("gpt2", "openai-community/gpt2"), ("distilgpt2", "distilbert/distilgpt2")]
)
def test_a_short_name_works_without_a_redirect_and_shares_its_copy(hub, user, short, full):
    hub.publish(full, FILES)
    for first, second in ((short, full), (full, short)):
        env = {"HF_HUB_CACHE": user.home / first}
        folder = user.pull(first, env=env)
        assert files_in(folder) == FILES
        assert user.pull(second, env={**env, **OFFLINE}) == folder


def test_a_renamed_repository_is_followed(hub, user):
    def move(reply):
        reply.status = 307
        reply.headers = {"Location": hub.requests[-1].path.replace("/old-name/", f"/{REPO}/")}

    for method in ("HEAD", "GET"):
        hub.fault(method, "/old-name/", edit=move)
    assert files_in(user.pull("old-name")) == FILES


def test_where_the_cache_is(user, tmp_path):
    env = {"HF_HOME": None, "XDG_CACHE_HOME": None, "HOME": None}
    assert "set HF_HOME" in user.pull_error(env=env)
    for name, value, cache in [
        ("HOME", tmp_path, ".cache/huggingface/hub"),
        ("XDG_CACHE_HOME", tmp_path / "x", "x/huggingface/hub"),
        ("HF_HOME", "~/h", "h/hub"),
        ("HF_HUB_CACHE", tmp_path / "c", "c"),
    ]:
        env[name] = value
        assert user.pull(env=env).parents[2] == tmp_path / cache


@pytest.mark.parametrize(
    ("name", "value", "cache"),
    [
        ("HF_HOME", "$DISK/${PART}s", "disk/models/hub"),
        ("HF_HUB_CACHE", "~/$PART-$NOT_SET-${NOT_SET}-$PART-${", "model-$NOT_SET-${NOT_SET}-model-${"),
        ("HUGGINGFACE_HUB_CACHE", "$DISK", "disk"),
        ("XDG_CACHE_HOME", "~/$PART", "model/huggingface/hub"),
    ],
)
def test_variables_in_the_caches_path_are_expanded(user, tmp_path, monkeypatch, name, value, cache):
    monkeypatch.chdir(tmp_path)
    env = {"HF_HOME": None, "HOME": tmp_path, "DISK": tmp_path / "disk", "PART": "model", name: value}
    assert user.pull(env=env).parents[2] == tmp_path / cache


def test_links_can_be_turned_off(user):
    folder = user.pull(env={"HF_HUB_DISABLE_SYMLINKS": 1})
    assert files_in(folder) == FILES
    assert not any(path.is_symlink() for path in folder.iterdir())


def test_a_cache_that_cannot_be_written(user):
    user.home.write_text("a file, which even root cannot make a folder in")
    assert "set HF_HOME to a writable folder" in user.pull_error()


def test_offline_makes_no_request(hub, user):
    assert "HF_HUB_OFFLINE" in user.pull_error(env={"HF_HUB_OFFLINE": "True"})
    assert hub.requests == []
    user.tokenize(env={"HF_HUB_OFFLINE": "0"})
    assert "config.json is missing from the cache" in user.pull_error(env=OFFLINE)


@pytest.mark.parametrize(
    ("files", "has_api", "message"),
    [
        ({**FILES, "config.json": b'{"model_type": "mamba"}'}, True, "mamba"),
        (without("config.json"), True, "has no config.json"),
        (without("tokenizer.json"), True, "has no tokenizer"),
        (
            {
                **FILES,
                "config.json": b'{"model_type": "bert", "architectures": ["BertForQuestionAnswering"]}',
            },
            True,
            "question answering",
        ),
        ({**without("model.safetensors"), "pytorch_model.bin": b"p"}, False, "found pytorch_model.bin"),
        ({"tiny.Q4_0.gguf": b"GGUF"}, True, "found tiny.Q4_0.gguf"),
        (
            {
                **without("model.safetensors"),
                **index_of("1.safetensors", "2.safetensors"),
                "1.safetensors": b"1",
            },
            True,
            "has no 2.safetensors",
        ),
    ],
)
def test_a_model_that_cannot_run_is_refused_before_its_weights(hub, user, files, has_api, message):
    hub.has_api = has_api
    hub.publish(REPO, files)
    assert message in user.pull_error()
    assert all(request.name.endswith(".json") for request in hub.downloads())


def test_a_name_that_is_no_hub_id_makes_no_request(hub, user, tmp_path):
    for path in ("./absent", "../absent", tmp_path / "absent", "a/b/c", "absent/", "~/absent", "a--b"):
        assert f"{path}: no such folder" in user.pull_error(path)
    for name, message in (("model.safetensors", "name the model's folder"), ("model.gguf", "GGUF")):
        (tmp_path / name).touch()
        assert message in user.pull_error(tmp_path / name)
    for model in ("", f"{REPO}@", f"{REPO}@../../x"):
        user.pull_error(model, status=2)
    assert user.pull(tmp_path) == tmp_path
    assert hub.requests == []


def test_missing_and_gated_models(hub, user):
    assert "if it is private or gated, set HF_TOKEN" in user.pull_error("owner/absent")
    assert 'no branch, tag or commit "v9"' in user.pull_error(f"{REPO}@v9")
    hub.fault("HEAD", "/", status=403, headers={"X-Error-Code": "GatedRepo"})
    assert f"ask for access at {hub.url}/{REPO}" in user.pull_error()
    assert not user.home.exists()

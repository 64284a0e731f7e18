"""`serve --on-demand`: what counts as downloaded, and that a request reaches nothing else."""

import json
import shutil

import pytest

from formats.sample_repo import files_in
from gguf_files.cases import GGUF_CASES, wide
from server.serving import SHORT
from support.tiny_adapters import lora
from support.tiny_encoders import bert, pooling
from support.tiny_models import gpt2, llama

NOT_FOUND = (404, "model_not_found")


@pytest.fixture
def download(hub, user, tmp_path):
    """Publishes a tiny model and pulls it. Returns its snapshot."""

    def run(repo, model, revision="main"):
        hub.publish(repo, files_in(model.write(tmp_path / "sources" / revision / repo)), revision)
        return user.pull(f"{repo}@{revision}")

    return run


@pytest.fixture
def on_demand(serve, hub, user):
    """Starts a server, which must then leave the Hub alone."""
    asked = []

    def start(*arguments):
        server = serve("--on-demand", *arguments, env=user.env)
        hub.requests.clear()
        asked.append(server)
        return server

    yield start
    assert asked
    assert hub.requests == []


def refusal(server, name):
    return server.post("/v1/completions", SHORT | {"model": name}).refusal()


def test_downloads_are_listed_and_load_when_named(pestle, download, on_demand):
    folders = {"a/chat": download("a/chat", llama()), "gpt2": download("gpt2", gpt2())}
    folders["a/chat@v2"] = download("a/chat", llama(seed=2), "v2")
    download("a/embed", bert().with_modules(pooling("mean")))
    server = on_demand()
    kinds = {name: model["kind"] for name, model in server.models().items()}
    assert kinds == dict.fromkeys(folders, "decoder") | {"a/embed": "embedder"}
    assert server.metric("pestle_model_loads_total") == 0
    for name, folder in folders.items():
        alone = pestle.json("run", folder, SHORT["prompt"], "--raw", "-n", SHORT["max_tokens"])
        assert server.complete(name) == server.complete(f"{name}:latest") == alone["text"]
    assert server.complete("openai-community/gpt2") == server.complete("gpt2")
    assert server.post("/v1/embeddings", {"model": "a/embed", "input": "tide"}).status == 200
    assert server.metric("pestle_model_loads_total") == 4
    assert refusal(server, "") == (400, "missing_required_parameter")


def test_gguf_files_go_by_their_tags(hub, user, on_demand, tmp_path):
    content = GGUF_CASES["llama3"].converted().write(tmp_path / "model.gguf").read_bytes()
    wide().write(tmp_path / "tiny-F32.gguf", split_max_tensors=20)
    names = ["tiny-Q4_K_M.gguf", "tiny-Q8_0.gguf", "one-Q6_K.gguf", "other-Q6_K.gguf"]
    shards = {f"F32/{shard.name}": shard.read_bytes() for shard in tmp_path.glob("tiny-F32-*")}
    hub.publish("a/gguf", dict.fromkeys(names, content) | shards)
    first_shard = [user.pull(f"a/gguf:{tag}") for tag in ("Q4_K_M", "one-Q6_K.gguf", "F32")][-1]
    server = on_demand()
    assert set(server.models()) == {"a/gguf:Q4_K_M", "a/gguf:one-Q6_K.gguf", "a/gguf:F32"}
    spellings = [
        "a/gguf:Q4_K_M",
        "a/gguf:q4_k_m",
        "hf.co/a/gguf",
        "hf.co/a/gguf:Q4_K_M:latest",
        "a/gguf:latest",
    ]
    assert (
        len({server.complete(name) for name in spellings}) == server.metric("pestle_model_loads_total") == 1
    )
    max(first_shard.parent.iterdir()).unlink()
    assert refusal(server, "a/gguf:Q8_0") == refusal(server, "a/gguf:F32") == NOT_FOUND


def test_downloads_may_come_and_go_while_it_runs(hub, user, download, on_demand):
    server = on_demand()
    assert (server.models(), refusal(server, "a/new")) == ({}, NOT_FOUND)
    download("a/new", llama())
    download("a/unused", llama())
    hub.requests.clear()
    text = server.complete("a/new")
    shutil.rmtree(user.cache)
    assert (list(server.models()), server.complete("a/new")) == (["a/new"], text)
    assert refusal(server, "a/unused") == NOT_FOUND


def test_only_whole_and_supported_models_count(hub, download, on_demand, tmp_path):
    (download("a/partial", llama()) / "model.safetensors").unlink()
    config = download("a/strange", llama()) / "config.json"
    config.write_text(json.dumps({"model_type": "strange"}))
    hub.publish("a/remote", files_in(llama().write(tmp_path / "remote")))
    server = on_demand()
    assert server.models() == {}
    for name in ("a/partial", "a/strange", "a/remote", "a/remote:Q4_K_M"):
        assert refusal(server, name) == NOT_FOUND


def test_a_name_is_never_a_path(download, on_demand, tmp_path, monkeypatch):
    snapshot = download("a/chat", llama())
    monkeypatch.chdir(tmp_path)
    for folder in ("a/chat", "a/local", "local"):
        gpt2().write(tmp_path / folder)
    server = on_demand()
    paths = ["a/local", "local", "./local", "./a/chat", tmp_path / "local", snapshot, ".", "..", "a/../local"]
    in_cache = [
        "a--chat",
        "a/chat/",
        "a/chat@../refs/main",
        "a/chat@",
        "a/chat:../x",
        "a/chat\0",
        "a/" * 5000,
    ]
    for name in map(str, paths + in_cache):
        assert refusal(server, name) == NOT_FOUND, name
    assert server.get("/v1/models/..%2Flocal").refusal() == NOT_FOUND
    server.complete("a/chat")
    assert server.models()["a/chat"]["max_model_len"] == llama().config["max_position_embeddings"]


def test_a_load_fetches_nothing_that_a_download_refers_to(hub, user, download, on_demand, tmp_path):
    download("a/base", llama())
    adapter = lora(llama(), "_proj", base_model_name_or_path="a/base").write(tmp_path / "adapter")
    hub.publish("a/tuned", files_in(llama().write(tmp_path / "tuned")) | files_in(adapter))
    user.pull("a/tuned")
    shutil.rmtree(user.cache / "models--a--base")
    server = on_demand()
    assert refusal(server, "a/tuned") == (500, "model_load_failed")
    server.wait_for_log("a/base: .* nothing is downloaded for a request")


def test_named_models_come_first_and_flags_reach_the_others(download, on_demand, tmp_path):
    download("a/long", llama())
    download("a/short", llama(max_position_embeddings=64))
    download("a/hidden", llama())
    server = on_demand(gpt2().write(tmp_path / "own"), "--served-model-name", "a/hidden", "--context", 100)
    assert server.complete("") == server.complete("a/hidden") != server.complete("a/long")
    server.complete("a/short")
    contexts = [(name, model["max_model_len"]) for name, model in server.models().items()]
    assert contexts == [("a/hidden", 100), ("a/long", 100), ("a/short", 64)]


def test_the_files_models_are_downloaded_at_the_start(serve, hub, user, tmp_path, monkeypatch):
    hub.publish("a/chat", files_in(llama().write(tmp_path / "source")))
    hub.publish("a/adapter", files_in(lora(llama(), "_proj").write(tmp_path / "adapter")))
    config = tmp_path / "source" / "pestle.toml"
    config.write_text('[models.chat]\nsource = "a/chat"\nlora = "a/adapter"\nload = "request"\n')
    # A folder of that name counts only beside the file.
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a" / "chat").mkdir(parents=True)
    server = serve("--config", config, env=user.env)
    hub.requests.clear()
    server.complete("chat")
    assert refusal(server, "a/chat") == NOT_FOUND
    assert hub.requests == []

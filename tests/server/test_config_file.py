"""`serve --config`."""

import shutil

import pytest

from server.serving import SHORT
from support.tiny_adapters import lora
from support.tiny_models import gpt2, llama

MODEL = '[models.a]\nsource = "model"\n'
CHAT = {"messages": [{"role": "user", "content": "a"}]}


def contexts(server):
    return [(name, model["max_model_len"]) for name, model in server.models().items()]


def test_models_have_names_aliases_and_an_order(serve, write_config, chat_model, embedder, tmp_path):
    other = gpt2().write(tmp_path / "other")
    zebra = {"source": chat_model, "aliases": ["gpt-4o", "big:latest"]}
    server = serve(*write_config(vectors={"source": embedder}, zebra=zebra, ant={"source": other}))
    assert list(server.models()) == ["vectors", "zebra", "ant"]
    texts = {server.complete(name) for name in ("", "zebra", "gpt-4o", "gpt-4o:latest", "big:latest")}
    assert len(texts) == 1
    assert server.complete("ant") not in texts
    assert server.post("/v1/completions", SHORT | {"model": "gpt-4o"}).json()["model"] == "zebra"
    assert server.get("/v1/models/gpt-4o").json()["id"] == "zebra"
    assert server.post("/v1/completions", SHORT | {"model": str(other)}).status == 404


def test_a_models_flag_beats_the_command_line_which_beats_the_top(serve, write_config, chat_model):
    top = {"context": 70, "api-key": "sesame", "allow-host": ["file.example"], "port": 1}
    config = write_config(top, plain={"source": chat_model}, own={"source": chat_model, "context": 90})
    key = {"X-Api-Key": "sesame"}

    def seen(server):
        assert server.get("/v1/models").status == 401
        hosts = [server.get("/health", {"Host": host}).status for host in ("file.example", "line.example")]
        return [model["max_model_len"] for model in server.get("/v1/models", key).json()["data"]], hosts

    assert seen(serve(*config)) == ([70, 90], [200, 403])
    assert seen(serve(chat_model, *config, "--context", 80, "--allow-host", "line.example")) == (
        [80, 80, 90],
        [403, 200],
    )


@pytest.mark.parametrize("load", ["start", "request"])
def test_paths_are_relative_to_the_file(serve, pestle, write_config, chat_model, tmp_path, load):
    shutil.copytree(chat_model, tmp_path / "models" / "chat")
    adapter = lora(llama(), "_proj").write(tmp_path / "adapter")
    (tmp_path / "short.jinja").write_text("a")
    plain = {"source": "models/chat", "load": load}
    own = {"lora": "adapter", "quant": "q8", "draft": "./models/chat", "chat-template": "~/short.jinja"}
    server = serve(*write_config(tuned=plain | own, plain=plain), env={"HOME": tmp_path})
    for name, flags in {"tuned": ["--lora", adapter, "--quant", "q8"], "plain": []}.items():
        alone = pestle.json("run", chat_model, SHORT["prompt"], "--raw", "-n", SHORT["max_tokens"], *flags)
        assert server.complete(name) == alone["text"]
        tokens = server.post("/tokenize", CHAT | {"model": name}).json()["tokens"]
        assert (len(tokens) == 1) == (name == "tuned")


def test_a_switch_can_be_turned_off_for_one_model(serve, write_config, embedder):
    tables = {"cuts": {"source": embedder}, "refuses": {"source": embedder, "truncate": False}}
    server = serve(*write_config({"truncate": True}, **tables))
    statuses = [server.post("/v1/embeddings", {"model": name, "input": "a " * 999}).status for name in tables]
    assert statuses == [200, 400]


def test_an_encoder_keeps_its_own_flags_beside_a_decoder(serve, write_config, chat_model, embedder):
    tables = {
        "chat": {"source": chat_model},
        "a": {"source": embedder},
        "b": {"source": embedder, "context": 50},
    }
    assert contexts(serve(*write_config({"context": 99}, **tables))) == [("chat", 99), ("a", 300), ("b", 50)]


def test_a_models_own_kv_memory_is_apart_from_the_others(serve, write_config, chat_model):
    tables = {name: {"source": chat_model} for name in "abc"}
    tables["c"]["kv-memory"] = "3M"
    metrics = serve(*write_config({"kv-memory": "2M"}, **tables)).metrics()
    assert [metrics[f'pestle_kv_pages{{model="{name}"}}'] for name in "abc"] == [32, 32, 96]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(serve, chat_model, tmp_path, encoding):
    text = f"context = 77\r\n[models.'é']\r\nsource = '{chat_model}'\r\n"
    (tmp_path / "pestle.toml").write_bytes(text.encode(encoding))
    assert contexts(serve("--config", tmp_path / "pestle.toml")) == [("é", 77)]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("\nquamt = 'q4'", 2, 'unknown key "quamt"; did you mean "quant"?'),
        ("on_demand = true", 1, 'did you mean "on-demand"?'),
        ("[model.a]", 1, 'did you mean "models"?'),
        ("colour = 1", 1, "pestle serve --help"),
        ("config = 'other.toml'", 1, "unknown key"),
        (MODEL + "aliasses = ['b']", 3, 'did you mean "aliases"?'),
        (MODEL + "alias = ['b']", 3, "the keys here are source, aliases, load"),
        (MODEL + "port = 1", 3, "port is for the whole server"),
        (MODEL + "device = 'cpu'", 3, "device is for the whole server"),
        ("source = 'model'", 1, "belongs in a table"),
        ("[[models]]", 1, "a table of its own"),
        ("[models]\na = 'model'", 2, 'source = "..."'),
        ("\n[models.a]\nquant = 'q4'", 2, 'source = "..."'),
        ("[models.llama3.2]\nsource = 'model'", 1, '[models."llama3.2"]'),
        ("port = 70000", 1, "--port takes a whole number from 0 to 65535"),
        ("port = [1, 2]", 1, "port takes one text or number"),
        ("host = 2027-01-01", 1, "host takes one text or number"),
        ("truncate = 'yes'", 1, "truncate takes true or false"),
        ("allow-host = ['a', 1]", 1, "a list of texts"),
        ("allow-origin = 'example.com'", 1, "--allow-origin takes"),
        ("api-key = ''", 1, "not empty"),
        ("isa = 'z80'", 1, "z80"),
        ("device = 'abacus'", 1, "abacus"),
        ("unload-after = '5m'", 1, "--unload-after takes"),
        (MODEL + "quant = 'q7'", 3, 'quantization "q7" is not supported'),
        (MODEL + "context = 1.5", 3, "--context takes a whole number"),
        (MODEL + "think = 'maybe'", 3, "--think takes on or off"),
        (MODEL + "lora = ''", 3, "--lora takes"),
        (MODEL + 'lora = "a\\u0000b"', 3, "NUL"),
        (MODEL + "load = 'later'", 3, '"start" or "request"'),
        (MODEL + "unload-after = 5", 1, "stays loaded"),
        ("parallel = 'tensor'\n" + MODEL + "prefix-cache = 'b'", 2, "cannot be used with --parallel"),
        (MODEL + "[models.b]\nsource = 'model'\naliases = ['a']", 3, 'two models are named "a"'),
        (MODEL + "aliases = ['']", 1, "a model needs a name"),
        (MODEL + MODEL, 3, "not valid TOML"),
        ("\nquant = q4", 2, "not valid TOML"),
        ("[.a]", 1, "not valid TOML"),
        ("a = " + "[" * 9999, 1, "not valid TOML"),
        ("a" + ".a" * 4096 + " = 1", 1, ""),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_fault_is_named_with_its_line(pestle, tmp_path, text, line, message):
    (tmp_path / "pestle.toml").write_text(text)
    error = pestle.error("serve", "--port", 0, "--config", tmp_path / "pestle.toml", status=2, timeout=60)
    assert error.startswith(f"error: {tmp_path}/pestle.toml:{line}: ")
    assert message in error


def test_a_key_cannot_nest_without_end(pestle, tmp_path):
    (tmp_path / "pestle.toml").write_text("a" + ".a" * 32000 + " = 1")
    error = pestle.error("serve", "--port", 0, "--config", tmp_path / "pestle.toml", status=2)
    assert "limit of 4096 dots" in error


@pytest.mark.parametrize("load", ["start", "request"])
def test_a_model_that_cannot_run_stops_the_start(pestle, write_config, chat_model, embedder, load):
    def error(status, **table):
        return pestle.error("serve", "--port", 0, *write_config(a=table | {"load": load}), status=status)

    assert "pestle.toml:1: " in error(1, source="./missing")
    assert "pestle.toml:1: a context of 999999" in error(1, source=chat_model, context=999999)
    assert "missing.jinja" in error(1, source=chat_model, **{"chat-template": "missing.jinja"})
    assert "pestle.toml:1: --prefix-cache cannot" in error(
        1, source=chat_model, **{"prefix-cache": "pestle.toml"}
    )
    assert "pestle.toml:1: draft needs a model that generates" in error(2, source=embedder, draft="ngram")


def test_the_file_must_be_there_and_be_small_and_name_something(pestle, tmp_path):
    file = tmp_path / "pestle.toml"
    assert f"{file}: " in pestle.error("serve", "--config", file)
    file.write_text("#" * (64 << 10))
    assert "names no model" in pestle.error("serve", "--config", file, status=2)
    assert "pestle.toml" not in pestle.error("serve", "--config", file, "--quant", "q7", status=2)
    file.write_text("#" * (65 << 10))
    assert "65536" in pestle.error("serve", "--config", file)
    assert "MODEL is required" in pestle.error("serve", status=2)

"""`pestle inspect` of a model that is not downloaded."""

import json

import pytest

from formats.sample_repo import REPO, files_in
from support.raw_safetensors import write_safetensors
from support.tiny_adapters import lora
from support.tiny_encoders import bert, dense, pooling
from support.tiny_models import llama


def in_shards(model, folder):
    (model.write(folder) / "model.safetensors").unlink()
    places = {name: f"{index % 2}.safetensors" for index, name in enumerate(model.tensors)}
    for shard in set(places.values()):
        write_safetensors(
            folder / shard, {name: model.tensors[name] for name in places if places[name] == shard}
        )
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder


MODELS = {
    "one file": llama().write,
    "long header": llama(num_hidden_layers=24, hidden_size=16, intermediate_size=16).write,
    "shards": lambda folder: in_shards(llama(), folder),
    "modules": bert().with_modules(pooling("cls"), dense(64, 8)).write,
}


def inspect(user, *arguments, **options):
    return json.loads(user.run("inspect", *arguments, "--json", **options).stdout)


@pytest.mark.parametrize(
    ("name", "honours_ranges"), [*((name, True) for name in MODELS), ("long header", False)]
)
def test_headers_give_the_same_answer_as_the_whole_model(hub, user, tmp_path, name, honours_ranges):
    folder, scratch = MODELS[name](tmp_path / "model"), tmp_path / "scratch"
    scratch.mkdir()
    hub.honours_ranges = honours_ranges
    snapshot = user.folder / "snapshots" / hub.publish(REPO, files_in(folder))
    outlined, whole = inspect(user, REPO, env={"TMPDIR": scratch}), inspect(user, folder)
    # Without their values, the two layers' joined biases look alike and are counted once.
    whole["weight_bytes"] -= 3 * 64 * 4 if name == "modules" else 0
    assert outlined == whole | {"folder": str(snapshot)}
    for request in hub.downloads():
        assert request.name != "tokenizer.json"
        if request.name.endswith(".safetensors") and "Dense" not in request.path:
            assert int(request.headers["range"].removeprefix("bytes=0-")) < 30_000
    assert not list(snapshot.glob("*.safetensors"))
    assert not list(scratch.iterdir())
    assert files_in(user.pull()) == files_in(folder)


def test_an_adapter_is_not_downloaded_either(hub, user, tmp_path):
    model, adapter = llama().write(tmp_path / "model"), lora(llama(), "q_proj").write(tmp_path / "adapter")
    hub.publish("owner/adapter", files_in(adapter))
    expected = inspect(user, model, "--lora", adapter)
    assert inspect(user, model, "--lora", "owner/adapter") == expected
    assert not list(user.cache.glob("*/snapshots/*/*.safetensors"))


def test_headers_show_weights_that_do_not_fit_or_are_cut_short(hub, user, tmp_path):
    files = files_in(llama().write(tmp_path / "model"))
    hub.publish(REPO, files | {"model.safetensors": files["model.safetensors"][:-1]})
    assert "truncated" in inspect(user, REPO, status=1)["reason"]
    hub.publish("owner/other", files | {"config.json": json.dumps(llama(vocab_size=9).config).encode()})
    assert "config.json calls for [9, 64]" in inspect(user, "owner/other", status=1)["reason"]

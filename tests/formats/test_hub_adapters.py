"""Adapters on the Hub."""

import json

import pytest

from formats.sample_repo import OFFLINE, REPO, files_in
from support.tiny_adapters import lora
from support.tiny_models import CHATML, llama, tokenizer_files

ADAPTER = "owner/adapter"
REPLY = ["tea", "--raw", "-n", 12, "--ignore-eos"]


def publish(hub, folder, **config):
    lora(llama(), "q_proj", **config).write(folder)
    hub.publish(ADAPTER, {path.name: path.read_bytes() for path in folder.iterdir()} | {"optimizer.pt": b"x"})


def test_only_the_adapters_own_files_are_fetched_and_only_once(hub, user, tmp_path):
    publish(hub, tmp_path / "adapter")
    command = ["run", llama().write(tmp_path / "model"), *REPLY, "--lora"]
    expected = user.run(*command, tmp_path / "adapter").stdout
    assert user.run(*command, ADAPTER).stdout == expected
    assert user.run(*command, ADAPTER, env=OFFLINE).stdout == expected
    fetched = {path.name for path in user.cache.glob("*/snapshots/*/*")}
    assert fetched == {"adapter_config.json", "adapter_model.safetensors"}


def test_another_kind_is_refused_before_its_weights_are_fetched(hub, user, tmp_path):
    publish(hub, tmp_path / "adapter", peft_type="IA3")
    assert "IA3" in user.run("inspect", llama().write(tmp_path / "model"), "--lora", ADAPTER, status=1).stderr
    assert not list(user.cache.glob("*/snapshots/*/*.safetensors"))


def test_pull_updates_an_adapter_and_its_tokenizer(hub, user, tmp_path):
    publish(hub, tmp_path / "adapter")
    command = ["run", llama().write(tmp_path / "model"), "tea", "-n", 12, "--ignore-eos", "--lora"]
    old = user.run(*command, ADAPTER).stdout
    for name, content in tokenizer_files(CHATML).items():
        (tmp_path / "adapter" / name).write_text(json.dumps(content))
    publish(hub, tmp_path / "adapter", seed=1)
    assert files_in(user.pull(ADAPTER)) == files_in(tmp_path / "adapter")
    assert (
        user.run(*command, ADAPTER, env=OFFLINE).stdout
        == user.run(*command, tmp_path / "adapter").stdout
        != old
    )


def test_an_adapter_that_is_named_as_a_model_is_told_its_base(hub, user, tmp_path):
    publish(hub, tmp_path / "adapter", base_model_name_or_path="owner/base")
    assert "(owner/base), and give this to --lora" in user.run("run", ADAPTER, "a", status=1).stderr


@pytest.mark.parametrize("base", [None, REPO, "owner/base"])
def test_a_repositorys_own_adapter_applies_to_the_weights_that_it_names(hub, user, tmp_path, base):
    adapter = lora(llama(), "_proj", base_model_name_or_path=base).write(tmp_path / "adapter")
    own, other = (llama(seed).write(tmp_path / str(seed)) for seed in (0, 1))
    hub.publish(REPO, files_in(own) | files_in(adapter))
    hub.publish("owner/base", files_in(other))
    expected = user.run("run", other if base == "owner/base" else own, *REPLY, "--lora", adapter).stdout
    user.pull()
    assert user.run("run", REPO, *REPLY, env=OFFLINE).stdout == expected


@pytest.mark.parametrize("base", ["owner/gone", "/trainer/base"])
def test_a_repository_whose_adapters_base_is_lost_is_refused_with_a_way_round(hub, user, tmp_path, base):
    adapter = lora(llama(), "_proj", base_model_name_or_path=base).write(tmp_path / "adapter")
    own = llama().write(tmp_path / "own")
    hub.publish(REPO, files_in(own) | files_in(adapter))
    refusal = user.run("run", REPO, *REPLY, status=1).stderr
    assert f"trained on {base}" in refusal
    assert f"--lora {REPO}" in refusal
    expected = user.run("run", own, *REPLY, "--lora", adapter).stdout
    assert user.run("run", REPO, *REPLY, "--lora", REPO).stdout == expected


@pytest.mark.parametrize("has_api", [True, False])
def test_a_repositorys_own_weights_are_fetched_only_when_they_are_used(hub, user, tmp_path, has_api):
    hub.has_api = has_api
    adapter = lora(llama(), "_proj", base_model_name_or_path="owner/base").write(tmp_path / "adapter")
    own, other = (llama(seed).write(tmp_path / str(seed)) for seed in (0, 1))
    hub.publish(REPO, files_in(own) | files_in(adapter))
    hub.publish("owner/base", files_in(other))
    user.run("inspect", REPO)
    assert user.run("run", REPO, *REPLY).stdout == user.run("run", REPO, *REPLY, env=OFFLINE).stdout
    user.run("inspect", REPO, env=OFFLINE)
    weights = user.pull() / "model.safetensors"
    assert not weights.exists()

    another = [*REPLY, "--lora", lora(llama(), "q_proj").write(tmp_path / "another")]
    assert user.run("run", REPO, *another).stdout == user.run("run", own, *another).stdout
    weights.write_bytes(b"damaged")
    user.pull()
    assert weights.read_bytes() == (own / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("base", "is_another"),
    [
        ("owner/model-instruct", True),
        ("stranger/model", True),
        ("Owner/Model", False),
        ("/trainer/model/", False),
        (f"/cache/models--owner--model/snapshots/{'0' * 40}", False),
    ],
)
def test_an_adapter_for_another_repository_says_so(hub, user, tmp_path, base, is_another):
    hub.publish(REPO, files_in(llama().write(tmp_path / "model")))
    adapter = lora(llama(), "q_proj", base_model_name_or_path=base).write(tmp_path / "adapter")
    said = user.run("run", REPO, *REPLY, "--lora", adapter).stderr
    assert (f"trained on {base}, but it is applied to {REPO}" in said) == is_another

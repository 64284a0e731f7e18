"""`--lora` with a Hub id."""

from support.tiny_adapters import lora
from support.tiny_models import llama

ADAPTER = "owner/adapter"


def publish(hub, folder, **config):
    lora(llama(), "q_proj", **config).write(folder)
    hub.publish(ADAPTER, {path.name: path.read_bytes() for path in folder.iterdir()} | {"optimizer.pt": b"x"})


def test_only_the_adapters_own_files_are_fetched_and_only_once(hub, user, tmp_path):
    publish(hub, tmp_path / "adapter")
    command = ["run", llama().write(tmp_path / "model"), "tea", "--raw", "-n", 12, "--ignore-eos", "--lora"]
    expected = user.run(*command, tmp_path / "adapter").stdout
    assert user.run(*command, ADAPTER).stdout == expected
    assert user.run(*command, ADAPTER, env={"HF_HUB_OFFLINE": 1}).stdout == expected
    fetched = {path.name for path in user.cache.glob("*/snapshots/*/*")}
    assert fetched == {"adapter_config.json", "adapter_model.safetensors"}


def test_another_kind_is_refused_before_its_weights_are_fetched(hub, user, tmp_path):
    publish(hub, tmp_path / "adapter", peft_type="IA3")
    assert "IA3" in user.run("inspect", llama().write(tmp_path / "model"), "--lora", ADAPTER, status=1).stderr
    assert not list(user.cache.glob("*/snapshots/*/*.safetensors"))

"""A mock Hub, and the program with an empty cache and none of the caller's Hub settings."""

import os
import socket
import subprocess
from pathlib import Path

import huggingface_hub
import pytest

from formats.mock_hub import MockHub
from formats.sample_repo import FILES, REPO


class HubUser:
    def __init__(self, pestle, hub, home):
        self.pestle = pestle
        self.home = home
        self.cache = home / "hub"
        self.folder = self.cache / "models--owner--model"
        inherited = [name for name in os.environ if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_"))]
        self.env = {**dict.fromkeys(inherited), "HF_HOME": home, "HF_ENDPOINT": hub.url, "no_proxy": "*"}

    def run(self, *args, env=None, **options):
        return self.pestle(*args, env={**self.env, **(env or {})}, timeout=60, **options)

    def pull(self, model=REPO, **options):
        return Path(self.run("pull", model, **options).stdout.strip())

    def pull_error(self, model=REPO, status=1, **options):
        return self.run("pull", model, status=status, **options).stderr

    def start_pull(self, env=None):
        return subprocess.Popen(
            [self.pestle.binary, "pull", REPO],
            env=self.pestle.environment({**self.env, **(env or {})}),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def tokenize(self, model=REPO, **options):
        return self.run("tokenize", model, "a", **options)


@pytest.fixture
def hub():
    server = MockHub()
    server.publish(REPO, FILES)
    yield server
    server.close()


@pytest.fixture
def user(pestle, hub, tmp_path):
    return HubUser(pestle, hub, tmp_path / "hugging face")


@pytest.fixture
def fetch_with_python(hub, user, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)

    def fetch(*names):
        for name in names:
            huggingface_hub.hf_hub_download(REPO, name, cache_dir=user.cache, endpoint=hub.url, token=False)
        hub.requests.clear()

    return fetch


@pytest.fixture
def no_network():
    """Variables under which the Hub is a port that nothing listens on."""
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{unanswered.getsockname()[1]}"}

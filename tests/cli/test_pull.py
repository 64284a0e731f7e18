"""What a download shows. tests/formats covers the transfer itself."""

import os
from pathlib import Path

import pytest

from cli.terminal import CTRL_C, Terminal
from formats.mock_hub import MockHub
from formats.sample_repo import FILES, REPO, files_in

LARGE_FILES = FILES | {"model.safetensors": bytes(5_000_000)}


@pytest.fixture
def hub():
    server = MockHub()
    server.publish(REPO, LARGE_FILES)
    yield server
    server.close()


@pytest.fixture
def env(hub, tmp_path):
    inherited = dict.fromkeys(name for name in os.environ if name.startswith(("HF_", "HUGGING")))
    return inherited | {"HF_HOME": tmp_path, "HF_ENDPOINT": hub.url, "no_proxy": "*"}


def test_the_folder_goes_to_stdout_and_plain_progress_to_stderr(pestle, env):
    result = pestle("pull", REPO, env=env)
    folder = result.stdout.removesuffix("\n")
    assert files_in(Path(folder)) == LARGE_FILES
    progress = [line for line in result.stderr.split("\n") if line.startswith("model.safetensors: ")]
    assert "% of 5.0 MB" in progress[0]
    assert progress[-1] == "model.safetensors: 5.0 MB, done"
    assert not set("\x1b\r") & set(result.stderr)
    assert pestle.json("pull", REPO, env=env) == {"folder": folder}


@pytest.mark.parametrize("command", ["pull", "run"])
def test_a_terminal_gets_a_bar_and_ctrl_c_stops_the_download(pestle, hub, env, command):
    weights = f"/content/{REPO}/resolve/{hub.refs[REPO, 'main']}/model.safetensors"
    hub.fault("GET", weights, cut_after=1_000_000, hold=hub.release)
    with Terminal(pestle, command, REPO, env=env) as terminal:
        terminal.expect(r"\[[= ]{20}\] \d+% of 5.0 MB")
        terminal.type(CTRL_C)
        assert "interrupted" in terminal.finish(status=130)

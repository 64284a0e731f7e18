import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from cli.terminal import Terminal

# What is typed before a tab, and the line after it.
TYPING = {
    "tok": "tokenize",
    "cache cl": "cache clear",
    "run m --temper": "run m --temperature",
    "run m --isa po": "run m --isa portable",
    "run m --isa=po": "run m --isa=portable",
    "run m --prompt-file not": "run m --prompt-file notes.txt",
    "run m --prompt-file=not": "run m --prompt-file=notes.txt",
    "run --raw --seed 1 my": "run --raw --seed 1 my-model/",
    "run owner/na": "run owner/name",
    "run a/b@v1 --draft ng": "run a/b@v1 --draft ngram",
    "run m --seed not": "run m --seed not",
}


def offered(pestle, *words, env=None):
    paths, *lines = pestle("__complete", *words, env=env).stdout.splitlines()
    return paths, [line.split("\t")[0] for line in lines]


@pytest.fixture
def desk(pestle, tmp_path, monkeypatch):
    """The environment of a user with a file, a model's folder and a cached model."""
    monkeypatch.chdir(tmp_path)
    Path("notes.txt").touch()
    Path("my-model").mkdir()
    for name in ("models--owner--name", "models--gpt2", "datasets--owner--data", "models--$(id)"):
        (tmp_path / "hub" / name).mkdir(parents=True)
    path = f"{Path(pestle.binary).parent}:{os.environ['PATH']}"
    return {"HF_HUB_CACHE": tmp_path / "hub", "PATH": path, "HOME": tmp_path, "XDG_DATA_HOME": None}


def test_every_command_and_option_in_the_help_is_offered(pestle):
    commands = offered(pestle, "")[1]
    assert commands == re.findall(r"^  ([a-z]+) ", pestle("--help").stdout, re.MULTILINE)
    for command in [*commands, "cache list"]:
        listed = re.findall(r"^  (-\S+)", pestle(*command.split(), "--help").stdout, re.MULTILINE)
        assert sorted(offered(pestle, *command.split(), "-")[1]) == sorted(",".join(listed).split(","))


def test_values_follow_the_grammar(pestle, desk):
    models = ["gpt2", "owner/name"]
    assert offered(pestle, "run", "", env=desk) == ("folders", models)
    assert offered(pestle, "run", "gpt2", "", env=desk) == ("nothing", [])
    assert offered(pestle, "serve", "gpt2", "--port", "1", "", env=desk) == ("folders", models)
    assert offered(pestle, "run", "--draft", "", env=desk) == (
        "folders",
        ["auto", "none", "ngram", "self", *models],
    )
    assert offered(pestle, "run", "--quant=q") == ("nothing", ["q8", "q4"])
    assert offered(pestle, "score", "--file", "--") == ("files", [])
    assert offered(pestle, "run", "gpt2", "--", "--t") == ("nothing", [])
    assert offered(pestle, "completion", "") == ("nothing", ["bash", "zsh", "fish"])
    assert offered(pestle, "run", "", env={"HF_HUB_CACHE": "missing"}) == ("folders", [])


@pytest.mark.parametrize("option", ["--quant", "--kv", "--device", "--isa"])
def test_the_values_offered_are_those_that_a_refusal_lists(pestle, option):
    refusal = pestle.error("inspect", "./none", option, "bogus", status=2)
    listed = re.split(r", | or ", refusal.strip().rsplit("choose ", 1)[1])
    assert offered(pestle, "inspect", option, "")[1] == listed


def test_an_unknown_shell(pestle):
    assert "choose bash, zsh or fish" in pestle.error("completion", "csh", status=2)


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("shell", "flags", "setup"),
    [
        ("bash", ["--norc"], "source <(pestle completion bash)"),
        ("zsh", ["-f"], "bindkey -e; autoload -U compinit; compinit -uD; source <(pestle completion zsh)"),
        (
            "zsh",
            ["-f"],
            "bindkey -e; pestle completion zsh >_pestle; fpath+=($PWD); autoload -U compinit; compinit -uD",
        ),
    ],
    ids=["bash", "zsh", "zsh from fpath"],
)
def test_typing_a_tab(pestle, desk, shell, flags, setup):
    with Terminal(
        SimpleNamespace(binary=shell, environment=pestle.environment), *flags, env=desk
    ) as terminal:
        terminal.type(f"{setup}; PS1=rea''dy\r")
        for typed, expected in TYPING.items():
            terminal.expect("ready")
            terminal.type(f"pestle {typed}\t;echo ']'\x01echo -n '['\"is\" \r")
            line = terminal.expect(r"\[is pestle .*\]").rsplit("[is pestle ", 1)[1]
            assert line.rstrip("/]") == expected.rstrip("/")


@pytest.mark.release_only
def test_fish(pestle, desk):
    for typed, expected in TYPING.items():
        script = f"pestle completion fish | source; complete --do-complete 'pestle {typed}'"
        env = pestle.environment(desk)
        lines = subprocess.check_output(
            ["fish", "--no-config", "-c", script], env=env, text=True
        ).splitlines()
        assert [line.split("\t")[0] for line in lines] == expected.split()[-1:] * (expected != typed)

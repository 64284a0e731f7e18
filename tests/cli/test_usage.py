import re

import pytest

COMMANDS = [
    "run",
    "tokenize",
    "score",
    "embed",
    "rerank",
    "transcribe",
    "classify",
    "serve",
    "bench",
    "explain",
    "profile",
    "tune",
    "quantize",
    "pull",
    "inspect",
    "devices",
    "cache",
    "completion",
]


def test_version(pestle):
    assert re.fullmatch(r"pestle \d+\.\d+\.\d+\n", pestle("--version").stdout)


def test_help_lists_every_command(pestle):
    assert re.findall(r"^  ([a-z]+) ", pestle("--help").stdout, re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", [*COMMANDS, "cache list", "cache clear"])
def test_each_command_has_help(pestle, command):
    result = pestle(*command.split(), "--help")
    assert f"Usage: pestle {command} " in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("", "command"),
        ("cache", "clear"),
        ("walk ./none", "walk"),
        ("run", "MODEL"),
        ("run ./none one two", "two"),
        ("run ./none x --colour", "--colour"),
        ("run ./none x -n", "--max-tokens"),
        ("run ./none x -n -1", "--max-tokens"),
        ("run ./none x -n 1.5", "--max-tokens"),
        ("run ./none x -n 0x10", "--max-tokens"),
        ("run ./none x -n 4294967297", "--max-tokens"),
        ("run ./none x --seed -1", "--seed"),
        ("run ./none x --seed 18446744073709551616", "--seed"),
        ("run ./none x --temperature -0.5", "--temperature"),
        ("run ./none x --temperature nan", "--temperature"),
        ("run ./none x --temperature 1e99", "--temperature"),
        ("run ./none x --temperature 0,7", "--temperature"),
        ("run ./none x --top-p 1.1", "--top-p"),
        ("run ./none x --threads 0", "--threads"),
        ("run ./none x --context 2k", "--context"),
        ("run ./none x --prompt-file p", "--prompt-file"),
        ("run ./none x --raw --system s", "--system"),
        ("tokenize ./none x --jsonl f", "--jsonl"),
        ("tokenize ./none --chat f --decode", "--decode"),
        ("score ./none", "--file"),
        ("bench ./none -p 0 -n 0", "nothing"),
        ("bench ./none -n 0 --bandwidth", "--bandwidth"),
        ("bench ./none -r 0", "--repetitions"),
        ("bench", "MODEL"),
        ("bench ./none --kernel gemm", "MODEL"),
        ("bench ./none --size 64", "--kernel"),
        ("bench --kernel fft", "fft"),
        ("bench --kernel gemm --size 0", "--size"),
        ("bench --kernel gemm --quant q8", "--quant"),
        ("bench --kernel gemm --isa bogus", "bogus"),
        ("bench --kernel gemm --device bogus", "bogus"),
        ("bench --kernel limits --device bogus", "bogus"),
        ("bench --kernel limits --threads 5000", "5000"),
    ],
)
def test_bad_usage_is_refused_before_the_model_is_looked_for(pestle, arguments, named):
    result = pestle(*arguments.split(), status=2)
    assert named in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ("rnu ./none x", "run"),
        ("server ./none", "serve"),
        ("cache lsit", "list"),
        ("version", "--version"),
        ("run ./none x --temprature 1", "--temperature"),
        ("run --max_tokens=5 ./none x", "--max-tokens"),
        ("run ./none x --temp 1", "--temperature"),
        ("run ./none x -json", "--json"),
        ("score ./none --fiel text", "--file"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(pestle, arguments, meant):
    assert f'did you mean "{meant}"?' in pestle.error(*arguments.split(), status=2)


@pytest.mark.parametrize("arguments", ["walk", "run ./none x --colour", "run ./none stop raw"])
def test_another_word_gets_none(pestle, arguments):
    assert "did you mean" not in pestle.error(*arguments.split(), status=2)


def test_an_empty_key_in_the_environment_starts_no_server(pestle, model):
    env = {"PESTLE_API_KEY": ""}
    assert "PESTLE_API_KEY is empty" in pestle.error(
        "serve", model, "--port", 0, env=env, status=2, timeout=20
    )


@pytest.mark.parametrize("flag", ["--max-tokens", "--stop", "--prompt-file", "--chat-template"])
def test_an_empty_value_is_not_taken_for_none(pestle, flag):
    assert flag in pestle.error("run", "./none", flag, "", status=2)
    assert flag in pestle.error("run", "./none", f"{flag}=", "5", status=2)


@pytest.mark.parametrize("flag", ["--quant", "--kv", "--isa", "--device"])
def test_an_unknown_choice(pestle, model, flag):
    assert "bogus" in pestle.error("run", model, "x", flag, "bogus", status=2)


def test_every_model_flag_is_taken(pestle, model):
    flags = "--quant none --kv f16 --context 064 --threads 3 --batch-tokens 7 --isa portable --device cpu"
    info = pestle.json("inspect", model, *flags.split(), "--no-jit")
    assert (info["context"], info["threads"], info["isa"]) == (64, 3, "portable")


def test_the_last_of_a_repeated_flag_wins(pestle, model):
    assert pestle.json("inspect", model, "--context", 10, "--context=20")["context"] == 20


@pytest.mark.parametrize("command", ["run", "tokenize", "bench", "pull", "inspect"])
def test_a_missing_folder_is_named(pestle, tmp_path, command):
    assert "nowhere" in pestle.error(command, tmp_path / "nowhere")

import json
import os
import signal
from pathlib import Path

import pytest

from cli.models import endless, scripted
from cli.processes import PATIENCE_SECONDS, started, wait_until
from cli.terminal import Terminal
from support.tiny_models import END_OF_TEXT

SAMPLED = ["--raw", "--ignore-eos", "-n", 32, "--temperature", 1]


@pytest.fixture(scope="module")
def greeter(tmp_path_factory):
    return scripted("Hé!".encode()).write(tmp_path_factory.mktemp("greeter"))


@pytest.fixture(scope="module")
def singer(tmp_path_factory):
    return endless().write(tmp_path_factory.mktemp("singer"))


def test_the_reply_goes_to_stdout_and_its_speed_to_stderr(pestle, greeter):
    result = pestle("run", greeter, "x\n")
    assert result.stdout == "Hé!\n"
    assert "prompt: 2 tokens" in result.stderr
    assert "reply: 5 tokens" in result.stderr
    assert "tok/s" in result.stderr
    assert "\x1b" not in result.stderr


def test_json(pestle, greeter):
    reply = pestle.json("run", greeter, "x\n", "--seed", 2**64 - 1)
    timings = reply.pop("timings")
    assert reply == {
        "text": "Hé!",
        "prompt_ids": list(b"x\n"),
        "ids": [*"Hé!".encode(), END_OF_TEXT],
        "finish_reason": "stop",
        "seed": 2**64 - 1,
    }
    assert (timings["prompt_tokens"], timings["decode_tokens"]) == (2, 4)
    assert timings["prompt_tok_s"] == pytest.approx(2 / timings["prompt_seconds"])
    assert timings["decode_tok_s"] == pytest.approx(4 / timings["decode_seconds"])
    assert timings["load_seconds"] > 0


@pytest.mark.parametrize("limit", [0, 1])
def test_a_reply_too_short_for_a_rate(pestle, greeter, limit):
    reply = pestle.json("run", greeter, "\n", "-n", limit)
    assert (reply["text"], reply["finish_reason"]) == ("H"[:limit], "length")
    assert reply["timings"]["decode_tok_s"] is None


def test_a_random_seed_repeats_the_reply_even_through_a_double(pestle, model):
    first, second = (pestle.json("run", model, "tea", *SAMPLED) for _ in range(2))
    assert first["ids"] != second["ids"]
    assert (
        pestle.json("run", model, "tea", *SAMPLED, "--seed", int(float(first["seed"])))["ids"] == first["ids"]
    )


@pytest.mark.parametrize("flags", [["--top-k", 1], ["--top-p", 0.001], ["--min-p", 1], ["--temperature", 0]])
def test_each_filter_can_narrow_sampling_to_greedy(pestle, model, flags):
    greedy = pestle.json("run", model, "tea", *SAMPLED[:-2])
    assert pestle.json("run", model, "tea", *SAMPLED, *flags)["ids"] == greedy["ids"]


def test_a_strong_repetition_penalty_prevents_repeats(pestle, model):
    reply = pestle.json("run", model, "tea", *SAMPLED[:-2], "--repetition-penalty", 100)
    assert len(set(reply["ids"]) - set(reply["prompt_ids"])) == 32


def test_streamed_text_is_the_json_text(pestle, model):
    flags = ["run", model, "tea", *SAMPLED, "-n", 300, "--seed", 3]
    assert pestle(*flags).stdout == pestle.json(*flags)["text"] + "\n"


def test_a_missing_prompt_file_is_named_before_the_model_is_looked_for(pestle, tmp_path):
    assert "absent.txt" in pestle.error("run", "./none", "--prompt-file", tmp_path / "absent.txt")


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("flags", [[], ["--json", "-n", 3]])
def test_a_failed_write_is_an_error(pestle, singer, redirection, flags):
    prefix = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    assert "standard output: cannot write" in pestle.error("run", singer, "\n", *flags, prefix=prefix)


def test_ctrl_c_keeps_the_partial_reply(pestle, singer):
    with started(pestle, "run", singer, "\n") as process:
        first = process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        rest, errors = process.communicate(timeout=PATIENCE_SECONDS)
    text = (first + rest).decode()
    assert text == ("la\n" * len(text))[: len(text) - 1] + "\n"
    assert b"interrupted" in errors
    assert process.returncode == 130


def test_ctrl_c_still_prints_json(pestle, singer):
    with started(pestle, "run", singer, "\n", "--json", "--threads", 1) as process:
        user_ticks = Path(f"/proc/{process.pid}/stat")
        wait_until(
            lambda: int(user_ticks.read_text().rsplit(")")[-1].split()[11]) > 2 * os.sysconf("SC_CLK_TCK")
        )
        process.send_signal(signal.SIGINT)
        reply = json.loads(process.communicate(timeout=PATIENCE_SECONDS)[0])
    assert reply["finish_reason"] == "cancelled"
    assert reply["text"].startswith("la\n")
    assert reply["text"].encode() == bytes(reply["ids"])
    assert process.returncode == 130


def test_ctrl_c_while_waiting_for_the_prompt(pestle, model):
    with started(pestle, "run", model) as process:
        # More than a pipe holds, so the program is reading by the time that this returns.
        process.stdin.write(b"x" * (1 << 21))
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_SECONDS) == 130


def test_a_reply_cannot_control_a_terminal(pestle, tmp_path):
    reply = "\x1b[2J\x07\r\x9b\t€\x7f"
    folder = scripted(reply.encode()).write(tmp_path)
    assert pestle("run", folder, "\n").stdout == reply + "\n"
    with Terminal(pestle, "run", folder, "\n", env={"NO_COLOR": 1}) as terminal:
        screen = terminal.finish()
    assert "\\u001b[2J\\u0007\\u009b\t€\\u007f\n" in screen
    assert "\x1b" not in screen
    with Terminal(pestle, "run", folder, "\n", "--json") as terminal:
        assert json.loads(terminal.expect(r"\{.*\}").rsplit("\n")[-1])["text"] == reply


def test_errors_are_coloured_on_a_terminal(pestle):
    with Terminal(pestle, "run") as terminal:
        assert terminal.finish(status=2).startswith("\x1b[1;31merror: \x1b[0m")


def test_a_prompt_without_quotes_gets_a_hint(pestle):
    assert "in quotes" in pestle.error("run", "gpt2", "What", "is", "it", status=2)
    assert "in quotes" not in pestle.error("run", "gpt2", "--nothing", status=2)

import json
import re
import signal
import termios
from copy import copy

import pytest

from cli.models import endless, scripted
from cli.terminal import CTRL_C, CTRL_D, LEFT, UP, Terminal
from support.tiny_models import CHATML

# Shows what the model is given: a message that ends in "!" fails with the whole conversation as its error.
TELLTALE = (
    "{% if messages[-1].content.endswith('!') %}"
    "{{ raise_exception('<<' ~ messages | map(attribute='content') | list | tojson ~ '>>') }}"
    "{% endif %}" + CHATML
)


def conversation(screen):
    return json.loads(re.search("<<(.*)>>", screen)[1])


@pytest.fixture(scope="module")
def greeter(tmp_path_factory):
    return scripted(b"Hey.", chat_template=TELLTALE).write(tmp_path_factory.mktemp("greeter"))


@pytest.fixture
def chat(pestle, greeter):
    with Terminal(
        pestle, "run", greeter, "--system", "Be brief.", "--context", 200, env={"LC_ALL": "C"}
    ) as terminal:
        terminal.prompt()
        yield terminal


def test_turns_accumulate_until_cleared(chat):
    assert "Hey.\n" in chat.say(" one ")
    chat.say("")
    chat.say("two")
    assert conversation(chat.say("now!")) == ["Be brief.", " one ", "Hey.", "two", "Hey.", "now!"]
    chat.say("/clear")
    assert conversation(chat.say("now!")) == ["Be brief.", "now!"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("héß 你😀\x7f好!", "héß 你好!"),
        (f"你!{LEFT}{LEFT}é", "é你!"),
        ("\x1b[200~one\r\ntwo\r\r\t/exit\n\x1b[201~!", "one\ntwo\n\n\t/exit\n!"),
        ("one\x1b\rtwo!", "one\ntwo!"),
        ("/usr/bin!", "/usr/bin!"),
    ],
)
def test_editing_and_history(chat, keys, message):
    assert conversation(chat.say(keys))[-1] == message
    assert conversation(chat.say(UP))[-1] == message


def test_commands_are_not_messages(chat):
    assert "/clear" in chat.say("/help")
    assert "there is no /quit" in chat.say("/quit")
    assert conversation(chat.say("now!")) == ["Be brief.", "now!"]


@pytest.mark.parametrize("keys", [CTRL_D, "/exit\r"])
def test_leaving_restores_the_terminal(chat, keys):
    chat.type(keys)
    assert "\x1b[?2004l" in chat.finish()
    settings = termios.tcgetattr(chat.keyboard)
    assert settings[3] & termios.ICANON
    assert settings[3] & termios.ECHO
    assert settings[6][termios.VINTR] == CTRL_C.encode()


def test_ctrl_c_discards_what_is_typed(chat):
    chat.type(f"mistake{LEFT}{CTRL_C}")
    chat.prompt()
    assert conversation(chat.say("now!")) == ["Be brief.", "now!"]


def test_ctrl_c_ends_the_reply_and_not_the_chat(pestle, tmp_path):
    with Terminal(pestle, "run", endless(chat_template=TELLTALE).write(tmp_path)) as chat:
        chat.prompt()
        for _ in range(2):
            chat.type("sing\r")
            chat.expect("la\r\nla")
            chat.type(CTRL_C)
            assert "interrupted" in chat.prompt()
        assert [message[:5] for message in conversation(chat.say("now!"))] == ["sing", "la\nla"] * 2 + [
            "now!"
        ]
        chat.type(CTRL_D)
        chat.finish()


def test_a_message_too_long_for_the_context_loses_nothing(chat):
    chat.say("one")
    screen = chat.say("x" * 300)
    assert re.search("error: .*200", screen)
    assert "dropped" not in screen
    assert conversation(chat.say("now!")) == ["Be brief.", "one", "Hey.", "now!"]


def test_a_full_context_drops_the_oldest_turns(chat):
    dropped = 0
    for turn in range(20):
        screen = chat.say(f"#{turn}")
        assert "Hey.\n" in screen
        assert int(re.search(r"prompt: (\d+)", screen)[1]) <= 150
        if notice := re.search(r"dropped the oldest (\d*) ?turn", screen):
            dropped += int(notice[1] or 1)
    assert 0 < dropped < 19
    kept = [message for turn in range(dropped, 20) for message in (f"#{turn}", "Hey.")]
    assert conversation(chat.say("now!")) == ["Be brief.", *kept, "now!"]


def test_a_signal_from_outside_ends_an_idle_chat(chat):
    chat.process.send_signal(signal.SIGINT)
    chat.finish(status=130)


def test_redirected_output_holds_only_the_replies(pestle, greeter, tmp_path):
    with (tmp_path / "log").open("w") as log, Terminal(pestle, "run", greeter, stdout=log) as chat:
        chat.prompt()
        chat.say("one")
        chat.type("/exit\r")
        chat.finish()
    assert (tmp_path / "log").read_text() == "Hey.\n"


def test_a_model_without_a_template_cannot_chat(pestle, tmp_path):
    with Terminal(pestle, "run", scripted(b"Hey.").write(tmp_path)) as chat:
        assert "no chat template" in chat.finish(status=1)


@pytest.mark.parametrize("flag", ["--raw", "--json"])
def test_flags_that_need_a_prompt(pestle, greeter, flag):
    with Terminal(pestle, "run", greeter, flag) as chat:
        assert f"{flag} needs a prompt" in chat.finish(status=2)


def test_a_mistyped_command_gets_a_suggestion(chat):
    assert "did you mean /clear?" in chat.say("/claer")


@pytest.mark.parametrize("flags", [[], ["--prompt-file", "-"]])
def test_a_background_job_stops_until_it_has_the_terminal(pestle, greeter, flags):
    shell = copy(pestle)
    shell.binary = "bash"
    script = 'set -m; "$@" & wait $!; echo "stopped by $(kill -l $?)"; fg > /dev/null'
    with Terminal(shell, "-c", script, "bash", pestle.binary, "run", greeter, *flags) as terminal:
        terminal.expect("stopped by TT(IN|OU)")
        if flags:
            terminal.type("tea\n" + CTRL_D)
            assert "Hey." in terminal.finish()
        else:
            terminal.prompt()
            assert "Hey." in terminal.say("tea")

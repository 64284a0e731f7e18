"""The template language, compared with Jinja2."""

import itertools
import random
import struct
from pathlib import Path

import pytest

LANGUAGE_REQUEST = {
    "messages": [{"role": "user", "content": "Hi"}],
    "chat_template_kwargs": {
        "text": "Ça va 🌊 la",
        "table": {"b": 1, "A": 3, "c": 2},
        "schema": {"items": {"type": "string"}, "pop": 1},
        "numbers": [2**64 - 1, -(2**63), 1.0, 1e22, 5e-324, float("inf"), float("nan")],
        "rows": [
            {"name": "x", "size": 2, "tags": ["t"]},
            {"name": "Y", "size": 1, "tags": []},
            {"name": "W", "size": 2, "tags": []},
        ],
    },
}
LINES = (Path(__file__).parent / "language.txt").read_text(encoding="utf-8").splitlines()
CASES = {f"line{number}": line for number, line in enumerate(LINES, 1) if line and not line.startswith("#")}


def request_with(**variables):
    return {**LANGUAGE_REQUEST, "chat_template_kwargs": variables}


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(chat, case):
    rendered = chat.compare(case.removeprefix("! ").replace("⏎", "\n"), LANGUAGE_REQUEST)
    assert (rendered is None) == case.startswith("! ")


@pytest.mark.parametrize("seed", range(5))
def test_white_space_around_tags(chat, seed):
    pick = random.Random(seed).choice

    def gap():
        return "".join(pick(["", "", " ", "\t", "\n", "\r\n", "\r", "\u00a0", "x"]) for _ in range(3))

    def tag(body, opener="{%", closer="%}", closing_signs=("", "", "-", "+")):
        return f"{gap()}{opener}{pick(['', '', '-', '+'])} {body} {pick(closing_signs)}{closer}"

    pieces = [
        lambda: tag("if true") + tag("endif"),
        lambda: tag("note", "{#", "#}"),
        lambda: tag("1", "{{", "}}", ["", "-"]),
        lambda: tag("raw", closing_signs=["", "-"]) + tag("endraw"),
    ]
    assert chat.compare("".join(pick(pieces)() for _ in range(400)) + gap(), LANGUAGE_REQUEST)


def test_every_slice(chat):
    bounds = [None, *range(-6, 7)]
    slices = list(itertools.product(bounds, bounds, [None, 1, 2, 9, -1, -2, -9]))
    source = "{% for s in ['aé🌊z', 'abc', [1, 2], ''] %}{% for a, b, c in slices %}{{ s[a:b:c] }};"
    source += "{% endfor %}{% endfor %}"
    assert chat.compare(source, request_with(slices=slices))


def test_searches_within_bounds(chat):
    bounds = [None, *range(-5, 6)]
    source = (
        "{% for s in searches %}{{ ['éaéa'.find(*s), 'éaéa'.rfind(*s), 'éaéa'.count(*s), "
        "'éaéa'.startswith(*s), 'éaéa'.endswith(*s)] }}\n{% endfor %}"
    )
    assert chat.compare(
        source, request_with(searches=list(itertools.product(["", "a", "éa"], bounds, bounds)))
    )


def test_floats(chat):
    generator = random.Random(1)
    floats = [struct.unpack("d", generator.randbytes(8))[0] for _ in range(1000)]
    floats += [digits * 10.0**power for digits in (0, 1, -1.5, 9.995, 1 / 3) for power in range(-20, 25)]
    source = (
        "{% for x in floats %}{{ x }} {{ x | tojson }} {{ x | round(2) }} {{ x % 0.7 }} "
        "{{ '%g %.3e %.2f' % (x, x, x) }} {{ '{0:.4} {0:,} {0:12.1f}'.format(x) }}\n{% endfor %}"
    )
    assert chat.compare(source, request_with(floats=floats))


def test_characters(chat):
    """Latin, Greek, Cyrillic, Armenian, punctuation and ligatures."""
    codes = [*range(0x590), *range(0x1E00, 0x1F80), *range(0x2000, 0x2070), 0x3000, *range(0xFB00, 0xFB07)]
    source = (
        "{% for c in text %}{{ [c, c | upper, c | lower, c | capitalize, c | trim] }} "
        "{{ c.splitlines() }} {{ c.isalpha() }} {{ c | tojson }}\n{% endfor %}"
    )
    assert chat.compare(source, request_with(text="".join(map(chr, codes))))

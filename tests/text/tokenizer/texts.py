"""Seeded texts over many scripts, emoji, digits and white space."""

import random

EVERY_CHARACTER = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]

# Their first and last code points, unassigned ones included.
BLOCKS = [
    (0x0000, 0x007F), (0x0080, 0x024F), (0x0250, 0x036F), (0x0370, 0x03FF), (0x0400, 0x052F),
    (0x0590, 0x05FF), (0x0600, 0x06FF), (0x0900, 0x097F), (0x0980, 0x0DFF), (0x0E00, 0x0EFF),
    (0x0F00, 0x109F), (0x1100, 0x11FF), (0x1200, 0x18AF), (0x1E00, 0x1FFF), (0x2000, 0x218F),
    (0x2190, 0x2BFF), (0x3000, 0x33FF), (0x4E00, 0x9FFF), (0xAC00, 0xD7A3), (0xF900, 0xFFFF),
    (0x10000, 0x1E9FF), (0x1D400, 0x1D7FF), (0x1F1E6, 0x1FAFF), (0x20000, 0x323AF), (0xE0000, 0x10FFFF),
]  # fmt: skip
WORDS = """
    the The THE tide tea pot of and in international HTTPServer camelCase snake_case GATC Dvořák Ōsaka
    naïve Straße İstanbul ΟΔΥΣΣΕΥΣ привет שלום مرحبا नमस्ते สวัสดี 你好世界 こんにちは カタカナ 한국어 ﬁn ＡＢＣ ½
    's 't 're 've 'm 'll 'd 'S 'T 'RE 'Ve 'M 'lL 'D 'ſ ' '' 'l 'r n't don't I'm ’s
    0 7 42 123 9081726 3.14159 1,000,000 ٣٤٥ १२३ ４２ Ⅻ ² 0x1F
    . , ! ? ... -- == => (); {} [] </ /> // # ## _ - $ € 。 、 " \\ ▁ ▁▁ Ġ <0x41>
    😀 👍🏽 👩‍👩‍👧‍👦 🇯🇵 ❤️ 1️⃣ e\u0301 a\u0323\u0307 \u1112\u1161\u11ab \u180e \u200b \u200d \ufeff \ufffd
""".split()  # noqa: SIM905
SPACES = [" "] * 12 + [
    "  ",
    "    ",
    "\n",
    "\n\n",
    "\r\n",
    "\r",
    "\t",
    " \n",
    "\n ",
    "\v",
    "\f",
    "\x1c",
    "\x85",
]
SPACES += ["\xa0", "\u2003", "\u2028", "\u3000"]


def generate(count, seed, extra=()):
    """`extra` holds fragments, such as added tokens, that should be common."""
    rng = random.Random(seed)

    def fragment():
        kind = rng.random()
        if kind < 0.15 and extra:
            return rng.choice(extra)
        if kind < 0.45:
            return rng.choice(WORDS)
        if kind < 0.78:
            return rng.choice(SPACES)
        if kind < 0.8:
            return rng.choice(WORDS + SPACES) * rng.randint(2, 20)
        first, last = rng.choice(BLOCKS)
        return "".join(chr(rng.randint(first, last)) for _ in range(rng.randint(1, 5)))

    return ["".join(fragment() for _ in range(rng.randint(0, 12))) for _ in range(count)]

#!/usr/bin/env python3
"""Writes src/text/tokenizer/unicode_tables.inc by asking `tokenizers` about every code point.

The library mixes several versions of Unicode: its regular expressions, its normal forms and its BERT
rules each have their own. No single edition of the standard's tables agrees with it, so these are probed.
"""

import struct
import textwrap
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

OUTPUT = Path(__file__).resolve().parent.parent / "src/text/tokenizer/unicode_tables.inc"
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
EVERYTHING = "".join(CHARACTERS)

CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn"
REGEX_PROPERTIES = (
    "Alpha Alnum Upper Lower Punct Word Blank Cntrl Graph Print Emoji Extended_Pictographic "
    "Arabic Bengali Cyrillic Devanagari Greek Han Hangul Hebrew Hiragana Katakana Khmer Lao Latin Myanmar "
    "Tamil Thai Tibetan"
)


def removed_by(normalizer: normalizers.Normalizer) -> set[str]:
    return set(CHARACTERS) - set(normalizer.normalize_str(EVERYTHING))


def matching(pattern: str) -> set[str]:
    return removed_by(normalizers.Replace(Regex(pattern + "+"), ""))


def normalize_each(normalizer: normalizers.Normalizer, context: str = "{}") -> dict[str, str]:
    """What becomes of each character but the line feed, when it stands in `context`."""
    characters = [c for c in CHARACTERS if c != "\n"]
    results = normalizer.normalize_str("\n".join(map(context.format, characters))).split("\n")
    return dict(zip(characters, results, strict=True))


def split_from_a_letter(pre_tokenizer: pre_tokenizers.PreTokenizer) -> set[str]:
    return {c for c in CHARACTERS if len(pre_tokenizer.pre_tokenize_str(f"a{c}a")) > 1}


def normal_form_participants() -> set[str]:
    """Characters that decompose, reorder, or compose with the one before."""
    found = {c for c, result in normalize_each(normalizers.NFKD()).items() if result != c}
    for result in normalize_each(normalizers.NFD()).values():
        found.update(result[1:])
    # U+0345 has the highest combining class and U+0334 the lowest, so any mark between them moves.
    context = "\u0345{}\u0334"
    moved = normalize_each(normalizers.NFD(), context)
    return found | {c for c, result in moved.items() if result != context.format(c)}


def grapheme_extenders() -> set[str]:
    """A Precompiled normalizer that maps "a" to "b" swallows whatever shares a grapheme with the "a"."""
    units = [0] * 1024
    units[0] = 256 << 10
    units[256 ^ ord("a")] = ((512 ^ 256 ^ ord("a")) << 10) | 0x100 | ord("a")
    units[512] = 1 << 31
    charsmap = struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + b"b\0"
    results = normalize_each(normalizers.Precompiled(charsmap), "a{}")
    return {c for c, result in results.items() if result == "b"}


def probe_properties() -> dict[str, set[str]]:
    def bert(clean_text: bool, strip_accents: bool) -> normalizers.Normalizer:
        return normalizers.BertNormalizer(clean_text, False, strip_accents, False)

    without_accents = normalize_each(bert(clean_text=False, strip_accents=True))
    cleaned = bert(clean_text=True, strip_accents=False)
    return {
        "numeric": split_from_a_letter(pre_tokenizers.Digits()),
        "punctuation": split_from_a_letter(pre_tokenizers.Punctuation()),
        "word": set(CHARACTERS) - split_from_a_letter(pre_tokenizers.Whitespace()),
        "combining_mark": removed_by(normalizers.StripAccents()),
        "nonspacing_mark": {c for c, result in without_accents.items() if not result},
        "control": {c for c in CHARACTERS if not cleaned.normalize_str(c)},
        "normalizable": normal_form_participants(),
        "grapheme_extender": grapheme_extenders(),
    }


def braced(items: Iterable[str]) -> str:
    lines = textwrap.wrap(", ".join(items), 106)
    return "{\n" + "".join(f"    {line}\n" for line in lines) + "}"


def property_table(name: str, members: set[str], categories: list[set[str]]) -> str:
    """A property as the categories that mostly have it, and the edges of the ranges that differ."""

    def edges_with(chosen: list[int]) -> list[str]:
        exceptions = set(map(ord, members ^ set().union(*(categories[i] for i in chosen))))
        return [f"{code:#x}" for code in sorted(exceptions ^ {code + 1 for code in exceptions})]

    majority = [i for i, category in enumerate(categories) if 2 * len(category & members) > len(category)]
    chosen = min(majority, [], key=lambda each: len(edges_with(each)))
    edges = edges_with(chosen)
    array = f"constexpr char32_t {name}_edges[] = {braced(edges)};\n" if edges else ""
    mask = sum(1 << i for i in chosen)
    return f"{array}constexpr PropertyTable {name}{{{mask:#x}, {name + '_edges' if edges else '{}'}}};\n"


def lowercase_runs() -> list[str]:
    """Evenly spaced capitals that lie at one distance from their small letters."""
    runs: list[list[int]] = []
    for c, lower in normalize_each(normalizers.Lowercase()).items():
        if lower == c or len(lower) > 1:
            continue
        code, distance = ord(c), ord(lower) - ord(c)
        if runs:
            first, last, stride, known = runs[-1]
            if known == distance and (code - last == stride or (first == last and code - last == 2)):
                runs[-1] = [first, code, code - last, distance]
                continue
        runs.append([code, code, 1, distance])
    return [f"{{{first:#x},{last:#x},{stride},{distance}}}" for first, last, stride, distance in runs]


def main() -> None:
    names = CATEGORIES.split()
    categories = [matching(rf"\p{{{name}}}") for name in names]
    category_of = {c: i for i, members in enumerate(categories) for c in members}
    runs = [
        f"{ord(next(run)) << 8 | category:#x}"
        for category, run in groupby(CHARACTERS, category_of.__getitem__)
    ]
    regex_properties = {name.lower(): matching(rf"[\p{{{name}}}]") for name in REGEX_PROPERTIES.split()}
    regex_properties["posix_punct"] = matching("[[:punct:]]")
    regex_properties["bare_word"] = matching(r"\w")
    tables = probe_properties() | {f"regex_{name}": members for name, members in regex_properties.items()}
    index = [f'{{"{name.replace("_", "")}",&regex_{name}}}' for name in regex_properties]
    OUTPUT.write_text(
        f"// Generated by scripts/generate_unicode_tables.py from tokenizers {tokenizers.__version__}.\n"
        f'constexpr std::string_view category_names = "{"".join(names).lower()}";\n'
        "// Each run is its first code point, then a byte for its category.\n"
        f"constexpr std::uint32_t category_runs[] = {braced(runs)};\n"
        f"constexpr CaseRun lowercase_runs[] = {braced(lowercase_runs())};\n"
        + "".join(property_table(name, members, categories) for name, members in tables.items())
        + f"constexpr NamedProperty regex_properties[] = {braced(index)};\n"
    )


if __name__ == "__main__":
    main()

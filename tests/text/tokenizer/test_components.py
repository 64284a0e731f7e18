"""Each step of tokenizer.json, alone, against the `tokenizers` library."""

import itertools
import json
import random

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from text.tokenizer import texts
from text.tokenizer.oracle import (
    BYTE_TOKENS,
    DEEPSEEK2,
    DEEPSEEK3,
    GPT2,
    LLAMA3,
    O200K,
    QWEN2,
    QWEN3_5,
    TEKKEN,
    revealing_tokenizer,
    split,
    train,
)

STRINGS = texts.generate(600, seed=2)
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
SCHEMES = ["always", "first", "never"]

NORMALIZERS = [
    normalizers.NFC(),
    normalizers.NFD(),
    normalizers.NFKC(),
    normalizers.NFKD(),
    normalizers.Lowercase(),
    normalizers.StripAccents(),
    normalizers.Nmt(),
    normalizers.ByteLevel(),
    normalizers.Prepend("▁"),
    normalizers.Strip(left=True, right=False),
    normalizers.Strip(left=False, right=True),
    normalizers.Replace(" ", "▁"),
    normalizers.Replace("..", ""),
    normalizers.Replace(Regex(" {2,}"), " "),
    normalizers.Replace(Regex(r"\s+|(?<=e)"), "$0"),
    normalizers.BertNormalizer(),
    normalizers.BertNormalizer(lowercase=False),
    normalizers.BertNormalizer(False, False, strip_accents=True, lowercase=False),
    normalizers.BertNormalizer(strip_accents=False),
    normalizers.Sequence([]),
    normalizers.Sequence([normalizers.Strip(), normalizers.Prepend("x"), normalizers.NFKD()]),
]
PRE_TOKENIZERS = [
    pre_tokenizers.BertPreTokenizer(),
    pre_tokenizers.CharDelimiterSplit("é"),
    pre_tokenizers.CharDelimiterSplit(" "),
    pre_tokenizers.Digits(individual_digits=False),
    pre_tokenizers.Digits(individual_digits=True),
    pre_tokenizers.FixedLength(3),
    pre_tokenizers.Whitespace(),
    pre_tokenizers.WhitespaceSplit(),
    *(pre_tokenizers.Punctuation(behavior) for behavior in BEHAVIORS),
    *(
        pre_tokenizers.ByteLevel(add_prefix_space=a, use_regex=b)
        for a in (False, True)
        for b in (False, True)
    ),
    *(pre_tokenizers.Metaspace("▁", scheme, cut) for scheme in SCHEMES for cut in (False, True)),
    pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace("_", "first")]),
    pre_tokenizers.Sequence([pre_tokenizers.Digits(), pre_tokenizers.ByteLevel(), pre_tokenizers.Digits()]),
]
PATTERNS = [
    GPT2,
    LLAMA3,
    QWEN2,
    QWEN3_5,
    f"(?:{LLAMA3})",  # In a group, no scanner takes it.
    O200K,
    TEKKEN,
    *DEEPSEEK2,
    *DEEPSEEK3,
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s",
    r"[\p{Han}]+|[\p{Lu}\p{Lo}&&[^\p{Han}]]*[\p{Ll}\p{M}&&[^\p{Han}]]+",
    r" ?[^(\s|[.,!?…。，、।۔،])]+",
    r"\d{1,3}(?=(?:\d{3})*\b)",
    r"[0-9][0-9][0-9]|\h{,2}x|e{2}?a|t{1,2}?",
    r"^.|.$|\A..|..\z|e\Z",
    r"(?m:a.+?e)|(?<name>\B\w)(?#comment)",
    r"t(?i)he|[^a-zα-ω]привет",
    r"[[:punct:][:upper:]]+|[[:^alpha:]]|\P{L}\p{^N}",
    r"[]\-^]|[a-]|\x41|\u00e9|\x{1F600}|\t|\040|\.{|(?>\W+)\D\S",
    r"\p{Hiragana}+|\p{Katakana}+|\p{Latin}+|\p{Emoji}|\p{Lowercase_Letter}",
    "",
]
DECODERS = [
    None,
    decoders.BPEDecoder("</w>"),
    decoders.ByteFallback(),
    decoders.ByteLevel(),
    decoders.Fuse(),
    decoders.Replace("▁", " "),
    decoders.Replace(Regex("[ab]+|$"), "é"),
    decoders.Strip("▁", 2, 0),
    decoders.WordPiece(cleanup=False),
    decoders.WordPiece(cleanup=True),
    *(decoders.Metaspace("▁", scheme) for scheme in SCHEMES),
    decoders.Sequence([]),
    decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()]),
    decoders.Sequence([decoders.ByteFallback(), decoders.Fuse(), decoders.Strip("▁", 2, 0)]),
    decoders.Sequence([decoders.Fuse(), decoders.Replace("aab", "-")]),
    decoders.Sequence([decoders.Fuse(), decoders.Replace(Regex("a+b"), "-"), decoders.Metaspace()]),
    decoders.Sequence([decoders.ByteLevel(), decoders.Replace("  ", "\t"), decoders.Strip(" ", 1, 0)]),
]
DECODED_TOKENS = [
    *["a", "b", "aa", "▁", "▁a", "▁▁b▁", "##a", "##", "a</w>", "</w>", "a</w>b", ".", "n't", "do not", "' "],
    *["<0x41>", "<0x0a>", "<0xC3>", "<0xA9>", "<0xF0>", "<0x9F>", "<0xZZ>", "Ġ", "Ġa", "a b"],
    *"ÃÂàáíðôõ©¿ĢĲŁł",  # Lead bytes and continuation bytes at the edges of what UTF-8 allows.
]


def tokenizer_of(tokens):
    return Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, []))


@pytest.mark.parametrize("normalizer", NORMALIZERS, ids=str)
def test_normalizer(oracle, normalizer):
    oracle(revealing_tokenizer(normalizer)).check_encoding(STRINGS)


@pytest.mark.parametrize(
    ("normalizer", "text", "normalized"),
    [
        (normalizers.NFC(), "\u1112\u1161\u11ab", "\ud55c"),
        (normalizers.NFKC(), "\ufb01n", "fin"),
        (normalizers.BertNormalizer(), "Dvořák in Ōsaka", "dvorak in osaka"),
    ],
)
def test_normalized_spellings_have_the_same_ids(oracle, normalizer, text, normalized):
    first, second = oracle(revealing_tokenizer(normalizer)).check_encoding([text, normalized])
    assert first == second


@pytest.mark.parametrize("form", [normalizers.NFC(), normalizers.NFKD()], ids=str)
def test_marks_reorder_and_compose(oracle, form):
    alphabet = "aeoAαω=<\u0300\u0301\u0302\u0308\u0313\u031b\u0323\u0327\u0338\u0344\u0345\u034f\u1df6ệᾳ"
    alphabet += "\u1100\u1161\u11a7\u11a8가각\u0b47\u0b3e\u0b57\u0915\u093c\u0f71\u0f72\u0f73か\u3099ﾞ"
    alphabet += "\U00011935\U00011930\U000105d2\u0307"  # These compose only in newer versions of Unicode.
    rng = random.Random(3)
    strings = ["".join(rng.choices(alphabet, k=rng.randint(1, 6))) for _ in range(10_000)]
    oracle(revealing_tokenizer(form)).check_encoding(strings)


@pytest.mark.parametrize("pre_tokenizer", PRE_TOKENIZERS, ids=str)
def test_pre_tokenizer(oracle, pre_tokenizer):
    tokenizer = revealing_tokenizer(pre_tokenizer=pre_tokenizer)
    tokenizer.add_special_tokens(["tea"])
    oracle(tokenizer).check_encoding(STRINGS)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("behavior", BEHAVIORS)
def test_split_behavior(oracle, behavior, invert):
    for pattern in (" ", "", Regex(r"\p{N}|\s+"), Regex("e*"), Regex(LLAMA3)):
        step = pre_tokenizers.Split(pattern, behavior, invert)
        oracle(revealing_tokenizer(pre_tokenizer=step)).check_encoding(STRINGS[:200])


@pytest.mark.parametrize("pattern", PATTERNS, ids=range(len(PATTERNS)))
def test_regular_expression(oracle, pattern):
    oracle(revealing_tokenizer(pre_tokenizer=split(pattern))).check_encoding(STRINGS)


@pytest.mark.parametrize(
    ("pattern", "letter"),
    [(GPT2, "é"), (LLAMA3, "é"), (QWEN2, "é"), (QWEN3_5, "\u0301")],
    ids=["gpt2", "llama3", "qwen2", "qwen3.5"],
)
def test_scanner_on_every_short_text(oracle, pattern, letter):
    strings = [
        "".join(each)
        for size in range(5)
        for each in itertools.product(f" \n\u2003'lS1{letter}!", repeat=size)
    ]
    oracle(revealing_tokenizer(pre_tokenizer=split(pattern))).check_encoding(strings)


@pytest.mark.parametrize(
    "normalizer",
    [normalizers.Strip(), normalizers.NFKC(), normalizers.Prepend("1"), normalizers.Replace("th", "T")],
    ids=str,
)
def test_metaspace_marks_only_what_comes_from_the_first_character(oracle, normalizer):
    steps = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(), pre_tokenizers.Metaspace(prepend_scheme="first")]
    )
    oracle(revealing_tokenizer(normalizer, steps)).check_encoding(STRINGS)


@pytest.mark.parametrize(("add_prefix_space", "scheme"), [(True, "always"), (False, "never")])
def test_metaspace_in_its_older_spelling(oracle, add_prefix_space, scheme):
    tokenizer = revealing_tokenizer(pre_tokenizer=pre_tokenizers.Metaspace(prepend_scheme=scheme))
    both, description = oracle(tokenizer), json.loads(tokenizer.to_str())
    older = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": add_prefix_space}
    description["pre_tokenizer"]["pretokenizers"][0] = older
    (both.folder / "tokenizer.json").write_text(json.dumps(description))
    both.check_encoding(STRINGS)


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=4)), ids=str)
def test_added_token_flags(oracle, flags):
    options = dict(zip(["lstrip", "rstrip", "normalized", "single_word"], flags, strict=True))
    tokenizer = revealing_tokenizer(normalizers.Lowercase(), pre_tokenizers.Metaspace(prepend_scheme="first"))
    tokenizer.add_special_tokens([AddedToken("<sep>", **options), AddedToken("<sep><sep>")])
    tokenizer.add_tokens(
        [AddedToken("Tea", **options), AddedToken("<se"), AddedToken("a"), AddedToken("p>x")]
    )
    strings = texts.generate(500, seed=4, extra=["<sep>", "<SEP>", "<sep>x", "Tea", "<se", "_", "é"])
    oracle(tokenizer).check(["red<sep>blue", "red <sep> blue", *strings])


def test_added_white_space_beside_a_token_that_strips_it(oracle):
    tokenizer = revealing_tokenizer()
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("\n", "  ")])
    tokenizer.add_special_tokens([AddedToken("<a>", rstrip=True), AddedToken("<b>", lstrip=True)])
    oracle(tokenizer).check(texts.generate(1000, seed=5, extra=["<a>", "<b>"]))


def test_added_tokens_are_numbered_as_in_the_reference(oracle):
    tokenizer = tokenizer_of("abc")
    tokenizer.add_tokens(["<x>", "b", "<y>"])
    description = json.loads(tokenizer.to_str())
    description["added_tokens"][-1]["id"] = 40
    description["added_tokens"].append({**description["added_tokens"][1], "lstrip": True})
    assert oracle(description).check_encoding(["a <x>b<y>"]) == [[0, 3, 1, 4]]


@pytest.mark.parametrize(
    "processor",
    [
        processors.BertProcessing(("[SEP]", 5), ("[CLS]", 6)),
        processors.RobertaProcessing(("</s>", 2), ("<s>", 0)),
        processors.ByteLevel(),
        processors.TemplateProcessing(
            "<s> <two> $A </s>",
            special_tokens=[("<s>", 1), ("</s>", 2), {"id": "<two>", "ids": [8, 9], "tokens": ["a", "b"]}],
        ),
        processors.Sequence(
            [processors.ByteLevel(), processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])]
        ),
    ],
    ids=lambda processor: type(processor).__name__,
)
@pytest.mark.parametrize("special", [False, True])
def test_post_processor(oracle, processor, special):
    tokenizer = revealing_tokenizer()
    tokenizer.post_processor = processor
    tokenizer.enable_truncation(5)
    tokenizer.enable_padding(length=30)
    oracle(tokenizer).check_encoding(["", "tea", "a longer text"], special)


@pytest.mark.parametrize("decoder", DECODERS, ids=lambda decoder: type(decoder).__name__)
def test_decoder(oracle, decoder):
    tokenizer = tokenizer_of(DECODED_TOKENS)
    tokenizer.decoder = decoder
    rng = random.Random(6)
    pools = [range(len(DECODED_TOKENS)), range(6), range(15, 22), range(25, len(DECODED_TOKENS))]
    oracle(tokenizer).check_decoding([rng.choices(pool, k=rng.randint(1, 7)) for pool in pools * 1000])


@pytest.mark.parametrize("before", [[], [decoders.Fuse()]], ids=["tokens", "fused"])
def test_strip_decoder_at_both_ends(oracle, before):
    tokenizer = tokenizer_of(["a", "_a", "a_", "__a___", "a_a"])
    tokenizer.decoder = decoders.Sequence([*before, decoders.Strip("_", 1, 2)])
    oracle(tokenizer).check_decoding([list(row) for row in itertools.product(range(5), repeat=3)])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"unk_token": "<unk>"},
        {"unk_token": "<unk>", "fuse_unk": True},
        {"unk_token": "<unk>", "byte_fallback": True},
        {"unk_token": "<unk>", "byte_fallback": True, "fuse_unk": True},
        {"ignore_merges": True},
        {"continuing_subword_prefix": "##", "unk_token": "<unk>"},
        {"end_of_word_suffix": "</w>", "byte_fallback": True},
        {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"},
    ],
    ids=str,
)
def test_bpe_option(oracle, options):
    affixes = {key: value for key, value in options.items() if key.endswith("fix")}
    words = pre_tokenizers.CharDelimiterSplit(" ")
    # Without the last byte tokens, some characters fall back to bytes and others are unknown.
    vocabulary, merges = train(words, special_tokens=["<unk>", *BYTE_TOKENS[:0xE8]], **affixes)
    # Out of order, a merge can make a pair that ranks before it; and some tokens are out of reach.
    merges = random.Random(7).sample(merges, len(merges) * 3 // 4)
    tokenizer = Tokenizer(models.BPE(vocabulary, merges + merges[:50], **options))
    tokenizer.pre_tokenizer = words
    oracle(tokenizer).check([*STRINGS, "".join(STRINGS), "".join(STRINGS).replace(" ", "▁")])

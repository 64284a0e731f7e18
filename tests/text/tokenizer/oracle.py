"""Builds tokenizers with the `tokenizers` library, and compares Pestle with it."""

import json
import random
from functools import cache

from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

from text.tokenizer import texts

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
WHITE_SPACE = r"\s*[\r\n]+|\s+(?!\S)|\s+"
NOT_A_WORD = r"[^\r\n\p{L}\p{N}]"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def cased_pattern(suffix, digits):
    words = f"{NOT_A_WORD}?{UPPER}*{LOWER}+{suffix}|{NOT_A_WORD}?{UPPER}+{LOWER}*{suffix}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{WHITE_SPACE}"


GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3 = rf"{CONTRACTIONS}|{NOT_A_WORD}?\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{WHITE_SPACE}"
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN3_5 = QWEN2.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")
O200K = cased_pattern(f"{CONTRACTIONS}?", r"\p{N}{1,3}")
TEKKEN = cased_pattern("", r"\p{N}")
DEEPSEEK3 = [
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+|"""
    rf" ?[\p{{P}}\p{{S}}]+[\r\n]*|{WHITE_SPACE}",
]
DEEPSEEK2 = [
    "[\r\n]",
    r"\s?[A-Za-zµÀ-ÖØ-öø-ƺƼ-ƿǄ-ʓʕ-ʯͰ-ͳͶͷΑ-Ωα-ωА-я𐐀-𐑏]+",
    r"\s?[!-/:-~！-／：-～‘-‟　-。]+",
    r"\s+$",
    "[一-龥ࠀ-一가-퟿]+",
]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


def to_bytes():
    return pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


def split(pattern):
    return pre_tokenizers.Split(Regex(pattern), "isolated")


def train(pre_tokenizer, normalizer=None, **options):
    """The vocabulary and merges that BPE learns from generated text."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    trainer = trainers.BpeTrainer(vocab_size=1500, limit_alphabet=400, show_progress=False, **options)
    tokenizer.train_from_iterator(texts.generate(1500, seed=0), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


@cache
def byte_level_vocabulary():
    """Its merges cross every kind of boundary, so a wrong split changes the ids."""
    return train(to_bytes(), initial_alphabet=pre_tokenizers.ByteLevel.alphabet())


def revealing_tokenizer(normalizer=None, pre_tokenizer=None):
    """Its ids give every byte of every word, and where each word ends."""
    symbols = [c + end for c in sorted(pre_tokenizers.ByteLevel.alphabet()) for end in ("", "</w>")]
    vocabulary = {symbol: i for i, symbol in enumerate(symbols)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], end_of_word_suffix="</w>"))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [*([pre_tokenizer] if pre_tokenizer else []), to_bytes()]
    )
    return tokenizer


def assert_same(inputs, actual, expected):
    for given, ours, theirs in zip(inputs, actual, expected, strict=True):
        if ours != theirs:
            at = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), len(ours))
            near = slice(max(at - 8, 0), at + 8)
            raise AssertionError(f"{given[:200]!a}: at {at}, {ours[near]!a} should be {theirs[near]!a}")


class Oracle:
    """One tokenizer, as both programs read it from one folder."""

    def __init__(self, pestle, folder, description):
        """`description` is a `Tokenizer` or the content of tokenizer.json."""
        self.pestle, self.folder = pestle, folder
        self.prefix, self.stderr = (), ""
        text = description.to_str() if isinstance(description, Tokenizer) else json.dumps(description)
        (folder / "tokenizer.json").write_text(text, encoding="utf-8")
        self.reference = Tokenizer.from_str(text)
        self.reference.no_padding()
        self.reference.no_truncation()

    def run(self, lines, *flags):
        path = self.folder / "input.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        result = self.pestle("tokenize", self.folder, "--jsonl", path, *flags, prefix=self.prefix)
        self.stderr = result.stderr
        return [json.loads(line) for line in result.stdout.split("\n")[:-1]]

    def check_encoding(self, strings, special=True):
        expected = [
            each.ids for each in self.reference.encode_batch_fast(strings, add_special_tokens=special)
        ]
        assert_same(strings, self.run(strings, *([] if special else ["--no-special"])), expected)
        return expected

    def check_decoding(self, rows):
        expected = self.reference.decode_batch(rows, skip_special_tokens=False)
        assert_same(rows, self.run(rows, "--decode"), expected)
        return expected

    def check(self, strings):
        """Also decodes ids in orders that no text gives, and some from beyond the vocabulary."""
        rng = random.Random(1)
        limit = self.reference.get_vocab_size()
        noise = [[0, *rng.choices(range(limit + 20), k=rng.randint(0, 8))] for _ in range(1000)]
        for row in noise:
            rng.shuffle(row)
        self.check_decoding([row for row in self.check_encoding(strings) if row] + noise)

"""Whole tokenizers in the styles of popular models, and the ways in which their files are written."""

import json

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
    byte_level_vocabulary,
    revealing_tokenizer,
    split,
    to_bytes,
    train,
)

SPECIAL = ["<s>", "</s>", "<|endoftext|>"]
STRINGS = ["tea", " tea", "  tea", "tea \n\n\tpot ", "", *texts.generate(1500, seed=8, extra=SPECIAL)]


def with_bos(tokenizer):
    bos = [("<s>", tokenizer.token_to_id("<s>"))]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=bos)
    return tokenizer


def byte_level(steps, normalizer=None, **options):
    tokenizer = Tokenizer(models.BPE(*byte_level_vocabulary(), **options))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, to_bytes()])
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def sentence_piece(normalizer, pre_tokenizer, strips=True, normalized=False, merges_cross_words=False):
    words = pre_tokenizers.Metaspace(split=not merges_cross_words)
    vocabulary, merges = train(words, special_tokens=["<unk>", *SPECIAL, *BYTE_TOKENS])
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * strips)
    tokenizer.add_special_tokens([AddedToken(token, normalized=normalized) for token in SPECIAL])
    return with_bos(tokenizer)


MARK_SPACES = normalizers.Replace(" ", "▁")
LLAMA2_NORMALIZER = normalizers.Sequence([normalizers.Prepend("▁"), MARK_SPACES])
FAMILIES = {
    "gpt2": lambda: byte_level([split(GPT2)]),
    "llama2-legacy": lambda: sentence_piece(LLAMA2_NORMALIZER, None),
    "llama2-normalized-tokens": lambda: sentence_piece(LLAMA2_NORMALIZER, None, normalized=True),
    "llama2-metaspace": lambda: sentence_piece(None, pre_tokenizers.Metaspace("▁", "first", split=False)),
    "gemma": lambda: sentence_piece(
        MARK_SPACES, pre_tokenizers.Split(" ", "merged_with_previous"), strips=False, merges_cross_words=True
    ),
    "llama3": lambda: with_bos(byte_level([split(LLAMA3)], ignore_merges=True)),
    "qwen3_5": lambda: byte_level([split(QWEN3_5)], normalizers.NFC()),
    "qwen2": lambda: byte_level([split(QWEN2)], normalizers.NFC()),
    "deepseek2": lambda: byte_level([*map(split, DEEPSEEK2), pre_tokenizers.Digits(individual_digits=True)]),
    "deepseek3": lambda: byte_level(map(split, DEEPSEEK3), normalizers.Sequence([])),
    "phi4": lambda: byte_level([pre_tokenizers.Split(Regex(O200K), "removed", invert=True)]),
    "tekken": lambda: with_bos(byte_level([split(TEKKEN)], ignore_merges=True)),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_family(oracle, family):
    oracle(FAMILIES[family]()).check([*STRINGS, " ".join(STRINGS)])


@pytest.mark.parametrize("family", ["gpt2", "llama2-legacy", "qwen2", "deepseek3", "phi4"])
def test_long_runs(oracle, family):
    """With a stack of 256 KiB, and ten seconds of processor time where quadratic work would take minutes."""
    both = oracle(FAMILIES[family]())
    both.prefix = ["prlimit", f"--stack={256 << 10}", "--cpu=10"]
    both.check_encoding(
        ["GATC" * 50_000, "=" * 200_000, " " * 200_000, " " * 200_000 + "x", "\u0301" * 50_000]
    )


def test_a_group_repeated_many_times(oracle):
    both = oracle(revealing_tokenizer(pre_tokenizer=split("(?:GA|TC)+")))
    both.prefix = ["prlimit", f"--stack={256 << 10}"]
    both.check_encoding(["GATC" * 50_000 + "!"])


@pytest.mark.parametrize(("pattern", "words"), [(LLAMA3, ["908", "172", "6"]), (GPT2, ["9081726"])])
def test_the_file_decides_how_digits_split(oracle, pattern, words):
    vocabulary = {word: i for i, word in enumerate(["908", "172", "6", "9081726"])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], ignore_merges=True))
    tokenizer.pre_tokenizer = split(pattern)
    assert oracle(tokenizer).check_encoding(["9081726"]) == [[vocabulary[word] for word in words]]


def test_merges_as_strings_in_a_model_with_no_type(oracle):
    description = json.loads(FAMILIES["gpt2"]().to_str())
    expected = oracle(description).check_encoding(STRINGS)
    description["model"]["merges"] = [" ".join(merge) for merge in description["model"]["merges"]]
    del description["model"]["type"]
    assert oracle(description).check_encoding(STRINGS) == expected


def listed_tokens(tokenizer):
    return {str(token.pop("id")): token for token in json.loads(tokenizer.to_str())["added_tokens"]}


def test_tokens_added_only_in_the_configuration(oracle):
    both = oracle(FAMILIES["qwen2"]())
    both.reference.add_tokens([AddedToken("tide", lstrip=True), AddedToken("pot", normalized=False)])
    config = {"added_tokens_decoder": listed_tokens(both.reference), "model_max_length": int(1e30)}
    (both.folder / "tokenizer_config.json").write_text(json.dumps(config))
    both.check(STRINGS)


def keep_only_vocabulary_and_merges(both, **files):
    (both.folder / "tokenizer.json").unlink()
    both.reference.model.save(str(both.folder))
    for name, content in files.items():
        (both.folder / f"{name}.json").write_text(json.dumps(content))


@pytest.mark.parametrize("add_prefix_space", [False, True])
def test_vocabulary_and_merges_with_added_tokens(oracle, add_prefix_space):
    tokenizer = with_bos(FAMILIES["gpt2"]())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space)
    both = oracle(tokenizer)
    keep_only_vocabulary_and_merges(
        both,
        added_tokens={token: tokenizer.token_to_id(token) for token in sorted(SPECIAL)},
        special_tokens_map={"bos_token": {"content": "<s>"}, "eos_token": "</s>"},
        tokenizer_config={
            "add_prefix_space": add_prefix_space,
            "add_bos_token": True,
            "bos_token": "</s>",
        },  # The older file wins.
    )
    both.check(STRINGS)


@pytest.mark.parametrize("model_type", ["qwen2", "qwen3_5"])
def test_vocabulary_and_merges_of_qwen(oracle, model_type):
    both = oracle(FAMILIES[model_type]())
    (both.folder / "config.json").write_text(json.dumps({"model_type": model_type}), encoding="utf-8")
    config = {"tokenizer_class": "Qwen2Tokenizer", "added_tokens_decoder": listed_tokens(both.reference)}
    keep_only_vocabulary_and_merges(both, tokenizer_config=config)
    both.check(STRINGS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(oracle, encoding):
    def save_again(name):
        path = both.folder / name
        path.write_text(path.read_text("utf-8") + "\n\n", encoding, newline="\r\n")

    both = oracle(FAMILIES["gpt2"]())
    save_again("tokenizer.json")
    both.check_encoding(STRINGS[:200])
    keep_only_vocabulary_and_merges(both, tokenizer_config={"additional_special_tokens": SPECIAL})
    save_again("vocab.json")
    save_again("merges.txt")
    both.check_encoding(STRINGS[:200])

"""Published tokenizers, and every code point."""

import json
import shutil
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from tokenizers import normalizers, pre_tokenizers

from text.tokenizer import texts
from text.tokenizer.oracle import O200K, revealing_tokenizer, split

GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|im_", "<s>", "</s>", "<mask>", "[MASK]"]


def download(repo, name):
    try:
        return Path(hf_hub_download(repo, name, local_files_only=True))
    except LocalEntryNotFoundError:
        return Path(hf_hub_download(repo, name))


def published(repo):
    return json.loads(download(repo, "tokenizer.json").read_text("utf-8"))


def every_character(context):
    """All code points. Each of the two varied planes stands alone in `context`; the others stand in rows."""
    rows = [texts.EVERY_CHARACTER[i : i + 64] for i in range(0, len(texts.EVERY_CHARACTER), 64)]
    return [
        "".join(map(context.format, row)) if row[0] < "\U00020000" else context.format("".join(row))
        for row in rows
    ]


@pytest.fixture(scope="module")
def many_strings():
    return ["tea", " tea", "  tea", "tea \n\n\tpot ", "", *texts.generate(100_000, seed=9, extra=SPECIAL)]


@pytest.mark.real_model
@pytest.mark.parametrize("repo", [GPT2, SMOLLM2])
def test_generated_strings(oracle, many_strings, repo):
    oracle(published(repo)).check([*many_strings, "GATC" * 50_000, "=" * 200_000, " " * 200_000])


@pytest.mark.real_model
def test_roberta(oracle, many_strings):
    both = oracle(published("FacebookAI/roberta-base"))
    both.check(many_strings[:3000])
    (both.folder / "tokenizer.json").unlink()
    both.reference.model.save(str(both.folder))
    (both.folder / "config.json").write_text('{"model_type": "roberta"}')
    both.check(many_strings[:3000])


@pytest.mark.real_model
def test_gpt2_from_vocabulary_and_merges(oracle, many_strings):
    both = oracle(published(GPT2))
    (both.folder / "tokenizer.json").unlink()
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(download(GPT2, name), both.folder)
    both.check(many_strings[:3000])


@pytest.mark.real_model
def test_bytes_with_no_token_are_dropped_with_a_warning(oracle):
    both = oracle(published(SMOLLM2))
    [plain] = both.check_encoding(["ab"])
    assert both.stderr == ""
    assert both.check_encoding(["a\x04b"]) != [plain]
    assert "dropped 1 byte " in both.stderr


@pytest.mark.real_model
def test_precompiled_normalizer_before_bpe(oracle, many_strings):
    description = json.loads(revealing_tokenizer().to_str())
    description["normalizer"] = published("google-t5/t5-small")["normalizer"]
    mapped_with_marks = [base + chr(code) for base in "ªｶ\t" for code in range(0x300, 0x2100)]
    oracle(description).check_encoding(many_strings[:5000] + mapped_with_marks + every_character("{}")[:2048])


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("repo", "count"),
    [
        ("google-bert/bert-base-uncased", 5000),
        ("google-bert/bert-base-cased", 1000),
        ("google-bert/bert-base-multilingual-cased", 1000),
        ("FacebookAI/xlm-roberta-base", 5000),
        ("google-t5/t5-small", 1000),
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 1000),
    ],
)
def test_word_piece_and_unigram(oracle, many_strings, repo, count):
    """In a run of one character many cuts tie, and the last bit of each score decides."""
    runs = [character * length for character in "=.-*a0!" for length in range(1, 60)]
    long_runs = ["GATC" * 50_000, "=" * 200_000, " " * 200_000]
    oracle(published(repo)).check([*many_strings[:count], "Dvořák in Ōsaka", *runs, *long_runs])


@pytest.mark.real_model
@pytest.mark.parametrize("repo", ["google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"])
def test_every_code_point_gets_the_same_ids(oracle, repo):
    oracle(published(repo)).check_encoding(every_character("{} "))


@pytest.mark.real_model
@pytest.mark.parametrize(
    "repo", ["google-bert/bert-base-uncased", "google-bert/bert-base-multilingual-cased"]
)
def test_bert_from_its_vocabulary_alone(oracle, many_strings, repo):
    both = oracle(published(repo))
    (both.folder / "tokenizer.json").unlink()
    for name in ("vocab.txt", "tokenizer_config.json"):
        shutil.copy(download(repo, name), both.folder)
    both.check(many_strings[:3000])


@pytest.mark.release_only
@pytest.mark.parametrize(
    "step",
    [
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        pre_tokenizers.Sequence([pre_tokenizers.Digits(), pre_tokenizers.BertPreTokenizer()]),
        pre_tokenizers.Whitespace(),
        split(O200K),
    ],
    ids=["scanner", "digits-and-punctuation", "words", "regex"],
)
def test_every_code_point_is_split_alike(oracle, step):
    oracle(revealing_tokenizer(pre_tokenizer=step)).check_encoding(every_character("a{}1"))


@pytest.mark.release_only
@pytest.mark.parametrize(
    "normalizer",
    [
        normalizers.NFC(),
        normalizers.Sequence([normalizers.NFKD(), normalizers.StripAccents(), normalizers.Nmt()]),
        normalizers.BertNormalizer(),
    ],
    ids=["nfc", "nfkd-without-accents", "bert"],
)
def test_every_code_point_is_normalized_alike(oracle, normalizer):
    oracle(revealing_tokenizer(normalizer)).check_encoding(every_character("{}"))

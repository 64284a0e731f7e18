"""The settings beside tokenizer.json, and SentencePiece's model files, against transformers."""

import json
import math
import shutil

import pytest

from support.sentence_piece import NORMAL, model_file, small_bpe, small_pieces
from support.tiny_models import llama
from text.tokenizer import texts
from text.tokenizer.folder_cases import CASES, RECORDING, TEXTS, bert_json, case, llama_json, write
from text.tokenizer.test_real_tokenizers import download, published

RECORDED = json.loads(RECORDING.read_text("utf-8"))


def tokenize(pestle, folder, lines, *flags):
    (folder / "lines").write_text("".join(json.dumps(line) + "\n" for line in lines))
    output = pestle("tokenize", folder, "--jsonl", folder / "lines", *flags).stdout
    return [json.loads(line) for line in output.split("\n")[:-1]]


@pytest.mark.parametrize("name", CASES)
def test_the_ids_and_texts_of_transformers(pestle, tmp_path, name):
    folder, expected = write(CASES[name](), tmp_path), RECORDED[name]
    assert tokenize(pestle, folder, TEXTS) == expected["ids"]
    assert tokenize(pestle, folder, expected["ids"], "--decode") == expected["texts"]


@pytest.mark.parametrize(
    "files",
    [
        case(llama_json(), "llama", "Llama"),
        case(llama_json(), "llama", "Llama", legacy=True),
        case(bert_json(lowercase=False), "bert", "Bert"),
    ],
)
def test_a_class_changes_no_step_that_its_settings_agree_with(oracle, files):
    both = oracle(files["tokenizer.json"])
    write(files, both.folder)
    both.check_encoding(TEXTS)


def test_a_model_generates_with_only_its_pieces(pestle, tmp_path):
    folder = llama(vocab_size=400).write(tmp_path)
    (folder / "tokenizer.json").unlink()
    write({name: each for name, each in CASES["pieces-llama"]().items() if name != "config.json"}, folder)
    reply = pestle.json("run", folder, TEXTS[0], "--raw", "-n", 2)
    assert reply["prompt_ids"] == RECORDED["pieces-llama"]["ids"][0]


def with_piece(*piece):
    return model_file([*small_pieces(), piece])


DAMAGED = {
    "the file is empty": b"",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n",
    "tiktoken": b"IQ== 0\nIg== 1\n",
    "not a SentencePiece model": b"<html>Not found</html>",
    "damaged": small_bpe()[:-3],
    "cut short": model_file(small_pieces())[:-4],
    "are the same": with_piece("<s>", 0.0, NORMAL),
    "UTF-8": with_piece(b"\xff", 0.0, NORMAL),
    "2048 bytes": with_piece("a" * 2049, 0.0, NORMAL),
    "not finite": with_piece("q", math.nan, NORMAL),
    "unknown type 9": with_piece("q", 0.0, 9),
    "unk_id is 999": small_bpe(unk_id=999),
    "model_type is 4": small_bpe(model_type=4),
    "treat_whitespace_as_suffix": small_bpe(treat_whitespace_as_suffix=True),
    "precompiled_charsmap": model_file(small_pieces(), precompiled_charsmap=b"\xff" * 8),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_model_file_that_cannot_be_used_says_why(pestle, tmp_path_factory, cause):
    folder = write({"tokenizer.model": DAMAGED[cause]}, tmp_path_factory.mktemp("model"))
    error = pestle.error("tokenize", folder, "a")
    assert "tokenizer.model" in error
    assert cause in error


def test_pieces_of_an_unknown_class_are_refused(pestle, tmp_path):
    assert "XLNetTokenizer" in pestle.error(
        "tokenize", write(case(small_bpe(), "llama", "XLNet"), tmp_path), "a"
    )


@pytest.mark.real_model
def test_t5_from_its_pieces_alone(oracle):
    """A published file, with a table of character replacements."""
    both = oracle(published("google-t5/t5-small"))
    (both.folder / "tokenizer.json").unlink()
    shutil.copy(download("google-t5/t5-small", "spiece.model"), both.folder)
    write({"config.json": {"model_type": "t5"}}, both.folder)
    both.check_encoding([*texts.WORDS, "Dvořák  in\tŌsaka <extra_id_7>"])


@pytest.mark.real_model
def test_a_first_word_gets_its_space_after_characters_that_are_removed(oracle):
    description = llama_json("first") | {"normalizer": published("google-t5/t5-small")["normalizer"]}
    oracle(description).check_encoding(["\x01the tide", "\x01\x02ﬁn", "<s>\x01the"])

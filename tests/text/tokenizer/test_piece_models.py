"""WordPiece and Unigram against the `tokenizers` library, on small vocabularies."""

import json
import random

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from text.tokenizer import texts
from text.tokenizer.oracle import BYTE_TOKENS, train

BERT_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
STRINGS = [
    "tea",
    " tea",
    "  tea",
    "tea \n\n\tpot ",
    "",
    *texts.generate(1000, seed=11, extra=[*BERT_TOKENS, "<unk>"]),
]
LONG_RUNS = ["GATC" * 50_000, "=" * 200_000, " " * 200_000, "\U0010fffd" * 200_000]


def word_piece(normalizer=None, prefix="##", longest=100):
    words = pre_tokenizers.BertPreTokenizer()
    vocabulary, _ = train(words, normalizer, special_tokens=BERT_TOKENS, continuing_subword_prefix=prefix)
    model = models.WordPiece(vocabulary, continuing_subword_prefix=prefix, max_input_chars_per_word=longest)
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, words
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.decoder = decoders.WordPiece(prefix)
    tokenizer.add_special_tokens(BERT_TOKENS)
    return tokenizer


def unigram(draw_score, byte_tokens=(), split=True):
    rng = random.Random(12)
    vocabulary, _ = train(pre_tokenizers.Metaspace(split=split))
    # Some characters are known only within longer tokens, and some tokens are listed twice.
    tokens = rng.sample(sorted(vocabulary), len(vocabulary) - 100)
    pieces = [(token, draw_score(rng)) for token in ["<unk>", *byte_tokens, *tokens, *tokens[:20]]]
    tokenizer = Tokenizer(models.Unigram(pieces, 0, byte_fallback=bool(byte_tokens)))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(split=split), decoders.Metaspace()
    tokenizer.add_special_tokens(["[MASK]"])
    return tokenizer


def whole_score(rng):
    return -float(rng.randint(1, 3))


def fine_score(rng):
    return -20 * rng.random()


@pytest.mark.parametrize(("prefix", "longest"), [("##", 100), ("##", 4), ("", 100), ("▁é", 100)])
def test_word_piece(oracle, prefix, longest):
    oracle(word_piece(normalizers.BertNormalizer(), prefix, longest)).check(STRINGS)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("draw_score", [whole_score, fine_score])
def test_unigram_breaks_ties_and_fuses_unknown_characters(oracle, draw_score, split):
    oracle(unigram(draw_score, split=split)).check([*STRINGS, " ".join(STRINGS)])


@pytest.mark.parametrize("count", [0xE8, 256])
def test_unigram_falls_back_to_bytes(oracle, count):
    oracle(unigram(fine_score, BYTE_TOKENS[:count])).check(STRINGS)


def test_the_last_bit_of_a_score_counts(oracle):
    rng = random.Random(13)
    runs = [chr(code) * length for code in range(0x400, 0x440) for length in range(1, 12)]
    pieces = [(run, -8 - rng.random()) for run in runs if len(run) < 4]
    oracle(Tokenizer(models.Unigram([("<unk>", 0.0), *pieces], 0))).check_encoding(runs)


@pytest.mark.parametrize("make", [word_piece, lambda: unigram(fine_score)], ids=["word-piece", "unigram"])
def test_long_runs_in_a_model_with_no_type(oracle, make):
    description = json.loads(make().to_str())
    del description["model"]["type"]
    both = oracle(description)
    both.prefix = ["prlimit", f"--stack={256 << 10}", "--cpu=10"]
    both.check_encoding(LONG_RUNS)


def keep_only_vocabulary(both, config, **saving):
    (both.folder / "tokenizer.json").unlink()
    tokens = sorted(both.reference.get_vocab(False), key=both.reference.token_to_id)
    (both.folder / "vocab.txt").write_text("\n".join(tokens) + "\n", **{"encoding": "utf-8", **saving})
    (both.folder / "tokenizer_config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ({}, {}),
        ({"do_lower_case": False, "strip_accents": None}, {"lowercase": False}),
        ({"strip_accents": False, "tokenizer_class": "DistilBertTokenizerFast"}, {"strip_accents": False}),
        ({"tokenize_chinese_chars": False}, {"handle_chinese_chars": False}),
    ],
    ids=str,
)
def test_vocabulary_alone(oracle, config, options):
    tokenizer = word_piece(normalizers.BertNormalizer(**options))
    tokenizer.add_tokens(["tide tea"])
    both = oracle(tokenizer)
    keep_only_vocabulary(both, config)
    (both.folder / "added_tokens.json").write_text(
        json.dumps({"tide tea": tokenizer.token_to_id("tide tea")})
    )
    both.check([*STRINGS, "the Tide tea"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_vocabulary_saved_on_windows(oracle, encoding):
    both = oracle(word_piece(normalizers.BertNormalizer()))
    keep_only_vocabulary(both, {}, encoding=encoding, newline="\r\n")
    both.check_encoding(STRINGS[:200])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"sentencepiece.bpe.model": ""}, "sentencepiece.bpe.model: the file is empty"),
        ({"vocab.txt": ""}, "vocab.txt: the file is empty"),
        ({"vocab.txt": "version https://git-lfs.github.com/spec/v1\n"}, "git lfs pull"),
        ({"vocab.txt": "a\n"}, '_token" is missing'),
        (
            {"vocab.txt": "a\n", "tokenizer_config.json": '{"tokenizer_class": "BertJapaneseTokenizer"}'},
            '"BertJapaneseTokenizer" is not supported',
        ),
    ],
)
def test_a_folder_that_cannot_be_read(pestle, tmp_path, files, cause):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert cause in pestle.error("tokenize", tmp_path, "tea")

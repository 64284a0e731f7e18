"""A GGUF file's tokenizer gives the ids of the one that it was made from."""

import base64
import json
from types import SimpleNamespace

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from gguf_files.conversion import tokenizer_metadata
from gguf_files.gguf_model import GgufModel
from models.cases import TEXT
from support.sentence_piece import BPE, model_file, small_pieces
from text.tokenizer.oracle import LLAMA3

AWKWARD = " It's 1234567 o'clock.\r\n\n  cafe\u0301 İ 🌊 HTTPServer<|im_end|> x</s>y\t a潮の.b(c)"


def assert_same_ids(pestle, folder, metadata, tmp_path):
    file = GgufModel("llama", metadata, {}).write(tmp_path / "tokenizer.gguf")
    for text in (TEXT, AWKWARD):
        ids = pestle("tokenize", file, stdin=text.encode()).stdout
        assert ids == pestle("tokenize", folder, stdin=text.encode()).stdout
        decoded = [pestle("tokenize", each, "--decode", stdin=ids.encode()).stdout for each in (file, folder)]
        assert decoded[0] == decoded[1]


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("repo", "pre"), [("openai-community/gpt2", "gpt-2"), ("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm")]
)
def test_byte_level_bpe(pestle, tmp_path, repo, pre):
    with open(hf_hub_download(repo, "tokenizer.json"), encoding="utf-8") as file:
        tokenizer = json.load(file)
    names = dict.fromkeys(["bos_token", "eos_token"], "<|endoftext|>")
    model = SimpleNamespace(files={"tokenizer.json": tokenizer, "tokenizer_config.json": names})
    assert_same_ids(pestle, repo, tokenizer_metadata(model, pre), tmp_path)


DEEPSEEK_WORDS = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+|"""
    r" ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@pytest.mark.parametrize(
    ("pre", "patterns"),
    [("glm4", [LLAMA3]), ("deepseek-v3", [r"\p{N}{1,3}", "[一-龥぀-ゟ゠-ヿ]+", DEEPSEEK_WORDS])],
)
def test_other_ways_to_split_words(pestle, tmp_path, pre, patterns):
    tokenizer = Tokenizer(models.BPE())
    # Trained on the unsplit text, it has merges across every place where a pattern cuts.
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = to_bytes
    trainer = trainers.BpeTrainer(
        vocab_size=600, initial_alphabet=to_bytes.alphabet(), special_tokens=["<eos>"], show_progress=False
    )
    tokenizer.train_from_iterator([AWKWARD], trainer)
    splits = [pre_tokenizers.Split(Regex(each), "isolated") for each in patterns]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    names = dict.fromkeys(["bos_token", "eos_token"], "<eos>")
    files = {"tokenizer.json": json.loads(tokenizer.to_str()), "tokenizer_config.json": names}
    assert_same_ids(pestle, tmp_path, tokenizer_metadata(SimpleNamespace(files=files), pre), tmp_path)


@pytest.mark.parametrize("has_prefix", [True, False])
def test_sentence_piece(pestle, tmp_path, has_prefix):
    pieces = small_pieces(byte_fallback=True)
    settings = {"byte_fallback": True, "remove_extra_whitespaces": False, "add_dummy_prefix": has_prefix}
    (tmp_path / "tokenizer.model").write_bytes(model_file(pieces, model_type=BPE, **settings))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"legacy": False, "add_bos_token": True}))
    metadata = {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": [text for text, _, _ in pieces],
        "tokenizer.ggml.scores": [float(score) for _, score, _ in pieces],
        "tokenizer.ggml.token_type": [int(kind) for _, _, kind in pieces],
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.add_space_prefix": has_prefix,
    }
    assert_same_ids(pestle, tmp_path, metadata, tmp_path)


def test_gemma4s_pieces_with_listed_merges(pestle, tmp_path):
    merges = [("t", "h"), ("th", "e"), ("▁", "the"), ("▁", "▁"), ("\n", "\n"), ("i", "n")]
    tokens = [
        "<unk>",
        "<bos>",
        *(f"<0x{byte:02X}>" for byte in range(256)),
        *"▁\nthein",
        *map("".join, merges),
    ]
    tokenizer = Tokenizer(
        models.BPE(
            {text: id_ for id_, text in enumerate(tokens)}, merges, unk_token="<unk>", byte_fallback=True
        )
    )
    tokenizer.add_special_tokens(tokens[:2])
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.post_processor = processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 1)])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    metadata = {
        "tokenizer.ggml.model": "gemma4",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3] * 2 + [6] * 256 + [1] * (len(tokens) - 258),
        "tokenizer.ggml.merges": [" ".join(each) for each in merges],
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.unknown_token_id": 0,
    }
    assert_same_ids(pestle, tmp_path, metadata, tmp_path)


@pytest.mark.real_model
def test_unigram(pestle, tmp_path):
    repo = "FacebookAI/xlm-roberta-base"
    with open(hf_hub_download(repo, "tokenizer.json"), encoding="utf-8") as file:
        tokenizer = json.load(file)
    pieces = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    metadata = {
        "tokenizer.ggml.model": "t5",
        "tokenizer.ggml.tokens": [text for text, _ in pieces],
        "tokenizer.ggml.scores": [float(score) for _, score in pieces],
        "tokenizer.ggml.token_type": [3 if text in special else 1 for text, _ in pieces],
        "tokenizer.ggml.precompiled_charsmap": base64.b64decode(
            tokenizer["normalizer"]["precompiled_charsmap"]
        ),
        "tokenizer.ggml.add_eos_token": True,
    } | {f"tokenizer.ggml.{name}_token_id": id_ for name, id_ in {"bos": 0, "eos": 2, "unknown": 3}.items()}
    assert_same_ids(pestle, repo, metadata, tmp_path)

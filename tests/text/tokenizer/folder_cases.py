"""Small tokenizer folders whose ids depend on more than tokenizer.json."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from support.sentence_piece import BPE, model_file, small_bpe, small_pieces, small_unigram

RECORDING = Path(__file__).with_name("folder_ids.json")
TEXTS = [
    "the tide is out",
    " The  Téa 潮水 ===== ",
    "<s>tea</s> at[INST]noon<tide>s in<tide>",
    "a<pad> <mask> <new>pot <extra_id_1>ten<more> <image>",
]

Files = dict[str, Any]


def write(files: Files, folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return folder


def _described(tokenizer: Tokenizer) -> Any:
    return json.loads(tokenizer.to_str())


def _numbered(tokens: list[Any]) -> dict[str, int]:
    return {token: at for at, token in enumerate(tokens)}


def llama_json(scheme: str | None = None) -> Any:
    """With no scheme it is of the older kind, whose normalizer marks the spaces."""
    vocabulary = _numbered([text for text, _, _ in small_pieces(byte_fallback=True)])
    halves = [(token[:cut], token[cut:]) for token in vocabulary for cut in range(1, len(token))]
    merges = [pair for pair in halves if vocabulary.keys() >= set(pair)]
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    if scheme:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace("▁", scheme, split=False)
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * (scheme != "never"))
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return _described(tokenizer)


def bert_json(**options: bool) -> Any:
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = ["the", "The", "tea", "téa", "Tea", "Téa", "潮", "水", "##水", "="]
    tokenizer = Tokenizer(models.WordPiece(_numbered(special + words), unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(**options) if options else None
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    tokenizer.add_special_tokens(special)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return _described(tokenizer)


def bytes_json() -> Any:
    tokenizer = Tokenizer(models.BPE(_numbered(sorted(pre_tokenizers.ByteLevel.alphabet())), []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>", "<mask>"])
    return _described(tokenizer)


def xlm_roberta_json() -> Any:
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    pieces = [(text, 0.0) for text in special] + [(str(text), score) for text, score, _ in small_pieces()[4:]]
    tokenizer = Tokenizer(models.Unigram(pieces, 3))
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(steps), decoders.Metaspace()
    tokenizer.add_special_tokens(special)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return _described(tokenizer)


def case(tokenizer: Any, model_type: str, name: str | None, file: str = "", **settings: Any) -> Files:
    """`name` is the tokenizer's class, less its ending."""
    return {
        file or ("tokenizer.model" if isinstance(tokenizer, bytes) else "tokenizer.json"): tokenizer,
        "config.json": {"model_type": model_type},
        "tokenizer_config.json": settings | ({"tokenizer_class": f"{name}TokenizerFast"} if name else {}),
    }


def _token(content: str, **flags: bool) -> dict[str, Any]:
    return {"content": content, "special": False, "normalized": False} | flags


AFTER_BPE = str(len(small_pieces(byte_fallback=True)) + 2)
CASES: dict[str, Callable[[], Files]] = {
    "not-legacy": lambda: case(llama_json(), "llama", "Llama", legacy=False),
    "legacy": lambda: case(llama_json("first"), "llama", "Llama", legacy=True),
    "no-prefix": lambda: case(llama_json(), "llama", "Llama", legacy=True, add_prefix_space=False),
    "prefix": lambda: case(llama_json("never"), "llama", "Llama", add_prefix_space=True),
    "class-without-legacy": lambda: case(llama_json(), "llama", "PreTrained", legacy=False),
    "family-without-legacy": lambda: case(llama_json(), "phi3", "Llama", legacy=False),
    "llama-class-on-bytes": lambda: case(bytes_json(), "llama", "Llama", legacy=False, add_prefix_space=True),
    "ends-from-the-file": lambda: case(
        llama_json("first"), "llama", "Llama", add_bos_token=False, add_eos_token=True
    ),
    "byte-prefix": lambda: case(bytes_json(), "gpt2", None, add_prefix_space=True),
    "word-prefix": lambda: case(xlm_roberta_json(), "xlm-roberta", "XLMRoberta", add_prefix_space=False),
    "lower": lambda: case(bert_json(lowercase=False), "bert", None, do_lower_case=True),
    "cased": lambda: case(bert_json(lowercase=True), "bert", "Bert", do_lower_case=False),
    "lower-from-nothing": lambda: case(bert_json(), "bert", "Bert", do_lower_case=True),
    "accents": lambda: case(bert_json(lowercase=True), "bert", "Bert", strip_accents=False),
    "null-accents": lambda: case(bert_json(strip_accents=False), "bert", "Bert", strip_accents=None),
    "chinese": lambda: case(bert_json(lowercase=True), "bert", "Bert", tokenize_chinese_chars=False),
    "class-without-lower": lambda: case(bert_json(lowercase=False), "bert", "PreTrained", do_lower_case=True),
    "named-tokens": lambda: case(
        bytes_json(),
        "llama",
        None,
        additional_special_tokens=["<more>"],
        image_token="<image>",
        pad_token="<pad>",
        bos_token="<s>",
    ),
    "extra-tokens": lambda: case(
        bytes_json(), "llama", None, extra_special_tokens={"a": "<new>", "b": "<more>"}
    ),
    "listed-flags": lambda: (
        case(
            bytes_json(),
            "llama",
            None,
            added_tokens_decoder={"257": _token("<mask>", lstrip=True), "258": _token("<new>")},
            pad_token="<new>",
        )
        | {"special_tokens_map.json": {"eos_token": "</s>"}}
    ),
    "older-files": lambda: (
        case(bytes_json(), "llama", None, pad_token="<more>")
        | {
            "added_tokens.json": {"<new>": 259, "<tide>": 258},
            "special_tokens_map.json": {
                "pad_token": _token("<pad>", rstrip=True),
                "additional_special_tokens": ["<tide>"],
            },
        }
    ),
    "split-special": lambda: case(llama_json(), "llama", None, split_special_tokens=True),
    "pieces-llama": lambda: case(small_bpe(), "llama", "Llama", add_bos_token=True),
    "pieces-llama-legacy": lambda: case(
        small_bpe(), "llama", "Llama", legacy=True, add_eos_token=True, pad_token="<pad>"
    ),
    "pieces-llama-extras": lambda: case(
        small_bpe(), "llama", "Llama", add_prefix_space=False, additional_special_tokens=["<more>"]
    ),
    "pieces-code-llama": lambda: case(small_bpe(), "llama", "CodeLlama"),
    "pieces-gemma": lambda: case(small_bpe(), "gemma3_text", None, add_bos_token=True),
    "pieces-mistral": lambda: case(
        small_bpe(),
        "mistral",
        "Llama",
        add_bos_token=True,
        legacy=False,
        added_tokens_decoder={"3": _token("<more>"), AFTER_BPE: _token("<new>", normalized=True)},
    ),
    "pieces-bpe": lambda: case(small_bpe(), "llama", None),
    "pieces-bpe-without-bytes": lambda: case(
        model_file(small_pieces(), model_type=BPE, add_dummy_prefix=False, bos_id=-1), "llama", None
    ),
    "pieces-unigram": lambda: case(small_unigram(), "llama", None),
    "pieces-xlm-roberta": lambda: case(small_unigram(), "xlm-roberta", None, "sentencepiece.bpe.model"),
    "pieces-t5": lambda: case(small_unigram(), "t5", "T5", "spiece.model", extra_ids=3),
}

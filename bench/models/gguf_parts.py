"""What the writers of GGUF files share."""

import json
from pathlib import Path
from typing import Any

import gguf


def describe_tokenizer(writer: Any, folder: Path, splitting: str, first: int, last: int) -> None:
    """`splitting` is llama.cpp's name for the pre-tokenizer; `first` and `last` are the BOS and EOS ids."""
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(first)
    writer.add_eos_token_id(last)
    writer.add_add_bos_token(False)


def finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def stored_name(names: Any, name: str) -> str:
    """`names` is the gguf package's map for the architecture."""
    if stored := names.get_name(name, (".weight", ".bias")):
        return str(stored)
    raise KeyError(f"GGUF has no name for {name}")

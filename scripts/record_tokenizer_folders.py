"""Records the ids and texts that transformers gives for the cases of tests/text/tokenizer/folder_cases.py."""

import json
import tempfile
from pathlib import Path

from transformers import AutoTokenizer

from text.tokenizer.folder_cases import CASES, RECORDING, TEXTS, write


def record(name: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = AutoTokenizer.from_pretrained(write(CASES[name](), Path(folder)))
    ids = [tokenizer.encode(text) for text in TEXTS]
    entry = {"ids": ids, "texts": [tokenizer.decode(row) for row in ids]}
    return f'"{name}":{json.dumps(entry, ensure_ascii=False, separators=(",", ":"))}'


if __name__ == "__main__":
    RECORDING.write_text("{\n" + ",\n".join(map(record, CASES)) + "\n}\n", encoding="utf-8")

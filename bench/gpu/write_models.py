"""`write_models.py FOLDER` adds a small, sensitive model of every family to the GPU check's bundle."""

import sys
from pathlib import Path

from models.cases import ONE_OF_EACH, TINY_CASES, TINY_TEXT
from support.tiny_encoders import NORMALIZE, bert, pooling, roberta

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name in ("gpt2-odd-sizes", "llama-odd-sizes-bf16", *ONE_OF_EACH):
        TINY_CASES[name].build().write(folder / "decoders" / name)
    for family in (bert, roberta):
        family().with_modules(pooling("mean"), NORMALIZE).write(folder / "encoders" / family.__name__)
    (folder / "text.txt").write_text(TINY_TEXT, encoding="utf-8")

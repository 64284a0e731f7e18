"""Records what sentence-transformers gives, in fp32, for the cases of tests/models/encoder_cases.py."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.numpy import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer

from models import encoder_cases as cases

TINY = cases.TINY_EMBEDDERS | cases.TINY_RERANKERS
REAL = cases.REAL_EMBEDDERS | cases.REAL_RERANKERS
FILE = cases.RECORDED / "encoders.safetensors"


def results(name: str, scratch: Path) -> Any:
    model = REAL.get(name) or str(TINY[name]().write(scratch / name))
    options = {"device": "cpu", "model_kwargs": {"dtype": torch.float32}}
    if name in cases.TINY_RERANKERS or name in cases.REAL_RERANKERS:
        return CrossEncoder(model, **options).predict([(cases.QUERY, text) for text in cases.TEXTS])
    return SentenceTransformer(model, **options).encode(cases.TEXTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="by default all")
    names = parser.parse_args().cases
    if unknown := set(names) - {*TINY, *REAL}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)  # PyTorch's sums depend on its thread count.
    transformers.logging.disable_progress_bar()
    recorded = load_file(FILE) if names else {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or [*TINY, *REAL]:
            recorded[name] = np.ascontiguousarray(results(name, Path(scratch)))
            print(f"{name}: recorded {recorded[name].shape}")
    save_file(recorded, FILE)


if __name__ == "__main__":
    main()

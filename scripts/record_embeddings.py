"""Records what sentence-transformers gives, in fp32, for the cases of tests/models/encoder_cases.py,
and what transformers' pipelines give for those of classifier_cases.py."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.numpy import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer

from models import classifier_cases
from models import encoder_cases as cases

TINY = cases.TINY_EMBEDDERS | cases.TINY_RERANKERS
REAL = cases.REAL_EMBEDDERS | cases.REAL_RERANKERS
FILE = cases.RECORDED / "encoders.safetensors"
CLASSIFIERS = [*classifier_cases.TINY, *classifier_cases.REAL]


def results(name: str, scratch: Path) -> Any:
    model = REAL.get(name) or str(TINY[name]().write(scratch / name))
    options = {"device": "cpu", "model_kwargs": {"dtype": torch.float32}}
    if name in cases.TINY_RERANKERS or name in cases.REAL_RERANKERS:
        return CrossEncoder(model, **options).predict([(cases.QUERY, text) for text in cases.TEXTS])
    return SentenceTransformer(model, **options).encode(cases.TEXTS)


def labels(name: str, scratch: Path) -> list[list[list[Any]]]:
    """For each text: each label with its score, or with its start, its end and its score."""
    model = classifier_cases.REAL.get(name) or str(classifier_cases.TINY[name]().write(scratch / name))
    texts = classifier_cases.REAL_TEXTS if name in classifier_cases.REAL else classifier_cases.TEXTS
    pipeline: Any = transformers.pipeline
    if "Token" in transformers.AutoConfig.from_pretrained(model).architectures[0]:
        spans = pipeline("token-classification", model, aggregation_strategy="simple", dtype=torch.float32)
        keys = ("entity_group", "start", "end")
        return [
            [[*map(each.get, keys), round(float(each["score"]), 6)] for each in spans(text)] for text in texts
        ]
    classes = pipeline("text-classification", model, dtype=torch.float32)
    return [
        [[each["label"], round(each["score"], 6)] for each in classes(text, top_k=None, truncation=True)]
        for text in texts
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="by default all")
    names = parser.parse_args().cases
    if unknown := set(names) - {*TINY, *REAL, *CLASSIFIERS}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)  # PyTorch's sums depend on its thread count.
    transformers.logging.disable_progress_bar()
    recorded = load_file(FILE) if names else {}
    labelled = json.loads(classifier_cases.FILE.read_text(encoding="utf-8")) if names else {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or [*TINY, *REAL, *CLASSIFIERS]:
            if name in CLASSIFIERS:
                labelled[name] = labels(name, Path(scratch))
                continue
            recorded[name] = np.ascontiguousarray(results(name, Path(scratch)))
            print(f"{name}: recorded {recorded[name].shape}")
    save_file(recorded, FILE)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in labelled.items())
    classifier_cases.FILE.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    main()

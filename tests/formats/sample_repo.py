"""The files of a model that is only ever downloaded."""

import json
import random

from tokenizers import Tokenizer, models

REPO = "owner/model"
OFFLINE = {"HF_HUB_OFFLINE": "1"}
WEIGHTS = random.Random(0).randbytes(300_000)
TOKENIZER_FILES = {
    "tokenizer.json": Tokenizer(models.BPE({"a": 0}, [])).to_str().encode(),
    "tokenizer_config.json": b'{"tokenizer_class": "PreTrainedTokenizerFast"}',
}
FILES = {
    **TOKENIZER_FILES,
    "config.json": b'{"model_type": "gpt2"}',
    "generation_config.json": b'{"eos_token_id": 0}',
    "model.safetensors": WEIGHTS,
}


def without(*names):
    return {name: content for name, content in FILES.items() if name not in names}


def index_of(*shards):
    weight_map = {f"tensor{number}": shard for number, shard in enumerate(shards)}
    return {"model.safetensors.index.json": json.dumps({"weight_map": weight_map}).encode()}


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

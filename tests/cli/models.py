"""Models whose replies are known beforehand."""

from itertools import pairwise

import numpy as np

from support.raw_safetensors import Tensor
from support.tiny_encoders import bert
from support.tiny_models import END_OF_TEXT, VOCAB_SIZE, llama

NEWLINE = ord("\n")


def scripted(reply, **options):
    """A llama that follows a newline with the ids of `reply`, and then an end token.

    Each token depends on the one before it alone, so a reply that comes back to its first id never ends.
    """
    model = llama(hidden_size=272, intermediate_size=16, num_hidden_layers=1, **options)
    successors = dict.fromkeys(range(VOCAB_SIZE), END_OF_TEXT) | dict(pairwise([NEWLINE, *reply]))
    head = np.zeros((VOCAB_SIZE, 272))
    head[list(successors.values()), list(successors)] = 1
    for name, tensor in model.tensors.items():
        if name.endswith(("o_proj.weight", "down_proj.weight")):
            model.tensors[name] = Tensor.of(np.zeros(tensor.shape))
    model.tensors["model.embed_tokens.weight"] = Tensor.of(np.eye(VOCAB_SIZE, 272))
    model.tensors["model.norm.weight"] = Tensor.of(np.ones(272))
    model.tensors["lm_head.weight"] = Tensor.of(head)
    return model


def endless(**options):
    """Says "la" on line after line, for far longer than any test waits."""
    return scripted(b"la\n", max_position_embeddings=1 << 20, **options)


def failing_on(word, **options):
    """An encoder whose result is NaN for any text with this word."""
    model = bert(**options)
    name = "embeddings.word_embeddings.weight"
    table = np.random.default_rng(0).normal(size=model.tensors[name].shape)
    table[model.files["tokenizer.json"]["model"]["vocab"][word]] = np.nan
    model.tensors[name] = Tensor.of(table)
    return model


def with_bos(model):
    """Gives the tokenizer a post-processor that puts <|endoftext|> first."""
    bos = {"SpecialToken": {"id": "<|endoftext|>", "type_id": 0}}
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    model.files["tokenizer.json"]["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [bos, first],
        "pair": [bos, first, second],
        "special_tokens": {
            "<|endoftext|>": {"id": "<|endoftext|>", "ids": [END_OF_TEXT], "tokens": ["<|endoftext|>"]}
        },
    }
    return model

"""The classifiers whose labels scripts/record_embeddings.py records from transformers' pipelines."""

from collections.abc import Callable

from models.encoder_cases import LONG_TEXT, RECORDED
from support import tiny_families, tiny_models
from support.tiny_encoder_families import (
    byte_level_files,
    decoder_classifier,
    distilbert,
    modernbert,
    mpnet,
    nomic_bert,
    token_classifier,
)
from support.tiny_encoders import TinyEncoder, bert, roberta

FILE = RECORDED / "classifiers.json"
TEXTS = [
    "I loved Ada Lovelace's London.",
    "  Dvor\u030cák in Ōsaka: 潮が, 🌊\u200b  the\tsea ",
    "A [SEP], a </s> and the<|endoftext|>",
]
REAL_TEXTS = [
    *TEXTS,
    "",
    "Wolfgang Müller-Lüdenscheidt hated the European Union's office in São Paulo.",
    LONG_TEXT,
]


def byte_level_roberta() -> TinyEncoder:
    model = token_classifier(roberta, vocab_size=tiny_models.VOCAB_SIZE)
    model.files = byte_level_files(trims_offsets=True)
    return model


def uncased_distilbert() -> TinyEncoder:
    model = token_classifier(distilbert)
    model.files["tokenizer.json"]["normalizer"]["lowercase"] = True
    model.files["tokenizer_config.json"]["do_lower_case"] = True
    return model


TINY: dict[str, Callable[[], TinyEncoder]] = {
    "bert-classes": lambda: bert(3, id2label={0: "low", 1: "mid", 2: "high"}),
    "bert-multi-label": lambda: bert(3, problem_type="multi_label_classification"),
    "bert-regression": lambda: bert(1, problem_type="regression"),
    "bert-one-class": lambda: bert(
        1, sbert_ce_default_activation_function="torch.nn.modules.activation.Tanh"
    ),
    "roberta-classes": lambda: roberta(3),
    "distilbert-classes": lambda: distilbert(2, id2label=tiny_models.ABSENT),
    "mpnet-classes": lambda: mpnet(3),
    "nomic-classes": lambda: nomic_bert(3),
    "modernbert-classes": lambda: modernbert(3),
    "modernbert-mean": lambda: modernbert(
        3, classifier_pooling="mean", classifier_bias=True, classifier_activation="silu"
    ),
    "llama-classes": lambda: decoder_classifier(tiny_models.llama(), 3),
    "qwen3-classes": lambda: decoder_classifier(tiny_families.qwen3(head_dim=16), 3),
    "bert-spans": lambda: token_classifier(bert),
    "distilbert-spans": uncased_distilbert,
    "unigram-spans": lambda: token_classifier(roberta, model_type="xlm-roberta"),
    "roberta-spans": byte_level_roberta,
    "modernbert-spans": lambda: token_classifier(modernbert, classifier_pooling="mean"),
}
REAL = {
    "sst-2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "ner": "dslim/bert-base-NER",
}

"""The encoders whose results scripts/record_embeddings.py records from sentence-transformers."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from support import tiny_families, tiny_models
from support.tiny_encoder_families import decoder_classifier, distilbert, modernbert, mpnet, nomic_bert
from support.tiny_encoders import (
    NORMALIZE,
    POOLING_FLAGS,
    Module,
    TinyEncoder,
    bert,
    dense,
    layer_norm,
    pooling,
    roberta,
)

RECORDED = Path(__file__).with_name("recorded")
LONG_TEXT = Path(__file__).with_name("text.txt").read_text(encoding="utf-8")
QUERY = "When is the tide at its lowest?"
TEXTS = [
    "The tide is lowest at noon.",
    "",
    "a",
    "  Spaces,\ttabs and\nlines ",
    "Dvořák in Ōsaka: 潮が引く, прилив 🌊",
    "A <pad> and a [PAD], a [SEP] and a </s> in the TEXT",
    LONG_TEXT[:150],
    LONG_TEXT,
]
PROMPTS = {"prompts": {"query": "query: ", "document": "sea "}, "default_prompt_name": "query"}

REAL_EMBEDDERS = {
    "all-minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "e5-small": "intfloat/e5-small-v2",
    "multilingual-minilm": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "all-mpnet": "sentence-transformers/all-mpnet-base-v2",
    "modernbert-base": "answerdotai/ModernBERT-base",
}
REAL_RERANKERS = {"ms-marco": "cross-encoder/ms-marco-MiniLM-L6-v2"}


def xlm_roberta(**settings: Any) -> TinyEncoder:
    return roberta(model_type="xlm-roberta", **settings)


def tensorflow_names() -> TinyEncoder:
    model = bert(prefix="bert.")
    model.tensors = {
        name.replace("LayerNorm.weight", "LayerNorm.gamma").replace(
            "LayerNorm.bias", "LayerNorm.beta"
        ): tensor
        for name, tensor in model.tensors.items()
    }
    return model


def current_layout() -> TinyEncoder:
    """The names and settings that the sixth release saves."""
    modes = {"embedding_dimension": 64, "pooling_mode": ["lasttoken", "mean", "cls"], "include_prompt": True}
    text = {"method": "forward", "method_output_name": "last_hidden_state"}
    model = bert().with_modules(
        Module("sentence_transformers.sentence_transformer.modules.pooling.Pooling", modes),
        replace(dense(192, 24), type="sentence_transformers.base.modules.dense.Dense"),
        Module(
            "sentence_transformers.base.modules.normalize.Normalize",
            {"module_input_name": "sentence_embedding"},
        ),
        model={"model_type": "SentenceTransformer", "prompts": {"query": ""}, "default_prompt_name": None},
        transformer_task="feature-extraction",
        modality_config={"text": text},
        module_output_name="token_embeddings",
    )
    model.modules[0] = Module("sentence_transformers.base.modules.transformer.Transformer")
    model.files["tokenizer_config.json"]["model_max_length"] = 40
    return model


def from_decoder(model: tiny_models.TinyModel, *modules: Module) -> TinyEncoder:
    """As such models are published: no head, no prefix on the names, and an end token after each text."""
    tensors = {
        name.removeprefix("model."): each for name, each in model.tensors.items() if "lm_head" not in name
    }
    end = tiny_models.SPECIAL_TOKENS[0]
    text = {"Sequence": {"id": "A", "type_id": 0}}
    model.files["tokenizer.json"]["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [text, {"SpecialToken": {"id": end, "type_id": 0}}],
        "pair": [text, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {end: {"id": end, "ids": [tiny_models.END_OF_TEXT], "tokens": [end]}},
    }
    model.files["tokenizer_config.json"]["pad_token"] = end
    return TinyEncoder(model.config, tensors, model.files).with_modules(*modules, max_seq_length=300)


def without_token_types() -> TinyEncoder:
    """transformers gives none from a tokenizer of no particular class."""
    model = bert(labels=1)
    model.files["tokenizer_config.json"] = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": "[PAD]",
    }
    return model


def windowed_mistral() -> TinyEncoder:
    model = tiny_models.llama(model_type="mistral", architectures=["MistralModel"], sliding_window=21)
    return from_decoder(model, pooling("weightedmean"))


def embedding_gemma() -> TinyEncoder:
    model = tiny_families.gemma3_text(
        head_dim=16,
        use_bidirectional_attention=True,
        sliding_window=12,
        layer_types=["sliding_attention", "full_attention"],
    )
    width, identity = model.config["hidden_size"], "linear.Identity"
    projections = dense(width, 96, identity, bias=False), dense(96, 40, identity, bias=False)
    encoder = from_decoder(model, pooling("mean", width=width), *projections, NORMALIZE)
    encoder.files["config_sentence_transformers.json"] = PROMPTS
    return encoder


def _content(role: str, otherwise: str = "") -> str:
    chosen = f'messages | selectattr("role", "eq", "{role}") | map(attribute="content") | first'
    return f"{{{{ {chosen} | default('{otherwise}') }}}}"


INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"
PAIR_TEMPLATE = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the "
    'Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n'
    f"<Instruct>: {_content('system', INSTRUCTION)}\n<Query>: {_content('query')}\n"
    f"<Document>: {_content('document')}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n\n"
)
YES, NO = 256, 257


def bare_qwen3(chat_template: str = tiny_models.CHATML) -> TinyEncoder:
    """With tokens for yes and no, which no text can reach, in place of the first two merges."""
    model = tiny_families.qwen3(head_dim=16, max_position_embeddings=512, chat_template=chat_template)
    bpe = model.files["tokenizer.json"]["model"]
    words = {"th": "yes", "the": "no", "Ġthe": "maybe"}
    bpe["vocab"] = {words.get(token, token): id_ for token, id_ in bpe["vocab"].items()}
    bpe["merges"] = bpe["merges"][3:]
    model.files["tokenizer_config.json"] |= {
        "pad_token": tiny_models.SPECIAL_TOKENS[0],
        "model_max_length": 400,
    }
    return TinyEncoder(model.config, model.tensors, model.files)


def qwen3_reranker(template: str = PAIR_TEMPLATE, no: int | None = NO, **settings: Any) -> TinyEncoder:
    logits = {"method": "forward", "method_output_name": "logits"}
    verdicts = {"true_token_id": YES, "false_token_id": no}
    return bare_qwen3(template).with_modules(
        Module("sentence_transformers.cross_encoder.modules.logit_score.LogitScore", verdicts),
        model={"model_type": "CrossEncoder", **settings},
        transformer_task="text-generation",
        modality_config={"text": logits, "message": logits | {"format": "flat"}},
        module_output_name="causal_logits",
    )


TINY_EMBEDDERS: dict[str, Callable[..., TinyEncoder]] = {
    "bert": bert,
    "bert-prefixed": lambda: bert(prefix="bert."),
    "bert-tensorflow-names": tensorflow_names,
    "bert-bf16": lambda: bert(dtype="BF16"),
    "bert-odd-sizes": lambda: bert(hidden_size=57, num_attention_heads=3, intermediate_size=83),
    "bert-relu": lambda: bert(hidden_act="relu"),
    "bert-epsilon": lambda: bert(layer_norm_eps=0.01),
    "roberta": roberta,
    "roberta-prefixed": lambda: roberta(prefix="roberta."),
    "roberta-padding-id": lambda: roberta(pad_token_id=3),
    "xlm-roberta": lambda: xlm_roberta(prefix="roberta.", num_attention_heads=8),
    **{
        f"pool-{mode}": lambda mode=mode: bert().with_modules(pooling(mode))
        for mode in POOLING_FLAGS
        if mode != "mean"
    },
    "pool-all": lambda: bert().with_modules(pooling(*POOLING_FLAGS)),
    "pool-by-name": lambda: roberta().with_modules(pooling("max", pooling_mode="cls")),
    "prompt": lambda: bert().with_modules(pooling("mean"), model=PROMPTS),
    "prompt-unpooled": lambda: bert().with_modules(
        pooling(*POOLING_FLAGS, include_prompt=False), model=PROMPTS
    ),
    "max-seq-length": lambda: bert().with_modules(pooling("mean"), max_seq_length=17),
    "lowercase": lambda: bert().with_modules(pooling("mean"), do_lower_case=True),
    "normalize": lambda: bert().with_modules(pooling("mean"), NORMALIZE),
    "truncate-dim": lambda: bert().with_modules(pooling("mean"), NORMALIZE, model={"truncate_dim": 20}),
    "dense": lambda: bert().with_modules(pooling("mean"), dense(64, 24), NORMALIZE),
    "dense-chain": lambda: bert().with_modules(
        pooling("cls"),
        dense(64, 33, "activation.GELU", use_residual=True),
        layer_norm(33),
        Module("sentence_transformers.models.Dropout", {"dropout": 0.5}),
        dense(33, 33, "activation.Sigmoid", use_residual=True),
        dense(33, 7, "linear.Identity", bias=False),
    ),
    "current-layout": current_layout,
    "llama-last-token": lambda: from_decoder(tiny_models.llama(), pooling("lasttoken"), NORMALIZE),
    "mistral-window": windowed_mistral,
    "distilbert": distilbert,
    "distilbert-relu": lambda: distilbert(activation="relu"),
    "mpnet": mpnet,
    "modernbert": modernbert,
    "modernbert-biases": lambda: modernbert(norm_bias=True, attention_bias=True, mlp_bias=True),
    "modernbert-pattern": lambda: modernbert(global_attn_every_n_layers=2),
    "modernbert-thetas": lambda: modernbert(global_rope_theta=500, local_rope_theta=50),
    "modernbert-current-keys": lambda: modernbert(
        layer_types=["sliding_attention", "full_attention"] * 2,
        rope_parameters={
            "full_attention": {"rope_type": "linear", "factor": 2.0, "rope_theta": 900},
            "sliding_attention": {"rope_type": "default", "rope_theta": 70},
        },
        norm_eps=0.01,
        hidden_activation="silu",
    ),
    "nomic": nomic_bert,
    "nomic-theta": lambda: nomic_bert(rope_parameters={"rope_type": "default", "rope_theta": 50}),
    "embedding-gemma": embedding_gemma,
}

IDENTITY = "torch.nn.modules.linear.Identity"
TINY_RERANKERS: dict[str, Callable[..., TinyEncoder]] = {
    "bert-scores": lambda: bert(labels=1),
    "bert-logits": lambda: bert(labels=1, sbert_ce_default_activation_function=IDENTITY),
    "bert-scores-untyped": without_token_types,
    "roberta-scores": lambda: roberta(labels=1),
    "xlm-roberta-logits": lambda: xlm_roberta(labels=1, sentence_transformers={"activation_fn": IDENTITY}),
    "scores-current-layout": lambda: bert(labels=1).with_modules(
        model={"model_type": "CrossEncoder", "activation_fn": "torch.nn.modules.activation.Tanh", **PROMPTS},
        transformer_task="sequence-classification",
        modality_config={"text": {"method": "forward", "method_output_name": "logits"}},
        module_output_name="scores",
    ),
    "scores-from-modules": lambda: bert().with_modules(
        pooling("mean"),
        dense(64, 1, "linear.Identity", module_output_name="scores"),
        model={"model_type": "CrossEncoder"},
    ),
    "modernbert-scores": lambda: modernbert(labels=1),
    "qwen3-reranker": qwen3_reranker,
    "qwen3-reranker-instructed": lambda: qwen3_reranker(
        PAIR_TEMPLATE.replace("<Query>", "Q"), no=None, activation_fn=IDENTITY, **PROMPTS
    ),
    "qwen3-reranker-converted": lambda: decoder_classifier(bare_qwen3(PAIR_TEMPLATE), 1),
    "llama-scores": lambda: decoder_classifier(tiny_models.llama(max_position_embeddings=512), 1),
}


def write_texts(file: Path, texts: list[str]) -> Path:
    file.write_text("".join(json.dumps(text) + "\n" for text in texts), encoding="utf-8")
    return file

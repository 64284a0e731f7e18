"""The encoders that are laid out otherwise than BERT, with the tensor names that they are published with."""

import json
from collections.abc import Callable
from typing import Any

from tokenizers import Tokenizer, processors

from support import tiny_models
from support.tiny_encoders import CONFIG, TinyEncoder, bert, classifier_config, roberta, word_piece_files
from support.tiny_models import ABSENT, RandomWeights, merged

ENTITIES = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "odd-one"]


def _renamed(model: TinyEncoder, names: dict[str, str]) -> TinyEncoder:
    """Also drops the token types, which neither family has."""
    for old, new in names.items():
        model.tensors = {name.replace(old, new): each for name, each in model.tensors.items()}
    model.tensors = {name: each for name, each in model.tensors.items() if "token_type" not in name}
    return model


def distilbert(labels: int | None = None, **overrides: Any) -> TinyEncoder:
    model = bert(labels, prefix="bert.")
    sizes = {"dim": 64, "hidden_dim": 160, "n_heads": 2, "n_layers": 2}
    kept = {key: CONFIG[key] for key in ("max_position_embeddings", "vocab_size")}
    own = {"model_type": "distilbert", **sizes, **kept, **classifier_config("DistilBert", labels)}
    model.config = merged(own, overrides)
    model.files["tokenizer_config.json"]["tokenizer_class"] = "DistilBertTokenizer"
    names = {
        "bert.pooler.dense": "pre_classifier" if labels else "vocab_projector",
        "cls.predictions.transform.dense": "vocab_transform",
        "bert.": "distilbert.",
        "encoder.": "transformer.",
        **{f"self.{part}": f"{part[0]}_lin" for part in ("query", "key", "value")},
        "attention.output.dense": "attention.out_lin",
        "attention.output.LayerNorm": "sa_layer_norm",
        "intermediate.dense": "ffn.lin1",
        "output.dense": "ffn.lin2",
        "output.LayerNorm": "output_layer_norm",
    }
    return _renamed(model, names)


def mpnet(labels: int | None = None, **overrides: Any) -> TinyEncoder:
    model = roberta(labels, model_type="mpnet", **classifier_config("MPNet", labels) | overrides)
    weights = RandomWeights(0, "F32", None)
    weights.add(f"{'mpnet.' if labels else ''}encoder.relative_attention_bias.weight", (32, 2), 2, "F32")
    model.tensors |= weights.tensors
    names = {
        "roberta.": "mpnet.",
        **{f"self.{part}": f"attn.{part[0]}" for part in ("query", "key", "value")},
        "attention.output.dense": "attention.attn.o",
        "attention.output.LayerNorm": "attention.LayerNorm",
    }
    return _renamed(model, names)


def byte_level_files(*, trims_offsets: bool = False) -> dict[str, Any]:
    files = tiny_models.tokenizer_files()
    tokenizer = Tokenizer.from_str(json.dumps(files["tokenizer.json"]))
    end = (tiny_models.SPECIAL_TOKENS[0], tiny_models.END_OF_TEXT)
    tokenizer.post_processor = processors.RobertaProcessing(end, end, trims_offsets, False)
    files["tokenizer.json"] = json.loads(tokenizer.to_str())
    files["tokenizer_config.json"] |= {"pad_token": end[0], "model_max_length": 300}
    return files


def modernbert(labels: int | None = None, **overrides: Any) -> TinyEncoder:
    ids = dict.fromkeys((f"{name}_token_id" for name in ("pad", "bos", "eos", "cls", "sep")), 0)
    own = {"model_type": "modernbert", "num_hidden_layers": 4, "local_attention": 14, **ids}
    own |= {"vocab_size": tiny_models.VOCAB_SIZE, **classifier_config("ModernBert", labels)}
    config = merged(CONFIG | own, overrides)
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    norm, attention, mlp = (config.get(f"{part}_bias", False) for part in ("norm", "attention", "mlp"))
    weights = RandomWeights(0, "F32", None)
    weights.linear("model.embeddings.tok_embeddings", hidden, config["vocab_size"])
    for name in ("model.embeddings.norm", "model.final_norm", "head.norm"):
        weights.norm(name, hidden, bias=norm)
    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        for name in ("mlp_norm", "attn_norm") if index else ("mlp_norm",):
            weights.norm(f"{layer}.{name}", hidden, bias=norm)
        weights.linear(f"{layer}.attn.Wqkv", hidden, 3 * hidden, bias=attention)
        weights.linear(f"{layer}.attn.Wo", hidden, hidden, bias=attention)
        weights.linear(f"{layer}.mlp.Wi", hidden, 2 * inner, bias=mlp)
        weights.linear(f"{layer}.mlp.Wo", inner, hidden, bias=mlp)
    weights.linear("head.dense", hidden, hidden, bias=config.get("classifier_bias", False))
    if labels:
        weights.linear("classifier", hidden, labels, bias=True)
    return TinyEncoder(config, weights.tensors, byte_level_files())


def nomic_bert(labels: int | None = None, **overrides: Any) -> TinyEncoder:
    own = {"model_type": "nomic_bert", "activation_function": "swiglu", "prenorm": False}
    config = merged(CONFIG | own | classifier_config("NomicBert", labels), overrides)
    hidden, inner, prefix = (
        CONFIG["hidden_size"],
        CONFIG["intermediate_size"],
        "nomic_bert." if labels else "",
    )
    weights = RandomWeights(0, "F32", None)
    weights.linear(f"{prefix}embeddings.word_embeddings", hidden, config["vocab_size"])
    weights.linear(f"{prefix}embeddings.token_type_embeddings", hidden, 2)
    weights.norm(f"{prefix}emb_ln", hidden, bias=True)
    for index in range(CONFIG["num_hidden_layers"]):
        layer = f"{prefix}encoder.layers.{index}"
        for name, outputs in {
            "attn.Wqkv": 3 * hidden,
            "attn.out_proj": hidden,
            "mlp.fc11": inner,
            "mlp.fc12": inner,
        }.items():
            weights.linear(f"{layer}.{name}", hidden, outputs)
        weights.linear(f"{layer}.mlp.fc2", inner, hidden)
        for name in ("norm1", "norm2"):
            weights.norm(f"{layer}.{name}", hidden, bias=True)
    if labels:
        weights.linear(f"{prefix}pooler.dense", hidden, hidden, bias=True)
        weights.linear("classifier", hidden, labels, bias=True)
    return TinyEncoder(config, weights.tensors, word_piece_files())


def nomic_bert_in_its_own_keys(**overrides: Any) -> TinyEncoder:
    keys = {
        "n_embd": "hidden_size",
        "n_inner": "intermediate_size",
        "n_head": "num_attention_heads",
        "n_layer": "num_hidden_layers",
    }
    sizes = {own: CONFIG[usual] for own, usual in keys.items()}
    return nomic_bert(**sizes, **dict.fromkeys(keys.values(), ABSENT), **overrides)


def token_classifier(family: Callable[..., TinyEncoder], **overrides: Any) -> TinyEncoder:
    model = family(len(ENTITIES), id2label=dict(enumerate(ENTITIES)), **overrides)
    model.config["architectures"] = [model.config["architectures"][0].replace("Sequence", "Token")]
    weights = RandomWeights(0, "F32", None)
    weights.linear("classifier", CONFIG["hidden_size"], len(ENTITIES), bias=True)
    kept = {name: each for name, each in model.tensors.items() if "classifier" not in name}
    model.tensors = kept | weights.tensors
    model.files["tokenizer_config.json"].setdefault("model_max_length", 300)
    return model


def decoder_classifier(model: tiny_models.TinyModel, labels: int, **overrides: Any) -> TinyEncoder:
    name = model.config["architectures"][0].removesuffix("ForCausalLM")
    config = model.config | classifier_config(name, labels) | {"pad_token_id": tiny_models.END_OF_TEXT}
    weights = RandomWeights(0, "F32", None)
    weights.linear("score", config["hidden_size"], labels)
    body = {name: each for name, each in model.tensors.items() if "lm_head" not in name}
    model.files["tokenizer_config.json"] |= {
        "pad_token": tiny_models.SPECIAL_TOKENS[0],
        "model_max_length": 400,
    }
    return TinyEncoder(merged(config, overrides), body | weights.tensors, model.files)

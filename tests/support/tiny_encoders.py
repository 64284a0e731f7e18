"""Small random encoders whose results depend on every tensor, with sentence-transformers' files.

    folder = bert(hidden_act="relu").with_modules(pooling("cls"), dense(64, 24), NORMALIZE).write(path)

Keywords override config.json. With `labels`, the model is a cross-encoder.
"""

import json
import string
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from support.raw_safetensors import Tensor, write_safetensors
from support.tiny_models import RandomWeights, TinyModel, merged, noise

LETTERS = string.ascii_letters + string.digits + string.punctuation
WORDS = ["the", "tide", "query", "sea", "is", "of"]
CONFIG = {
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": 320,
    "vocab_size": 2 * len(LETTERS) + len(WORDS) + 6,
}
POOLING_FLAGS = {
    "lasttoken": "pooling_mode_lasttoken",
    "mean": "pooling_mode_mean_tokens",
    "cls": "pooling_mode_cls_token",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "max": "pooling_mode_max_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
}


@dataclass(frozen=True)
class Module:
    type: str
    config: dict[str, Any] | None = None
    tensors: dict[str, Tensor] | None = None


NORMALIZE = Module("sentence_transformers.models.Normalize")


def pooling(*modes: str, width: int = 64, **settings: Any) -> Module:
    """As releases before the sixth saved it."""
    flags = {flag: mode in modes for mode, flag in POOLING_FLAGS.items()}
    return Module(
        "sentence_transformers.models.Pooling", {"word_embedding_dimension": width, **flags, **settings}
    )


def dense(inputs: int, outputs: int, activation: str = "activation.Tanh", **settings: Any) -> Module:
    config = {"in_features": inputs, "out_features": outputs, "bias": True, **settings}
    weights = RandomWeights(outputs, "F32", None)
    weights.linear("linear", inputs, outputs, bias=config["bias"])
    if config.get("use_residual") and inputs != outputs:
        weights.linear("residual", inputs, outputs)
    config["activation_function"] = f"torch.nn.modules.{activation}"
    return Module("sentence_transformers.models.Dense", config, weights.tensors)


def layer_norm(width: int) -> Module:
    weights = RandomWeights(0, "F32", None)
    weights.norm("norm", width, bias=True)
    return Module("sentence_transformers.models.LayerNorm", {"dimension": width}, weights.tensors)


@dataclass
class TinyEncoder(TinyModel):
    modules: list[Module] = field(default_factory=list)

    def with_modules(self, *modules: Module, model: dict[str, Any] | None = None, **transformer: Any) -> Self:
        """`transformer` is sentence_bert_config.json, and `model` config_sentence_transformers.json."""
        self.modules = [Module("sentence_transformers.models.Transformer"), *modules]
        self.files["sentence_bert_config.json"] = transformer
        if model:
            self.files["config_sentence_transformers.json"] = model
        return self

    def write(self, folder: Path) -> Path:
        super().write(folder)
        listed = []
        for index, module in enumerate(self.modules):
            path = f"{index}_{module.type.rsplit('.', 1)[-1]}" if index else ""
            listed.append({"idx": index, "name": str(index), "path": path, "type": module.type})
            if module.config is not None:
                (folder / path).mkdir(exist_ok=True)
                (folder / path / "config.json").write_text(json.dumps(module.config), encoding="utf-8")
            if module.tensors:
                write_safetensors(folder / path / "model.safetensors", module.tensors)
        if listed:
            (folder / "modules.json").write_text(json.dumps(listed), encoding="utf-8")
        return folder


def _body(config: dict[str, Any], prefix: str, dtype: str) -> RandomWeights:
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    weights = RandomWeights(0, dtype, None)
    weights.linear(f"{prefix}embeddings.word_embeddings", hidden, config["vocab_size"])
    weights.linear(f"{prefix}embeddings.position_embeddings", hidden, config["max_position_embeddings"])
    weights.linear(f"{prefix}embeddings.token_type_embeddings", hidden, config["type_vocab_size"])
    weights.norm(f"{prefix}embeddings.LayerNorm", hidden, bias=True)
    for index in range(config["num_hidden_layers"]):
        layer = f"{prefix}encoder.layer.{index}"
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            weights.linear(f"{layer}.attention.{name}", hidden, hidden, bias=True)
        weights.norm(f"{layer}.attention.output.LayerNorm", hidden, bias=True)
        weights.linear(f"{layer}.intermediate.dense", hidden, inner, bias=True)
        weights.linear(f"{layer}.output.dense", inner, hidden, bias=True)
        weights.norm(f"{layer}.output.LayerNorm", hidden, bias=True)
    return weights


def classifier_config(name: str, labels: int | None) -> dict[str, Any]:
    if labels is None:
        return {"architectures": [f"{name}Model"]}
    names = {str(label): f"LABEL_{label}" for label in range(labels)}
    return {"architectures": [f"{name}ForSequenceClassification"], "id2label": names}


def bert(labels: int | None = None, prefix: str = "", dtype: str = "F32", **overrides: Any) -> TinyEncoder:
    own = {"model_type": "bert", "type_vocab_size": 2, **classifier_config("Bert", labels)}
    config = merged(CONFIG | own, overrides)
    prefix = "bert." if labels else prefix
    weights, hidden = _body(config, prefix, dtype), config["hidden_size"]
    weights.linear(f"{prefix}pooler.dense", hidden, hidden, bias=True)
    if labels:
        weights.linear("classifier", hidden, labels, bias=True)
    elif prefix:
        weights.linear("cls.predictions.transform.dense", hidden, hidden, bias=True)
    return TinyEncoder(config, weights.tensors, word_piece_files())


def roberta(labels: int | None = None, prefix: str = "", **overrides: Any) -> TinyEncoder:
    """Also `xlm-roberta`, by its `model_type`."""
    name = "XLMRoberta" if overrides.get("model_type") == "xlm-roberta" else "Roberta"
    own = {
        "model_type": "roberta",
        "type_vocab_size": 1,
        "pad_token_id": 1,
        **classifier_config(name, labels),
    }
    config = merged(CONFIG | own, overrides)
    weights, hidden = _body(config, "roberta." if labels else prefix, "F32"), config["hidden_size"]
    if labels:
        weights.linear("classifier.dense", hidden, hidden, bias=True)
        weights.linear("classifier.out_proj", hidden, labels, bias=True)
    elif prefix:
        weights.linear("lm_head.dense", hidden, hidden, bias=True)
    return TinyEncoder(config, weights.tensors, _unigram_files(config["max_position_embeddings"] - 8))


def word_piece_files() -> dict[str, Any]:
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = [*special, *LETTERS, *(f"##{letter}" for letter in LETTERS), *WORDS]
    tokenizer = Tokenizer(
        models.WordPiece({piece: id_ for id_, piece in enumerate(pieces)}, unk_token="[UNK]")
    )
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(special)
    config = {"tokenizer_class": "BertTokenizer", "do_lower_case": False}
    return {"tokenizer.json": json.loads(tokenizer.to_str()), "tokenizer_config.json": config}


def _unigram_files(max_length: int) -> dict[str, Any]:
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [*special, "▁", *LETTERS, *(f"▁{piece}" for piece in (*LETTERS, *WORDS))]
    scores = (-5 + noise(0, "scores", (len(pieces),)) / 2).tolist()
    tokenizer = Tokenizer(models.Unigram(list(zip(pieces, scores, strict=True)), unk_id=3))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.add_special_tokens(special)
    names = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), special, strict=True))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": max_length, **names}
    return {"tokenizer.json": json.loads(tokenizer.to_str()), "tokenizer_config.json": config}
